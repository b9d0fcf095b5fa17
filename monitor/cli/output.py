"""Prints data to stdout and messages to stderr, without terminal control characters."""

import json
import math
import sys
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from datetime import tzinfo
from itertools import zip_longest
from textwrap import indent

lazy from rich.cells import cell_len
lazy from rich.console import Console
lazy from rich.table import Table

from monitor.errors import TweetwatchError
from monitor.post import Post, format_content
from monitor.text import escape_controls, format_count, strip_controls
from monitor.times import format_duration, format_timestamp
lazy from monitor.setup.doctor import CheckResult

_BARS = " ▁▂▃▄▅▆▇█"


def print_stdout(text: str = "", end: str = "\n") -> None:
    print(strip_controls(text), end=end, flush=True)


def print_stderr(text: str) -> None:
    print(strip_controls(text), file=sys.stderr, flush=True)


def print_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print_stderr(f"warning: {warning}")


def print_json(value: object) -> None:
    print(escape_controls(json.dumps(value, indent=2, ensure_ascii=False, default=asdict)))


def print_table(
    headers: Sequence[str], rows: Iterable[Sequence[str]], *, text_column_count: int = 1
) -> None:
    """Print `rows`. Columns after the first `text_column_count` are right-aligned."""
    cells = [[strip_controls(cell) for cell in row] for row in rows]
    if sys.stdout.isatty():
        _print_wrapped_table(headers, cells, text_column_count)
    else:
        _print_padded_table(headers, cells, text_column_count)


def _print_wrapped_table(
    headers: Sequence[str], rows: list[list[str]], text_column_count: int
) -> None:
    table = Table(box=None, pad_edge=False)
    for index, title in enumerate(headers):
        is_text = index < text_column_count
        table.add_column(title, justify="left" if is_text else "right", overflow="fold")
    for row in rows:
        table.add_row(*row)
    Console(markup=False, emoji=False, highlight=False).print(table)


def _print_padded_table(
    headers: Sequence[str], rows: list[list[str]], text_column_count: int
) -> None:
    """Print a table without Rich's layout, which is too slow for large ones (5,000 rows/s)."""
    lines = [headers, *rows]
    widths = [max(map(cell_len, column)) for column in zip_longest(*lines, fillvalue="")]
    for line in lines:
        padded = []
        for index, cell in enumerate(line):
            padding = " " * (widths[index] - cell_len(cell))
            padded.append(cell + padding if index < text_column_count else padding + cell)
        print("  ".join(padded).rstrip())


def print_post(post: Post, timezone: tzinfo, watch: str = "", tags: Sequence[str] = ()) -> None:
    age = format_duration(post.counted_at - post.created_at)
    likes = f"{format_count(post.likes, 'like')} after {age}"
    heading = [
        format_timestamp(post.created_at, timezone),
        watch,
        f"@{post.author}",
        likes,
        post.url,
    ]
    if tags:
        heading.append(f"[{', '.join(tags)}]")
    print_stdout("  ".join(part for part in heading if part))
    print_stdout(indent(format_content(post), "    ") + "\n")


def print_check_results(results: Iterable[CheckResult], as_json: bool) -> None:
    printed_results = []
    for result in results:
        printed_results.append(result)
        if not as_json:
            print_stdout(f"{'ok  ' if result.ok else 'FAIL'}  {result.check}: {result.detail}")
    if as_json:
        print_json(printed_results)
    failure_count = sum(not result.ok for result in printed_results)
    if failure_count:
        raise TweetwatchError(f"{format_count(failure_count, 'check')} failed")


def format_sparkline(counts: Sequence[int]) -> str:
    max_count = max([1, *counts])
    max_level = len(_BARS) - 1
    # Rounding up distinguishes a count of 1 from 0.
    return "".join(_BARS[math.ceil(count * max_level / max_count)] for count in counts)
