"""Builds posts and profiles from a reseller's JSON, given the paths of its fields."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from monitor.post import Post, Preview, QuotedPost
from monitor.providers.base import InvalidItem, Page, PageToken, Profile, Provider
from monitor.providers.errors import ErrorKind, ProviderError
from monitor.providers.http import HttpResponse
from monitor.providers.json_fields import get_count, get_id, get_list, get_text, get_value, parse_id

_HTML_ESCAPES = {"&amp;": "&", "&lt;": "<", "&gt;": ">"}
_MAX_SHORT_POST_LENGTH = 280
HANDLE = re.compile(r"\w{1,50}", re.ASCII)
HASHTAG = re.compile(r"\S+")
WEB_URL = re.compile(r"https?://\S+", re.IGNORECASE)
_REPOST_PREFIX = re.compile(r"RT @(?P<author>\w{1,50}): ", re.ASCII)
_POLL_CHOICE_KEY = re.compile(r"choice[0-9]_label")
_POST_URL = re.compile(r"https://(?:x|twitter)\.com/(?P<author>\w{2,15})/status/")


@dataclass(frozen=True, kw_only=True)
class UserSchema:
    """The path of each field of a user, in the notation of `json_fields`."""

    id: str
    handle: str
    followers: str
    following: str
    post_count: str
    created_at: str

    def parse_profile(self, user: Any) -> Profile:
        return Profile(
            handle=get_text(user, self.handle),
            name=get_text(user, "name"),
            description=get_text(user, "description"),
            location=get_text(user, "location"),
            follower_count=get_count(user, self.followers),
            following_count=get_count(user, self.following),
            post_count=get_count(user, self.post_count),
            created_at=get_text(user, self.created_at),
            is_protected=get_value(user, "protected") is True,
        )


@dataclass(frozen=True, kw_only=True)
class PostSchema:
    """The path of each field of a post. `id` and `text` are required."""

    user: UserSchema
    id: str
    text: str
    author: str
    likes: str
    reposts: str
    replies: str
    quotes: str
    views: str
    conversation_id: str
    is_reply: str
    reply_to_id: str
    reply_to_author: str
    reply_to_author_id: str
    reposted_post: str
    quoted_post: str
    media: str
    media_url: str  # this and `video_variants` are relative to an entry of `media`
    video_variants: str
    edit_history: str = ""  # the ids of all versions, oldest first; empty if there is no such field

    def validate_item(self, item: Any) -> InvalidItem | None:
        """Return an InvalidItem with the first required field that `item` lacks, if any."""
        post_id = get_id(item, self.id)
        if not post_id:
            return InvalidItem(self.id.rpartition("|")[2], post_id)
        if not isinstance(get_value(item, self.text), str):
            return InvalidItem(self.text.rpartition("|")[2], post_id)
        return None

    def parse_post(self, item: Any, counted_at: int) -> Post:
        # A repost's own text and entities are truncated. The original's are complete.
        original = get_value(item, self.reposted_post)
        content = original if isinstance(original, dict) else item
        author = get_value(item, self.author)
        raw = json.dumps(item, ensure_ascii=False, separators=(",", ":"))
        post_id = get_id(item, self.id)
        text = self._parse_text(item)
        is_repost = bool(original) or get_value(item, "isRetweet") is True
        reposted_author = self._parse_handle(original)
        if is_repost and not reposted_author and (prefix := _REPOST_PREFIX.match(text)):
            reposted_author = prefix["author"]
        if get_text(original, self.text):
            text = f"RT @{reposted_author}: {self._parse_text(original)}"
        quoted_item = get_value(content, self.quoted_post)
        return Post(
            id=post_id,
            author=self._parse_handle(item),
            text=text,
            lang=get_text(item, "lang"),
            followers=get_count(author, self.user.followers),
            likes=get_count(item, self.likes),
            reposts=get_count(item, self.reposts),
            replies=get_count(item, self.replies),
            views=get_count(item, self.views),
            is_reply=bool(get_value(item, self.is_reply)),
            is_repost=is_repost,
            counted_at=counted_at,
            author_id=get_id(author, self.user.id),
            author_name=get_text(author, "name"),
            conversation_id=get_id(item, self.conversation_id),
            reply_to_id=get_id(item, self.reply_to_id),
            reply_to_author=self._parse_reply_to_author(item),
            quoted_id=get_id(quoted_item, self.id),
            quotes=get_count(item, self.quotes),
            hashtags=_filter_and_deduplicate(HASHTAG, _list_entities(content, "hashtags", "text")),
            mentions=_filter_and_deduplicate(
                HANDLE, _list_entities(content, "user_mentions", "screen_name")
            ),
            quoted=self._parse_quoted_post(quoted_item),
            reposted_id=get_id(original, self.id),
            reposted_author=reposted_author,
            first_version_id=self._parse_first_version_id(item, post_id),
            has_edit_history=bool(get_list(item, self.edit_history)),
            raw=raw.encode(errors="backslashreplace"),
            **self._parse_attachments(content),
        )

    def _parse_handle(self, item: Any) -> str:
        """Return the author's handle. Some responses have it only in the post's URL."""
        handle = get_text(get_value(item, self.author), self.user.handle)
        if not handle and (url := _POST_URL.match(get_text(item, "url"))):
            handle = url["author"]
        return handle if HANDLE.fullmatch(handle) else ""

    def _parse_reply_to_author(self, item: Any) -> str:
        """Return the parent's author. Some responses have the handle only among the mentions."""
        handle = get_text(item, self.reply_to_author)
        author_id = get_id(item, self.reply_to_author_id)
        if author_id and not handle:
            if author_id == get_id(get_value(item, self.author), self.user.id):
                return self._parse_handle(item)
            for mention in get_list(item, "entities.user_mentions"):
                if get_id(mention, "id_str") == author_id:
                    handle = get_text(mention, "screen_name")
        return handle if HANDLE.fullmatch(handle) else ""

    def _parse_text(self, item: Any) -> str:
        return unescape_text(get_text(item, self.text))

    def _parse_quoted_post(self, item: Any) -> QuotedPost | None:
        """Return None if `item` is absent, or is a stub that has only an id."""
        if not get_text(item, self.text):
            return None
        return QuotedPost(
            author=self._parse_handle(item),
            author_id=get_id(get_value(item, self.author), self.user.id),
            text=self._parse_text(item),
            **self._parse_attachments(item),
        )

    def _parse_attachments(self, item: Any) -> dict[str, Any]:
        """Return the attachment fields that `Post` and `QuotedPost` have in common."""
        article = Preview(
            get_text(item, "article.title"),
            get_text(item, "article.preview_text|article.previewText"),
        )
        card_values = _parse_card_values(item)
        card = Preview(card_values.get("title", ""), card_values.get("description", ""))
        choice_keys = sorted(filter(_POLL_CHOICE_KEY.fullmatch, card_values))
        return {
            "links": _filter_and_deduplicate(WEB_URL, _list_entities(item, "urls", "expanded_url")),
            "media": _filter_and_deduplicate(WEB_URL, self._list_media_urls(item)),
            "article": article if article.title else None,
            "card": card if card.title else None,
            "poll": tuple(card_values[key] for key in choice_keys if card_values[key]),
        }

    def _parse_first_version_id(self, item: Any, post_id: int) -> int:
        version_ids = map(parse_id, get_list(item, self.edit_history))
        return min((version for version in version_ids if 0 < version < post_id), default=0)

    def _list_media_urls(self, item: Any) -> Iterator[str]:
        """Yield each image's URL, and the URL of each video's variant with the highest bitrate."""
        for entry in get_list(item, self.media):
            variants = get_list(entry, self.video_variants)
            highest_bitrate_variant = max(
                variants, key=lambda variant: get_count(variant, "bitrate"), default=None
            )
            yield get_text(highest_bitrate_variant, "url") or get_text(entry, self.media_url)


