"""Errors that fail `run --once`."""

from monitor.simulation.model import ModelReply
from tests.support.harness import ACME


def test_a_pass_fails_when_labelling_fails(simulation, fake_services):
    simulation.credentials = fake_services.environment
    fake_services.model.default_reply = ModelReply(error=(401, "invalid x-api-key"))
    simulation.publish_posts([-100])
    simulation.start_daemon(ACME | {"about": "Acme, the issue tracker"})
    [error] = simulation.run_once()
    assert error.startswith("posts were not labelled: ")
