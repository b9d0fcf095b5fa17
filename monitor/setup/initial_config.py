"""Builds the config that `init` writes, fitting its settings to the budget and the volume."""

import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from monitor.config.keys import Keys
from monitor.config.loader import build_settings
from monitor.config.raw_table import RawTable
from monitor.config.settings import Settings
from monitor.errors import InputError
from monitor.providers.registry import LIVE_SPECS
from monitor.setup.watch_toml import render_watch
from monitor.store.ingest import sources
from monitor.store.ingest.source import Source
from monitor.text import format_usd
from monitor.times import DAY, HOUR, MINUTE, format_duration
from monitor.views.forecasting import ForecastInputs, compute_forecast, find_affordable_interval

PLACEHOLDER_QUERY = "example"  # makes a config valid before its query is drafted
_ASSUMED_POSTS_PER_DAY = {"query": 50, "account": 5}
_SUMMARIES_PER_DAY = 6
_THRESHOLD_STEP = 25
_DIGEST_BELOW_POSTS_PER_DAY = 100


@dataclass(frozen=True)
class InitialConfig:
    name: str
    watch_settings: RawTable  # the keys of [[watch]], except name and interval
    monthly_usd: float
    timezone: str
    has_destination: bool
    provider: str = ""  # empty to select it from the keys that are set
    interval: int = 5 * MINUTE
    threshold: int = 25
    has_digest: bool = False

    def render_toml(self) -> str:
        """Return the config file's text. JSON strings and lists are also valid TOML."""
        return f"""# Keys are in .env, beside this file. After a change, run `tweetwatch check`.
timezone = {json.dumps(self.timezone)}

[provider]
{f"name = {json.dumps(self.provider)}" if self.provider else ""}

[budget]
monthly_usd = {self.monthly_usd:g}  # posts and model together; a tenth of it at most in one day

[summary]
threshold = {self.threshold}  # the number of new posts that triggers a summary
{"" if self.has_digest else "# "}digest = ["09:00"]  # and one at this time, if anything is new

[notify]  # name = Apprise URL; with none, notices go to the log
{"" if self.has_destination else "# "}main = "${{NOTIFY_URL}}"

{self.render_watch_toml()}"""

    def render_watch_toml(self) -> str:
        interval = format_duration(self.interval)
        return render_watch({"name": self.name, **self.watch_settings, "interval": interval})

    def replace_watch(self, watch: RawTable) -> InitialConfig:
        watch_settings = {key: value for key, value in watch.items() if key != "name"}
        return replace(self, name=watch["name"], watch_settings=watch_settings)

    def build_settings(self, keys: Keys) -> Settings:
        return build_settings(tomllib.loads(self.render_toml()), keys, resolve_destinations=True)

    def fit_to_volume(
        self, keys: Keys, rated_sources: Sequence[Source], now: float
    ) -> InitialConfig:
        """Return a copy whose interval and summary settings fit the rates of `rated_sources`."""
        posts_per_day = sum(source.get_rate(now) for source in rated_sources) * DAY
        steps = round(posts_per_day / _SUMMARIES_PER_DAY / _THRESHOLD_STEP)
        fitted = replace(
            self,
            threshold=max(1, steps) * _THRESHOLD_STEP,
            has_digest=posts_per_day < _DIGEST_BELOW_POSTS_PER_DAY,
        )
        settings = fitted.build_settings(keys)
        # Where idle polling is billed, a shorter interval would mostly buy empty pages.
        is_idle_free = not settings.provider.price.get_mean_minimum_credits(1 / MINUTE)
        # It would also make labelling batches smaller, which costs more per post.
        is_labelled = settings.watch[0].is_labelled
        min_interval = MINUTE if is_idle_free and not is_labelled else 5 * MINUTE
        interval = find_affordable_interval(
            settings, ForecastInputs(rated_sources), now, min_interval=min_interval
        )
        # If the posts alone exceed the budget, the watch is sampled at any interval.
        return replace(fitted, interval=interval or (min_interval if is_idle_free else HOUR))


def compare_providers(initial_config: InitialConfig, keys: Keys, now: int) -> Iterator[str]:
    """Yield the cost of the config's watch at each live provider, at an assumed volume."""
    for spec in LIVE_SPECS:
        candidate = replace(initial_config, provider=spec.name)
        try:
            assumed_sources = build_assumed_sources(candidate.build_settings(keys), now)
        except InputError as error:  # such as an operator that this provider lacks
            yield f"{spec.name}: cannot run this config ({error})."
            continue
        candidate = candidate.fit_to_volume(keys, assumed_sources, now)
        settings = candidate.build_settings(keys)
        (watch_forecast,) = compute_forecast(
            settings, ForecastInputs(assign_watch(assumed_sources, settings)), now
        ).watches
        yield (
            f"{spec.name}: about {format_usd(watch_forecast.data_usd)} a month "
            f"for {watch_forecast.posts_per_day:,.0f} posts a day, "
            f"polled every {format_duration(candidate.interval)}.\n"
            f"  {spec.price.format_rates()}.\n  {spec.reliability_note}"
        )


def assign_watch(rated_sources: Sequence[Source], settings: Settings) -> list[Source]:
    return [source._replace(watch=settings.watch[0]) for source in rated_sources]


def build_assumed_sources(settings: Settings, now: int) -> list[Source]:
    posts_per_day = _ASSUMED_POSTS_PER_DAY["query" if settings.watch[0].query else "account"]
    return [
        source.to_steady_rate(posts_per_day / DAY, now)
        for source in sources.create_initial_sources(settings, now)
    ]


def write_dotenv(path: Path, values: Mapping[str, str]) -> None:
    with open(
        path, "x", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)
    ) as file:
        file.writelines(f"{name}={_quote_value(value)}\n" for name, value in values.items())


def _quote_value(value: str) -> str:
    """Quote `value` only if necessary: `docker run --env-file` keeps quotation marks."""
    return json.dumps(value, ensure_ascii=False) if re.search(r"""[\s'"]""", value) else value
