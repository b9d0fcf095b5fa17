"""The behaviour that every provider adapter must have, tested against its fake."""

from dataclasses import replace

import pytest

from monitor.providers.base import SearchRequest
from monitor.providers.errors import ErrorKind, ProviderError
from monitor.providers.registry import SPECS, create_provider
from monitor.simulation.providers import FAKE_PROVIDERS
from monitor.simulation.quirks import Quirks
from monitor.spend.money import Purpose
from monitor.times import HOUR, MINUTE, TimeRange
from testbed.workloads import START
from tests.support.harness import ACME, SimulationHarness, get_sorted_ids

REQUEST = SearchRequest("(acme)", TimeRange(START - HOUR, START))
REPOST = {"retweeted_tweet": {"id": "5", "text": "acme", "author": {"userName": "origin"}}}


@pytest.fixture(params=SPECS)
def simulation(request, tmp_path):
    with SimulationHarness(tmp_path, provider=request.param) as simulation:
        yield simulation


@pytest.fixture
def client(simulation):
    simulation.start_daemon()
    simulation.clock.sleep(MINUTE)  # the X API cannot search the last seconds
    return simulation.clients[simulation.provider.name]


def get_post_ids(page):
    return sorted(post.id for post in page.posts)


def test_every_provider_has_a_fake():
    assert FAKE_PROVIDERS.keys() == SPECS.keys()


def test_a_post_is_parsed_with_its_author_and_relations(simulation, client):
    extra = {
        "isReply": True,
        "inReplyToId": "7",
        "inReplyToUsername": "bob",
        "quoted_tweet": {"id": "8", "text": "quoted", "author": {"userName": "eve"}},
        "entities": {"urls": [{"expanded_url": "https://example.com/a"}]},
        "extendedEntities": {"media": [{"media_url_https": "https://example.com/a.jpg"}]},
    }
    (fake_post,) = simulation.publish_posts([-10], "acme & <co>", "ann", likes=40, extra=extra)
    (post,) = simulation.metered_client.search_posts(REQUEST, {}, Purpose.RESEARCH).posts
    assert (post.id, post.author, post.text, post.lang) == (
        fake_post.id,
        "ann",
        "acme & <co>",
        "en",
    )
    assert (post.likes, post.reposts, post.replies, post.views) == (40, 8, 5, 1600)
    assert (post.is_reply, post.reply_to_id, post.reply_to_author) == (True, 7, "bob")
    assert post.quoted_id == 8
    is_quote_billed = client.spec.name == "x"  # and so not requested
    assert post.context.startswith("quotes @eve: quoted") != is_quote_billed
    assert (post.links, post.media) == (("https://example.com/a",), ("https://example.com/a.jpg",))


def test_the_time_range_includes_its_start_only(simulation, client):
    fake_posts = simulation.publish_posts([-31, -30, -21, -20])
    page = client.search_posts(replace(REQUEST, time_range=TimeRange(START - 30, START - 20)))
    assert get_post_ids(page) == get_sorted_ids(fake_posts[1:3])


def test_the_id_range_includes_its_end_only(simulation, client):
    fake_posts = simulation.publish_posts([-40, -30, -20, -10])
    page = client.search_posts(replace(REQUEST, since_id=fake_posts[0].id, max_id=fake_posts[2].id))
    assert get_post_ids(page) == get_sorted_ids(fake_posts[1:3])


def test_pagination_returns_every_post(simulation, client):
    fake_posts = simulation.publish_posts(range(-50, 0))
    pages = [client.search_posts(REQUEST)]
    while pages[-1].next_token:
        pages.append(client.search_posts(replace(REQUEST, page_token=pages[-1].next_token)))
    assert sorted(post.id for page in pages for post in page.posts) == get_sorted_ids(fake_posts)


def test_a_lookup_omits_deleted_posts(simulation, client):
    (fake_post,) = simulation.publish_posts([-10])
    assert get_post_ids(client.fetch_posts([fake_post.id, fake_post.id + 1])) == [fake_post.id]


def test_a_profile_shows_whether_the_account_is_missing_or_protected(simulation, client):
    simulation.provider.missing_accounts = {"gone"}
    simulation.provider.protected_accounts = {"locked"}
    assert client.fetch_profile("gone") is None
    assert client.fetch_profile("locked").is_protected
    assert (client.fetch_profile("ann").handle, client.fetch_profile("ann").is_protected) == (
        "ann",
        False,
    )


def test_the_balance_is_in_credits(simulation, client):
    simulation.provider.funded_credits = 300_000
    assert client.fetch_balance() == 300_000


@pytest.mark.parametrize(
    ("reply_name", "expected_kind"),
    [
        ("unauthorized_reply", ErrorKind.KEY_REJECTED),
        ("no_credits_reply", ErrorKind.NO_CREDITS),
        ("unavailable_reply", ErrorKind.UNAVAILABLE),
    ],
)
def test_an_error_is_typed_and_free(simulation, client, reply_name, expected_kind):
    simulation.provider.error_hook = lambda query: getattr(simulation.provider, reply_name)
    with pytest.raises(ProviderError, match=client.spec.title) as raised:
        simulation.metered_client.search_posts(REQUEST, {}, Purpose.RESEARCH)
    assert raised.value.kind is expected_kind
    assert simulation.get_spend().credits == 0


def test_the_key_is_sent_in_the_providers_header(simulation, client):
    other = create_provider(
        client.spec.name,
        "http://provider.invalid",
        "wrong",
        client.price,
        simulation.pipeline.clock,
        simulation.transport,
    )
    with pytest.raises(ProviderError, match=client.spec.key_variable):
        other.fetch_balance()


@pytest.mark.parametrize("ignores_filter", [False, True])
def test_reposts_are_not_stored_by_default(simulation, ignores_filter):
    simulation.provider.quirks = Quirks(ignores_repost_filter=ignores_filter)
    originals = simulation.publish_posts([10])
    (repost,) = simulation.publish_posts([20], extra=REPOST)
    simulation.start_daemon()
    simulation.run_until(5 * MINUTE)
    assert simulation.get_post_ids() == get_sorted_ids(originals)
    assert (repost.id in simulation.provider.first_served_at) == ignores_filter


@pytest.mark.parametrize("settings", [{"reposts": True}, {"query": "acme include:nativeretweets"}])
def test_reposts_are_stored_on_request(simulation, settings):
    fake_posts = simulation.publish_posts([10]) + simulation.publish_posts([20], extra=REPOST)
    simulation.start_daemon(ACME | settings)
    simulation.run_until(5 * MINUTE)
    assert simulation.get_post_ids() == get_sorted_ids(fake_posts)
