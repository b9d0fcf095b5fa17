"""The post model, its plain-text rendering, and functions of post ids."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol, get_args

MAX_POST_ID = 2**63 - 1  # the maximum of a signed 64-bit database integer

Sentiment = Literal["positive", "neutral", "negative"]
SENTIMENTS: tuple[Sentiment, ...] = get_args(Sentiment)

# A post id is a Snowflake id: milliseconds since X's epoch, followed by sequence bits.
ID_EPOCH_MS = 1288834974657
SEQUENCE_BITS = 22

_HOST = re.compile(r"https?://(?:[^/?#]*@)?(?:www\.)?([^/?#:@]{1,253})(?:[/?#:]|$)")


def get_creation_time(post_id: int) -> int:
    """Return the Unix time encoded in `post_id`, which is available even if the date is missing."""
    return ((post_id >> SEQUENCE_BITS) + ID_EPOCH_MS) // 1000


def get_precise_creation_time(post_id: int) -> float:
    """Return the Unix time encoded in `post_id`, to the millisecond."""
    return ((post_id >> SEQUENCE_BITS) + ID_EPOCH_MS) / 1000


def get_min_id_at(timestamp: float) -> int:
    """Return the smallest id that a post created at `timestamp` can have."""
    milliseconds = max(0, int(timestamp * 1000) - ID_EPOCH_MS)
    return min(milliseconds << SEQUENCE_BITS, MAX_POST_ID)


def format_post_url(author: str, post_id: int) -> str:
    # X resolves a post by its id alone, and accepts "i" for an unknown author.
    return f"https://x.com/{author or 'i'}/status/{post_id}"


def extract_domains(links: Iterable[str]) -> list[str]:
    """Return the distinct hosts of `links`, in lower case and without `www.`."""
    hosts = (_HOST.match(url.lower()) for url in links)
    return list(dict.fromkeys(host[1] for host in hosts if host))


class Engagement(Protocol):
    """The counts that rank a post. A protocol, so that database rows can be ranked directly."""

    @property
    def likes(self) -> int: ...
    @property
    def reposts(self) -> int: ...
    @property
    def replies(self) -> int: ...
    @property
    def views(self) -> int: ...
    @property
    def followers(self) -> int: ...


def compute_reach(post: Engagement) -> float:
    """Return the ranking score of `post`.

    Followers have a small weight, because a new post has had no time to receive likes.
    """
    reactions = post.likes + 2 * post.reposts + post.replies
    return reactions + post.views / 100 + post.followers / 1000


class Author(NamedTuple):
    id: int
    handle: str
    name: str
    followers: int


@dataclass(frozen=True, slots=True)
class Preview:
    """The title and the first lines of an article, or of the page behind a link's card."""

    title: str
    description: str = ""

    def __str__(self) -> str:
        return ". ".join(filter(None, (self.title, self.description)))


@dataclass(frozen=True, slots=True, kw_only=True)
class QuotedPost:
    """The content of the post that `Post.quoted_id` refers to. Its fields are those of `Post`."""

    author: str
    text: str
    author_id: int = 0
    links: tuple[str, ...] = ()
    media: tuple[str, ...] = ()
    article: Preview | None = None
    card: Preview | None = None
    poll: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Post:
    """A post. An unknown or inapplicable id is 0. Handles and hashtags have no @ or # prefix.

    A repost has the content of its original, and the text `RT @author: ...`.
    """

    id: int
    author: str
    text: str
    lang: str = ""
    followers: int = 0
    likes: int = 0
    reposts: int = 0
    replies: int = 0
    views: int = 0
    is_reply: bool = False
    is_repost: bool = False
    counted_at: int = 0  # when the likes and views were captured
    author_id: int = 0
    author_name: str = ""  # the display name
    conversation_id: int = 0  # the first post of the thread
    reply_to_id: int = 0
    reply_to_author: str = ""
    quoted_id: int = 0
    quotes: int = 0  # the number of posts that quote this one
    links: tuple[str, ...] = ()  # the targets of its t.co links, always http or https
    media: tuple[str, ...] = ()  # the URLs of its images and videos, always http or https
    hashtags: tuple[str, ...] = ()
    mentions: tuple[str, ...] = ()
    article: Preview | None = None
    card: Preview | None = None
    poll: tuple[str, ...] = ()  # the labels of its choices
    quoted: QuotedPost | None = None
    reposted_id: int = 0
    reposted_author: str = ""
    first_version_id: int = 0  # nonzero if this post is an edit of an earlier one
    has_edit_history: bool = False  # whether the provider listed its versions, even if only one
    is_deleted: bool = False  # whether a lookup by id no longer returned it
    raw: bytes = b""  # the provider's JSON; loaded from the store only on request

    @property
    def created_at(self) -> int:
        return get_creation_time(self.id)

    @property
    def url(self) -> str:
        return format_post_url(self.author, self.id)

    @property
    def reach(self) -> float:
        return compute_reach(self)

    @property
    def context(self) -> str:
        return format_context(self)

    @property
    def contents(self) -> tuple[Post | QuotedPost, ...]:
        """This post, followed by any post that it quotes."""
        return (self, self.quoted) if self.quoted else (self,)


# The fields of `Post` that `format_context`, `iter_texts` and `iter_urls` read.
CONTENT_FIELDS = ("text", "links", "media", "article", "card", "poll", "quoted")


def format_context(post: Post, *, include_media: bool = True) -> str:
    """Render what the text of `post` refers to, as lines that each start with a label.

    The result is for display only. To match a post's content, use `iter_texts` and `iter_urls`.
    """
    lines = []
    if quoted := post.quoted:
        lines.append(f"quotes @{quoted.author}: {quoted.text}")
        lines += [f"quoted {line}" for line in _format_attachments(quoted)]
        if include_media:
            lines += [f"quoted media: {url}" for url in quoted.media]
    return "\n".join([*lines, *_format_attachments(post)])


def format_content(post: Post) -> str:
    """Render the text of `post`, its context and media URLs, and any edit or deletion mark."""
    lines = [post.text, format_context(post), *post.media]
    if post.first_version_id:
        lines.append(f"edit of: {format_post_url(post.author, post.first_version_id)}")
    if post.is_deleted:
        lines.append("(deleted)")
    return "\n".join(filter(None, lines))


def iter_texts(post: Post) -> Iterator[str]:
    """Yield each text that a reader sees in `post` and in the post that it quotes."""
    for content in post.contents:
        yield content.text
        for preview in filter(None, (content.article, content.card)):
            yield from filter(None, (preview.title, preview.description))
        yield from content.poll


def iter_urls(post: Post) -> Iterator[str]:
    """Yield the link targets and the media URLs of `post` and of the post that it quotes."""
    for content in post.contents:
        yield from content.links
        yield from content.media


def _format_attachments(content: Post | QuotedPost) -> Iterator[str]:
    if content.article:
        yield f"article: {content.article}"
    if content.card:
        yield f"card: {content.card}"
    if content.poll:
        yield f"poll: {' / '.join(content.poll)}"
    for url in content.links:
        yield f"link: {url}"
