"""Following posts through the API and the feed, and the API's other orders and lookups."""

import feedparser
import pytest

from monitor.post import Post, get_min_id_at
from monitor.store.archive import match_updates, post_search, post_store
from monitor.store.archive.match_updates import Classification
from monitor.store.maintenance import operations
from monitor.times import DAY
from tests.support.edge_case_data import NOW, EdgeCaseDataset, run_server

OUTAGE = Classification(True, "negative", ("outage",))


@pytest.fixture(scope="module")
def shared_dataset(tmp_path_factory):
    return EdgeCaseDataset(tmp_path_factory.mktemp("dataset")).populate_database()


@pytest.fixture
def dataset(tmp_path, database_url):
    return EdgeCaseDataset(tmp_path, database_url).populate_database()


def store_posts(dataset, timestamps, author="follower"):
    """Store a post of the watch acme at each of `timestamps`, and return the post IDs."""
    posts = [Post(get_min_id_at(timestamp) + 999, author, "acme") for timestamp in timestamps]
    with dataset.database.write() as tx:
        post_store.insert_posts(tx, posts)
        post_store.insert_matches(
            tx, [post_store.Match("acme", post.id, False, False) for post in posts]
        )
    return [str(post.id) for post in posts]


def update_match(dataset, post_id, update, value):
    matches = post_search.find_posts(dataset.database, post_search.PostFilter(watches=("acme",)))
    [match_id] = [match.match_id for match in matches if str(match.post.id) == post_id]
    with dataset.database.write() as tx:
        update(tx, {match_id: value})


class Follower:
    """A script that keeps `next` and polls. It starts after the posts that are already stored."""

    def __init__(self, dataset, **parameters):
        self._client = dataset.create_client()
        self._parameters = {"order": "stored", "limit": 100, **parameters}
        self.poll_ids()

    def poll_ids(self):
        page = self._client.get("/api/v1/posts", params=self._parameters).json()
        assert page["next"]
        self._parameters["after"] = page["next"]
        return [item["id"] for item in page["items"]] + (self.poll_ids() if page["items"] else [])


def test_backfilled_posts_follow_newer_posts(dataset):
    follower = Follower(dataset, watch="acme")
    new_ids = store_posts(dataset, range(NOW, NOW + 150))
    backfilled_ids = store_posts(dataset, [NOW - 50 * DAY])
    assert follower.poll_ids() == new_ids + backfilled_ids
    assert follower.poll_ids() == []


def test_post_appears_once_when_it_first_matches_each_filter(dataset):
    filters = [{"muted": False}, {"sentiment": "negative"}, {"label": "outage"}]
    followers = [Follower(dataset, **parameters) for parameters in filters]

    def poll_all():
        return [follower.poll_ids() for follower in followers]

    [first, second] = store_posts(dataset, [NOW, NOW + 1])
    assert poll_all() == [[first, second], [], []]
    classify = match_updates.set_classifications
    update_match(dataset, second, classify, Classification(True, "negative"))
    assert poll_all() == [[], [second], []]
    update_match(dataset, second, classify, OUTAGE)
    update_match(dataset, first, classify, OUTAGE)
    assert poll_all() == [[], [first], [second, first]]


def test_muted_post_appears_when_it_is_unmuted(dataset):
    follower = Follower(dataset, muted=False)
    [muted_id] = store_posts(dataset, [NOW])
    update_match(dataset, muted_id, match_updates.set_mutes, True)
    assert follower.poll_ids() == []
    [earlier_id] = store_posts(dataset, [NOW + 1])
    update_match(dataset, muted_id, match_updates.set_mutes, False)
    [later_id] = store_posts(dataset, [NOW + 2])
    assert follower.poll_ids() == [earlier_id, muted_id, later_id]


def test_token_stays_valid_after_the_newest_posts_are_deleted(dataset):
    [kept_id] = store_posts(dataset, [NOW])
    [deleted_id] = store_posts(dataset, [NOW + 1], author="forgotten")
    update_match(dataset, deleted_id, match_updates.set_classifications, OUTAGE)
    follower = Follower(dataset, label="outage")
    operations.forget_author(dataset.database, "forgotten")
    assert follower.poll_ids() == []
    update_match(dataset, kept_id, match_updates.set_classifications, OUTAGE)
    assert follower.poll_ids() == [kept_id]


def read_feed_pages(url):
    pages = []
    while url:
        pages.append(feedparser.parse(url))
        assert not pages[-1].bozo
        url = next((link.href for link in pages[-1].feed.links if link.rel == "next"), None)
    return pages


def test_feed_library_reads_a_burst_and_a_backfill_through_next_links(tmp_path):
    dataset = EdgeCaseDataset(tmp_path).populate_database()
    post_ids = store_posts(dataset, range(NOW, NOW + 250)) + store_posts(dataset, [NOW - 50 * DAY])
    with run_server(dataset.create_app_state()) as url:
        pages = read_feed_pages(f"{url}/feed.atom?author=follower")
        summary_pages = read_feed_pages(f"{url}/feed.atom?limit=2")
    assert [len(page.entries) for page in pages] == [200, 51]
    assert [entry.id.split("/")[-1] for page in pages for entry in page.entries] == post_ids[::-1]
    assert pages[0].feed.id == pages[1].feed.id
    assert [len(page.entries) for page in summary_pages] == [2, 2, 1]


def test_posts_are_sorted_by_reach_across_pages(shared_dataset):
    client = shared_dataset.create_client()
    parameters = {"sort": "reach", "author": "loud", "limit": 5}
    first = client.get("/api/v1/posts", params=parameters).json()
    second = client.get("/api/v1/posts", params=parameters | {"after": first["next"]}).json()
    assert [item["likes"] for item in first["items"] + second["items"]] == [*range(9008, 9000, -1)]
    assert second["next"] is None
    for invalid in ({"after": first["next"]}, {"sort": "reach"}):
        response = client.get("/api/v1/posts", params={"order": "stored", **invalid})
        assert response.status_code == 400
        assert "order" in response.json()["error"]


def test_incident_is_found_by_its_webhook_id(dataset):
    client = dataset.create_client()
    incident = client.get(f"/api/v1/incidents/{dataset.incident.key}").json()
    assert incident == client.get(f"/api/v1/incidents/{dataset.incident.id}").json()
    assert incident["incident"] == dataset.incident.key
    for key in (f"spike:globex:{dataset.incident.opened_at}", f"spike:acme:{10**30}"):
        assert client.get(f"/api/v1/incidents/{key}").status_code == 404


def test_openapi_description_declares_basic_authentication(shared_dataset):
    password = "a long enough password"
    client = shared_dataset.create_client(password)
    description = client.get("/api/v1/openapi.json", auth=("me", password)).json()
    assert description["components"]["securitySchemes"]["basic"]["scheme"] == "basic"
    assert description["security"] == [{"basic": []}]
    assert "401" in description["paths"]["/api/v1/posts"]["get"]["responses"]
    assert {} in shared_dataset.create_client().get("/api/v1/openapi.json").json()["security"]
