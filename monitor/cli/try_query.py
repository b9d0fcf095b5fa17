"""The `try` command."""

from collections.abc import Sequence
from typing import Annotated

import typer

from monitor.cli import options
from monitor.cli.label import require_model
from monitor.cli.output import print_json, print_stderr, print_stdout
from monitor.clock import Clock
from monitor.config.loader import Config, create_query_config, load_config
from monitor.config.raw_table import RawTable
from monitor.config.settings import Settings, Watch
from monitor.errors import InputError, TweetwatchError
from monitor.post import Post
from monitor.providers.price import CREDITS_PER_USD
from monitor.query.query_warnings import find_query_warnings
from monitor.text import format_count, format_usd
from monitor.times import DAY
lazy from monitor.audit import list_validation
lazy from monitor.audit.probe_client import ProbeClient
lazy from monitor.cli.post_sample import classify_sample, print_sample
lazy from monitor.collect.sampling import fetch_sample
lazy from monitor.collect.search import Search
lazy from monitor.spend.money import Purpose
lazy from monitor.store.archive.post_search import MatchedPost
lazy from monitor.store.ingest import sources
lazy from monitor.views import export, forecasting

app = typer.Typer()

About = Annotated[
    str | None, typer.Option(help="The watch's subject. Shows each post's classification.")
]
Labels = Annotated[
    list[str] | None,
    typer.Option("--label", help='A label to try, as "NAME=when it applies". Can be repeated.'),
]


@app.command("try", epilog="Example: tweetwatch try linear --about 'Linear, the issue tracker'")
def try_(
    query: Annotated[str, typer.Argument(help="An X search, or an X list's URL.")],
    config_path: options.ConfigFile = options.DEFAULT_CONFIG,
    about: About = None,
    labels: Labels = None,
    as_json: options.AsJson = False,
) -> None:
    """Show a query's posts, rate and cost. It buys one page of at most 20 posts."""
    query_config = create_query_config(query, _parse_labelling_options(about, labels or []))
    has_config = config_path.exists() or config_path != options.DEFAULT_CONFIG
    config = load_config(config_path) if has_config else query_config
    settings = config.settings.model_copy(update={"watch": query_config.settings.watch})
    watch = settings.watch[0]
    if watch.is_labelled:
        require_model(config)
    for warning in find_query_warnings(watch.parsed_query) if watch.parsed_query else ():
        print_stderr(f"warning: {warning}")
    metered_client = options.open_metered_client(config)
    sample = fetch_sample(
        metered_client,
        Search(tuple(sources.create_initial_sources(settings, options.get_current_time()))),
        options.get_current_time(),
    )
    probe_client = ProbeClient(
        options.open_database(config), metered_client, Clock(), Purpose.RESEARCH
    )
    if sample.posts and list_validation.detect_invalid_list(probe_client, watch):
        raise InputError(
            "X has no public list with this id: the search returns unrelated posts. "
            "Open the list on X, and paste its URL."
        )
    credits = sample.credits + probe_client.spent_credits
    monthly_usd = forecasting.compute_forecast(
        settings,
        forecasting.ForecastInputs(sample.sources, metered_client.get_price()),
        options.get_current_time(),
    ).total_usd
    matches, model_error = _classify_posts(config, watch, sample.posts)
    if as_json:
        print_json(
            {
                "posts": [export.to_record(match) for match in matches],
                "posts_per_day": round(sample.rate * DAY, 1),
                "monthly_usd": round(monthly_usd, 2),
                "credits": credits,
            }
        )
    else:
        print_sample(matches, watch, settings.timezone)
        _print_estimate(settings, matches, sample.rate * DAY, monthly_usd)
        print_stdout(f"This page cost {format_usd(credits / CREDITS_PER_USD)}.")
    if model_error:
        raise model_error


def _parse_labelling_options(about: str | None, raw_labels: Sequence[str]) -> RawTable:
    labels = {}
    for raw_value in raw_labels:
        name, _, description = raw_value.partition("=")
        if not description:
            raise InputError(f'--label: write {raw_value!r} like "outage=says it is down"')
        labels[name.strip()] = description.strip()
    return {"about": about, "labels": labels}


def _classify_posts(
    config: Config, watch: Watch, posts: Sequence[Post]
) -> tuple[list[MatchedPost], TweetwatchError | None]:
    database = options.open_database(config)
    runner = options.create_model_runner(config, database)
    return classify_sample(database, runner, config.settings.labelling.model, watch, posts)


def _print_estimate(
    settings: Settings, matches: Sequence[MatchedPost], posts_per_day: float, monthly_usd: float
) -> None:
    volume = "No post in the last week"
    if matches:
        volume = f"About {format_count(posts_per_day, 'post')} a day, estimated from this page"
    print_stdout(
        f"{volume}. Polled every 5m, a watch would cost about {format_usd(monthly_usd)} a month."
    )
    if monthly_usd > settings.budget.monthly_cap_usd:
        budget = format_usd(settings.budget.monthly_cap_usd)
        print_stdout(f"That is over the budget of {budget}, so it would be sampled. Narrow it.")
