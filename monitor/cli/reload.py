"""The `reload` command."""

import time
from typing import Annotated

import typer

from monitor.cli import options
from monitor.cli.output import print_stdout
from monitor.config.loader import load_config
from monitor.errors import InputError, TweetwatchError, parse_option
from monitor.text import format_count
from monitor.times import parse_duration
lazy from monitor.store.db.database import Database, DatabaseNotFoundError
lazy from monitor.store.state import reloads
lazy from monitor.store.state.reloads import ReloadResult

app = typer.Typer()

_POLL_INTERVAL_SECONDS = 0.1
_NOT_ACCEPTED = "The config was not accepted. A running daemon keeps its previous config."
_NO_DAEMON = "Is one running? A change to `database` needs a restart."

Wait = Annotated[str, typer.Option(help="How long to wait for the daemon's answer.")]


@app.command(epilog="Example: tweetwatch reload -c /etc/tweetwatch/tweetwatch.toml")
def reload(config_path: options.ConfigFile = options.DEFAULT_CONFIG, wait: Wait = "20s") -> None:
    """Make the running daemon reload its config, and report whether it was accepted."""
    timeout = parse_option("--wait", parse_duration, wait)
    try:
        # Secrets are not resolved here: the daemon's environment may have more variables.
        database = options.open_database(load_config(config_path))
    except InputError as error:
        raise InputError(*error.args, _NOT_ACCEPTED) from None
    except DatabaseNotFoundError:
        raise TweetwatchError(
            f"no daemon has used the database of {config_path}. {_NO_DAEMON}"
        ) from None
    result = _request_reload(database, timeout)
    if not result:
        raise TweetwatchError(f"no daemon answered within {wait}. {_NO_DAEMON}")
    if result.errors:
        raise InputError(*result.errors, _NOT_ACCEPTED)
    watches = format_count(result.watch_count, "watch")
    print_stdout(f"The daemon accepted {result.config_path}, with {watches}.")


def _request_reload(database: Database, timeout: int) -> ReloadResult | None:
    with database.write() as tx:
        request_id = reloads.request_reload(tx)
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        time.sleep(_POLL_INTERVAL_SECONDS)
        with database.read() as connection:
            result = reloads.RELOAD_RESULT.read(connection)
        if result.request_id >= request_id:
            return result
    return None
