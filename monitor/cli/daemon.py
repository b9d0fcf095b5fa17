"""The `run`, `check` and `demo` commands."""

import math
import os
import sys
from typing import Annotated, Literal

import structlog
import typer

from monitor import logs
from monitor.cli import options
from monitor.cli.output import print_post, print_stderr, print_stdout
from monitor.cli.web import parse_access, serve_pages
from monitor.config.keys import Keys
from monitor.config.loader import Config, create_query_config, load_config
from monitor.errors import parse_option
from monitor.setup import config_review
from monitor.text import format_count, format_usd
from monitor.times import TimeRange, parse_duration
lazy from monitor.daemon.once import run_once
lazy from monitor.daemon.service import Service
lazy from monitor.simulation import demo as demo_setup
lazy from monitor.simulation import demo_month
lazy from monitor.simulation.clock import SimulatedClock
lazy from monitor.simulation.demo import create_temporary_directory
lazy from monitor.spend import statement
lazy from monitor.store.archive import post_search
lazy from monitor.web.app_state import AppState

app = typer.Typer()

_DEMO_SECONDS = 20
_SIMULATED_MONTH = "A simulated month: the posts, the summaries and the money are made up."

OnlyQuery = Annotated[str | None, typer.Option(help="Watch this query, with no config file.")]
Once = Annotated[bool, typer.Option("--once", help="Make one pass and exit, for cron.")]
LogFormat = Annotated[Literal["text", "json"], typer.Option(envvar="TWEETWATCH_LOG_FORMAT")]
Duration = Annotated[
    str | None,
    typer.Option(help="How long to run.  [default: 20s, or with --web, until Ctrl-C]"),
]
DemoListen = Annotated[
    str,
    typer.Option(help="Where to serve metrics, or the pages. Port 0 selects a free port."),
]
FakesOnly = Annotated[
    bool,
    typer.Option("--stand-ins", help="Serve only the fake services, for trying other commands."),
]
Web = Annotated[bool, typer.Option("--web", help="Serve the web pages, on a simulated month.")]


@app.command(epilog="""Example: tweetwatch run --query '"agent sdk" claude'""")
def run(
    config_path: options.ConfigFile = options.DEFAULT_CONFIG,
    query: OnlyQuery = None,
    once: Once = False,
    log_format: LogFormat = "text",
) -> None:
    """Run the daemon. `tweetwatch reload` applies a changed config, and SIGTERM stops it."""
    logs.configure_logging(as_json=log_format == "json")
    if query and config_path != options.DEFAULT_CONFIG:
        raise typer.BadParameter("give either --query or --config")
    config = (
        create_query_config(query) if query else load_config(config_path, resolve_destinations=True)
    )
    for warning in config_review.iter_warnings(config):
        structlog.get_logger().warning(warning)
    if once:
        run_once(config)
    else:
        _run_daemon(config, math.inf)


@app.command(epilog="Example: tweetwatch check -c tweetwatch.toml")
def check(config_path: options.ConfigFile = options.DEFAULT_CONFIG) -> None:
    """Validate the config and list every error. Uses no network."""
    config = load_config(config_path, resolve_destinations=True)
    settings = config.settings
    messages = [f"warning: {warning}" for warning in config_review.iter_warnings(config)]
    messages += [f"note: {note}" for note in config_review.iter_notes(config)]
    counts = [format_count(len(settings.watch), "watch")]
    account_count = sum(len(set(watch.accounts)) for watch in settings.watch)
    if account_count:
        counts.append(format_count(account_count, "account"))
    print_stdout(f"{config_path} is valid: {', '.join(counts)}")
    for message in messages:
        print_stdout(message)


@app.command(epilog="Example: tweetwatch demo --web")
def demo(
    duration: Duration = None,
    listen: DemoListen = "127.0.0.1:0",
    stand_ins: FakesOnly = False,
    web: Web = False,
) -> None:
    """Run on simulated posts. It needs no keys and no network."""
    seconds = parse_option("--duration", parse_duration, duration) if duration else None
    if stand_ins and web:
        raise typer.BadParameter("give either --stand-ins or --web")
    if stand_ins:
        _serve_fakes()
    elif web:
        _run_web_demo(listen, seconds)
    else:
        _run_daemon_demo(listen, _DEMO_SECONDS if seconds is None else seconds)


def _serve_fakes() -> None:
    with demo_setup.start_fake_services() as server:
        print_stdout(demo_setup.format_instructions(server))
        while not server.shutdown_event.wait(0.2):
            while server.webhook_requests:
                _, notice = server.webhook_requests.pop(0)
                if isinstance(notice, dict):  # a heartbeat has no body
                    print_stdout(f"\n{notice.get('title')}\n{notice.get('message')}")


def _run_web_demo(listen: str, seconds: int | None) -> None:
    with create_temporary_directory() as directory:
        access = parse_access(listen, Keys(directory))
        print_stderr(_SIMULATED_MONTH)
        # The clock is frozen, so that the month's last poll stays recent.
        clock = SimulatedClock(options.get_current_time())
        config = demo_month.write_demo_month(directory, int(clock.now()))
        serve_pages(AppState(config, clock, banner=_SIMULATED_MONTH), access, seconds)


def _run_daemon_demo(listen: str, seconds: int) -> None:
    print_stderr(
        "SIMULATED: the daemon and the Claude Agent SDK are real; "
        "the posts, the model and the money are not."
    )
    print_stderr("The demo polls every 2 s, which would be expensive with a real provider.\n")
    with demo_setup.create_demo_config(listen) as config:
        _run_daemon(config, seconds)
        database = options.open_database(config)
        timezone = config.settings.timezone
        print_stdout("\nThe top simulated posts:\n")
        for match in post_search.list_by_reach(database, post_search.PostFilter(), 2):
            print_post(match.post, timezone, match.watch)
        with database.read() as connection:
            spend_total = statement.get_total(
                connection, TimeRange(0, options.get_current_time() + 1), timezone
            )
    print_stdout(
        f"Simulated spend: {format_count(spend_total.credits, 'credit')} "
        f"({format_usd(spend_total.confirmed_usd)}), "
        f"and {format_usd(spend_total.model_usd)} for the model."
    )
    print_stdout(
        "To go live, run `tweetwatch init`. It compares the providers, and says where to get a key."
    )


def _run_daemon(config: Config, seconds: float) -> None:
    if not Service(config).run(seconds):
        sys.stdout.flush()
        os._exit(0)  # an ordinary exit would wait for threads that are blocked on the network
