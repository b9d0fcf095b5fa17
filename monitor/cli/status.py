"""The `status` command."""

from collections import defaultdict
from collections.abc import Sized
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli import options
from monitor.cli.output import format_sparkline, print_json, print_stdout, print_table
from monitor.config.loader import load_config
from monitor.config.partial_settings import load_partial_settings
from monitor.errors import InputError
from monitor.logs import redact_secrets
from monitor.providers.registry import SPECS
from monitor.text import format_count, format_usd
from monitor.times import format_duration
lazy from monitor.health.assessment import Health
lazy from monitor.store.db.database import Database, DatabaseNotFoundError
lazy from monitor.views import status as status_view
lazy from monitor.views.status import BudgetStatus, OrphanedWatchStatus, Status, WatchStatus

app = typer.Typer()
_MAX_LISTED_WATCHES = 12
_NEARLY_SPENT_FRACTION = 0.8
_HEADERS = [
    "watch",
    "state",
    "last 24h",
    "posts",
    "polled",
    "verified",
    "late",
    "summary",
    "month",
    "gaps",
]


@app.command(epilog="Example: tweetwatch status --all")
def status(
    config_path: options.ConfigFile = options.DEFAULT_CONFIG,
    show_all: Annotated[
        bool, typer.Option("--all", help="List every watch and budget, however many.")
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    """Show the watches, budgets, problems and daemon."""
    snapshot = _load_status(config_path)
    if as_json:
        print_json(snapshot)
        return
    if snapshot.health.is_process_down:
        _print_health(snapshot.health)
        print_stdout()
    if snapshot.watches:
        _print_watches(snapshot.watches, show_all)
        _print_orphaned_watches(snapshot, show_all)
    else:
        _print_stored_watches(snapshot.not_configured, show_all)
    _print_budgets(snapshot.budgets, show_all)
    _print_daemon(snapshot)


def _load_status(path: Path) -> Status:
    """Return the status. If the config at `path` is invalid, only its `database` is needed."""
    try:
        config = load_config(path)
    except InputError as config_error:
        partial_settings = load_partial_settings(path) if path.is_file() else None
        if partial_settings is None:
            raise
        try:
            database = Database(partial_settings.database, create=False)
        except DatabaseNotFoundError:
            raise config_error from None
        error_messages = [redact_secrets(message) for message in config_error.args]
        return status_view.get_partial_status(
            database, partial_settings, error_messages, options.get_current_time()
        )
    return status_view.get_status(
        options.open_database(config), config.settings, options.get_current_time()
    )


def _print_watches(watches: list[WatchStatus], show_all: bool) -> None:
    ranked = sorted(watches, key=lambda watch: (watch.state == "ok", -sum(watch.last_day)))
    listed = ranked if show_all else ranked[:_MAX_LISTED_WATCHES]
    print_table(_HEADERS, map(_format_row, listed), text_column_count=3)
    _print_omitted_count(watches, listed)
    print_stdout()
    names_by_state = defaultdict(list)
    for watch in listed:
        if watch.reason:
            names_by_state[f"{watch.state}, {watch.reason}"].append(watch.watch)
    for state, names in names_by_state.items():
        print_stdout(f"{', '.join(names)}: {state}")
    for watch in listed:
        for alert, seconds in watch.snoozed_alerts.items():
            print_stdout(
                f"{watch.watch}: its alert {alert} is snoozed for {format_duration(seconds)} more"
            )
        if watch.waiting_since:
            print_stdout(
                f"{watch.watch}: {format_count(watch.due, 'post')} waiting for a summary, "
                "the first for over a week. Lower its `threshold`, or give it a `digest`."
            )


def _print_orphaned_watches(snapshot: Status, show_all: bool) -> None:
    orphaned_watches = snapshot.not_configured
    listed = orphaned_watches if show_all else orphaned_watches[:_MAX_LISTED_WATCHES]
    for watch in listed:
        posts = format_count(watch.stored, "post")
        polled = _format_age(watch.seconds_since_poll)
        print_stdout(
            f"{watch.watch}: no longer in the config; {posts} stored, last polled {polled}"
        )
        if watch.advice and not any(watch.advice in problem for problem in snapshot.problems):
            print_stdout(watch.advice)
    _print_omitted_count(orphaned_watches, listed)


def _print_stored_watches(watches: list[OrphanedWatchStatus], show_all: bool) -> None:
    listed = watches if show_all else watches[:_MAX_LISTED_WATCHES]
    rows = [
        [watch.watch, f"{watch.stored:,}", _format_age(watch.seconds_since_poll)]
        for watch in listed
    ]
    print_table(["watch", "stored", "polled"], rows)
    _print_omitted_count(watches, listed)
    print_stdout()


def _print_omitted_count(watches: Sized, listed: Sized) -> None:
    if len(listed) < len(watches):
        print_stdout(f"and {len(watches) - len(listed):,} more; see --all")


def _format_row(watch: WatchStatus) -> list[str]:
    return [
        watch.watch,
        watch.state,
        format_sparkline(watch.last_day),
        f"{sum(watch.last_day):,}",
        _format_age(watch.seconds_since_poll),
        _format_age(watch.seconds_unverified),
        "" if watch.late_share is None else f"{watch.late_share:.1%}",
        f"{watch.due}/{watch.threshold}" if watch.summaries_enabled else "off",
        format_usd(watch.month_usd),
        str(sum(watch.gaps.values())),
    ]


def _format_age(seconds: int | None) -> str:
    return "never" if seconds is None else f"{format_duration(seconds)} ago"


def _print_budgets(budgets: list[BudgetStatus], show_all: bool) -> None:
    by_scope = defaultdict(list)
    for budget in budgets:
        by_scope[budget.scope].append(budget)
    fits_on_screen = len(by_scope) <= _MAX_LISTED_WATCHES
    for scope, caps in by_scope.items():
        is_nearly_spent = any(
            cap.spent_usd > _NEARLY_SPENT_FRACTION * cap.limit_usd for cap in caps
        )
        if show_all or fits_on_screen or scope == "daemon" or is_nearly_spent:
            label = "Budget" if scope == "daemon" else f"Budget of {scope}"
            print_stdout(f"{label}: {', '.join(map(_format_usage, caps))}")


def _format_usage(cap: BudgetStatus) -> str:
    period = "today" if cap.period == "day" else "this month"
    return f"{format_usd(cap.spent_usd)} of {format_usd(cap.limit_usd)} {period}"


def _print_daemon(snapshot: Status) -> None:
    month = snapshot.month
    print_stdout(
        f"This month: {format_usd(month['data_usd'])} for posts "
        f"({format_count(month['confirmed_credits'], 'credit')}, "
        f"{month['unconfirmed_credits']:,} unconfirmed), "
        f"and about {format_usd(month['model_usd'])} for the model"
    )
    if snapshot.provider:
        suffix = ", as a fallback" if snapshot.is_on_fallback else ""
        print_stdout(f"Provider: {SPECS[snapshot.provider].title}{suffix}")
    for problem in snapshot.problems:
        print_stdout(f"Problem: {problem}")
    for name, count in snapshot.undelivered.items():
        print_stdout(f"{format_count(count, 'notice')} waiting for {name}")
    for name, count in snapshot.set_aside.items():
        resend = f"`tweetwatch notify-test {name} --resend` sends them again"
        print_stdout(f"{format_count(count, 'notice')} to {name} set aside; {resend}")
    if snapshot.alive:
        print_stdout(f"The daemon is running, as process {snapshot.process}.")
    elif not snapshot.health.is_process_down:
        print_stdout("The daemon is not running. `run --once` is polling.")
    if not snapshot.health.is_process_down:
        _print_health(snapshot.health)


def _print_health(health: Health) -> None:
    print_stdout(f"Health: {health.summary}. {health.advice}".rstrip())
