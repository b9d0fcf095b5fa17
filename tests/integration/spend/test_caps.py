"""Spend stays within every cap, and throttling loses as few posts as possible."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

import httpx
import pytest

from monitor.spend.budgets import OverBudgetError
from monitor.spend.ledger import Ledger
from monitor.spend.money import Purpose
from monitor.store.db.database import Database
from monitor.store.ingest import gaps, plan
from monitor.store.ingest.gaps import Gap, GapCause
from monitor.times import DAY, HOUR, MONTH
from monitor.views.forecasting import ForecastInputs, compute_forecast
from testbed.workloads import START
from tests.support.harness import ACME, LARGE_BUDGET, get_sorted_ids

QUIET_WATCH = {"name": "quiet", "query": "globex", "interval": "1m"}


def test_an_unresponsive_provider_is_probed_at_low_cost(simulation):
    def raise_timeout(request):
        simulation.clock.sleep(30)
        raise httpx.ReadTimeout("hung")

    simulation.start_daemon(
        *({"name": f"w{n}", "query": f"w{n}", "share": False} for n in range(20)),
        budget=LARGE_BUDGET,
    )
    simulation.transport.handler = raise_timeout
    simulation.run_until(6 * HOUR, min_report_interval=600)
    assert simulation.get_spend().credits < 2000
    assert simulation.list_notice_kinds() == ["Problem"]


def test_concurrent_reservations_cannot_exceed_a_cap(any_simulation):
    any_simulation.start_daemon(budget={"daily_usd": 0.03})

    def reserve_until_cap(_):
        database, count = Database(any_simulation.settings.database), 0
        ledger = Ledger(database, any_simulation.settings, lambda: START)
        try:
            while True:
                with database.write() as tx:
                    ledger.reserve_cost(tx, 300, {"acme": 1}, Purpose.NEW)
                count += 1
        except OverBudgetError:
            database.engine.dispose()
        return count

    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(reserve_until_cap, range(6))) == 100


@pytest.mark.parametrize(
    ("zone", "day"),
    [
        ("Europe/Paris", "2027-03-28"),
        ("Europe/Paris", "2027-10-31"),
        ("Asia/Kolkata", "2027-05-31"),
    ],
)
def test_the_daily_cap_resets_at_local_midnight(any_simulation, zone, day):
    simulation = any_simulation
    midnight = datetime.fromisoformat(day).replace(tzinfo=ZoneInfo(zone))
    simulation.start_daemon(timezone=zone, budget={"daily_usd": 0.003})
    simulation.clock.time = midnight.timestamp()
    simulation.reserve_cost(3000, {}, Purpose.NEW)
    simulation.clock.time = midnight.replace(hour=23, minute=59, second=59).timestamp()
    with pytest.raises(OverBudgetError):
        simulation.reserve_cost(10, {}, Purpose.NEW)
    simulation.clock.time += 1
    simulation.reserve_cost(3000, {}, Purpose.NEW)
    assert [total.credits for total in simulation.get_spend("day").values()] == [300, 300]


def test_costly_empty_polls_lengthen_the_interval_without_losing_posts(simulation):
    posts = simulation.publish_posts(range(0, DAY, 3 * HOUR))
    simulation.start_daemon(budget={"monthly_usd": 2})
    simulation.run_until(DAY, min_report_interval=6 * HOUR)
    assert simulation.get_post_ids() == get_sorted_ids(posts)
    assert 0.6 < simulation.get_spend().usd / (2 / 31) <= 1
    assert [notice.title for notice in simulation.list_notices()] == ["Budget: polling less often"]


def test_a_viral_watch_is_sampled_without_delaying_other_watches(simulation):
    simulation.clock.time += 21 * HOUR
    viral_posts = simulation.publish_posts(range(21 * HOUR + 1800, 23 * HOUR + 1800))
    other_posts = simulation.publish_posts(range(21 * HOUR, DAY - 600, 1800), "globex")
    simulation.start_daemon(ACME, QUIET_WATCH, budget={"monthly_usd": 30, "daily_usd": 0.3})
    simulation.run_until(DAY - 1, min_report_interval=300)
    assert simulation.provider.billed_credits <= 30_000
    assert simulation.get_post_ids("quiet") == get_sorted_ids(other_posts)
    assert (
        max(simulation.provider.first_served_at[post.id] - post.created_at for post in other_posts)
        < 300
    )
    stored_ids = set(simulation.get_post_ids())
    watch_gaps = simulation.call_with_connection(gaps.list_watch_gaps, "acme")
    assert all(
        post.id in stored_ids or any(gap.time_range.contains(post.created_at) for gap in watch_gaps)
        for post in viral_posts
    )
    assert [notice.title for notice in simulation.list_notices("Budget")] == [
        "Budget: acme is being sampled"
    ]
    assert len(simulation.list_notices("Spike")) == 1


@pytest.mark.parametrize("scope_kind", ["watch", "client"])
def test_a_watch_or_client_stays_within_its_own_cap(simulation, scope_kind):
    simulation.publish_posts(range(0, HOUR, 2))
    other_posts = simulation.publish_posts([HOUR / 2, HOUR - 300], "globex")
    caps = {"daily_usd": 0.02}
    if scope_kind == "watch":
        simulation.start_daemon(ACME | {"budget": caps}, QUIET_WATCH)
    else:
        simulation.start_daemon(ACME | {"client": "c"}, QUIET_WATCH, client={"c": caps})
    simulation.run_until(HOUR, min_report_interval=600)
    assert 0 < simulation.get_spend("watch")["acme"].credits <= 2000
    assert simulation.get_post_ids("quiet") == get_sorted_ids(other_posts)


def test_polling_pauses_at_the_cap_until_the_next_day(simulation):
    posts = simulation.publish_posts([2 * HOUR])
    simulation.start_daemon(budget={"monthly_usd": 100, "daily_usd": 1})
    simulation.reserve_cost(999_000, {}, Purpose.RESEARCH)
    simulation.run_until(3 * HOUR, min_report_interval=600)
    simulation.restart_daemon()
    simulation.run_until(DAY - 1, min_report_interval=3 * HOUR)
    assert simulation.provider.billed_credits == 0
    simulation.run_until(DAY + 600)
    assert simulation.get_post_ids() == get_sorted_ids(posts)
    assert [notice.title for notice in simulation.list_notices()] == [
        "Budget: the daily budget ($1.00) is spent"
    ]


def test_the_idle_forecast_equals_the_cost_of_idle_polling(simulation):
    simulation.start_daemon(
        ACME, QUIET_WATCH, {"name": "people", "accounts": [f"account_{n}" for n in range(60)]}
    )
    simulation.run_until(HOUR - 1, min_report_interval=HOUR)
    forecast = compute_forecast(
        simulation.settings, ForecastInputs(simulation.load_sources()), simulation.clock.time
    )
    assert forecast.idle_usd == pytest.approx(
        simulation.get_spend("purpose")["empty"].usd * MONTH / HOUR
    )


def test_queued_polls_are_not_sent_after_a_timeout(simulation):
    def raise_timeout(request):
        raise httpx.ReadTimeout("hung")

    accounts = [f"account_{n}" for n in range(1000)]
    simulation.start_daemon({"name": "people", "accounts": accounts}, budget=LARGE_BUDGET)
    simulation.run(10)
    simulation.clock.time += 300
    simulation.transport.handler = raise_timeout
    tasks = list(simulation.get_job("polling").get_due_tasks(frozenset()))
    assert len(tasks) > 10
    for task in tasks:
        task.run()
    assert 0 < simulation.get_spend().unconfirmed_credits <= 600


def test_sampling_abandons_only_backlog_gaps(simulation):
    simulation.publish_posts(range(0, 20 * 60))
    simulation.start_daemon(budget={"monthly_usd": 1}, spike={"enabled": False})
    simulation.run_until(10 * 60)
    assert simulation.call_with_connection(plan.get_throttle_policies)["acme"].sample_interval
    old_gap = Gap(
        watch="acme",
        term="acme",
        since=START - DAY,
        until=START - DAY + 60,
        cause=GapCause.LATE,
        should_refill=True,
    )
    causes = [GapCause.BACKLOG, GapCause.HIDDEN, GapCause.LATE]
    with simulation.database.write() as tx:
        gaps.insert_gaps(tx, [replace(old_gap, cause=cause) for cause in causes])
    simulation.run(1)
    remaining_gaps = {
        (gap.cause, gap.should_refill)
        for gap in simulation.read_rows("gaps")
        if gap.since == old_gap.since
    }
    assert remaining_gaps == {("budget", False), ("hidden", True), ("late", True)}
