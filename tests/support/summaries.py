"""Helpers for tests that run a summary against the fake model."""

import pytest

from monitor.simulation.model import ModelReply

VALID_OUTPUT = {
    "headline": "It is down",
    "themes": [{"text": "Logins fail", "posts": [2]}],
    "tone": "negative",
    "change": "Worse",
}


def build_summary_reply(**overrides):
    return ModelReply(tool_calls=[("StructuredOutput", VALID_OUTPUT | overrides)])


@pytest.fixture
def model(simulation, fake_services):
    simulation.credentials = {
        name: value
        for name, value in fake_services.environment.items()
        if name.startswith("ANTHROPIC")
    }
    return fake_services.model


def run_summary(simulation, **summary):
    posts = [
        simulation.publish_posts([offset], f"acme report {word}", "someone")[0]
        for offset, word in ((10, "one"), (20, "two"), (30, "three"))
    ]
    simulation.start_daemon(summary={"threshold": 3, **summary})
    simulation.pipeline.runner.timeout = 4
    simulation.run_until(65)
    return posts
