"""The `stats` command."""

import sys
from dataclasses import replace
from typing import Annotated, Literal

import typer

from monitor.cli import filters, options
from monitor.cli.output import print_json, print_stderr, print_table
from monitor.text import format_count
lazy from monitor.cli.post_query import build_post_query
lazy from monitor.store.archive import match_counts
lazy from monitor.views.export import write_csv
lazy from monitor.views.stats import count_posts_by, get_default_limit

app = typer.Typer()

By = Annotated[
    Literal["day", "hour", "watch", "author", "domain", "link", "label", "sentiment"],
    typer.Option(help="What to count by."),
]
Limit = Annotated[
    int | None,
    typer.Option(
        "--limit",
        "-n",
        min=0,
        help="At most this many rows, or 0 for all.  [default: 20 authors, domains or links]",
    ),
]
Format = Annotated[Literal["table", "csv", "json"], typer.Option("--format")]


@app.command(epilog="Example: tweetwatch stats --by author --watch acme --month last")
@filters.add_filter_options
def stats(
    filter_arguments: filters.FilterArguments,
    config_path: options.ConfigFile = options.DEFAULT_CONFIG,
    muted: filters.Muted = False,
    by: By = "day",
    limit: Limit = None,
    output_format: Format = "table",
    as_json: options.AsJson = False,
) -> None:
    """Count the stored posts. A post counts once for each watch that has it."""
    query = build_post_query(config_path, filter_arguments, include_muted=muted)
    if limit is None:
        limit = get_default_limit(by)
    counts = count_posts_by(
        query.database, query.selection, by, query.settings.timezone, limit or None
    )
    rows = [{by: count.key, "posts": count.post_count} for count in counts]
    post_filter = query.selection.post_filter
    total = match_counts.count_matches(query.database, post_filter)
    if as_json or output_format == "json":
        print_json({"by": by, "posts": total, "rows": rows})
    elif output_format == "csv":
        write_csv(sys.stdout, [by, "posts"], rows)
    else:
        print_table([by, "posts"], ([count.key, f"{count.post_count:,}"] for count in counts))
        print_stderr(f"{format_count(total, 'post')} in all.")
    if not post_filter.include_muted:
        excluded_count = (
            match_counts.count_matches(query.database, replace(post_filter, include_muted=True))
            - total
        )
        if excluded_count > 0:
            excluded = format_count(excluded_count, "muted, superseded or irrelevant post")
            print_stderr(f"Left out: {excluded}; --muted counts them.")
    query.warn_about_missing_posts()
