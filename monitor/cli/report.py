"""The `report` command."""

from datetime import tzinfo
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli import options
from monitor.cli.files import Force, check_output_path, write_atomically
from monitor.cli.output import print_stderr
from monitor.config.loader import Config, load_config
from monitor.config.settings import Settings
from monitor.errors import InputError
from monitor.providers.price import CREDITS_PER_USD
from monitor.text import format_usd, split_words
from monitor.times import ALL_TIME, DAY, TimeRange, get_month_range, to_local_datetime
lazy from monitor.collect.engagement import REFRESH_POST_COUNT, refresh_top_posts
lazy from monitor.store.db.database import Database
lazy from monitor.views.html_report import render_report
lazy from monitor.views.view_context import ViewContext
lazy from monitor.views.watch_selections import (
    WatchSelection,
    reject_previous_client_data,
    select_report_watches,
)

app = typer.Typer()

_DEFAULT_PERIOD_SECONDS = 7 * DAY
_MAX_NAME_BYTES = 150  # file names are limited to 255 bytes

OutputFile = Annotated[
    Path | None,
    typer.Option("--output", "-o", help="The file.  [default: report-NAME-PERIOD.html]"),
]
WithSpend = Annotated[bool, typer.Option("--spend/--no-spend", help="Show what it cost you.")]
Refresh = Annotated[
    bool,
    typer.Option("--refresh", help="First buy current likes and views for 60 posts a watch."),
]


@app.command(epilog="Example: tweetwatch report --client acme --month last")
def report(
    config_path: options.ConfigFile = options.DEFAULT_CONFIG,
    watch: options.Watches = None,
    client: options.Client = None,
    month: options.Month = None,
    since: options.Since = None,
    until: options.Until = None,
    output: OutputFile = None,
    with_spend: WithSpend = False,
    force: Force = False,
    refresh: Refresh = False,
) -> None:
    """Write a self-contained HTML report for a watch or a client.

    By default it covers the last 7 days.
    """
    config = load_config(config_path)
    settings = config.settings
    database = options.open_database(config)
    requested_range = _parse_report_period(settings, month, since, until)
    context = ViewContext(database=database, settings=settings, now=options.get_current_time())
    time_range = context.clamp_to_now(requested_range)
    with database.read() as connection:
        watch_selection = select_report_watches(connection, settings, watch, client)
        reject_previous_client_data(connection, settings, watch_selection, time_range)
    file = output or _build_default_path(watch_selection, time_range, settings.timezone)
    _check_suffix(file)
    check_output_path(file, force)  # before any billed request
    if refresh:
        _refresh_engagement(config, database, watch_selection, time_range)
    with write_atomically(file) as temporary_path:
        temporary_path.write_text(
            render_report(context, watch_selection, time_range, include_spend=with_spend),
            encoding="utf-8",
        )
    print_stderr(f"Wrote {file}.")


def _parse_report_period(
    settings: Settings, month: str | None, since: str | None, until: str | None
) -> TimeRange:
    """Return the report's range. Without `month` or `since`, it is the 7 days before `until`."""
    requested_range = options.parse_month_or_period(settings, month, since, until) or ALL_TIME
    if month or since:
        return requested_range
    end = min(requested_range.end, options.get_current_time() + 1)
    return TimeRange(max(ALL_TIME.start, end - _DEFAULT_PERIOD_SECONDS), requested_range.end)


def _build_default_path(
    watch_selection: WatchSelection, time_range: TimeRange, timezone: tzinfo
) -> Path:
    name = (
        "-".join(split_words(watch_selection.title))
        .encode()[:_MAX_NAME_BYTES]
        .decode(errors="ignore")
    )
    start = to_local_datetime(time_range.start, timezone)
    if time_range == get_month_range(time_range.start, timezone):
        return Path(f"report-{name}-{start:%Y-%m}.html")
    end = to_local_datetime(time_range.end - 1, timezone)
    return Path(f"report-{name}-{start:%Y-%m-%d}-to-{end:%Y-%m-%d}.html")


def _check_suffix(file: Path) -> None:
    if file.suffix.lower() not in (".html", ".htm", ""):
        raise InputError(
            f"--output: a report is HTML, so name it {file.with_suffix('.html')}. "
            "For a PDF, open that in a browser and print it."
        )


def _refresh_engagement(
    config: Config, database: Database, watch_selection: WatchSelection, time_range: TimeRange
) -> None:
    settings = config.settings
    metered_client = options.open_metered_client(config)
    # A removed watch has no budget to pay from.
    watches = [name for name in watch_selection.watches if name in settings.watches]
    max_credits = len(watches) * metered_client.get_price().get_page_credits(REFRESH_POST_COUNT)
    print_stderr(
        f"Refreshing likes and views, for at most {format_usd(max_credits / CREDITS_PER_USD)}."
    )
    for name in watches:
        refresh_top_posts(database, metered_client, name, time_range)
