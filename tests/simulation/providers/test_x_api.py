"""The X API's own rules and billing, against a fake that enforces them."""

from dataclasses import replace

import httpx
import pytest

from monitor.providers.base import SearchRequest
from monitor.providers.errors import ErrorKind, ProviderError
from monitor.providers.registry import create_provider
from monitor.simulation.providers.base import KEY
from monitor.simulation.providers.x import POST_PRICE, USER_PRICE
from monitor.spend.budgets import OverBudgetError
from monitor.spend.money import Purpose
from monitor.times import DAY, HOUR, MINUTE, TimeRange
from testbed.workloads import START
from tests.support.harness import ACME, SimulationHarness, get_sorted_ids

REQUEST = SearchRequest("(acme)", TimeRange(START - HOUR, START))


@pytest.fixture
def simulation(tmp_path):
    with SimulationHarness(tmp_path, provider="x") as simulation:
        simulation.start_daemon()
        simulation.clock.sleep(MINUTE)
        yield simulation
        assert simulation.provider.violations == []


def search_posts(simulation, request=REQUEST):
    return simulation.metered_client.search_posts(request, {"acme": 1}, Purpose.RESEARCH)


@pytest.mark.parametrize("uses_new_field_names", [False, True])
def test_long_posts_edits_and_threads_are_read(simulation, uses_new_field_names):
    simulation.provider.uses_new_field_names = uses_new_field_names
    text = "acme &amp; " * 40
    extra = {"isReply": True, "inReplyToId": "7", "earlierVersionIds": ["5", "6"]}
    simulation.publish_posts([-10], text, "ann", likes=40, extra=extra)
    (post,) = search_posts(simulation).posts
    assert (post.text, post.first_version_id, post.reposts) == (text, 5, 8)
    assert (post.reply_to_id, post.reply_to_author, post.followers) == (7, "ann", 1200)


@pytest.mark.parametrize(
    ("error_type", "is_partial"), [("resource-not-found", False), ("resource-unavailable", True)]
)
def test_a_partial_error_keeps_the_posts(simulation, error_type, is_partial):
    simulation.publish_posts([-10])
    errors = [{"type": f"https://api.x.com/2/problems/{error_type}"}]
    simulation.provider.transform_page = lambda body: body | {"errors": errors}
    page = search_posts(simulation)
    assert (len(page.posts), page.is_partial) == (1, is_partial)


def test_a_range_older_than_seven_days_uses_the_archive(simulation):
    fake_posts = simulation.publish_posts([-9 * DAY, -10])
    page = search_posts(simulation, replace(REQUEST, time_range=TimeRange(START - 10 * DAY, START)))
    assert get_sorted_ids(page.posts) == get_sorted_ids(fake_posts)
    assert simulation.provider.requests_by_path["/2/tweets/search/all"] == 1


def test_end_time_follows_the_servers_clock(simulation):
    simulation.provider.get_time = lambda: simulation.clock.time - 25  # a tolerated skew
    fake_posts = simulation.publish_posts([10])
    request = replace(REQUEST, time_range=TimeRange(START, START + HOUR))
    assert get_sorted_ids(search_posts(simulation, request).posts) == get_sorted_ids(fake_posts)
    assert get_sorted_ids(search_posts(simulation, request).posts) == get_sorted_ids(fake_posts)


@pytest.mark.parametrize("foreign_request_count", [0, 440])
def test_the_rate_limit_is_respected_even_if_the_key_is_shared(simulation, foreign_request_count):
    window = "/2/tweets/search/recent", int(simulation.clock.time // (15 * MINUTE))
    simulation.provider.requests_by_window[window] = foreign_request_count
    for _ in range(900):
        simulation.clients["x"].search_posts(REQUEST)
    assert 420 < max(simulation.provider.requests_by_window.values()) <= 450


def test_a_post_is_booked_once_a_day_and_its_author_once(simulation):
    simulation.publish_posts([-20, -10], author="ann")
    credits = [search_posts(simulation).credits, search_posts(simulation).credits]
    simulation.clock.sleep(DAY)
    simulation.restart_daemon()
    credits.append(search_posts(simulation).credits)
    assert credits == [2 * POST_PRICE + USER_PRICE, 0, 2 * POST_PRICE]
    assert simulation.get_spend().credits == simulation.provider.billed_credits == sum(credits)


def test_id_bounds_avoid_paying_for_posts_of_the_same_second(simulation):
    first, second, _ = simulation.publish_posts([-10.9, -10.5, -10.1], author="ann")
    page = search_posts(simulation, replace(REQUEST, since_id=first.id, max_id=second.id))
    assert get_sorted_ids(page.posts) == [second.id]
    assert simulation.provider.billed_credits == POST_PRICE + USER_PRICE


def test_author_lookups_can_be_disabled_for_a_watch(simulation):
    simulation.start_daemon(ACME | {"look_up_authors": False})
    simulation.publish_posts([-10])
    page = search_posts(simulation)
    assert page.credits == simulation.provider.billed_credits == POST_PRICE
    assert page.posts[0].url == f"https://x.com/i/status/{page.posts[0].id}"


def test_a_failed_author_lookup_books_the_page(simulation):
    simulation.publish_posts([-10])
    fake = simulation.provider
    fake.error_hook = lambda query: None if query else fake.unavailable_reply
    with pytest.raises(ProviderError):
        search_posts(simulation)
    fake.error_hook = lambda query: None
    assert search_posts(simulation).posts[0].author
    assert simulation.get_spend().credits == fake.billed_credits == POST_PRICE + USER_PRICE


def test_pages_shrink_so_that_the_daily_cap_is_used_and_never_exceeded(simulation):
    simulation.publish_posts(range(-400, 0))
    request = REQUEST
    with pytest.raises(OverBudgetError):
        while True:
            request = replace(request, page_token=search_posts(simulation, request).next_token)
    assert 235_000 < simulation.provider.billed_credits <= 250_000


@pytest.mark.parametrize(
    ("reply_name", "expected_kind", "remedy"),
    [
        ("no_credits_reply", ErrorKind.NO_CREDITS, "Buy credits"),
        ("usage_capped_reply", ErrorKind.USAGE_CAPPED, "Enterprise plan"),
        ("spend_limited_reply", ErrorKind.SPEND_LIMITED, "Raise the limit"),
    ],
)
def test_each_billing_error_has_its_own_remedy(simulation, reply_name, expected_kind, remedy):
    simulation.provider.error_hook = lambda query: getattr(simulation.provider, reply_name)
    simulation.run_until(4 * MINUTE)
    (problem,) = simulation.list_notices("Problem")
    assert expected_kind.format_title(simulation.clients["x"].spec) in problem.title
    assert remedy in problem.body


def test_the_key_is_not_sent_to_another_origin(simulation):
    requests = []
    transport = httpx.MockTransport(lambda request: requests.append(request) or httpx.Response(200))
    price = simulation.clients["x"].price
    client = create_provider(
        "x", "http://x.invalid", KEY, price, simulation.pipeline.clock, transport
    )
    client.http.transfer_file("http://x.invalid/upload", b"1")
    client.http.transfer_file("http://storage.invalid/upload", b"1")
    assert ["authorization" in request.headers for request in requests] == [True, False]
