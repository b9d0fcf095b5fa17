"""The `tweetwatch` command."""

import os
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from monitor import logs, proxies
from monitor.cli import (
    alerts,
    backfill,
    daemon,
    doctor,
    forecast,
    init,
    label,
    maintenance,
    mcp,
    notices,
    posts,
    reload,
    report,
    research,
    review,
    spend,
    stats,
    status,
    summaries,
    topics,
    try_query,
    web,
)
from monitor.errors import TweetwatchError
lazy from monitor.store.db.database import DBAPIError, describe_error

app = typer.Typer(
    help="Watches X (Twitter): every post kept, every credit accounted for.",
    epilog="Start with: tweetwatch demo, then tweetwatch init",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
# `--help` lists the commands in this order.
for module in (
    init,
    try_query,
    forecast,
    doctor,
    notices,
    daemon,
    reload,
    status,
    posts,
    topics,
    summaries,
    stats,
    report,
    web,
    mcp,
    spend,
    alerts,
    research,
    backfill,
    label,
    review,
    maintenance,
):
    app.add_typer(module.app)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(version("tweetwatch"))
        raise typer.Exit


@app.callback()
def _initialize_process(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    logs.configure_logging()
    proxies.normalize_proxy_variables()


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
    try:
        try:
            app()
        finally:
            sys.stdout.flush()  # here, so that a failure to write is handled below
    except TweetwatchError as error:
        _exit_with_error(str(error), error.exit_code)
    except BrokenPipeError:  # as in `tweetwatch export | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        _exit_with_error(f"{error.filename or 'input or output'}: {error.strerror}", 1)
    except Exception as error:
        # `except DBAPIError` would load SQLAlchemy on every exit, to match it against SystemExit.
        if not isinstance(error, DBAPIError):
            raise
        _exit_with_error(f"the database failed: {describe_error(error)}", 1)


def _exit_with_error(message: str, exit_code: int) -> None:
    for line in logs.redact_secrets(message).splitlines():
        print(f"error: {line}", file=sys.stderr)
    sys.exit(exit_code)
