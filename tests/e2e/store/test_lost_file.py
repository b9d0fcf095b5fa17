"""A daemon process whose SQLite file is deleted."""

from testbed.programs import wait_until
from tests.support.harness import get_sorted_ids


def test_daemon_recovers_a_deleted_database_file(cli):
    cli.write_config()
    posts = cli.publish_posts([-30, -20])
    daemon = cli.start_daemon()
    wait_until(lambda: cli.get_metric("posts_total") == 2)
    for file in cli.directory.glob("test.db*"):
        file.unlink()
    wait_until(lambda: cli.list_notices("Problem: the database file is lost"))
    billed_credits = cli.provider.billed_credits
    health = cli.fetch_path("/healthz")
    assert health.status_code == 503
    assert "test.db was deleted or moved" in health.text
    assert "No billed request is sent" in cli.log
    cli.stop_daemon(daemon)
    assert cli.provider.billed_credits == billed_credits
    [copy] = cli.directory.glob("test.db*")
    copy.rename(cli.directory / "test.db")
    assert cli.get_post_ids() == get_sorted_ids(posts)
