"""Formats posts as compact numbered lines for prompts, and removes links from model output."""

import json
import re
from collections.abc import Sequence
from datetime import tzinfo

from monitor.post import Post
from monitor.text import format_one_line, strip_controls
from monitor.times import to_local_datetime

HEADER = "number|time|author|followers|likes|copies, if several|text [notes]"
_ANY_LINK = re.compile(
    r"(?:[a-z]{2,20}://|www\.|(?:[a-z0-9-]{1,63}\.){1,9}[a-z]{2,20}/)[!-~]*", re.IGNORECASE
)
_SHORT_LINK = re.compile(r"https://t\.co/\w+")
_LINK_PREFIX = re.compile(r"https?://(www\.)?")
_MAX_TEXT_LENGTH = 500
_MAX_THREAD_LENGTH = 1200
_MAX_CONTEXT_LENGTH = 300


def format_post(
    number: int,
    post: Post,
    copy_count: int,
    zone: tzinfo,
    *,
    include_date: bool,
    continuation: Sequence[Post] = (),
) -> str:
    """Return `post` as a line under HEADER. `continuation` holds the rest of its thread."""
    time_format = "%m-%d %H:%M" if include_date else "%H:%M"
    time = to_local_datetime(post.created_at, zone).strftime(time_format)
    copies = f"x{copy_count}" if copy_count > 1 else ""
    thread = [post, *continuation]
    full_text = _SHORT_LINK.sub("", " / ".join(part.text for part in thread))
    text = format_one_line(full_text, _MAX_THREAD_LENGTH if continuation else _MAX_TEXT_LENGTH)
    notes = "".join(f" [{note}]" for note in _list_notes(thread))
    followers = _format_short_count(post.followers)
    return f"{number}|{time}|{post.author}|{followers}|{post.likes}|{copies}|{text}{notes}"


def _list_notes(thread: Sequence[Post]) -> list[str]:
    notes = []
    if len(thread) > 1:
        notes.append(f"thread of {len(thread)}")
    if thread[0].reply_to_author:
        notes.append(f"reply to @{thread[0].reply_to_author}")
    elif thread[0].is_reply:
        notes.append("reply")
    if any(post.media for post in thread):
        notes.append("has media")
    context = " ".join(post.context for post in thread if post.context)
    if context:
        notes.append(format_one_line(_LINK_PREFIX.sub("", context), _MAX_CONTEXT_LENGTH))
    return notes


def _format_short_count(count: int) -> str:
    """Return `count` in a form such as 25M, 4k or 310."""
    for unit, amount in (("M", 1_000_000), ("k", 1000)):
        if count >= amount:
            return f"{round(count / amount)}{unit}"
    return str(count)


def get_json_size(text: str) -> int:
    """Return the size of `text` in bytes when it is encoded in a JSON request."""
    return len(json.dumps(text, ensure_ascii=False).encode())


def remove_links(text: str) -> str:
    """Return `text` without links, since a prompt injection could make the model repeat one."""
    return _ANY_LINK.sub("(link removed)", strip_controls(text))
