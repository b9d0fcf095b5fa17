"""Posts from batched searches are matched and billed to the watches that own them."""

from collections import Counter

import pytest

from monitor.spend.budgets import OverBudgetError
from monitor.spend.ledger import Reservation
from monitor.spend.money import MICROS_PER_CREDIT, Purpose
from monitor.times import HOUR
from testbed.workloads import START
from tests.support.harness import ACME, get_sorted_ids

BRANDS = [
    {"name": name, "query": name, "interval": "1m"}
    for name in ("acme", "globex", "initech", "hooli", "umbrella")
]


def get_settled_credits(simulation, purposes=("empty",)):
    credits = Counter()
    for row in simulation.read_rows("ledger"):
        if row.purpose in purposes and row.settled:
            credits[row.watch] += row.settled // MICROS_PER_CREDIT
    return credits


def test_attribution_follows_provider_matches_instead_of_visible_text(any_simulation):
    hidden = any_simulation.publish_posts([100], "look at this", hidden_text="hooli")
    both = any_simulation.publish_posts([300], "acme", hidden_text="globex umbrella")
    misleading = any_simulation.publish_posts([500], "initech", hidden_text="giveaway acme")
    any_simulation.start_daemon(
        *BRANDS[:2], BRANDS[2] | {"query": "initech -giveaway"}, *BRANDS[3:]
    )
    any_simulation.run_until(900)
    assert {brand["name"]: any_simulation.get_post_ids(brand["name"]) for brand in BRANDS} == {
        "acme": get_sorted_ids(both, misleading),
        "globex": get_sorted_ids(both),
        "initech": [],
        "hooli": get_sorted_ids(hidden),
        "umbrella": get_sorted_ids(both),
    }
    assert len(any_simulation.read_rows("posts")) == 3


def test_pending_attribution_survives_a_restart(any_simulation):
    post = any_simulation.publish_posts([30], "nothing to go by", hidden_text="globex")
    any_simulation.provider.error_hook = lambda query: (503, {}) if "max_id" in query else None
    any_simulation.start_daemon(*BRANDS)
    any_simulation.run_until(400)
    assert not any_simulation.list_stored_matches()
    any_simulation.provider.error_hook = lambda query: None
    any_simulation.restart_daemon()
    any_simulation.run_until(600)
    assert any_simulation.get_post_ids("globex") == get_sorted_ids(post)
    assert all(row.is_resolved for row in any_simulation.read_rows("candidates"))


def test_lookup_interrupted_by_a_kill_is_repeated_at_once(simulation):
    def kill_during_lookup(query):
        if "max_id" in query:
            raise SystemExit

    post = simulation.publish_posts([30], "nothing to go by", hidden_text="globex")
    simulation.provider.error_hook = kill_during_lookup
    simulation.start_daemon(*BRANDS)
    for _ in range(2):  # at the second kill, the post has waited for ten minutes
        simulation.clock.time += 600
        with pytest.raises(SystemExit):
            simulation.run(60)
        simulation.restart_daemon()
    simulation.provider.error_hook = lambda query: None
    simulation.run(1)
    assert simulation.get_post_ids("globex") == get_sorted_ids(post)


def test_inactive_reply_watches_add_no_attribution_cost(simulation):
    inactive_watches = [
        {"name": f"to{index}", "query": f"to:someone{index}", "interval": "1m"}
        for index in range(10)
    ]
    simulation.publish_posts(range(100, 12 * 600, 600))
    reply = simulation.publish_posts(
        [400], "thanks", extra={"isReply": True, "inReplyToUsername": "Someone3"}
    )
    simulation.start_daemon(ACME, *inactive_watches)
    simulation.run_until(2 * HOUR + 200, min_report_interval=HOUR)
    assert simulation.get_post_ids("to3") == get_sorted_ids(reply)
    assert get_settled_credits(simulation, ("attribution",)) == {"acme": 12 * 15, "to3": 15}


def test_post_and_its_lookups_are_billed_to_the_owner(any_simulation):
    any_simulation.publish_posts([100], "globex", hidden_text="giveaway hooli")
    any_simulation.start_daemon(BRANDS[1] | {"query": "globex -giveaway"}, *BRANDS[2:])
    any_simulation.run_until(400)
    assert get_settled_credits(any_simulation, ("new", "repeat", "attribution")).keys() == {"hooli"}
    assert any_simulation.get_spend().confirmed_credits == any_simulation.provider.billed_credits


def test_deferred_costs_do_not_exceed_the_owner_cap(any_simulation):
    any_simulation.start_daemon(ACME | {"budget": {"daily_usd": 0.01}})
    ledger = any_simulation.ledger
    page_micros = 300 * MICROS_PER_CREDIT
    with any_simulation.database.write() as tx:
        for post_id in range(4):
            ledger.defer_cost(tx, Reservation(START, 0, {}, []), post_id, Purpose.NEW, page_micros)
    with pytest.raises(OverBudgetError):
        any_simulation.reserve_cost(page_micros, {"acme": 1}, Purpose.NEW)
    with any_simulation.database.write() as tx:
        for post_id in range(4):
            ledger.bill_deferred(tx, post_id, {"acme": 1})
    totals = any_simulation.get_spend("watch")
    assert {watch: total.confirmed_credits for watch, total in totals.items()} == {
        "acme": 900,
        "": 300,
    }
