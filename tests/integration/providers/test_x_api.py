"""Long simulations of the X API: spikes, failover, audit costs and compliance."""

import httpx
import pytest

from monitor.alerts.volume import count_posts
from monitor.providers.x import compliance
from monitor.simulation.providers.base import Faults
from monitor.simulation.providers.x import POST_PRICE, USER_PRICE
from monitor.store.ingest import gaps
from monitor.times import DAY, HOUR, MINUTE, TimeRange
from testbed.workloads import START
from tests.support.harness import ACME, LARGE_BUDGET, SimulationHarness, get_sorted_ids

HOURLY = ACME | {"interval": "1h"}


@pytest.fixture
def simulation(tmp_path):
    with SimulationHarness(tmp_path, provider="x") as simulation:
        yield simulation
        assert simulation.provider.violations == []


def list_lost_posts(simulation, fake_posts):
    """Return the posts that are neither stored, in a gap, nor ahead of the cursor."""
    stored_ids = set(simulation.get_post_ids())
    watch_gaps = simulation.call_with_connection(gaps.list_watch_gaps, "acme")
    (source,) = simulation.load_sources()
    return [
        post
        for post in fake_posts
        if post.id not in stored_ids
        and post.created_at < source.cursor
        and not any(gap.time_range.contains(post.created_at) for gap in watch_gaps)
    ]


def test_batched_queries_and_accounts_pay_for_each_post_and_author_once(simulation):
    watches = [
        {"name": f"w{index}", "query": f"brand{index} OR #tag{index}"} for index in range(24)
    ]
    watches.append({"name": "people", "accounts": [f"account{index}" for index in range(120)]})
    expected_matches = set()
    for index in range(24):
        (brand_post,) = simulation.publish_posts([100 * index], f"brand{index} brand0")
        (account_post,) = simulation.publish_posts([90 * index], "hello", f"account{5 * index}")
        expected_matches |= {(f"w{index}", brand_post.id), ("w0", brand_post.id)}
        expected_matches.add(("people", account_post.id))
    simulation.provider.faults = Faults(unavailable=0.01, short_page=0.05)
    simulation.clock.sleep(5)  # in the first second of a UTC day, repeats are booked as billed
    simulation.start_daemon(*watches, budget=LARGE_BUDGET)
    simulation.run_until(HOUR, min_report_interval=600)
    assert set(simulation.list_stored_matches()) == expected_matches
    billed = simulation.provider.billed_credits
    assert billed == simulation.get_spend().credits <= 48 * (POST_PRICE + USER_PRICE) + 10_000


def test_a_spike_is_counted_exactly_within_the_default_cap(simulation):
    offsets = [10 * MINUTE + HOUR * (index / 20_000) ** 1.2 for index in range(20_000)]
    fake_posts = simulation.publish_posts(offsets)
    simulation.start_daemon(ACME | {"lookback": "1m"})
    simulation.run_until(3 * HOUR, min_report_interval=60)
    assert simulation.provider.billed_credits == simulation.get_spend().credits <= 250_000
    assert list_lost_posts(simulation, fake_posts) == []
    for time_range in (
        TimeRange(START + 30 * MINUTE, START + 35 * MINUTE),
        TimeRange(START + 20 * MINUTE, START + 2 * HOUR),
    ):
        total = simulation.call_with_connection(count_posts, "acme", time_range)
        assert total.post_count == sum(time_range.contains(post.created_at) for post in fake_posts)


def test_failover_to_x_stops_at_its_cap_and_returns_with_no_post_lost(simulation):
    primary = simulation.fakes["xquik"]
    steady_posts = simulation.publish_posts(range(5, 90 * MINUTE, 120))
    spike_posts = simulation.publish_posts(range(30 * MINUTE, 35 * MINUTE))
    provider = {"name": "xquik", "fallback": [{"name": "x", "daily_usd": 1}]}
    simulation.start_daemon(provider=provider, budget=LARGE_BUDGET)
    simulation.run_until(10 * MINUTE)
    primary.error_hook = lambda query: primary.unavailable_reply
    simulation.run_until(50 * MINUTE)
    booked = simulation.get_spend("provider")["x"].credits
    assert 85_000 < simulation.provider.billed_credits == booked <= 100_000
    assert any("spending cap" in notice.title for notice in simulation.list_notices("Problem"))
    assert 0 < len({post.id for post in spike_posts} & set(simulation.get_post_ids())) < 100
    assert list_lost_posts(simulation, steady_posts + spike_posts) == []
    primary.error_hook = lambda query: None
    simulation.run_until(100 * MINUTE)
    assert simulation.metered_client.get_provider().name == "xquik"
    assert simulation.get_post_ids() == get_sorted_ids(steady_posts, spike_posts)


