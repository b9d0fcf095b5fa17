"""Tests each adapter against its live service. Run with `make test-live`.

Each provider whose key is set costs under five cents, or 30 at the X API. Xquik's sandbox is free.
"""

import os
import time

import pytest

from monitor.clock import Clock
from monitor.config.keys import Keys
from monitor.config.loader import Config, build_settings
from monitor.providers.base import SearchRequest
from monitor.providers.clock import ProviderClock
from monitor.providers.errors import ErrorKind, ProviderError
from monitor.providers.registry import LIVE_SPECS, create_provider
from monitor.providers.xquik import Xquik
from monitor.setup.doctor import Doctor
from monitor.times import DAY, TimeRange

CONFIGURED_NAMES = [spec.name for spec in LIVE_SPECS if os.environ.get(spec.key_variable)]


@pytest.fixture
def sandbox(monkeypatch):
    monkeypatch.setattr(Xquik, "api_path", "/api/sandbox/v1")
    spec = Xquik.spec
    return create_provider(spec.name, spec.base_url, "none", spec.price, ProviderClock(Clock()))


def build_request(query):
    now = int(time.time())
    return SearchRequest(query, TimeRange(now - 7 * DAY, now), page_size=3)


def test_the_xquik_sandbox_returns_valid_posts(sandbox):
    page = sandbox.search_posts(build_request("coffee"))
    assert page.schema_error == ""
    assert page.posts
    assert all(post.author and post.text for post in page.posts)


def test_the_xquik_sandbox_returns_a_profile(sandbox):
    assert sandbox.fetch_profile("sandbox_coffee_notes").handle == "sandbox_coffee_notes"


@pytest.mark.parametrize(
    ("status", "expected_kind"), [(401, ErrorKind.KEY_REJECTED), (402, ErrorKind.NO_CREDITS)]
)
def test_the_xquik_sandbox_errors_are_classified(sandbox, status, expected_kind):
    with pytest.raises(ProviderError) as raised:
        sandbox.http.send_request(
            f"{sandbox.api_path}/x/tweets/search", {"q": f"sandbox_error_{status}"}
        )
    assert raised.value.kind is expected_kind


@pytest.mark.parametrize("name", CONFIGURED_NAMES)
def test_the_adapters_assumptions_hold(tmp_path, name):
    keys = Keys(tmp_path)
    table = {"provider": {"name": name}, "watch": [{"name": "test", "query": "test"}]}
    assumptions = (
        Doctor(Config(build_settings(table, keys), keys)).create_assumption_checker(name).run()
    )
    assert [assumption for assumption in assumptions if not assumption.holds] == []
