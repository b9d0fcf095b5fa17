"""The `forecast` command."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import typer

from monitor.cli import options
from monitor.cli.output import print_json, print_stderr, print_stdout, print_table, print_warnings
from monitor.config.loader import Config, load_config
from monitor.config.settings import Settings
from monitor.providers.base import PAGE_SIZE
from monitor.providers.price import CREDITS_PER_USD
from monitor.text import format_count, format_usd
from monitor.times import format_duration
lazy from monitor.collect.sampling import build_sample_searches, fetch_sample
lazy from monitor.store.ingest.source import Source
lazy from monitor.views import forecasting
lazy from monitor.views.forecasting import (
    ForecastInputs,
    WatchForecast,
    load_forecast_inputs,
)
lazy from monitor.views.uncertainty import RateSample

app = typer.Typer()
Probe = Annotated[
    bool, typer.Option("--probe", help="Buy a page of each search, to measure the volume.")
]
PROBE_BASIS = "one page of each search"
ASSUMED_BASIS = "a guess; `tweetwatch forecast --probe` measures it"
_HEADERS = ["watch", "posts a day", "summaries a day", "data", "of which idle", "model"]


@app.command(epilog="Example: tweetwatch forecast --probe")
def forecast(
    config_path: options.ConfigFile = options.DEFAULT_CONFIG,
    probe: Probe = False,
    as_json: options.AsJson = False,
) -> None:
    """Estimate the config's monthly cost, and the shortest interval that fits the budget."""
    config = load_config(config_path)
    settings = config.settings
    inputs = load_forecast_inputs(settings, options.get_current_time())
    rate_sample = RateSample.from_sources(inputs.sources)
    basis = None
    if rate_sample.duration:
        basis = f"{format_duration(rate_sample.duration)} of polling, weighted towards recent days"
    if probe:
        cost = format_probe_cost(settings, inputs.sources)
        print_stderr(f"Buying a page of each search, for at most {cost}.")
        sources, rate_sample = measure_volume(config, inputs.sources)
        inputs = replace(inputs, sources=sources)
        basis = PROBE_BASIS
    if as_json:
        _print_forecast_json(settings, inputs, basis, rate_sample)
    else:
        print_forecast(settings, inputs, basis, rate_sample)


def format_probe_cost(settings: Settings, sources: Sequence[Source]) -> str:
    page_count = len(build_sample_searches(sources))
    return format_usd(
        page_count * settings.provider.price.get_max_credits(PAGE_SIZE) / CREDITS_PER_USD
    )


def measure_volume(config: Config, sources: Sequence[Source]) -> tuple[list[Source], RateSample]:
    """Fetch one page per search. Return `sources` with the measured rates, and the sample size."""
    metered_client = options.open_metered_client(config)
    samples = [
        fetch_sample(metered_client, search, options.get_current_time())
        for search in build_sample_searches(sources)
    ]
    credits = sum(sample.credits for sample in samples)
    print_stderr(f"Measured the volume for {format_usd(credits / CREDITS_PER_USD)}.")
    post_count = sum(sample.billed_post_count for sample in samples)
    rate = sum(sample.billed_post_count / sample.covered_seconds for sample in samples)
    seconds = post_count / rate if rate else min(sample.covered_seconds for sample in samples)
    rate_sample = RateSample(post_count=post_count, duration=seconds)
    return [source for sample in samples for source in sample.sources], rate_sample


def warn_if_no_posts(rate_sample: RateSample | None) -> None:
    if rate_sample and not rate_sample.post_count:
        print_warnings(
            [
                "the search found no post in the last 7 days, so the watch may stay empty. X finds "
                "only posts that contain every word; test fewer words with `tweetwatch try`"
            ]
        )


