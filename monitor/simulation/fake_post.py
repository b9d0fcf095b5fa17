"""A post in a fake provider's index."""

import html
import re
import unicodedata
from dataclasses import dataclass, field
from datetime import UTC
from functools import cached_property
from typing import Any

from monitor.post import format_post_url, get_min_id_at
from monitor.times import to_local_datetime

_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")


def normalize_for_index(text: str) -> str:
    """Return the words of `text`, delimited by spaces. Each CJK character is one word."""
    normalized = unicodedata.normalize("NFKC", text).casefold()
    return f" {' '.join(_WORD.findall(normalized))} "


@dataclass(eq=False)
class FakePost:
    created_at: float
    author: str
    text: str
    serial: int = 0  # distinguishes posts created in the same millisecond
    index_lag: float = 0  # seconds until search can find it
    hidden_text: str = ""  # matched by search but absent from the response
    likes: int = 0
    list_ids: tuple[str, ...] = ()  # the ids of the X lists that its author is on
    extra: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def id(self) -> int:
        return get_min_id_at(self.created_at) + self.serial % 2**22

    @cached_property
    def indexed_text(self) -> str:
        return normalize_for_index(f"{self.text} {self.hidden_text}")

    def as_json(self) -> dict[str, Any]:
        return {
            "id": str(self.id),
            "url": format_post_url(self.author, self.id),
            "text": self.text if len(self.text) > 280 else html.escape(self.text, quote=False),
            "createdAt": to_local_datetime(self.created_at, UTC).strftime(
                "%a %b %d %H:%M:%S +0000 %Y"
            ),
            "lang": "en",
            "likeCount": self.likes,
            "retweetCount": self.likes // 5,
            "replyCount": self.likes // 8,
            "viewCount": 40 * self.likes,
            "isReply": False,
            "author": {"userName": self.author, "followers": 50 + self.serial % 5000},
            **self.extra,
        }
