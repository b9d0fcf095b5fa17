"""Each problem is announced once with its cause, and again when it resolves."""

import pytest

from monitor.simulation.providers.twitterapi import FakeTwitterApi
from monitor.times import DAY, HOUR, MINUTE
from tests.support.harness import ACME, get_sorted_ids


@pytest.mark.parametrize(
    ("reply", "alert_delay", "expected_text"),
    [
        (FakeTwitterApi.no_credits_reply, 0, "Buy credits"),
        ((401, {"message": "API key is invalid"}), 0, "TWITTERAPI_IO_API_KEY"),
        (FakeTwitterApi.unavailable_reply, 5 * MINUTE, "unavailable"),
        ((200, {"status": "error", "msg": "all is broken"}), 5 * MINUTE, "all is broken"),
    ],
    ids=["credits", "key", "outage", "error as 200"],
)
def test_a_failing_provider_is_one_problem_across_restarts(
    simulation, reply, alert_delay, expected_text
):
    posts = simulation.publish_posts([700, 2000])
    simulation.start_daemon(ACME, {"name": "other", "query": "other", "share": False})
    simulation.run_until(590, min_report_interval=HOUR)
    simulation.provider.error_hook = lambda query: reply
    failed_at = simulation.clock.time
    simulation.restart_daemon()
    simulation.run_until(1200, min_report_interval=20)
    simulation.restart_daemon()
    simulation.run_until(2400, min_report_interval=300)
    simulation.provider.error_hook = lambda query: None
    simulation.run(6 * MINUTE)
    problem, resolved = simulation.list_notices()
    assert expected_text in problem.body
    assert alert_delay <= problem.created_at - failed_at <= alert_delay + 2 * MINUTE
    assert resolved.title.startswith("Resolved")
    assert resolved.incident == problem.incident
    assert simulation.get_post_ids() == get_sorted_ids(posts)


def test_an_open_problem_is_announced_daily(simulation):
    simulation.start_daemon(ACME | {"interval": "30m"})
    simulation.provider.error_hook = lambda query: FakeTwitterApi.no_credits_reply
    simulation.run(HOUR, min_report_interval=600)
    simulation.clock.time += 22 * HOUR
    simulation.run(2 * HOUR, min_report_interval=600)
    assert simulation.list_notice_kinds() == ["Problem"] * 2


def test_an_insufficient_rate_limit_is_one_problem(simulation):
    def delay_response(query):
        simulation.clock.sleep(20)

    simulation.provider.error_hook = delay_response
    simulation.start_daemon(
        *({"name": f"w{n}", "query": f"w{n}", "share": False, "interval": "5s"} for n in range(10)),
        budget={"monthly_usd": 10**6},
    )
    simulation.run(HOUR)
    assert [notice.title for notice in simulation.list_notices()] == [
        "Problem: watches have fallen behind"
    ]


def test_a_silent_watch_is_a_problem_until_its_next_post(simulation):
    simulation.publish_posts([*range(0, 3 * DAY, 1800), 4.5 * DAY])
    simulation.start_daemon(ACME | {"interval": "3h"})
    simulation.run_until(4.5 * DAY + 7 * HOUR, min_report_interval=3 * HOUR)
    assert [notice.title for notice in simulation.list_notices()] == [
        "Problem: acme has gone quiet",
        "Resolved: acme has gone quiet",
    ]


def test_a_missing_account_is_reported_after_a_week_of_inactivity(simulation):
    simulation.publish_posts(range(0, 9 * DAY, DAY), author="active")
    simulation.provider.missing_accounts = {"mistpyed"}
    simulation.start_daemon(
        {"name": "people", "accounts": ["active", "silent", "mistpyed"], "interval": "6h"}
    )
    simulation.run_until(6 * DAY, min_report_interval=6 * HOUR)
    assert not any(source.looked_up_at for source in simulation.load_sources())
    simulation.run_until(8 * DAY, min_report_interval=6 * HOUR)
    (notice,) = simulation.list_notices()
    assert "Renamed, suspended, protected or mistyped: mistpyed." in notice.body
    assert {source.handle for source in simulation.load_sources() if source.looked_up_at} == {
        "silent",
        "mistpyed",
    }
    simulation.start_daemon({"name": "people", "accounts": ["active", "silent"], "interval": "6h"})
    simulation.run(2 * HOUR, min_report_interval=HOUR)
    assert simulation.list_notice_kinds() == ["Problem", "Resolved"]