def test_initial_requests_cost_under_ten_cents(simulation):
    simulation.publish_posts(range(-MINUTE, 2 * HOUR), "the weather")
    accounts = {"name": "people", "accounts": [f"account{index}" for index in range(40)]}
    simulation.start_daemon(ACME | {"interval": "5m"}, {"name": "b", "query": "b"}, accounts)
    simulation.run_until(2 * HOUR, min_report_interval=600)
    assert 0 < simulation.provider.billed_credits <= 10_000


def test_audits_cost_under_three_percent_across_midnight(simulation):
    simulation.clock.sleep(-START % DAY - 2 * HOUR)
    first_offset = int(simulation.clock.time - START)
    fake_posts = simulation.publish_posts(range(first_offset, first_offset + 4 * HOUR, 30))
    simulation.start_daemon(ACME | {"interval": "10m"}, budget=LARGE_BUDGET)
    simulation.run_until(first_offset + 5 * HOUR, min_report_interval=600)
    assert simulation.get_post_ids() == get_sorted_ids(fake_posts)
    billed = simulation.provider.billed_credits
    assert billed == simulation.get_spend().credits
    assert billed <= 1.03 * len(fake_posts) * (POST_PRICE + USER_PRICE)


def test_the_daily_compliance_job_removes_deleted_posts(simulation, monkeypatch):
    monkeypatch.setattr(compliance, "MAX_POST_COUNT", 2)
    kept_posts = simulation.publish_posts([10, 20, 30], "acme kept", "ann")
    deleted_posts = simulation.publish_posts([15, 40], "acme regretted", "ann")
    simulation.start_daemon(HOURLY | {"forward": True})
    simulation.run_until(3 * HOUR, min_report_interval=600)
    assert "regretted" in str(simulation.list_notices())
    simulation.provider.deleted_ids = {post.id for post in deleted_posts}
    simulation.provider.posts = kept_posts
    simulation.run_until(DAY + 4 * HOUR, min_report_interval=1800)
    assert simulation.get_post_ids() == get_sorted_ids(kept_posts)
    assert "kept" in str(simulation.list_notices())
    assert "regretted" not in str(simulation.list_notices())
    assert simulation.provider.requests_by_path["/2/compliance/jobs"] <= 6


def test_a_refused_compliance_job_is_one_problem_and_stops_no_poll(simulation):
    simulation.provider.allows_compliance_jobs = False
    fake_posts = simulation.publish_posts([-100, HOUR])
    simulation.start_daemon(HOURLY)
    simulation.run_until(3 * HOUR, min_report_interval=600)
    (problem,) = simulation.list_notices("Problem")
    assert "Ask X for access" in problem.body
    assert simulation.get_post_ids() == get_sorted_ids(fake_posts)
    simulation.provider.allows_compliance_jobs = True
    simulation.run_until(8 * HOUR, min_report_interval=600)
    assert simulation.list_notice_kinds() == ["Problem", "Resolved"]


def test_an_unanswered_author_lookup_stays_booked(simulation):
    def time_out_lookups(request):
        response = simulation.provider.handle_request(request)
        if request.url.path == "/2/users":
            raise httpx.ReadTimeout("timed out")
        return response

    simulation.transport.handler = time_out_lookups
    simulation.publish_posts([-300, -200, -100])
    simulation.start_daemon()
    simulation.run_due_polls()
    billed_credits = simulation.provider.billed_credits
    assert simulation.get_spend().credits == billed_credits == 3 * (POST_PRICE + USER_PRICE)


def test_a_switch_to_x_buys_no_stored_post_again(simulation):
    posts = simulation.publish_posts(range(30, HOUR, 400))
    simulation.start_daemon(HOURLY, provider={"name": "socialdata"})
    simulation.run_until(HOUR + MINUTE, min_report_interval=HOUR)
    simulation.start_daemon(HOURLY)
    simulation.run_until(6 * HOUR, min_report_interval=HOUR)
    assert simulation.load_sources()[0].rescanned_until > START + HOUR
    assert simulation.provider.first_served_at.keys().isdisjoint(get_sorted_ids(posts))


def test_a_batched_search_buys_no_post_of_the_previous_day_again(simulation):
    simulation.clock.sleep(DAY - HOUR)
    posts = simulation.publish_posts(range(DAY - HOUR + 200, DAY - 1200, 600))
    simulation.start_daemon(*({"name": name, "query": name} for name in ("acme", "globex")))
    simulation.run_until(DAY - MINUTE, min_report_interval=HOUR)
    assert simulation.get_post_ids() == get_sorted_ids(posts)
    simulation.provider.first_served_at.clear()
    simulation.publish_posts([DAY + 4 * HOUR])
    simulation.run_until(DAY + 4.5 * HOUR, min_report_interval=HOUR)
    assert simulation.load_sources()[0].verified_until > START + DAY
    assert simulation.provider.first_served_at.keys().isdisjoint(get_sorted_ids(posts))
