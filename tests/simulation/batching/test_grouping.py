"""Which sources are batched into one search."""

import pytest

from testbed import workloads
from tests.support.harness import ACME, get_sorted_ids

BRANDS = [
    {"name": name, "query": name, "interval": "1m"}
    for name in ("acme", "globex", "initech", "hooli", "umbrella")
]


def list_batches(simulation):
    return sorted(
        sorted({key.watch for key in search.sources}) for search in simulation.list_searches()
    )


def test_opted_out_and_unbatchable_queries_get_separate_searches(simulation):
    simulation.publish_posts([-10], "hello", list_ids=(workloads.LIST_ID,))
    simulation.start_daemon(
        ACME | {"share": False},
        BRANDS[1] | {"query": f"list:{workloads.LIST_ID}"},
        BRANDS[2] | {"query": "a -(b OR c)"},
        *BRANDS[3:],
    )
    simulation.run(1)
    assert list_batches(simulation) == [["acme"], ["globex"], ["hooli", "umbrella"], ["initech"]]


def test_account_in_two_watches_is_fetched_once(simulation):
    post = simulation.publish_posts([10], author="Ada")
    simulation.start_daemon(
        {"name": "a", "accounts": ["ada", "bo"]}, {"name": "b", "accounts": ["@ADA", "cy"]}
    )
    simulation.run_until(400)
    assert simulation.get_post_ids("a") == simulation.get_post_ids("b") == get_sorted_ids(post)
    assert simulation.get_spend("purpose")["new"].credits == 15


def test_no_query_exceeds_the_provider_byte_limit(simulation):
    sent_queries = []
    simulation.provider.error_hook = sent_queries.append
    simulation.start_daemon(
        workloads.build_workload("accounts", 1, seed=3).watches[0] | {"reposts": True}
    )
    simulation.run_due_polls()
    assert 500 < max(len(query.encode()) for query in sent_queries) <= 512
    assert sum(query.count("from:") for query in sent_queries) == 300


def test_equal_filters_are_factored_out_regardless_of_order_and_case(simulation):
    sent_queries = []
    simulation.provider.error_hook = sent_queries.append
    queries = [
        "(a1 OR b2) lang:en -giveaway -(x OR y)",
        "-(x OR y) c3 -Giveaway LANG:EN",
        "(A1 OR d4) -giveaway -(x OR y) lang:en",
    ]
    simulation.start_daemon(
        *({"name": f"w{index}", "query": query} for index, query in enumerate(queries))
    )
    simulation.run_due_polls()
    (query,) = sent_queries
    assert query.lower().startswith("(a1 or b2 or d4 or c3) lang:en -giveaway -(x or y) -filter:")


@pytest.mark.parametrize(("name", "expected_search_count"), [("xquik", 2), ("socialdata", 1)])
def test_keyword_watches_are_batched_only_where_empty_pages_are_billed(
    simulation, name, expected_search_count
):
    simulation.start_daemon(ACME, {"name": "globex", "query": "globex"}, provider={"name": name})
    assert len(simulation.list_searches()) == expected_search_count
