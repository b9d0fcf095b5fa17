"""The `export` command."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal, TextIO

import typer
lazy from rich.console import Console
lazy from rich.progress import MofNCompleteColumn, Progress

from monitor.cli import filters, options
from monitor.cli.files import Force, check_output_path, write_atomically
from monitor.cli.output import print_stderr
from monitor.errors import InputError
from monitor.text import format_count
lazy from monitor.cli.post_query import PostQuery, build_post_query
lazy from monitor.store.archive import match_counts, post_search
lazy from monitor.store.archive.post_search import MatchedPost
lazy from monitor.views.export import write_json_lines, write_posts_csv
lazy from monitor.views.workbook import write_workbook

app = typer.Typer()

Format = Literal["jsonl", "csv", "xlsx"]
_FORMAT_BY_SUFFIX: dict[str, Format] = {
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".csv": "csv",
    ".xlsx": "xlsx",
}

OutputFile = Annotated[
    Path | None,
    typer.Option("--output", "-o", help="Write this .jsonl, .csv or .xlsx file."),
]
RequestedFormat = Annotated[
    Format | None,
    typer.Option("--format", help="[default: from the file's extension, or jsonl]"),
]
Raw = Annotated[bool, typer.Option("--raw", help="Include each post as the provider sent it.")]
TextIds = Annotated[
    bool,
    typer.Option("--text-ids", help="In CSV, put ' before ids, so a spreadsheet keeps them exact."),
]


@app.command(epilog="Example: tweetwatch export --month last -o posts.xlsx")
@filters.add_filter_options
def export(
    filter_arguments: filters.FilterArguments,
    config_path: options.ConfigFile = options.DEFAULT_CONFIG,
    muted: filters.Muted = True,
    output: OutputFile = None,
    requested_format: RequestedFormat = None,
    force: Force = False,
    raw: Raw = False,
    text_ids: TextIds = False,
) -> None:
    """Write a row for each watch and post, oldest first."""
    file = None if output == Path("-") else output
    file_format = _resolve_format(file, requested_format)
    if file_format == "xlsx" and raw:
        raise InputError(
            "--raw: the provider's JSON can be too long for a cell; write .jsonl or .csv instead"
        )
    if file:
        check_output_path(file, force)
    query = build_post_query(config_path, filter_arguments, include_muted=muted)
    timezone = query.settings.timezone
    # Warn first, since a gap that is filled during a long export is still missing from it.
    query.warn_about_missing_posts()
    rows = _CountingIterable(
        post_search.find_posts(query.database, query.selection.post_filter, raw=raw)
    )
    with _track_progress(
        query, rows, writes_to_terminal=not file and sys.stdout.isatty()
    ) as tracked_rows:
        if file and file_format == "xlsx":
            with write_atomically(file) as temporary_path:
                write_workbook(temporary_path, tracked_rows, timezone)
        else:
            with _open_text_output(file) as stream:
                if file_format == "csv":
                    write_posts_csv(
                        stream, tracked_rows, timezone, include_raw=raw, ids_as_text=text_ids
                    )
                else:
                    write_json_lines(stream, tracked_rows)
    if file:
        print_stderr(f"Wrote {format_count(rows.count, 'row')} to {file}.")


class _CountingIterable:
    def __init__(self, rows: Iterable[MatchedPost]) -> None:
        self._rows = rows
        self.count = 0

    def __iter__(self) -> Iterator[MatchedPost]:
        for row in self._rows:
            self.count += 1
            yield row


def _resolve_format(file: Path | None, requested_format: Format | None) -> Format:
    if file is None:
        if requested_format == "xlsx":
            raise InputError("a workbook needs a file; add -o posts.xlsx")
        return requested_format or "jsonl"
    suffix_format = _FORMAT_BY_SUFFIX.get(file.suffix.lower())
    if requested_format and suffix_format and requested_format != suffix_format:
        raise InputError(f"--format is {requested_format}, but {file} is named as {suffix_format}")
    file_format = requested_format or suffix_format
    if not file_format:
        raise InputError(
            f"{file} names no format; end it in .jsonl, .csv or .xlsx, or add --format"
        )
    return file_format


@contextmanager
def _open_text_output(file: Path | None) -> Iterator[TextIO]:
    if file is None:
        yield sys.stdout
        return
    with (
        write_atomically(file) as temporary_path,
        temporary_path.open("w", encoding="utf-8", newline="") as stream,
    ):
        yield stream


@contextmanager
def _track_progress(
    query: PostQuery, rows: Iterable[MatchedPost], *, writes_to_terminal: bool
) -> Iterator[Iterable[MatchedPost]]:
    """Yield `rows` with a progress bar, unless the bar would mix with them or reach a log."""
    if writes_to_terminal or not sys.stderr.isatty():
        yield rows
        return
    post_filter = query.selection.post_filter
    # With a text filter, counting the posts would take as long as exporting them.
    total = None if post_filter.text else match_counts.count_matches(query.database, post_filter)
    with Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=Console(stderr=True),
        redirect_stdout=False,
        transient=True,
    ) as progress:
        yield progress.track(rows, total=total, description="Exporting")
