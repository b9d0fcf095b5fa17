"""The `forget` and `rename` commands."""

from typing import Annotated

import typer

from monitor.cli import options
from monitor.cli.output import print_stdout
from monitor.config.fields import parse_name
from monitor.config.loader import load_config
from monitor.errors import InputError, TweetwatchError, parse_option
from monitor.tabular.handles import parse_handle
from monitor.text import format_count
lazy from monitor.store.db.lease import create_lease
lazy from monitor.store.maintenance import operations
lazy from monitor.store.state import forgotten_authors
lazy from monitor.views.watch_selections import get_clients_by_watch

app = typer.Typer()


@app.command(epilog="Example: tweetwatch forget --author someone")
def forget(
    config_path: options.ConfigFile = options.DEFAULT_CONFIG,
    author: Annotated[
        str | None, typer.Option(help="Remove this account's posts from every watch.")
    ] = None,
    watch: Annotated[
        str | None, typer.Option("--watch", "-w", help="Remove this watch's posts.")
    ] = None,
    lift: Annotated[
        bool, typer.Option("--lift", help="With --author, let the account's posts be stored again.")
    ] = False,
    yes: options.Yes = False,
) -> None:
    """Permanently remove stored posts. The ledger is kept, and with --watch so are the post counts.

    With --author, the posts' text is also removed from reposts, quote posts, summaries that list
    posts and stored notices, and the account's posts are not stored again until --lift. Summaries
    that a model wrote are kept.
    """
    if bool(author) == bool(watch):
        raise InputError("give either --author or --watch")
    if lift and not author:
        raise InputError("--lift needs --author")
    config = load_config(config_path)
    database = options.open_database(config)
    if watch:
        (name,) = options.select_watches(database, config.settings, [watch]).watches
    else:
        name = parse_option("--author", parse_handle, author)
    if lift:
        with database.write() as tx:
            if not forgotten_authors.remove_tombstone(tx, name):
                raise InputError(f"--author: {name} has not been forgotten")
        print_stdout(f"Posts of {name} are stored again from now on.")
        return
    options.require_confirmation(f"Remove every stored post of {name}?", yes)
    if watch:
        removed_count = operations.forget_watch(database, name)
    else:
        removed_count = operations.forget_author(database, name)
    print_stdout(f"Removed {format_count(removed_count, 'post')}.")


@app.command(epilog="Example: tweetwatch rename acme acme-brand")
def rename(
    old: Annotated[str, typer.Argument(help="The name under which the history is stored.")],
    new: Annotated[str, typer.Argument(help="The new name.")],
    config_path: options.ConfigFile = options.DEFAULT_CONFIG,
    merge: Annotated[
        bool, typer.Option("--merge", help="Merge with the new name's existing history.")
    ] = False,
    yes: options.Yes = False,
) -> None:
    """Rename a watch's stored history. Stop the daemon first, and change the config too."""
    new = parse_option("the new name", parse_name, new)
    config = load_config(config_path)
    database = options.open_database(config)
    # Raises InputError for an unknown watch name.
    options.select_watches(database, config.settings, [old, new] if merge else [old])
    with database.read() as connection:
        clients = get_clients_by_watch(connection, config.settings)
    new_client = clients.get(new)
    if new_client and new_client != clients[old]:
        options.require_confirmation(
            f"{new} belongs to the client {new_client}, and {old} does not. Move the history?", yes
        )
    lease = create_lease(database, is_renewed=False)
    if not lease.try_acquire():
        raise TweetwatchError("a daemon is working on this database; stop it first")
    try:
        operations.rename_watch(database, old, new, merge=merge)
    finally:
        lease.release()
    print_stdout(f"Merged {old} into {new}." if merge else f"Renamed {old} to {new}.")
    configured_watches = config.settings.watches
    if new not in configured_watches:
        print_stdout(f"Now change its name in {config_path} too.")
    elif old in configured_watches:
        print_stdout(f"Now remove {old} from {config_path}, or it will start again as a new watch.")
