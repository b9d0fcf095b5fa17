"""Export of posts as JSON Lines or CSV."""

import csv
import json
from collections.abc import Iterable, Mapping
from datetime import tzinfo
from decimal import Decimal
from typing import Any, TextIO

from pydantic_core import to_json

from monitor.post import Post
from monitor.store.archive.post_search import MatchedPost
from monitor.text import escape_controls, strip_controls
from monitor.times import format_iso, to_local_datetime

_BYTE_ORDER_MARK = "\ufeff"  # without it, Excel does not read a file as UTF-8
_FORMULA_PREFIXES = tuple("=+-@＝＋－＠")


def to_record(match: MatchedPost) -> dict[str, Any]:
    """Return the exported fields of `match`. The keys are a public interface."""
    post = match.post
    return {
        "watch": match.watch,
        "id": str(post.id),
        "created_at": format_iso(post.created_at),
        "author": post.author,
        "url": post.url,
        "text": post.text,
        "context": post.context,
        "lang": post.lang,
        "followers": post.followers,
        "likes": post.likes,
        "reposts": post.reposts,
        "replies": post.replies,
        "views": post.views,
        "is_reply": post.is_reply,
        "is_repost": post.is_repost,
        "muted": match.is_muted,
        "counted_at": format_iso(post.counted_at),
        "author_id": _format_id(post.author_id),
        "author_name": post.author_name,
        "conversation_id": _format_id(post.conversation_id),
        "reply_to_id": _format_id(post.reply_to_id),
        "reply_to_author": post.reply_to_author,
        "quoted_id": _format_id(post.quoted_id),
        "quotes": post.quotes,
        "links": list(post.links),
        "media": list(post.media),
        "hashtags": list(post.hashtags),
        "mentions": list(post.mentions),
        "relevant": match.is_relevant,
        "sentiment": match.sentiment or None,
        "labels": list(match.labels),
        "reviewed": match.review is not None,
        "corrected": match.is_corrected,
        "unlabelled_reason": match.unlabelled_reason,
        "reposted_id": _format_id(post.reposted_id),
        "reposted_author": post.reposted_author,
        "first_version_id": _format_id(post.first_version_id),
        "superseded": match.is_superseded,
        "deleted": post.is_deleted,
    }


def _format_id(identifier: int) -> str | None:
    """Return `identifier` as a string, or None for 0. Many JSON parsers round 64-bit integers."""
    return str(identifier) if identifier else None


# Record keys, needed for the header even if there are no rows.
FIELDS = tuple(
    to_record(MatchedPost(match_id=0, watch="", is_muted=False, post=Post(0, author="", text="")))
)
ID_FIELDS = (
    "id",
    "author_id",
    "conversation_id",
    "reply_to_id",
    "quoted_id",
    "reposted_id",
    "first_version_id",
)


def to_flat_record(match: MatchedPost) -> dict[str, Any]:
    """Return the record of `match`, with each list joined into one string."""
    fields = to_record(match)
    for name in ("links", "media", "hashtags", "mentions"):
        fields[name] = " ".join(fields[name])
    fields["labels"] = ", ".join(match.labels)
    return fields


def format_json_line(match: MatchedPost) -> str:
    fields = to_record(match)
    if match.post.raw:
        # A provider response can contain a lone surrogate, which only `json` can encode.
        line = json.dumps(fields | {"raw": json.loads(match.post.raw)}, ensure_ascii=False)
    else:
        line = to_json(fields).decode()  # several times as fast
    # Fast path: DEL is the only ASCII control character that JSON does not escape.
    is_plain = line.isascii() and "\x7f" not in line
    return line if is_plain else escape_controls(line)


def write_json_lines(stream: TextIO, matches: Iterable[MatchedPost]) -> None:
    stream.writelines(f"{format_json_line(match)}\n" for match in matches)


def write_posts_csv(
    stream: TextIO,
    matches: Iterable[MatchedPost],
    zone: tzinfo,
    *,
    include_raw: bool,
    ids_as_text: bool,
) -> None:
    def to_csv_row(match: MatchedPost) -> dict[str, Any]:
        fields = to_flat_record(match)
        fields["local_time"] = f"{to_local_datetime(match.post.created_at, zone):%Y-%m-%d %H:%M:%S}"
        if include_raw:
            fields["raw"] = match.post.raw.decode()
        if ids_as_text:
            # Spreadsheets keep 15 significant digits, and an ID has 19.
            fields |= {name: f"'{fields[name]}" for name in ID_FIELDS if fields[name]}
        return fields

    columns = ["local_time", *FIELDS]
    if include_raw:
        columns.append("raw")
    stream.write(_BYTE_ORDER_MARK)
    write_csv(stream, columns, map(to_csv_row, matches))


def write_csv(stream: TextIO, columns: list[str], rows: Iterable[Mapping[str, Any]]) -> None:
    # Quoting all strings stops spreadsheets from splitting a cell at a semicolon.
    writer = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(columns)
    writer.writerows([_to_cell(row[column]) for column in columns] for row in rows)


def _to_cell(value: Any) -> Any:
    if isinstance(value, float):
        return Decimal(f"{value:.6f}")  # avoids exponent notation such as 9e-05
    if not isinstance(value, str):
        return value
    text = value if value.isprintable() else strip_controls(value)
    # The apostrophe prevents formula injection in spreadsheets.
    return f"'{text}" if text.lstrip().startswith(_FORMULA_PREFIXES) else text