def parse_page(
    provider: Provider,
    response: HttpResponse,
    schema: PostSchema,
    *,
    paging_fields: Sequence[str] = (),
) -> Page:
    """Return the page in `response`, at the list price. Each of `paging_fields` is required."""
    items = response.body if isinstance(response.body, list) else response.get_field("tweets")
    if not isinstance(items, list):
        items = None
    has_next_page = response.get_field("has_next_page")
    cursor = get_text(response.body, "next_cursor")
    invalid_fields = [
        *(["tweets"] if items is None else []),
        *(name for name in paging_fields if name not in response.body),
        *(["next_cursor"] if paging_fields and has_next_page is True and not cursor else []),
    ]
    validated = [(item, schema.validate_item(item)) for item in items or []]
    item_count = len(validated)
    name = provider.spec.name
    return Page(
        provider=name,
        served_at=response.served_at,
        posts=[
            schema.parse_post(item, int(response.served_at))
            for item, invalid_item in validated
            if not invalid_item
        ],
        item_count=item_count,
        credits=provider.price.get_page_credits(item_count),
        next_token=PageToken(name, cursor) if cursor and has_next_page is not False else None,
        invalid_items=[invalid_item for _, invalid_item in validated if invalid_item],
        invalid_field=next(iter(invalid_fields), ""),
        body=response.content,
    )


def parse_balance_field(provider: Provider, response: HttpResponse, field: str) -> float:
    """Return the required number `field` of a balance response."""
    value = str(get_value(response.body, field))
    if not re.fullmatch(r"-?[0-9]{1,18}(\.[0-9]+)?([eE]-[0-9]+)?", value):
        raise ProviderError(provider.spec, ErrorKind.INVALID_RESPONSE, f"no number in {field!r}")
    return float(value)


def unescape_text(text: str) -> str:
    """Undo the HTML escapes of a short post. In a long post, `&amp;` is what the author typed."""
    if "&" not in text:
        return text
    unescaped = re.sub("&(?:amp|lt|gt);", lambda escape: _HTML_ESCAPES[escape[0]], text)
    # The mentions that start a reply and the links to its media do not count toward X's limit.
    counted_text = re.sub(r"^(@\w+ )+|( https://t\.co/\w+)+$", "", unescaped)
    is_long = len(counted_text) > _MAX_SHORT_POST_LENGTH
    has_unescaped_character = re.search("[<>]|&(?!amp;|lt;|gt;)", text)
    return text if is_long or has_unescaped_character else unescaped


def _parse_card_values(item: Any) -> dict[str, str]:
    """Return the string values of the card of `item`, by key. A poll is a kind of card."""
    bindings = get_list(item, "card.binding_values|card.legacy.binding_values")
    return {get_text(entry, "key"): get_text(entry, "value.string_value") for entry in bindings}


def _list_entities(item: Any, kind: str, field: str) -> list[str]:
    return [get_text(entity, field) for entity in get_list(item, f"entities.{kind}")]


def _filter_and_deduplicate(pattern: re.Pattern[str], values: Iterable[str]) -> tuple[str, ...]:
    """Return the `values` that match `pattern`, without duplicates, in their original order."""
    return tuple(dict.fromkeys(filter(pattern.fullmatch, values)))
