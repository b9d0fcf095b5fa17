"""The `--describe` mode of `init`: drafts a watch, and previews its posts and its cost."""

import sys
import tomllib
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from itertools import count
from pathlib import Path
from typing import NamedTuple

from monitor.cli import options, prompts
from monitor.cli.forecast import ASSUMED_BASIS, PROBE_BASIS, print_forecast, warn_if_no_posts
from monitor.cli.output import print_stderr, print_stdout, print_warnings
from monitor.cli.post_sample import classify_sample, print_sample
from monitor.clock import Clock
from monitor.collect.sampling import SearchSample, fetch_sample
from monitor.collect.search import Search
from monitor.config.keys import MODEL_KEY_VARIABLE
from monitor.config.loader import Config, build_settings, load_config
from monitor.config.raw_table import RawTable, filter_tables
from monitor.config.settings import Settings
from monitor.errors import InputError, TweetwatchError
from monitor.llm.model_runner import ModelRunner
from monitor.providers.base import PAGE_SIZE
from monitor.providers.price import CREDITS_PER_USD
from monitor.research.tool import Tool
from monitor.research.toolbox import Toolbox
from monitor.setup import draft_budget
from monitor.setup.drafter import MAX_DESCRIPTION_LENGTH, Drafter
from monitor.setup.initial_config import PLACEHOLDER_QUERY, build_assumed_sources
from monitor.setup.watch_draft import WatchDraft, build_query
from monitor.setup.watch_toml import render_watch
from monitor.spend.metered_client import MeteredClient
from monitor.spend.money import MICROS_PER_USD
from monitor.store.db.database import Database
from monitor.store.ingest import sources
from monitor.store.ingest.source import Source
from monitor.tabular.files import read_text
from monitor.text import format_usd
from monitor.views.forecasting import ForecastInputs
from monitor.views.uncertainty import RateSample

# Returns settings whose only watch is the given table. Raises InputError if it is invalid.
type SettingsBuilder = Callable[[RawTable], Settings]


class Preview(NamedTuple):
    """A drafted watch, with its sources at the measured rate or else at an assumed one."""

    watch: RawTable
    sources: Sequence[Source]
    rate_sample: RateSample | None  # None if the rate is assumed

    @property
    def basis(self) -> str:
        return PROBE_BASIS if self.rate_sample else ASSUMED_BASIS


class DraftSession:
    """Drafts one watch and samples its posts, within the caps of `draft_budget`."""

    def __init__(self, config: Config, database: Database, build: SettingsBuilder) -> None:
        settings = config.settings
        self._database = database
        self._build_settings = build
        self._model = draft_budget.select_draft_model(settings)
        self._ledger = draft_budget.DraftLedger(database, settings, options.get_current_time)
        self._runner = ModelRunner(database, self._ledger, config.keys.get_model_environment())
        self._client = _open_search_client(config, database)
        self._page_credits = (
            self._client.get_price().get_max_credits(PAGE_SIZE) if self._client else 0
        )
        # The last page is kept for the sample.
        tool_credits = draft_budget.MAX_SEARCH_CREDITS - self._page_credits
        ask_settings = settings.ask.model_copy(update={"max_credits": tool_credits})
        self._toolbox = Toolbox(
            database,
            settings.model_copy(update={"ask": ask_settings}),
            self._client,
            options.get_current_time,
        )
        self._sample_credits = 0

    def preview_watch(self, description: str, name: str | None) -> Preview:
        """Draft a watch and print its sample posts. `name` overrides the draft's."""

        def build_table(draft: WatchDraft) -> RawTable:
            return draft.to_table() | ({"name": name} if name else {})

        try:
            if self._runner.is_available:
                drafter = Drafter(
                    self._runner,
                    self._model,
                    self._get_search_tool(),
                    validate_draft=lambda draft: self._build_settings(build_table(draft)),
                    on_search=lambda query: print_stderr(f"Trying the query: {query}"),
                )
                print_stderr(f"Drafting a watch with {self._model}, for under five cents.")
                draft = drafter.draft_watch(description)
            else:
                print_stderr(
                    f"{MODEL_KEY_VARIABLE} is not set, so the query is built from answers."
                )
                draft = WatchDraft(name="main", query=build_query(*prompts.ask_query_terms()))
            return self._sample_watch(build_table(draft))
        finally:
            credits = self._toolbox.credits_spent + self._sample_credits
            usd = credits / CREDITS_PER_USD + self._ledger.spent_micros / MICROS_PER_USD
            print_stderr(f"The draft cost {format_usd(usd)}.")

    def _get_search_tool(self) -> Tool | None:
        return next((tool for tool in self._toolbox.list_tools() if tool.name == "search_x"), None)

    def _sample_watch(self, table: RawTable) -> Preview:
        settings = self._build_settings(table)
        (watch,) = settings.watch
        sample = self._fetch_sample(settings)
        if sample is None:
            return Preview(table, build_assumed_sources(settings, options.get_current_time()), None)
        matches, error = classify_sample(
            self._database, self._runner, self._model, watch, sample.posts
        )
        print_sample(matches, watch, settings.timezone)
        if error:
            print_warnings([f"the sample was not classified: {error}"])
        rate_sample = RateSample(
            post_count=sample.billed_post_count, duration=sample.covered_seconds
        )
        return Preview(table, sample.sources, rate_sample)

    def _fetch_sample(self, settings: Settings) -> SearchSample | None:
        if self._client is None:
            return None
        now = options.get_current_time()
        search = Search(tuple(sources.create_initial_sources(settings, now)))
        self._sample_credits = self._page_credits  # a failed request may be billed in full
        try:
            sample = fetch_sample(self._client, search, now)
        except TweetwatchError as error:
            print_warnings([f"the query was not tested: {error}"])
            return None
        self._sample_credits = sample.credits
        return sample


