"""The `init` command."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli import options, prompts
from monitor.cli.forecast import (
    ASSUMED_BASIS,
    PROBE_BASIS,
    Probe,
    format_probe_cost,
    measure_volume,
    print_forecast,
    warn_if_no_posts,
)
from monitor.cli.output import print_stdout, print_warnings
from monitor.cli.prompts import NOTIFY_URL
from monitor.config.fields import parse_provider_name
from monitor.config.keys import MODEL_KEY_VARIABLE, Keys
from monitor.config.loader import Config
from monitor.config.raw_table import RawTable
from monitor.errors import InputError, parse_option
from monitor.providers.registry import DEFAULT_SPEC, SPECS
from monitor.providers.spec import ProviderSpec
from monitor.query.query_warnings import SENTENCE_WARNING, is_sentence
from monitor.setup.config_review import iter_warnings
from monitor.times import format_duration
lazy from monitor.cli.describe import DraftSession, print_additional_watch, validate_description
lazy from monitor.setup.initial_config import (
    PLACEHOLDER_QUERY,
    InitialConfig,
    assign_watch,
    build_assumed_sources,
    compare_providers,
    write_dotenv,
)
lazy from monitor.store.db.staging import open_staged_database
lazy from monitor.store.ingest.source import Source
lazy from monitor.views.forecasting import ForecastInputs
lazy from monitor.views.uncertainty import RateSample

app = typer.Typer()


@app.command(epilog="Example: tweetwatch init --accounts-file people.csv --budget 10 --yes")
def init(
    config_path: options.ConfigFile = options.DEFAULT_CONFIG,
    describe: Annotated[
        str | None, typer.Option(help="What to watch, in a sentence. The model drafts the watch.")
    ] = None,
    query: Annotated[str | None, typer.Option(help="An X search, or an X list's URL.")] = None,
    accounts: Annotated[
        str | None, typer.Option(help="Handles to watch, with commas between them.")
    ] = None,
    accounts_file: Annotated[Path | None, typer.Option(help="A list or CSV of handles.")] = None,
    accounts_column: Annotated[
        str | None, typer.Option(help="The header of the handles in --accounts-file.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="The watch's name.  [default: main]")] = None,
    budget: Annotated[float | None, typer.Option(help="Dollars a month.  [default: 25]")] = None,
    timezone: Annotated[
        str | None, typer.Option(help="Such as Europe/Paris.  [default: UTC]")
    ] = None,
    notify: Annotated[str | None, typer.Option(help="An Apprise URL. It is kept in .env.")] = None,
    provider: Annotated[
        str | None,
        typer.Option(help="The search provider.  [default: the first whose key is set, or xquik]"),
    ] = None,
    probe: Probe = False,
    yes: options.Yes = False,
) -> None:
    """Write an initial config and a private .env. Overwrites nothing."""
    is_interactive = not yes and sys.stdin.isatty()
    if describe is not None and (query or accounts or accounts_file or accounts_column):
        raise InputError("--describe drafts the query; leave out --query and the account options")
    if query and is_sentence(query):
        raise InputError(f"--query: {SENTENCE_WARNING}")
    if describe is not None and config_path.exists():
        if budget is not None or timezone or notify or provider:
            raise InputError(
                f"{config_path} already exists, so leave out --budget, --timezone, --notify "
                "and --provider"
            )
        print_additional_watch(config_path, describe, name, is_interactive=is_interactive)
        return
    if config_path.exists():
        raise InputError(
            f"{config_path} already exists. Edit it, draft another watch with --describe, "
            "or name another file with -c."
        )
    directory = config_path.absolute().parent
    if is_interactive:
        if describe is None and not (query or accounts or accounts_file):
            query, accounts, accounts_file, describe = prompts.ask_source()
        if describe is None:
            name = name or prompts.ask_name()
        budget = budget or prompts.ask_budget()
        timezone = timezone or prompts.ask_timezone()
    if describe is not None:
        query = PLACEHOLDER_QUERY
    source_settings = _build_source_settings(directory, query, accounts, accounts_file)
    if accounts_column:
        source_settings["accounts_column"] = accounts_column
    initial_config = InitialConfig(
        name=name or "main",
        watch_settings=source_settings,
        monthly_usd=25 if budget is None else budget,
        timezone=timezone or "UTC",
        has_destination=False,
        provider=parse_option("--provider", parse_provider_name, provider) if provider else "",
    )
    spec = _select_provider(initial_config, Keys(directory), is_interactive=is_interactive)
    secrets = _collect_secrets(directory, spec, notify, is_interactive)
    keys = Keys(
        directory, {**os.environ, **{key: value for key, value in secrets.items() if value}}
    )
    initial_config = replace(
        initial_config, provider=spec.name, has_destination=bool(keys.get_secret(NOTIFY_URL))
    )
    config = Config(initial_config.build_settings(keys), keys)
    if describe is not None:
        validate_description(config, describe, is_interactive=is_interactive)
        with open_staged_database(config.settings.database) as database:
            session = DraftSession(
                config,
                database,
                lambda watch: initial_config.replace_watch(watch).build_settings(keys),
            )
            preview = session.preview_watch(describe, name)
            rate_sample = preview.rate_sample
            initial_config = initial_config.replace_watch(preview.watch)
            initial_config = _fit_config(initial_config, keys, preview.sources, rate_sample)
            print_stdout(f"\n{initial_config.render_watch_toml()}", end="")
            options.require_confirmation(f"Write this watch to {config_path}?", yes)
    else:
        sources, rate_sample = _estimate_volume(config, probe=probe, is_interactive=is_interactive)
        initial_config = _fit_config(initial_config, keys, sources, rate_sample)
    _write_files(config_path, initial_config, keys, secrets)
    _print_next_steps(Config(initial_config.build_settings(keys), keys), rate_sample)


def _select_provider(
    initial_config: InitialConfig, keys: Keys, *, is_interactive: bool
) -> ProviderSpec:
    default = initial_config.build_settings(keys).provider
    if initial_config.provider not in ("", default.name):
        raise InputError(
            f"--provider is {initial_config.provider}, but TWEETWATCH_PROVIDER is {default.name} "
            "and overrides the config; unset that variable"
        )
    if initial_config.provider or default.base_url or keys.get_value("TWEETWATCH_PROVIDER"):
        return default.spec
    if default.spec.is_discontinued:
        initial_config = replace(initial_config, provider=DEFAULT_SPEC.name)
    print_stdout("Providers. tweetwatch has been tested only against simulations of them.")
    for description in compare_providers(initial_config, keys, options.get_current_time()):
        print_stdout(description)
    print_stdout()
    name = initial_config.provider or default.name
    return SPECS[prompts.ask_provider(name) if is_interactive else name]


def _build_source_settings(
    directory: Path, query: str | None, accounts: str | None, accounts_file: Path | None
) -> RawTable:
    source_settings: RawTable = {}
    if query:
        source_settings["query"] = query
    if accounts:
        source_settings["accounts"] = accounts.replace(",", " ").split()
    if accounts_file:
        source_settings["accounts_file"] = os.path.relpath(accounts_file, directory)
    if not source_settings:
        raise InputError(
            "say what to watch, with --describe, --query, --accounts or --accounts-file"
        )
    return source_settings


def _collect_secrets(
    directory: Path, spec: ProviderSpec, notify: str | None, is_interactive: bool
) -> dict[str, str]:
    """Return the variables for a new .env, prompting for unset ones if `is_interactive`."""
    dotenv = directory / ".env"
    existing_keys = Keys(directory)
    if notify and dotenv.exists() and existing_keys.get_secret(NOTIFY_URL) != notify:
        raise InputError(
            f"{dotenv} already exists; put NOTIFY_URL=... in it yourself, and leave out --notify"
        )
    secrets = {spec.key_variable: "", MODEL_KEY_VARIABLE: "", NOTIFY_URL: notify or ""}
    if is_interactive and not dotenv.exists():
        for variable, value in secrets.items():
            if not (value or existing_keys.get_secret(variable)):
                secrets[variable] = prompts.ask_secret(variable)
    return secrets


def _estimate_volume(
    config: Config, *, probe: bool, is_interactive: bool
) -> tuple[list[Source], RateSample | None]:
    """Return sources at a measured rate with the sample, or at an assumed rate with None."""
    settings = config.settings
    sources = build_assumed_sources(settings, options.get_current_time())
    has_key = config.keys.get_secret(settings.provider.spec.key_variable)
    if is_interactive and not probe and has_key:
        question = f"Measure the volume, for at most {format_probe_cost(settings, sources)}?"
        probe = typer.confirm(question, default=True)
    return measure_volume(config, sources) if probe else (sources, None)


def _fit_config(
    initial_config: InitialConfig,
    keys: Keys,
    sources: Sequence[Source],
    rate_sample: RateSample | None,
) -> InitialConfig:
    """Return `initial_config` fitted to the rates of `sources`, and print its forecast."""
    fitted = initial_config.fit_to_volume(keys, sources, options.get_current_time())
    settings = fitted.build_settings(keys)
    inputs = ForecastInputs(assign_watch(sources, settings))
    print_forecast(settings, inputs, PROBE_BASIS if rate_sample else ASSUMED_BASIS, rate_sample)
    warn_if_no_posts(rate_sample)
    return fitted


def _write_files(
    config_path: Path, initial_config: InitialConfig, keys: Keys, secrets: dict[str, str]
) -> None:
    with config_path.open("x", encoding="utf-8") as file:
        file.write(initial_config.render_toml())
    dotenv = keys.directory / ".env"
    written_files = str(config_path)
    if not dotenv.exists():
        write_dotenv(dotenv, secrets)
        written_files += " and .env"
    print_stdout(
        f"\nWrote {written_files}, polling every {format_duration(initial_config.interval)}."
    )


def _print_next_steps(config: Config, rate_sample: RateSample | None) -> None:
    print_warnings(iter_warnings(config))
    spec = config.settings.provider.spec
    steps = ["`tweetwatch doctor`", "`tweetwatch run`"]
    if rate_sample and not rate_sample.post_count:
        steps.insert(0, "check the search with `tweetwatch try`, since it found no post")
    if not config.keys.get_secret(spec.key_variable):
        dotenv = config.keys.directory / ".env"
        steps.insert(0, f"put {spec.key_variable}, from {spec.dashboard_url}, in {dotenv}")
    print_stdout(f"Next: {', then '.join(steps)}.")
