"""The `label` and `apply-mute` commands."""

from typing import Annotated

import typer
lazy from rich.console import Console
lazy from rich.progress import Progress

from monitor.cli import options
from monitor.cli.output import print_stderr, print_stdout
from monitor.clock import Clock
from monitor.config.keys import MODEL_KEY_VARIABLE
from monitor.config.loader import Config, load_config
from monitor.config.settings import Settings, Watch
from monitor.errors import InputError, TweetwatchError
from monitor.text import format_count, format_usd
lazy from monitor.cli.evaluate import evaluate_watch
lazy from monitor.labels import history
lazy from monitor.labels.cost_estimates import estimate_history_cost
lazy from monitor.labels.history import HistoryLabeller
lazy from monitor.llm.model_runner import ModelRunner
lazy from monitor.spend.ledger import Ledger
lazy from monitor.spend.money import MICROS_PER_USD
lazy from monitor.store.db.database import Database
lazy from monitor.views.forecasting import estimate_polling_reserve

app = typer.Typer()

Again = Annotated[
    bool, typer.Option("--again", help="Also relabel posts that are already labelled.")
]
Evaluate = Annotated[
    bool,
    typer.Option("--evaluate", help="Measure precision and recall on the reviewed posts instead."),
]


@app.command(epilog="Example: tweetwatch label acme --since 7d")
def label(
    watch: Annotated[str, typer.Argument()],
    config_path: options.ConfigFile = options.DEFAULT_CONFIG,
    since: options.Since = None,
    until: options.Until = None,
    again: Again = False,
    evaluate: Evaluate = False,
    as_json: Annotated[bool, typer.Option("--json", help="With --evaluate, print JSON.")] = False,
    yes: options.Yes = False,
) -> None:
    """Label a watch's stored posts, after an estimate. Resumes after an interruption."""
    config = load_config(config_path)
    settings = config.settings
    watch_settings = get_labelled_watch(settings, watch)
    time_range = options.parse_period(settings, since, until)
    if evaluate and again:
        raise InputError("--evaluate stores no classifications; leave out --again")
    if as_json and not evaluate:
        raise InputError("--json needs --evaluate")
    if evaluate:
        require_model(config)
        evaluate_watch(config, watch_settings, time_range, yes=yes, as_json=as_json)
        return
    database = options.open_database(config)
    labeller = HistoryLabeller(database, watch_settings, time_range, relabel=again)
    post_count = labeller.count_posts()
    if not post_count:
        print_stdout(f"{watch} has no posts to label in that time.")
        return
    usd = (
        estimate_history_cost(watch_settings, settings.labelling.model, post_count) / MICROS_PER_USD
    )
    print_stderr(f"This labels {format_count(post_count, 'post')}, for about {format_usd(usd)}.")
    require_model(config)
    options.require_confirmation("Continue?", yes)
    labelled_count = _label_with_progress(config, database, watch_settings, labeller, post_count)
    print_stdout(f"Labelled {format_count(labelled_count, 'post')}.")
    if labelled_count < post_count:
        unlabelled = format_count(post_count - labelled_count, "post")
        print_stdout(f"The model returned no classification for {unlabelled}.")


@app.command("apply-mute", epilog="Example: tweetwatch apply-mute acme")
def apply_mute(
    watch: Annotated[str, typer.Argument()],
    config_path: options.ConfigFile = options.DEFAULT_CONFIG,
    since: options.Since = None,
    until: options.Until = None,
) -> None:
    """Apply a watch's current mute rules to its stored posts. It is free, and can be undone."""
    config = load_config(config_path)
    watch_settings = config.settings.get_watch(watch)
    time_range = options.parse_period(config.settings, since, until)
    changes = history.apply_mute(options.open_database(config), watch_settings, time_range)
    print_stdout(
        f"Muted {format_count(changes.muted_count, 'post')}, and unmuted {changes.unmuted_count:,}."
    )
    if changes.unmuted_count and watch_settings.is_labelled:
        print_stdout("Muted posts were not sent to the model. `tweetwatch label` labels them.")


def get_labelled_watch(settings: Settings, name: str) -> Watch:
    watch = settings.get_watch(name)
    if not watch.is_labelled:
        raise InputError(f"the watch {name!r} is not labelled; give it `about` or `labels`")
    return watch


def require_model(config: Config) -> None:
    if not config.keys.get_model_environment():
        raise InputError(
            f"labels need a model. Put {MODEL_KEY_VARIABLE}=... "
            f"in {config.keys.directory / '.env'} or in the environment."
        )


def _label_with_progress(
    config: Config, database: Database, watch: Watch, labeller: HistoryLabeller, post_count: int
) -> int:
    settings = config.settings
    clock = Clock()
    ledger = Ledger(database, settings, clock.now)
    runner = ModelRunner(database, ledger, config.keys.get_model_environment())
    polling_reserve = estimate_polling_reserve(settings, watch, options.get_current_time())
    labelled_count = 0
    try:
        with Progress(console=Console(stderr=True), transient=True) as progress:
            task_id = progress.add_task("Labelling", total=post_count)
            for batch_count in labeller.label_posts(runner, settings.labelling.model, clock):
                labelled_count += batch_count
                progress.update(task_id, completed=labelled_count)
                if (
                    labelled_count < post_count
                    and ledger.get_remaining_budget(watch) <= polling_reserve
                ):
                    raise TweetwatchError("the remaining budget is needed for polling today.")
    except TweetwatchError as error:
        progress_text = f"Labelled {labelled_count:,} of {format_count(post_count, 'post')}"
        raise TweetwatchError(f"{error}\n{progress_text}. Run this again to continue.") from None
    return labelled_count
