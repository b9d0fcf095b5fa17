"""The page of a post and its thread, and the note on unlabelled posts."""

import re

import pytest

from monitor.store.archive import post_search
from monitor.store.archive.match_updates import Classification, set_classifications
from monitor.times import MINUTE
from tests.support.edge_case_data import EdgeCaseDataset
from tests.support.harness import ACME, LARGE_BUDGET
from tests.support.web_client import create_simulation_client

NOT_STORED = "answers is not stored"


def collect_posts(simulation, *watches):
    simulation.start_daemon(*watches, budget=LARGE_BUDGET)
    simulation.run_until(10 * MINUTE)
    return create_simulation_client(simulation)


def extract_post_ids(page):
    return [int(post_id) for post_id in re.findall(r'id="post-(\d+)"', page)]


def test_post_shows_whole_quote_and_every_classification(simulation):
    quoted = {"id": "5", "text": "word " * 200 + "The end", "author": {"userName": "quoted"}}
    [post] = simulation.publish_posts([10], "acme beats globex", extra={"quoted_tweet": quoted})
    client = collect_posts(simulation, ACME, ACME | {"name": "globex", "query": "globex"})
    classifications = {
        "acme": Classification(True, "positive"),
        "globex": Classification(True, "negative", labels=("churn",)),
    }
    matches = list(post_search.find_posts(simulation.database, post_search.PostFilter()))
    with simulation.database.write() as tx:
        set_classifications(tx, {match.match_id: classifications[match.watch] for match in matches})

    listing = client.get("/posts").text
    assert "The end" not in listing
    assert "Read all of it" in listing
    page = client.get(f"/posts/{post.id}").text
    assert "The end" in page
    rows = re.findall(r'classification">(.*?)</div>', page, re.DOTALL)
    assert sorted(re.sub("<.*?>", " ", row).split() for row in rows) == [
        ["acme", "positive"],
        ["globex", "negative", "churn"],
    ]


def test_long_thread_is_paginated(any_simulation):
    [root] = any_simulation.publish_posts([1])
    thread_fields = {"conversationId": str(root.id), "inReplyToId": str(root.id)}
    replies = any_simulation.publish_posts(range(2, 252), extra=thread_fields)
    parent = replies[220]
    [child] = any_simulation.publish_posts(
        [300], extra=thread_fields | {"inReplyToId": str(parent.id)}
    )
    client = collect_posts(any_simulation)
    pages = [client.get(f"/posts/{root.id}?page={number}").text for number in (1, 2, 3)]
    assert extract_post_ids("".join(pages)) == [post.id for post in (root, *replies, child)]

    child_page = client.get(f"/posts/{child.id}").text
    assert {parent.id, child.id} <= set(extract_post_ids(child_page))
    assert NOT_STORED not in child_page
    reply_page = client.get(f"/posts/{parent.id}").text
    assert f'href="/posts/{root.id}#post-{root.id}">The post that this one answers' in reply_page


def test_ancestors_are_found_without_conversation_id(simulation):
    [parent] = simulation.publish_posts([1], "not matched")
    posts = []
    for offset in (10, 20, 30):
        fields = {"conversationId": None, "inReplyToId": str(parent.id)}
        [parent] = simulation.publish_posts([offset], extra=fields)
        posts.append(parent)
    client = collect_posts(simulation)
    page = client.get(f"/posts/{posts[-1].id}").text
    assert extract_post_ids(page) == [post.id for post in posts]
    assert NOT_STORED not in page
    assert NOT_STORED in client.get(f"/posts/{posts[0].id}").text


@pytest.fixture(scope="module")
def labelled_client(tmp_path_factory):
    return EdgeCaseDataset(tmp_path_factory.mktemp("dataset")).populate_database().create_client()


@pytest.mark.parametrize(
    ("query", "expected_notes"),
    [
        ("label=outage&month=2026-02", ["20 posts"]),
        ("sentiment=negative&q=February", ["20 posts"]),
        ("label=outage&q=down", []),
        ("sentiment=negative&watch=globex", []),  # this watch is never labelled
        ("month=2026-02", []),
    ],
)
def test_label_filter_notes_unlabelled_posts(labelled_client, query, expected_notes):
    response = labelled_client.get(f"/posts?{query}")
    assert response.status_code == 200
    assert re.findall(r"Not labelled, and so not included: (.*)\.", response.text) == expected_notes
