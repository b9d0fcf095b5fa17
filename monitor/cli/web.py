"""The `web` command."""

from typing import Annotated

import typer

from monitor.cli import options
from monitor.cli.output import print_stderr
from monitor.clock import Clock
from monitor.config.fields import parse_address
from monitor.config.keys import Keys
from monitor.config.loader import load_config
from monitor.errors import TweetwatchError, parse_option
from monitor.logs import redact_secrets
lazy from monitor.web.access_control import PASSWORD_VARIABLE, AccessPolicy
lazy from monitor.web.app_state import AppState
lazy from monitor.web.server import Server

app = typer.Typer()

Listen = Annotated[
    str,
    typer.Option(help="HOST:PORT. A non-loopback host needs TWEETWATCH_WEB_PASSWORD."),
]


@app.command(epilog="Example: tweetwatch web --listen 127.0.0.1:9465")
def web(
    config_path: options.ConfigFile = options.DEFAULT_CONFIG, listen: Listen = "127.0.0.1:9465"
) -> None:
    """Serve pages, an API and a feed of what is stored. It needs no keys, and changes nothing."""
    config = load_config(config_path)
    access = parse_access(listen, config.keys)
    if access.is_exposed_by_proxy(config.settings.web_url):
        print_stderr(
            f"warning: whoever can reach web_url can read everything; set {PASSWORD_VARIABLE}"
        )
    app_state = AppState(config, Clock())
    try:
        app_state.open_database()
    except TweetwatchError as error:
        # The daemon, or the database's server, may start later. Each request tries again.
        print_stderr(f"warning: {redact_secrets(str(error))}")
    serve_pages(app_state, access)


def parse_access(listen: str, keys: Keys) -> AccessPolicy:
    return AccessPolicy(
        parse_option("--listen", parse_address, listen), keys.get_secret(PASSWORD_VARIABLE)
    )


def serve_pages(app_state: AppState, access: AccessPolicy, seconds: int | None = None) -> None:
    server = Server(app_state, access)
    print_stderr(f"Open {server.url} in a browser. Ctrl-C stops it.")
    server.run_until_signal(seconds)