def validate_description(config: Config, description: str, *, is_interactive: bool) -> None:
    """Raise InputError if no watch can be drafted from `description`."""
    if not 0 < len(description.strip()) <= MAX_DESCRIPTION_LENGTH:
        raise InputError(f"--describe: write 1 to {MAX_DESCRIPTION_LENGTH:,} characters")
    if not (is_interactive or config.keys.get_model_environment()):
        raise InputError(
            f"--describe needs {MODEL_KEY_VARIABLE}. Without it, run this in a terminal and "
            "without --yes to answer three questions, or give an X search with --query."
        )


def print_additional_watch(
    config_path: Path, description: str, name: str | None, *, is_interactive: bool
) -> None:
    """Print a `[[watch]]` for the existing config to stdout, and its preview to stderr."""
    config = load_config(config_path)
    validate_description(config, description, is_interactive=is_interactive)
    if name in config.settings.watches:
        raise InputError(f"--name: {config_path} already has a watch named {name!r}")
    config_text = read_text(config_path, limit_mb=10)

    def make_name_unique(watch: RawTable) -> RawTable:
        names = (f"{watch['name']}-{index}" if index > 1 else watch["name"] for index in count(1))
        return watch | {"name": next(name for name in names if name not in config.settings.watches)}

    def build_watch_settings(watch: RawTable) -> Settings:
        table = tomllib.loads(config_text)
        table["watch"] = [*filter_tables(table.get("watch")), make_name_unique(watch)]
        settings = build_settings(table, config.keys)
        return settings.model_copy(update={"watch": settings.watch[-1:]})

    build_watch_settings({"name": name or "main", "query": PLACEHOLDER_QUERY})  # validates `name`
    with redirect_stdout(sys.stderr):
        session = DraftSession(config, Database(config.settings.database), build_watch_settings)
        preview = session.preview_watch(description, name)
        settings = build_watch_settings(preview.watch)
        print_forecast(
            settings, ForecastInputs(preview.sources), preview.basis, preview.rate_sample
        )
        warn_if_no_posts(preview.rate_sample)
        print_stdout(f"\nAdd this to {config_path}, then run `tweetwatch check`:")
    print_stdout(f"\n{render_watch(make_name_unique(preview.watch))}", end="")


def _open_search_client(config: Config, database: Database) -> MeteredClient | None:
    """Return None, with a warning, if a key is missing or a page would exceed the cap."""
    try:
        client = MeteredClient.from_config(config, database, Clock())
    except InputError as error:
        print_warnings([f"the query will not be tested: {error}"])
        return None
    page_credits = client.get_price().get_max_credits(PAGE_SIZE)
    if page_credits > draft_budget.MAX_SEARCH_CREDITS:
        cost = format_usd(page_credits / CREDITS_PER_USD)
        print_warnings([f"the query will not be tested, since one page can cost {cost}"])
        return None
    return client
