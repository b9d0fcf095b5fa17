"""The `posts` command."""

import time
from collections.abc import Iterable
from dataclasses import replace
from datetime import tzinfo
from itertools import islice
from typing import Annotated, Literal

import typer

from monitor.cli import export, filters, options
from monitor.cli.output import print_post, print_stderr, print_stdout
from monitor.cli.post_tags import list_tags
from monitor.times import TimeRange
lazy from monitor.cli.post_query import PostQuery, build_post_query
lazy from monitor.store.archive import post_search
lazy from monitor.store.archive.post_search import MatchedPost
lazy from monitor.store.pipeline import label_store, watch_store
lazy from monitor.views.export import format_json_line

app = typer.Typer()
app.add_typer(export.app)

_FOLLOW_INTERVAL_SECONDS = 1

Sort = Annotated[
    Literal["time", "reach"],
    typer.Option(help="Take the newest, or those with the most reach."),
]
Follow = Annotated[
    bool,
    typer.Option("--follow", "-f", help="Keep printing posts as they are stored."),
]
JsonLines = Annotated[bool, typer.Option("--json", help="Print a line of JSON for each post.")]


@app.command(epilog="Example: tweetwatch posts outage --since 24h --sort reach")
@filters.add_filter_options
def posts(
    filter_arguments: filters.FilterArguments,
    config_path: options.ConfigFile = options.DEFAULT_CONFIG,
    muted: filters.Muted = True,
    sort: Sort = "time",
    limit: options.Limit = 20,
    follow: Follow = False,
    as_json: JsonLines = False,
) -> None:
    """Search the stored posts."""
    query = build_post_query(config_path, filter_arguments, include_muted=muted)
    database = query.database
    timezone = query.settings.timezone
    post_filter = query.selection.post_filter
    if follow:
        post_filter = replace(post_filter, max_match_id=_get_last_ready_match_id(query))
    period = post_filter.time_range
    if sort == "reach":
        matches = post_search.list_by_reach(database, post_filter, limit)
    else:
        newest = post_search.deduplicate_posts(
            post_search.find_posts(database, post_filter, "newest")
        )
        matches = list(islice(newest, limit))[::-1]
        if len(matches) == limit and not (filter_arguments.since or filter_arguments.month):
            # A gap before the oldest post shown does not affect this list.
            period = TimeRange(matches[0].post.created_at, post_filter.until)
    _print_matches(matches, timezone, as_json)
    if not matches and not follow:
        print_stderr("No stored post matches.")
    query.warn_about_missing_posts(period)
    while follow:
        time.sleep(_FOLLOW_INTERVAL_SECONDS)
        post_filter = replace(
            post_filter,
            after_match_id=post_filter.max_match_id,
            max_match_id=max(post_filter.max_match_id, _get_last_ready_match_id(query)),
        )
        _print_matches(post_search.find_posts(database, post_filter, "inserted"), timezone, as_json)


def _get_last_ready_match_id(query: PostQuery) -> int:
    """Return the highest match id that `--follow` can print.

    Filters that depend on a classification stop before unclassified matches, so none is skipped.
    """
    post_filter = query.selection.post_filter
    with query.database.read() as connection:
        last_match_id = watch_store.get_last_match_id(connection)
        states = label_store.get_states(connection).values()
    if post_filter.uses_only("text", "authors"):
        return last_match_id
    watch_selection = query.selection.watch_selection
    pending_states = [
        state for state in states if state.has_waiting and state.watch in watch_selection.watches
    ]
    return min([last_match_id, *(state.ready_offset for state in pending_states)])


def _print_matches(matches: Iterable[MatchedPost], timezone: tzinfo, as_json: bool) -> None:
    for match in matches:
        if as_json:
            print_stdout(format_json_line(match))
        else:
            print_post(match.post, timezone, match.watch, list_tags(match))
