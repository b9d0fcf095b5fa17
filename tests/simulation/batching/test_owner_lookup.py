"""Owner lookups are correct, and use as few requests as possible."""

import pytest

from monitor.jobs import run_iteration
from monitor.simulation.matching import QueryDialect
from monitor.simulation.quirks import Quirks
from tests.support.harness import ACME, get_sorted_ids

BRANDS = [
    {"name": name, "query": name, "interval": "1m"}
    for name in ("acme", "globex", "initech", "hooli", "umbrella")
]


def test_one_request_attributes_several_posts(simulation):
    simulation.publish_posts([61, 70, 80, 90])
    simulation.start_daemon(*BRANDS)
    simulation.run_until(150)
    assert len(simulation.get_post_ids()) == 4
    assert simulation.get_spend("purpose")["attribution"].credits == 15


def test_new_watch_matches_a_post_that_its_batch_already_stored(simulation):
    post = simulation.publish_posts([10], hidden_text="globex")
    simulation.start_daemon()
    simulation.run_until(600)
    simulation.start_daemon(*BRANDS[:2])
    simulation.run_until(900)
    assert simulation.get_post_ids("globex") == simulation.get_post_ids() == get_sorted_ids(post)


def test_refetched_post_is_attributed_only_once(simulation):
    simulation.publish_posts([10], "acme globex", hidden_text="giveaway")
    simulation.start_daemon(
        *(watch | {"interval": "5s"} for watch in (ACME, BRANDS[1] | {"query": "globex -giveaway"}))
    )
    simulation.run_until(300)
    assert simulation.get_spend("purpose")["attribution"].credits == 5 * 15


def test_rare_nested_operator_is_verified_with_the_unbatched_query(simulation):
    simulation.provider.quirks = Quirks(dialect=QueryDialect(ignores_nested_conditions=True))
    simulation.publish_posts([-10], likes=0)
    no_read_age = {"read_age": 0}
    simulation.start_daemon(
        ACME | no_read_age | {"query": "acme min_faves:5"}, BRANDS[1] | no_read_age
    )
    simulation.run_due_polls()
    run_iteration(simulation.get_job("attribution"))
    assert len(simulation.read_rows("posts")) == 1
    assert simulation.list_stored_matches() == []


@pytest.mark.parametrize(
    ("new_watches", "expected_payers"),
    [
        ([watch | {"query": f"{watch['query']} inc"} for watch in BRANDS[:2]], {"acme", "globex"}),
        (BRANDS[2:4], {""}),
    ],
    ids=["edited", "removed"],
)
def test_pending_post_is_billed_after_all_of_its_queries_are_replaced(
    simulation, new_watches, expected_payers
):
    simulation.publish_posts([-10], "acme")
    simulation.start_daemon(*BRANDS[:2])
    simulation.run_due_polls()
    assert simulation.read_rows("deferred_costs")
    simulation.start_daemon(*new_watches)
    run_iteration(simulation.get_job("attribution"))
    assert not simulation.read_rows("deferred_costs")
    assert not simulation.read_rows("failures")
    assert expected_payers <= simulation.get_spend("watch").keys()
    assert simulation.get_spend().confirmed_credits == simulation.provider.billed_credits
