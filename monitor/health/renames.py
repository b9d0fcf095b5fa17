"""Detects a watch renamed only in the config, whose history remains under the old name."""

from collections.abc import Iterator

from monitor.config.settings import Settings
from monitor.health.rule import HealthRule
from monitor.store.db.database import Connection
from monitor.store.maintenance import orphaned_watches
from monitor.store.maintenance.orphaned_watches import OrphanedWatch
from monitor.store.state.problems import Problem


def format_rename_advice(orphan: OrphanedWatch) -> str:
    old_name = orphan.watch
    new_name = orphan.renamed_to
    return (
        f"{old_name} seems to have been renamed to {new_name} in the config alone, so its history "
        f"is not under {new_name}. Stop the daemon, and run "
        f"`tweetwatch rename {old_name} {new_name} --merge`. "
        f"To delete its posts instead, run `tweetwatch forget --watch {old_name}`."
    )


def _find_renamed_watches(
    connection: Connection, settings: Settings, now: int
) -> Iterator[Problem]:
    for orphan in orphaned_watches.find_orphans(connection, settings.watches):
        if orphan.renamed_to:
            yield Problem(
                key=f"rename:{orphan.watch}",
                title=f"the history of {orphan.watch} was left behind",
                detail=format_rename_advice(orphan),
            )


RULES = [HealthRule("renames", _find_renamed_watches)]
