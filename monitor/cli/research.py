"""The `ask` and `summarize` commands."""

from pathlib import Path
from typing import Annotated
lazy import asyncio

import typer

from monitor.cli import options
from monitor.cli.output import print_json, print_stdout, print_warnings
from monitor.config.loader import load_config
from monitor.errors import InputError, TweetwatchError
lazy from monitor.cli.conversation import run_conversation
lazy from monitor.research.toolbox import Toolbox
lazy from monitor.store.archive import post_search
lazy from monitor.store.pipeline import summary_store
lazy from monitor.summaries import formatting
lazy from monitor.summaries.batch_loading import load_watch_batch
lazy from monitor.views.missing_data import describe_missing_posts

app = typer.Typer()


@app.command(epilog='Example: tweetwatch ask "why did mentions jump at 14:00?"')
def ask(
    question: Annotated[
        str | None, typer.Argument(help="Omit it to start a conversation.", show_default=False)
    ] = None,
    config_path: options.ConfigFile = options.DEFAULT_CONFIG,
    stored_only: Annotated[
        bool, typer.Option("--stored-only", help="Spend no credits: use only what is stored.")
    ] = False,
    save: Annotated[
        Path | None, typer.Option(help="Also write a Markdown brief to this new file.")
    ] = None,
) -> None:
    """Ask a research agent, which reads the stored posts and X. It is powered by Claude."""
    config = load_config(config_path)
    settings = config.settings
    if not config.keys.get_model_environment():
        raise InputError(
            "ANTHROPIC_API_KEY is not set. Get a key at https://platform.claude.com, "
            f"and put it in {config.keys.directory / '.env'}."
        )
    if save and (save.exists() or not save.parent.is_dir()):
        raise InputError(f"--save: {save} already exists, or its directory does not")
    metered_client = None if stored_only else options.open_metered_client(config)
    database = options.open_database(config)
    runner = options.create_model_runner(config, database)
    toolbox = Toolbox(database, settings, metered_client, options.get_current_time)
    asyncio.run(run_conversation(settings, runner, toolbox, question, save))


@app.command(epilog="Example: tweetwatch summarize acme --since 24h")
def summarize(
    watch: Annotated[str, typer.Argument()],
    config_path: options.ConfigFile = options.DEFAULT_CONFIG,
    since: options.Since = "24h",
    until: options.Until = None,
    as_json: options.AsJson = False,
) -> None:
    """Generate a summary now. It is stored and printed, and not sent."""
    config = load_config(config_path)
    settings = config.settings
    database = options.open_database(config)
    time_range = options.parse_period(settings, since, until)
    post_filter = post_search.PostFilter(
        watches=(watch,), since=time_range.start, until=time_range.end, include_muted=False
    )
    batch = load_watch_batch(database, settings, settings.get_watch(watch), [post_filter])
    if not batch.post_count:
        raise TweetwatchError(f"{watch} has no stored posts from that period")
    runner = options.create_model_runner(config, database)
    summary = batch.generate_summary(runner, None, options.get_current_time())
    with database.write() as tx:
        summary_store.insert_summary(tx, summary)
    if as_json:
        print_json(summary.to_json())
    else:
        print_stdout(formatting.build_summary_notice(summary, settings.timezone).body)
    if not runner.is_available:
        print_warnings(
            ["there are no model credentials. Set ANTHROPIC_API_KEY for written summaries."]
        )
    watch_selection = options.select_watches(database, settings, [watch])
    with database.read() as connection:
        print_warnings(
            describe_missing_posts(
                connection, settings, watch_selection, time_range, options.get_current_time()
            )
        )
