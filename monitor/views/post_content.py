"""Splits a post into text and link segments, which the templates escape and render."""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from monitor.post import Post, QuotedPost, format_post_url
from monitor.text import truncate_text
from monitor.views.text_direction import Direction, get_direction

_MAX_EXCERPT_LENGTH = 600
_MAX_EXCERPT_LINE_COUNT = 12
_MAX_DISPLAY_URL_LENGTH = 48
# A URL excludes trailing punctuation and non-ASCII text, which may follow without a space.
_URL = r"https?://[!#-;=?-~]*[A-Za-z0-9/=#_-]"
_MENTION = r"(?<![A-Za-z0-9_])@[A-Za-z0-9_]{1,15}(?![A-Za-z0-9_])"
_URL_OR_MENTION = re.compile(f"({_URL}|{_MENTION})")
_SHORT_LINK = re.compile(r"https?://t\.co/[A-Za-z0-9]+")


@dataclass(frozen=True)
class TextSegment:
    text: str
    href: str = ""


@dataclass(frozen=True)
class Quote:
    author: str
    content: PostContent
    href: str


@dataclass(frozen=True)
class PostContent:
    segments: list[TextSegment]
    direction: Direction
    is_truncated: bool
    quote: Quote | None
    preview_titles: list[str]  # of its article and its card
    poll: tuple[str, ...]
    attachments: list[TextSegment]  # media, and links that do not occur in the text


def parse_post_content(post: Post, truncate: bool = False) -> PostContent:
    quote = None
    if quoted := post.quoted:
        href = format_post_url(quoted.author, post.quoted_id) if post.quoted_id else ""
        quote = Quote(quoted.author, _build_content(quoted, None, truncate=truncate), href)
    return _build_content(post, quote, truncate=truncate)


def _build_content(post: Post | QuotedPost, quote: Quote | None, *, truncate: bool) -> PostContent:
    text = _truncate_text(post.text) if truncate else post.text
    segments = _split_segments(text, _resolve_short_links(post))
    inline_urls = {segment.href for segment in segments}
    links = [
        TextSegment(text=format_display_url(href), href=href)
        for href in post.links
        if href not in inline_urls
    ]
    media = [TextSegment(text=_get_media_label(href), href=href) for href in post.media]
    return PostContent(
        segments=segments,
        direction=get_direction(
            "".join(segment.text for segment in segments if not segment.href),
            post.lang if isinstance(post, Post) else "",
        ),
        is_truncated=text != post.text or bool(quote and quote.content.is_truncated),
        quote=quote,
        preview_titles=[str(preview) for preview in (post.article, post.card) if preview],
        poll=post.poll,
        attachments=links + media,
    )


def _truncate_text(text: str) -> str:
    lines = text.split("\n")
    if len(lines) > _MAX_EXCERPT_LINE_COUNT:
        text = "\n".join(lines[:_MAX_EXCERPT_LINE_COUNT]) + "…"
    return truncate_text(text, _MAX_EXCERPT_LENGTH)


def format_display_url(href: str) -> str:
    """Return a short form of `href`. It starts with the real host, which is never truncated."""
    try:
        parts = urlsplit(href.replace("\\", "/"))  # browsers treat a backslash as a slash
    except ValueError:
        return href
    host = (parts.hostname or "").removeprefix("www.")
    return host + truncate_text(parts.path.rstrip("/"), max(_MAX_DISPLAY_URL_LENGTH - len(host), 2))


def _resolve_short_links(post: Post | QuotedPost) -> dict[str, str]:
    """Return the target of each t.co link in `post`. The media link maps to "".

    `post.links` is in text order, so links and targets are paired by index. If their counts differ,
    the result is empty.
    """
    short_links = list(dict.fromkeys(_SHORT_LINK.findall(post.text)))
    targets = [*post.links, ""] if post.media else list(post.links)
    if len(short_links) != len(targets):
        return {}
    return dict(zip(short_links, targets, strict=True))


def _split_segments(text: str, targets: dict[str, str]) -> list[TextSegment]:
    segments = []
    for index, part in enumerate(_URL_OR_MENTION.split(text)):
        is_plain = index % 2 == 0
        if is_plain:
            segments.append(TextSegment(text=part))
        elif part.startswith("@"):
            segments.append(TextSegment(text=part, href=f"https://x.com/{part[1:]}"))
        elif part not in targets:
            segments.append(TextSegment(text=part, href=part))
        elif targets[part]:
            segments.append(TextSegment(text=format_display_url(targets[part]), href=targets[part]))
    return segments


def _get_media_label(href: str) -> str:
    return "Video" if re.search(r"\.(mp4|m3u8)\b", href) else "Picture"
