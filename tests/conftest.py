import gc
import logging
import os
import time

import hypothesis
import pytest

from monitor import logs
from monitor.simulation.providers.twitterapi import FakeTwitterApi
from monitor.simulation.server import FakeServices
from monitor.store.db import engines
from monitor.store.db.database import Database
from testbed import programs
from testbed.cli_harness import CliHarness
from testbed.postgres import Postgres
from tests.support.harness import SimulationHarness
from tests.support.statement_cache import SharedStatementCache

# Nothing under test may see this machine's keys, logins or proxies.
for name in list(os.environ):
    if name.upper().startswith(
        (
            "ANTHROPIC",
            "CLAUDE",
            "AWS_",
            "GOOGLE_",
            "TWITTERAPI",
            "XQUIK",
            "X_BEARER",
            "SOCIALDATA",
            "TWEETWATCH",
        )
    ) or name.upper().endswith("_PROXY"):
        del os.environ[name]


hypothesis.settings.load_profile("ci")  # seeded, with no example database and no deadline
engines._ENGINE_OPTIONS["execution_options"] = {"compiled_cache": SharedStatementCache(5000)}


def pytest_collection_finish():
    """Exempt the imported modules from garbage collection, which would scan them repeatedly."""
    gc.freeze()


@pytest.fixture(autouse=True)
def _quiet_logs():
    logs.configure_logging(level=logging.WARNING)


@pytest.fixture(scope="session")
def postgres_server():
    with Postgres(programs.find_program("initdb").parent) as server:
        yield server


@pytest.fixture
def postgres(postgres_server):
    with postgres_server.drop_new_databases_on_exit() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    return (
        f"sqlite:///{tmp_path}/test.db"
        if request.param == "sqlite"
        else request.getfixturevalue("postgres").create_database()
    )


@pytest.fixture
def simulation(tmp_path):
    """The daemon's jobs on simulated time, with SQLite."""
    with SimulationHarness(tmp_path) as harness:
        yield harness


@pytest.fixture(scope="session")
def migrated_postgres(postgres_server):
    """A template database, since copying one is faster than migrating."""
    url = postgres_server.create_database()
    Database(url).engine.dispose()
    return url


@pytest.fixture(params=["sqlite", "postgresql"])
def any_simulation(request, tmp_path):
    """Like `simulation`, parametrized over SQLite and PostgreSQL."""
    url = None
    if request.param == "postgresql":
        template = request.getfixturevalue("migrated_postgres")
        url = request.getfixturevalue("postgres").create_database(template_url=template)
    with SimulationHarness(tmp_path, url) as harness:
        yield harness


@pytest.fixture
def fake_services():
    with FakeServices(FakeTwitterApi([], time.time)) as server:
        yield server


@pytest.fixture
def cli(tmp_path, fake_services):
    """Runs commands in a temporary directory, against the fake services."""
    with CliHarness(tmp_path, fake_services) as harness:
        yield harness
