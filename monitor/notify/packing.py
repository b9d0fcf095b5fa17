"""Packs a notice into a message within a service's size limit, and counts what is omitted."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace

from monitor.notify import formatting
from monitor.notify.notice import Notice
from monitor.post import format_content
from monitor.text import format_count, truncate_text

type SizeCheck = Callable[[Notice], bool]

_MAX_POSTS_PER_MESSAGE = 20


def pack_message(notice: Notice, fits: SizeCheck) -> Notice:
    """Return one message that satisfies `fits`. Forwarded posts that do not fit are left unsent."""
    if notice.has_forwarded_posts:
        return _pack_posts(notice, fits)
    return _truncate_notice(notice, fits)


def _pack_posts(notice: Notice, fits: SizeCheck) -> Notice:
    """Return a message with as many leading posts as fit, or with the first one truncated."""
    posts = notice.posts

    def build_message(count: int, max_length: int | None = None) -> Notice:
        return formatting.build_posts_notice(
            notice, posts[:count], notice.counts.get("left_out", 0), max_length=max_length
        )

    count = _find_max_count(min(len(posts), _MAX_POSTS_PER_MESSAGE), build_message, fits)
    if count:
        return build_message(count)
    full_length = len(format_content(posts[0]))
    max_length = _find_max_count(full_length, lambda length: build_message(1, length), fits)
    return _truncate_notice(build_message(1, max_length), fits)


def _truncate_notice(notice: Notice, fits: SizeCheck) -> Notice:
    """Drop trailing lines until `notice` fits, and append their count."""
    if fits(notice):
        return notice
    lines = notice.body.split("\n")

    def truncate_lines(count: int) -> Notice:
        dropped_count = sum(1 for line in lines[count:] if line)
        suffix = f"… and {format_count(dropped_count, 'more line')}"
        return replace(notice, body="\n".join([*lines[:count], suffix]))

    def truncate_characters(count: int) -> Notice:
        return replace(notice, body=truncate_text(notice.body, count))

    count = _find_max_count(len(lines) - 1, truncate_lines, fits)
    if count:
        return truncate_lines(count)
    return truncate_characters(_find_max_count(len(notice.body), truncate_characters, fits))


def _find_max_count(limit: int, build: Callable[[int], Notice], fits: SizeCheck) -> int:
    """Return the largest count from 1 to `limit` for which `build(count)` fits, or 0."""
    return bisect_left(range(1, limit + 1), True, key=lambda count: not fits(build(count)))
