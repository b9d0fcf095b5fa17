"""Removes forgotten posts from the stored quote posts, plain lists and notices that repeat them.

Model-generated text about the author is kept, and so is a quote post's own text.
"""

import re
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import batched
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import ColumnElement, Connection, Text, cast, delete, func, or_, select, update

from monitor.post import Post, format_context
from monitor.store import tables
from monitor.store.archive import post_store
from monitor.store.db.database import Database
from monitor.store.state import forgotten_authors
from monitor.store.tables import deliveries, notices, receipts, summaries
from monitor.text import format_count

_BATCH_SIZE = 500  # posts per transaction
_POST_URL = re.compile(r"https://x\.com/(?P<author>\w+)/status/(?P<id>\d+)")
# A bullet line with an excerpt, followed by a line with the post's URL.
_EXCERPT = re.compile(r"^• .*\n(?P<url>https://\S+)$\n*", re.MULTILINE)
_POST_ADAPTER = TypeAdapter(Post)


def redact_quote_posts(database: Database, handle: str) -> None:
    """Remove the quoted content of each stored post that quotes `handle`."""
    quoted_json = func.lower(cast(tables.posts.c.quoted, Text))
    quotes_author = quoted_json.contains(f'"author":"{handle.lower()}"', autoescape=True)
    with database.read() as connection:
        post_ids = connection.scalars(select(tables.posts.c.id).where(quotes_author)).all()
    for batch in batched(post_ids, _BATCH_SIZE, strict=False):
        with database.write() as tx:
            for post in post_store.get_posts(tx, batch):
                raw_post = replace(post, raw=_read_raw_json(tx, post.id))
                post_store.update_quoted_content(
                    tx, forgotten_authors.remove_quoted_content(raw_post)
                )


def redact_author(tx: Connection, handle: str) -> None:
    _redact_copies(tx, _Redactor(handle=handle.lower()))


def redact_posts(tx: Connection, post_ids: Iterable[int]) -> None:
    _redact_copies(tx, _Redactor(post_ids=frozenset(map(str, post_ids))))


def _redact_copies(tx: Connection, redactor: _Redactor) -> None:
    _redact_summaries(tx, redactor)
    _redact_notices(tx, redactor)


@dataclass(frozen=True)
class _Redactor:
    """Removes the posts of one author, or the posts with certain ids."""

    handle: str | None = None  # in lower case
    post_ids: frozenset[str] = frozenset()

    def build_search_condition(self, column: ColumnElement[Any]) -> ColumnElement[bool]:
        text = func.lower(cast(column, Text))
        names = [self.handle] if self.handle else self.post_ids
        return or_(*(text.contains(name, autoescape=True) for name in names))

    def redact_excerpts(self, body: str) -> str:
        retained_body = _EXCERPT.sub(
            lambda excerpt: "" if self._is_removed_url(excerpt["url"]) else excerpt[0], body
        )
        return self._remove_repeated_text(retained_body).rstrip()

    def redact_full_posts(self, body: str, posts: list[dict[str, Any]]) -> str:
        """Return `body`, which has the full text of `posts`, without the removed posts.

        Post text can contain any line except the post's own URL, so that URL is the delimiter.
        """
        retained_parts = []
        for post in posts:
            paragraph, url_suffix, body = body.partition(f"/status/{post['id']}")
            if self._quotes_author(post):
                paragraph = _remove_quoted_lines(paragraph, _POST_ADAPTER.validate_python(post))
            if not self._is_removed(post):
                retained_parts.append(paragraph + url_suffix)
        return "".join([*retained_parts, body]).strip()

    def filter_posts(self, posts: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return [
            post | {"quoted": None} if self._quotes_author(post) else post
            for post in posts
            if not self._is_removed(post)
        ]

    def redact_plain_list(self, content: dict[str, Any]) -> dict[str, Any]:
        themes = [
            theme | {"text": self._remove_repeated_text(theme["text"])}
            for theme in content["themes"]
            if not any(map(self._is_removed_url, theme["links"]))
        ]
        return content | {"themes": themes}

    def _remove_repeated_text(self, text: str) -> str:
        """In a one-line excerpt of another author's post, the repeated text ends the line."""
        if not self.handle:
            return text
        return re.sub(
            rf" (?:RT|quotes) @{re.escape(self.handle)}: .*", "", text, flags=re.IGNORECASE
        )

    def _is_removed_url(self, url: str) -> bool:
        match = _POST_URL.fullmatch(url.lower())
        return bool(match and (match["author"] == self.handle or match["id"] in self.post_ids))

    def _is_removed(self, post: dict[str, Any]) -> bool:
        authors = (post["author"].lower(), post.get("reposted_author", "").lower())
        return self.handle in authors or str(post["id"]) in self.post_ids

    def _quotes_author(self, post: dict[str, Any]) -> bool:
        quoted = post.get("quoted")
        return quoted is not None and quoted["author"].lower() == self.handle


def _read_raw_json(connection: Connection, post_id: int) -> bytes:
    try:
        return post_store.get_raw_responses(connection, [post_id]).get(post_id, b"")
    except zlib.error:
        return b""


def _remove_quoted_lines(paragraph: str, post: Post) -> str:
    quoted_lines = format_context(Post(id=0, author="", text="", quoted=post.quoted))
    return paragraph.replace(f"\n{quoted_lines}", "").replace(quoted_lines, "")


def _redact_summaries(tx: Connection, redactor: _Redactor) -> None:
    query = select(summaries.c.id, summaries.c.content).where(
        summaries.c.model == "", redactor.build_search_condition(summaries.c.content)
    )
    for summary in tx.execute(query).all():
        content = redactor.redact_plain_list(summary.content)
        tx.execute(update(summaries).filter_by(id=summary.id).values(content=content))


def _redact_notices(tx: Connection, redactor: _Redactor) -> None:
    has_reference = redactor.build_search_condition(
        notices.c.body
    ) | redactor.build_search_condition(notices.c.details)
    for notice in tx.execute(select(notices).where(has_reference)).all():
        details = dict(notice.details)
        title = notice.title
        summary = details.get("summary")
        if summary and not summary["model"]:
            content = redactor.redact_plain_list(summary["content"])
            details["summary"] = summary | {"content": content}
        posts = details.get("posts", [])
        details["posts"] = retained_posts = redactor.filter_posts(posts)
        has_full_posts = notice.kind == "posts" and posts
        if has_full_posts:
            body = redactor.redact_full_posts(notice.body, posts)
        else:
            body = redactor.redact_excerpts(notice.body)
        if notice.kind == "posts" and not body:
            _delete_notice(tx, notice.id)
            continue
        if has_full_posts:
            title = title.replace(
                format_count(len(posts), "new post"), format_count(len(retained_posts), "new post")
            )
            details["counts"] = details["counts"] | {"posts": len(retained_posts)}
        statement = update(notices).filter_by(id=notice.id)
        tx.execute(statement.values(title=title, body=body, details=details))
        if body != notice.body:
            # The posts have moved. A restart may repeat posts, but loses none.
            tx.execute(update(receipts).filter_by(notice_id=notice.id).values(sent_post_count=0))


def _delete_notice(tx: Connection, notice_id: int) -> None:
    for column in (receipts.c.notice_id, deliveries.c.notice_id, notices.c.id):
        tx.execute(delete(column.table).where(column == notice_id))
