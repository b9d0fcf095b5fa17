"""The `doctor` command."""

from importlib.metadata import version
from itertools import chain
from typing import Annotated

import typer

from monitor.cli import options
from monitor.cli.output import (
    print_check_results,
    print_json,
    print_stderr,
    print_table,
    print_warnings,
)
from monitor.config.loader import Config, load_config
from monitor.errors import TweetwatchError
from monitor.providers.price import CREDITS_PER_USD
from monitor.setup import config_review
from monitor.text import format_usd
lazy from monitor.setup.doctor import Doctor
lazy from monitor.setup.sample_notices import SampleSender

app = typer.Typer()

Handles = Annotated[
    bool, typer.Option("--handles", help="Also look up every account, for about $0.0002 each.")
]
ProviderCheck = Annotated[
    bool,
    typer.Option(
        "--provider", help="Instead, test what is assumed of each provider, for a few cents each."
    ),
]
Destinations = Annotated[
    list[str] | None,
    typer.Option(
        "--notify",
        help="Send the sample to this destination. Can be repeated. "
        "By default, all except pagers and clients' destinations.",
    ),
]


@app.command(epilog="Example: tweetwatch doctor --handles")
def doctor(
    config_path: options.ConfigFile = options.DEFAULT_CONFIG,
    handles: Handles = False,
    destinations: Destinations = None,
    provider: ProviderCheck = False,
    yes: options.Yes = False,
    as_json: options.AsJson = False,
) -> None:
    """Test everything that the config depends on.

    It checks the key, balance, database, model, clock and destinations.
    """
    if provider:
        _check_provider_assumptions(load_config(config_path), as_json)
        return
    config = load_config(config_path, resolve_destinations=True)
    checker = Doctor(config, should_check_handles=handles)
    sample_sender = SampleSender(config.settings, destinations or ())
    print_warnings(config_review.iter_warnings(config))
    cost = format_usd(checker.estimated_credits / CREDITS_PER_USD)
    print_stderr(f"This costs {cost} and one tiny request to each model.")
    if sample_sender.names:
        print_stderr(f"It sends a sample to {', '.join(sample_sender.names)}.")
    for message in sample_sender.iter_skip_messages():
        print_stderr(message)
    options.require_confirmation("Continue?", yes or not handles)
    print_check_results(chain(checker.run_checks(), sample_sender.send_samples()), as_json)


def _check_provider_assumptions(config: Config, as_json: bool) -> None:
    print_stderr("Each provider takes up to four minutes, and under 5 cents (30 at the X API).")
    print_stderr("To measure prices correctly, stop the daemon first.")
    checker = Doctor(config)
    assumptions = [
        assumption
        for name in config.settings.providers
        for assumption in checker.create_assumption_checker(name).run()
    ]
    if as_json:
        print_json({"tweetwatch": version("tweetwatch"), "assumptions": assumptions})
    else:
        outcome_labels = {True: "ok", False: "DIFFERS", None: "?"}
        rows = [
            [
                outcome_labels[assumption.holds],
                assumption.provider,
                assumption.name,
                assumption.assumed,
                assumption.found,
            ]
            for assumption in assumptions
        ]
        print_table(["", "provider", "check", "assumed", "found"], rows, text_column_count=5)
    unconfirmed_count = sum(not assumption.holds for assumption in assumptions)
    if unconfirmed_count:
        raise TweetwatchError(
            f"{unconfirmed_count} of {len(assumptions)} assumptions differ or could not be tested. "
            "The daemon adapts to limits and prices automatically."
        )
