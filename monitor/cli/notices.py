"""The `notify-test` command."""

from typing import Annotated

import typer

from monitor.cli import options
from monitor.cli.output import print_check_results, print_stderr
from monitor.config.loader import Config, load_config
from monitor.errors import InputError
from monitor.text import format_count
lazy from monitor.setup.sample_notices import SampleSender
lazy from monitor.store.outbox import endpoint_store, receipt_store

app = typer.Typer()

Names = Annotated[
    list[str] | None,
    typer.Argument(help="Destinations. By default, all except pagers and clients' destinations."),
]
Resend = Annotated[
    bool,
    typer.Option("--resend", help="If the samples arrive, requeue dead letters and resume."),
]


@app.command(epilog="Example: tweetwatch notify-test pager")
def notify_test(
    names: Names = None,
    config_path: options.ConfigFile = options.DEFAULT_CONFIG,
    resend: Resend = False,
    as_json: options.AsJson = False,
) -> None:
    """Send a sample to destinations, and report on each."""
    config = load_config(config_path, resolve_destinations=True)
    if not config.settings.notify:
        raise InputError(
            f"{config_path} has no destination under [notify], so notices go to the log"
        )
    sample_sender = SampleSender(config.settings, names or ())
    if not sample_sender.names:
        raise InputError(*sample_sender.iter_skip_messages())
    for message in sample_sender.iter_skip_messages():
        print_stderr(message)
    print_check_results(sample_sender.send_samples(), as_json)
    if resend:
        _requeue_dead_letters(config, sample_sender.names)


def _requeue_dead_letters(config: Config, names: list[str]) -> None:
    with options.open_database(config).write() as tx:
        counts = {name: receipt_store.requeue_dead_letters(tx, name) for name in names}
        for name in names:
            endpoint_store.clear_gone_endpoints(tx, name)
    for name, count in counts.items():
        print_stderr(f"`tweetwatch run` will send {format_count(count, 'notice')} to {name} again.")
