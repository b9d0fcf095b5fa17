"""The prices that commands quote for the X API, over HTTP."""

import time

import pytest

from monitor.simulation.providers.x import FakeXApi
from monitor.simulation.server import FakeServices


@pytest.fixture
def fake_services():
    with FakeServices(FakeXApi([], time.time)) as server:
        yield server
        assert server.provider.violations == []


def test_try_forecast_and_backfill_include_the_authors(cli):
    cli.write_config()
    cli.publish_posts(range(-6000, -60, 60))
    result = cli.run_json("try", "acme")
    assert result["credits"] == cli.provider.billed_credits == 20 * 1500
    assert result["monthly_usd"] == pytest.approx(30 * result["posts_per_day"] * 0.015, rel=0.1)
    assert "at most $0.30" in cli.run("forecast", "--probe").stderr
    assert "$15.00 a thousand" in cli.run("backfill", "acme", "--since", "2h", "--yes").stderr


def test_check_names_an_operator_without_an_equivalent(cli):
    cli.write_config('[[watch]]\nname = "acme"\nquery = "acme near:paris"')
    assert "no equivalent of near:paris" in cli.run("check", status=2).stderr
