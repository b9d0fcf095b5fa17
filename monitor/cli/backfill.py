"""The `backfill` command."""

import logging
import math
from typing import Annotated

import typer
lazy from rich.console import Console
lazy from rich.progress import Progress

from monitor import logs
from monitor.cli import options
from monitor.cli.output import print_stderr, print_stdout
from monitor.clock import Clock
from monitor.config.loader import load_config
from monitor.errors import InputError
from monitor.providers.price import CREDITS_PER_USD
from monitor.text import format_count, format_usd
from monitor.times import format_timestamp
lazy from monitor.audit.probe_client import ProbeClient
lazy from monitor.collect.backfill import Backfill
lazy from monitor.spend.budgets import describe_cap, get_lowest_daily_cap
lazy from monitor.spend.money import Purpose
lazy from monitor.views.forecasting import estimate_polling_reserve
lazy from monitor.views.uncertainty import RateSample

app = typer.Typer()
_ESTIMATE_MARGIN = 1.25
_MIN_APPROVED_CREDITS = 1000  # one cent


@app.command(epilog="Example: tweetwatch backfill acme --since 7d")
def backfill(
    watch: Annotated[str, typer.Argument()],
    config_path: options.ConfigFile = options.DEFAULT_CONFIG,
    since: options.Since = None,
    gaps: Annotated[bool, typer.Option("--gaps", help="Read the recorded gaps.")] = False,
    yes: options.Yes = False,
) -> None:
    """Fetch a watch's past posts. Sends no notices, and resumes after an interruption."""
    # A log line for each page would break up the progress bar.
    logs.configure_logging(level=logging.WARNING)
    config = load_config(config_path)
    settings = config.settings
    if bool(since) == gaps:
        raise InputError("give either --since or --gaps")
    watch_settings = settings.get_watch(watch)
    start = options.parse_period(settings, since, None).start if since else None
    metered_client = options.open_metered_client(config)
    database = options.open_database(config)
    probe_client = ProbeClient(database, metered_client, Clock(), Purpose.BACKFILL)
    job = Backfill(
        database,
        settings,
        metered_client,
        Clock(),
        watch_settings,
        start,
        probe_client.fetch_canary_post,
    )
    if not job.list_unread_gaps():
        print_stdout(
            f"{watch} has nothing for a backfill to read. The daemon reads a backlog automatically."
        )
        return
    earliest = format_timestamp(job.get_earliest_start(), settings.timezone)
    cap = get_lowest_daily_cap(settings, watch_settings, options.get_current_time())
    print_stderr(f"This reads back to {earliest}, within {describe_cap(cap)}.")
    polling_reserve = estimate_polling_reserve(settings, watch_settings, options.get_current_time())
    max_credits = _confirm_estimate(job, yes)
    try:
        while not _run_with_progress(job, polling_reserve, max_credits):
            print_stderr(f"There are more posts than expected. So far: {_format_progress(job)}.")
            max_credits = _confirm_estimate(job, yes)
    finally:
        print_stdout(f"Stored {_format_progress(job)}.")
    stalled_gaps = job.list_unread_gaps()
    if stalled_gaps:
        print_stdout(
            f"The provider's pagination stalled in {format_count(len(stalled_gaps), 'gap')}."
        )


def _format_progress(job: Backfill) -> str:
    cost = format_usd(job.get_spent_credits() / CREDITS_PER_USD)
    return f"{format_count(job.new_post_count, 'more post')}, for {cost}"


def _confirm_estimate(job: Backfill, yes: bool) -> float:
    """Print the estimated remaining cost, ask for confirmation, and return the credit limit."""
    post_count = job.estimate_remaining_posts()
    post_usd = job.post_credits / CREDITS_PER_USD
    if post_count is None:
        print_stderr(
            f"That is an unknown number of posts, at {format_usd(1000 * post_usd)} a thousand."
        )
        options.require_confirmation("Continue?", yes)
        return math.inf
    cost = format_usd(post_count * post_usd)
    print_stderr(f"That is about {format_count(post_count, 'post')}, for about {cost}.")
    rate_sample = RateSample.from_sources(job.list_sources())
    if rate_sample.is_too_small and not job.new_post_count:
        min_cost = format_usd(post_count * post_usd / rate_sample.error_factor)
        max_cost = format_usd(post_count * post_usd * rate_sample.error_factor)
        print_stderr(
            f"This is based on only {rate_sample}, so the likely range is {min_cost} to {max_cost}."
        )
    options.require_confirmation("Continue?", yes)
    estimated_credits = _ESTIMATE_MARGIN * post_count * job.post_credits
    return max(estimated_credits, _MIN_APPROVED_CREDITS)


def _run_with_progress(job: Backfill, polling_reserve: int, max_credits: float) -> bool:
    """Run `job` until it has spent `max_credits`, and return whether it finished."""
    total_seconds = job.get_remaining_seconds()
    with Progress(console=Console(stderr=True), transient=True) as progress:
        task_id = progress.add_task("Reading", total=total_seconds)
        for _ in job.run(polling_reserve, max_credits):
            completed_seconds = total_seconds - job.get_remaining_seconds()
            progress.update(
                task_id,
                completed=completed_seconds,
                description=format_count(job.new_post_count, "post"),
            )
    return job.is_done()
