"""Long simulations of collection from each provider's fake."""

import pytest

from monitor.providers.registry import SPECS
from monitor.simulation.providers.base import TYPICAL_FAULTS
from monitor.simulation.quirks import Quirks
from monitor.store.ingest import gaps
from monitor.times import DAY, HOUR, MINUTE, TimeRange
from testbed.workloads import START
from tests.support.harness import ACME, LARGE_BUDGET, SimulationHarness, get_sorted_ids

TEXT_FIELDS = {"xquik": "text", "socialdata": "full_text", "twitterapi": "text", "x": "text"}
ID_FIELDS = {"xquik": "id", "socialdata": "id_str", "twitterapi": "id", "x": "id"}
PAGING_FIELDS = {
    "xquik": "has_next_page",
    "socialdata": "next_cursor",
    "twitterapi": "has_next_page",
    "x": "meta",
}
ITEMS_FIELDS = {"xquik": "tweets", "socialdata": "tweets", "twitterapi": "tweets", "x": "data"}


@pytest.fixture(params=SPECS)
def simulation(request, tmp_path):
    with SimulationHarness(tmp_path, provider=request.param) as simulation:
        yield simulation


def omit_key(mapping, key):
    return {name: value for name, value in mapping.items() if name != key}


def remove_item_field(simulation, field, should_remove=lambda item: True):
    items_field = ITEMS_FIELDS[simulation.provider.name]
    simulation.provider.transform_page = lambda body: (
        body
        | {
            items_field: [
                omit_key(item, field) if should_remove(item) else item
                for item in body.get(items_field, [])
            ]
        }
    )


def test_the_ledger_covers_the_bill_of_a_complete_collection(simulation):
    fake_posts = simulation.publish_posts(range(5, 30 * MINUTE, 41)) + simulation.publish_posts(
        range(9, 30 * MINUTE, 300), "hello", "ann"
    )
    simulation.provider.faults = TYPICAL_FAULTS
    simulation.start_daemon(
        ACME, {"name": "people", "accounts": ["ann", "bob"], "interval": "1m"}, budget=LARGE_BUDGET
    )
    simulation.run_until(35 * MINUTE)
    assert sorted(
        simulation.get_post_ids("acme") + simulation.get_post_ids("people")
    ) == get_sorted_ids(fake_posts)
    booked_credits = simulation.get_spend("provider")[simulation.provider.name].credits
    assert (
        simulation.provider.billed_credits
        <= booked_credits
        <= 1.05 * simulation.provider.billed_credits
    )


@pytest.mark.parametrize(
    "fields", [TEXT_FIELDS, ID_FIELDS, PAGING_FIELDS], ids=["text", "id", "paging"]
)
def test_a_renamed_field_is_one_problem_and_loses_no_post(simulation, fields):
    field = fields[simulation.provider.name]
    fake_posts = simulation.publish_posts(range(5, HOUR, 240))
    simulation.start_daemon(ACME | {"interval": "5m"}, budget=LARGE_BUDGET)
    simulation.run_until(10 * MINUTE)
    if fields is PAGING_FIELDS:
        simulation.provider.transform_page = lambda body: omit_key(body, field)
    else:
        remove_item_field(simulation, field)
    simulation.run_until(HOUR, min_report_interval=300)
    (problem,) = simulation.list_notices("Problem")
    assert repr(field) in problem.body
    assert all(post.text for post in simulation.read_rows("posts"))
    stored_bodies = [row.body for row in simulation.read_rows("invalid_responses")]
    assert any(ITEMS_FIELDS[simulation.provider.name] in body for body in stored_bodies)
    simulation.provider.transform_page = lambda body: body
    simulation.run_until(2.5 * HOUR, min_report_interval=1800)
    assert simulation.get_post_ids() == get_sorted_ids(fake_posts)


def test_two_invalid_posts_block_no_other(simulation):
    *invalid_posts, valid_post = simulation.publish_posts([10, 20, 30])
    invalid_ids = {str(post.id) for post in invalid_posts}
    name = simulation.provider.name
    remove_item_field(
        simulation, TEXT_FIELDS[name], lambda item: item[ID_FIELDS[name]] in invalid_ids
    )
    simulation.start_daemon(ACME | {"interval": "10m"})
    simulation.run_until(11 * MINUTE, min_report_interval=600)
    assert simulation.get_post_ids() == [valid_post.id]
    assert "search" not in [row.subject for row in simulation.read_rows("failures")]


def test_one_invalid_post_becomes_a_gap_and_blocks_no_other(simulation):
    fake_posts = simulation.publish_posts([10, 20, 30, 400])
    id_field = ID_FIELDS[simulation.provider.name]
    remove_item_field(
        simulation,
        TEXT_FIELDS[simulation.provider.name],
        lambda item: item[id_field] == str(fake_posts[1].id),
    )
    simulation.start_daemon(ACME | {"interval": "10m"})
    simulation.run_until(2 * HOUR, min_report_interval=600)
    assert simulation.get_post_ids() == get_sorted_ids([fake_posts[0], *fake_posts[2:]])
    assert [
        gap.time_range for gap in simulation.call_with_connection(gaps.list_watch_gaps, "acme")
    ] == [TimeRange(START + 20, START + 21)]


def test_a_doubled_price_is_adopted_within_the_daily_cap(simulation):
    simulation.publish_posts(range(5, 2 * HOUR, 20))
    list_price = SPECS[simulation.provider.name].price
    scale = list_price.get_max_credits(1) // 15  # equal post counts at every provider's cap
    simulation.start_daemon(
        ACME | {"interval": "5m"}, budget={"monthly_usd": 100 * scale, "daily_usd": 0.25 * scale}
    )
    simulation.run_until(20 * MINUTE)
    simulation.provider.price_factor = 2
    simulation.run_until(2 * HOUR, min_report_interval=300)
    assert simulation.metered_client.get_price().credits_per_post == 2 * list_price.credits_per_post
    assert simulation.provider.billed_credits <= simulation.get_spend().credits <= 25_000 * scale
    assert (
        sum("raised its price" in notice.title for notice in simulation.list_notices("Budget")) == 1
    )


def test_a_doubled_price_is_detected_on_a_small_config(simulation):
    simulation.publish_posts(range(5, DAY, HOUR))
    simulation.provider.price_factor = 2
    simulation.start_daemon(ACME | {"interval": "15m"}, budget=LARGE_BUDGET)
    simulation.run_until(8 * HOUR, min_report_interval=900)
    assert ["raised its price" in notice.title for notice in simulation.list_notices()] == [True]


def test_ignored_time_bounds_are_a_problem_within_the_hour(simulation):
    simulation.publish_posts(range(-9 * DAY, 0, DAY))
    simulation.provider.quirks = Quirks(ignores_time_bounds=True)
    simulation.start_daemon(ACME | {"interval": "5m"})
    simulation.run_until(HOUR, min_report_interval=60)
    assert any(
        "ignores the time bounds" in notice.body for notice in simulation.list_notices("Problem")
    )


def test_a_protected_account_is_named(simulation):
    simulation.provider.protected_accounts = {"locked"}
    simulation.start_daemon({"name": "people", "accounts": ["ann", "locked"], "interval": "12h"})
    simulation.run(HOUR, min_report_interval=HOUR)
    simulation.clock.time += 7 * DAY
    simulation.run(DAY, min_report_interval=6 * HOUR)
    (problem,) = simulation.list_notices("Problem")
    assert "protected or mistyped: locked." in problem.body
