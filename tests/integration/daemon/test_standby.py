"""Reload requests and the lease, with several daemons on one PostgreSQL database."""

import time

import pytest

from monitor.config.loader import load_config
from monitor.daemon.config_reloader import ConfigReloader
from monitor.store.db.database import Database, SupersededError
from monitor.store.db.lease import create_lease
from monitor.store.state import reloads
from testbed.programs import wait_until


def test_a_reload_request_reaches_standbys(cli, postgres):
    cli.write_config()
    database = Database(postgres.create_database())
    config = load_config(cli.directory / "tweetwatch.toml")
    (cli.directory / ".env").write_text("TWITTERAPI_IO_API_KEY=made-up")
    daemons = [ConfigReloader(config, database), ConfigReloader(config, database)]
    cli.write_config(threshold=7, port=cli.port)
    with database.write() as tx:
        request_id = reloads.request_reload(tx)
    for daemon in daemons:
        daemon.handle_reload_request()
    daemons[0].record_result(time.time())
    assert [daemon.config.settings.summary.threshold for daemon in daemons] == [7, 7]
    with database.read() as connection:
        assert reloads.RELOAD_RESULT.read(connection).request_id == request_id


def test_a_superseded_daemon_cannot_write(postgres):
    url = postgres.create_database()
    old_database = Database(url)
    first = create_lease(old_database)
    second = create_lease(Database(url))
    assert first.try_acquire()
    assert not second.try_acquire()
    first.release()
    wait_until(second.try_acquire)
    with pytest.raises(SupersededError), old_database.write():
        pass
    second.release()