def print_forecast(
    settings: Settings, inputs: ForecastInputs, basis: str | None, rate_sample: RateSample | None
) -> None:
    """Print the forecast. `basis` describes the volume's origin; None means it is unknown."""
    result = forecasting.compute_forecast(settings, inputs, options.get_current_time())
    if basis:
        print_table(_HEADERS, map(_format_row, result.watches))
        print_stdout(
            f"\nAbout {format_usd(result.total_usd)} a month in all. The volume is from {basis}."
        )
    if basis and rate_sample and rate_sample.is_too_small:
        min_cost, max_cost = map(format_usd, _estimate_cost_range(settings, inputs, rate_sample))
        print_stdout(
            f"That is based on only {rate_sample}, so the likely range is {min_cost} to {max_cost}."
        )
    print_stdout(
        f"Idle polling, in {format_count(result.search_count, 'search')}, "
        f"costs {format_usd(result.idle_usd)} a month. "
        f"The budget is {format_usd(settings.budget.monthly_cap_usd)}."
    )
    if any(watch.max_interval for watch in settings.watch):
        idle_usd = forecasting.estimate_current_idle_usd(
            settings, inputs, options.get_current_time()
        )
        print_stdout(
            "That is the mean of the next 30 days, in which adaptive intervals lengthen. "
            f"At today's intervals it is {format_usd(idle_usd)} a month."
        )
    if engagement_usd := sum(watch.engagement_usd for watch in result.watches):
        print_stdout(
            f"Like counts, for alerts and digests, cost about {format_usd(engagement_usd)} a month."
        )
    if result.canary_usd:
        print_stdout(
            f"Canary queries for the failover cost up to {format_usd(result.canary_usd)} a month."
        )
    if not basis:
        print_stdout(
            "The posts' cost is unknown until the daemon has polled; --probe measures it now."
        )
    interval = forecasting.find_affordable_interval(settings, inputs, options.get_current_time())
    if interval:
        budget = "what is left of the budget" if inputs.budgets else "the budget"
        condition = "" if basis else ", before any posts"
        print_stdout(f"Intervals of {format_duration(interval)} or longer fit {budget}{condition}.")
    else:
        print_stdout(
            "At any interval, the posts exceed the budget or leave no margin in it, so the busiest "
            "watches would be sampled. Narrow their queries, or raise the budget."
        )
    for name, usd in forecasting.estimate_list_savings(
        settings, inputs, options.get_current_time()
    ).items():
        print_stdout(
            f"As one X list, {name} would cost about {format_usd(usd)} a month less. "
            "Put its accounts on a public list, and give the list's URL as its query."
        )


def _estimate_cost_range(
    settings: Settings, inputs: ForecastInputs, rate_sample: RateSample
) -> tuple[float, float]:
    now = options.get_current_time()
    return forecasting.estimate_cost_range(settings, inputs, now, rate_sample.error_factor)


def _format_row(watch_forecast: WatchForecast) -> list[str]:
    return [
        watch_forecast.watch,
        f"{watch_forecast.posts_per_day:,.0f}",
        f"{watch_forecast.summaries_per_day:.1f}",
        format_usd(watch_forecast.data_usd),
        format_usd(watch_forecast.idle_usd),
        format_usd(watch_forecast.model_usd),
    ]


def _print_forecast_json(
    settings: Settings, inputs: ForecastInputs, basis: str | None, rate_sample: RateSample
) -> None:
    result = forecasting.compute_forecast(settings, inputs, options.get_current_time())
    print_json(
        {
            "basis": basis,
            "idle_usd": result.idle_usd,
            "total_usd": result.total_usd if basis else None,
            "budget_usd": settings.budget.monthly_cap_usd,
            "affordable_interval_seconds": forecasting.find_affordable_interval(
                settings, inputs, options.get_current_time()
            ),
            "fits": forecasting.fits_budgets(settings, inputs, options.get_current_time()),
            "range_usd": _estimate_cost_range(settings, inputs, rate_sample) if basis else None,
            "list_savings_usd": forecasting.estimate_list_savings(
                settings, inputs, options.get_current_time()
            ),
            "watches": result.watches,
        }
    )
