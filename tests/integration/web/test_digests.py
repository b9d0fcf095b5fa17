"""Stored digests across watches, on the pages, in the API and in the feed."""

import pytest

from monitor.store.pipeline import summary_store
from monitor.store.pipeline.summary_store import Summary, SummaryContent, Theme
from monitor.times import HOUR
from tests.support.edge_case_data import NOW, EdgeCaseDataset


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    dataset = EdgeCaseDataset(tmp_path_factory.mktemp("dataset")).populate_database()
    theme = Theme(text="Logins fail", links=[], posts=120, estimated=True)
    with dataset.database.write() as tx:
        for name in ("", "first", "second"):
            summary = Summary(
                watch="",
                created=NOW,
                posts=500,
                posts_read=80,
                model="simulated",
                content=SummaryContent(f"Digest of {name or 'all'}", [theme]),
                since=NOW - HOUR,
                until=NOW,
                client=name,
                digest="daily",
            )
            summary_store.insert_summary(tx, summary)
    with dataset.create_client() as test_client:
        yield test_client


@pytest.mark.parametrize("path", ["/summaries", "/api/v1/summaries", "/feed.atom"])
def test_digest_is_shown_only_for_its_client(client, path):
    def list_digests(**parameters):
        text = client.get(path, params=parameters).raise_for_status().text
        return [name for name in ("all", "first", "second") if f"Digest of {name}" in text]

    assert list_digests() == ["all", "first", "second"]
    assert list_digests(client="first") == ["first"]
    assert list_digests(watch="acme") == []


def test_page_shows_the_size_of_a_theme(client):
    assert "(an estimated 120 posts)" in client.get("/summaries").text
