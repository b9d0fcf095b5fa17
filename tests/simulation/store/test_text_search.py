"""Text search over stored posts, by substring or by whole word."""

import pytest

from monitor.query.text_search import parse_search
from monitor.store.archive import post_search
from monitor.store.archive.filters import PostFilter

TEXTS = [
    "acme OUTAGES, down-right now",
    "acme $NOW is up 5%",
    "acme won’t load #ad",
    "acme مُشكلة",
    "acme ＬＯＡＤＩＮＧ 障害が発生",
]


@pytest.mark.parametrize(
    ("whole_words", "expected"),
    [
        (
            False,
            {
                "outag": [0],
                '"down right"': [0],
                "now": [0, 1],
                "%": [1],
                "won't": [2],
                "ad": [2, 4],
                "مشكلة": [3],
                "障害": [4],
            },
        ),
        (True, {"outag": [], "now": [0], "$now": [1], "ad": [2], "loading": [4], "障害": [4]}),
    ],
    ids=["substring", "whole words"],
)
def test_search_returns_the_matching_posts(simulation, whole_words, expected):
    def find_text_indexes(term):
        post_filter = PostFilter(text=parse_search(f"Acme {term}", whole_words=whole_words))
        matches = post_search.find_posts(simulation.database, post_filter)
        return [TEXTS.index(match.post.text) for match in matches]

    for offset, text in enumerate(TEXTS):
        simulation.publish_posts([offset], text)
    simulation.start_daemon()
    simulation.run_until(200)
    assert {term: find_text_indexes(term) for term in expected} == expected
