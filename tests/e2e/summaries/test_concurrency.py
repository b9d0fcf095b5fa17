"""Concurrent summaries in a daemon process."""

from monitor.simulation.model import ModelReply
from testbed.programs import wait_until


def test_summaries_run_concurrently(cli):
    names = ["one", "two", "three"]
    tables = [f'[[watch]]\nname = "{name}"\nquery = "acme"\ninterval = "1s"\n' for name in names]
    cli.write_config("".join(tables), threshold=1)
    cli.fake_services.model.default_reply = ModelReply(should_hang=True)
    cli.start_daemon()
    cli.publish_posts([2])
    wait_until(lambda: len(cli.fake_services.model.requests) >= len(names))
    assert not cli.list_notices("Summary")
