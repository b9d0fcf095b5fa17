"""Grouping of duplicate posts before classification."""

import pytest

from monitor.labels import deduplication
from monitor.post import Post, QuotedPost
from monitor.store.archive.post_search import MatchedPost

LONG_TEXT = "follow, like and share to win one of our fabulous prizes before midnight"


@pytest.mark.parametrize(
    ("first", "second", "are_duplicates"),
    [
        ({"text": f"@a {LONG_TEXT} https://t.co/1"}, {"text": f"@b @c {LONG_TEXT.upper()}"}, True),
        ({"text": "@acme is down"}, {"text": "@globex is down"}, False),
        ({"text": "same", "reply_to_author": "acme"}, {"text": "same"}, False),
        (
            {"text": LONG_TEXT, "quoted": QuotedPost(author="a", text="down")},
            {"text": LONG_TEXT},
            False,
        ),
    ],
)
def test_only_posts_with_the_same_meaning_are_grouped(first, second, are_duplicates):
    matches = [
        MatchedPost(
            match_id=number, watch="acme", is_muted=False, post=Post(number, "ada", **fields)
        )
        for number, fields in enumerate([first, second])
    ]
    assert len(deduplication.group_duplicates(matches, {}, "prompt")) == (
        1 if are_duplicates else 2
    )


def test_equal_replies_to_different_posts_are_not_grouped():
    parents = {1: Post(1, "acme", "Is it down?"), 2: Post(2, "acme", "Do you like it?")}
    matches = [
        MatchedPost(number, "acme", False, Post(10 + number, "ada", "yes", reply_to_id=number))
        for number in parents
    ]
    groups = deduplication.group_duplicates(matches, parents, "prompt")
    assert [group.text for group in groups] == [
        "yes [in reply to: Is it down?]",
        "yes [in reply to: Do you like it?]",
    ]


def test_fingerprint_matches_the_stored_format():
    post = Post(1, "ada", text=f"@a {LONG_TEXT.upper()} https://t.co/1")
    match = MatchedPost(match_id=1, watch="acme", is_muted=False, post=post)
    (group,) = deduplication.group_duplicates([match], {}, "prompt")
    assert group.fingerprint == -2207057759446439824
