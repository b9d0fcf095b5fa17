"""The `mcp` command."""

lazy import asyncio

import typer

from monitor.cli import options
from monitor.clock import Clock
from monitor.config.loader import load_config
from monitor.errors import InputError
from monitor.suggestions import format_suggestion
lazy from monitor.research.archive_tools import ArchiveTools
lazy from monitor.research.mcp_server import serve_tools
lazy from monitor.web.app_state import AppState

app = typer.Typer()

_MAX_RESULT_BYTES = 40_000


@app.command(epilog="Example: tweetwatch mcp -c ~/tweetwatch.toml --client acme")
def mcp(
    config_path: options.ConfigFile = options.DEFAULT_CONFIG, client: options.Client = None
) -> None:
    """Serve what is stored to an MCP client. It needs no keys, and changes nothing."""
    config = load_config(config_path)
    clients = {watch.client for watch in config.settings.watch if watch.client}
    if client is not None and client not in clients:
        raise InputError(f"no watch has the client {client!r}{format_suggestion(client, clients)}")
    app_state = AppState(config, Clock())
    tools = ArchiveTools(app_state.create_view_context, _MAX_RESULT_BYTES, client)
    asyncio.run(serve_tools(tools.list_tools()))
