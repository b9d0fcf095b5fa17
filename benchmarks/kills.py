"""Kills the real daemon, or a migration from format 0001, at random times, and checks the data."""

import argparse
import itertools
import random
import tempfile
import time
from pathlib import Path

from monitor.simulation.providers.twitterapi import FakeTwitterApi
from monitor.simulation.server import FakeServices
from testbed.cli_harness import CliHarness
from testbed.kills import kill_repeatedly
from testbed.postgres import Postgres
from testbed.programs import find_program
from testbed.upgrade_kills import kill_migrations

COPIES_PER_POST = 200
DRAIN_TIMEOUT_SECONDS = 30 * 60  # a post behind a false empty response waits for a rescan


def kill_daemons(directory, url, kill_count, rng):
    with (
        FakeServices(FakeTwitterApi([], time.time)) as server,
        CliHarness(directory, server) as cli,
    ):
        cli.database = url
        violations = kill_repeatedly(cli, kill_count, rng, DRAIN_TIMEOUT_SECONDS)
        return (
            f"{len(server.provider.posts)} posts, {len(cli.list_notices())} notices, "
            f"{cli.log.count('switching provider')} failovers; "
            f"{', '.join(violations) or 'nothing lost or duplicated'}"
        )


def kill_upgrades(create_database, kill_count, rng):
    outcome = kill_migrations(create_database, kill_count, COPIES_PER_POST, rng)
    return (
        f"{outcome.post_count} posts, {outcome.uncommitted_count} kills before the commit; "
        f"{outcome.corrupted_count} databases corrupted"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("database", choices=["sqlite", "postgresql"])
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--migration", action="store_true", help="kill the migration instead")
    arguments = parser.parse_args()
    rng = random.Random(100)
    counter = itertools.count()
    with (
        tempfile.TemporaryDirectory() as directory,
        Postgres(find_program("initdb").parent) as postgres,
    ):

        def create_database():
            if arguments.database == "postgresql":
                return postgres.create_database()
            return f"sqlite:///{directory}/{next(counter)}.db"

        if arguments.migration:
            outcome = kill_upgrades(create_database, arguments.kills, rng)
        else:
            outcome = kill_daemons(Path(directory), create_database(), arguments.kills, rng)
    print(f"{arguments.kills} kills on {arguments.database}: {outcome}")


if __name__ == "__main__":
    main()
