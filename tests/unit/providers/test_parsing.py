"""Parsing of the provider's post JSON."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.post_items import FULL_ITEM, ID, MALFORMED_ITEM, parse_post

KEYS = [
    *("text", "url", "likeCount", "quoteCount", "conversationId"),
    *("author", "userName", "name", "inReplyToId", "inReplyToUsername", "inReplyToUserId"),
    *("entities", "urls", "hashtags", "user_mentions", "extendedEntities", "media"),
    *("card", "binding_values", "article", "title", "quoted_tweet", "retweeted_tweet"),
]
ANY_SCALAR = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters())
ANY_KEY = st.sampled_from(["id", *KEYS])
ANY_JSON = st.recursive(
    ANY_SCALAR,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(ANY_KEY, inner, max_size=5),
)


@pytest.mark.parametrize(
    ("raw_text", "expected"),
    [
        ("a &amp; b &lt;3 &gt;", "a & b <3 >"),
        ("&amp;lt; &copy=1", "&amp;lt; &copy=1"),
        ("&amp;lt;", "&lt;"),
        ("&gt;" * 200, ">" * 200),
        ("long " * 60 + "&amp; is an entity", "long " * 60 + "&amp; is an entity"),
        (
            "@someone " * 10 + "x" * 270 + "&amp; https://t.co/abc",
            "@someone " * 10 + "x" * 270 + "& https://t.co/abc",
        ),
    ],
)
def test_only_short_posts_are_unescaped(raw_text, expected):
    assert parse_post(text=raw_text).text == expected


def test_referenced_content_becomes_the_context():
    post = parse_post(
        text="https://t.co/x",
        article={"title": "Title", "preview_text": "Preview"},
        quoted_tweet={
            "text": "a &amp; b",
            "author": {"userName": "q"},
            "quoted_tweet": {"text": "", "author": {}},
        },
        entities={"urls": [{"expanded_url": "https://example.com/a"}]},
    )
    assert post.context == "quotes @q: a & b\narticle: Title. Preview\nlink: https://example.com/a"


def test_all_optional_fields_are_parsed():
    post = parse_post(**FULL_ITEM)
    assert post.author_id == 1890123497709947791
    assert post.author_name == "Ada 愛"
    assert post.conversation_id == 11
    assert post.reply_to_id == 12
    assert post.reply_to_author == "bob"
    assert post.quoted_id == 13
    assert post.quotes == 4
    assert post.links == ("https://example.com/a", "http://b.example")
    assert post.media == ("https://example.com/p.jpg", "https://example.com/large.mp4")
    assert post.hashtags == ("障害", "Down")
    assert post.mentions == ("bob",)


def test_malformed_optional_fields_are_dropped():
    post = parse_post(**MALFORMED_ITEM)
    assert post.author_id == post.conversation_id == post.quotes == 0
    assert post.links == post.media == post.hashtags == ()
    assert post.reply_to_author == ""


def test_a_repost_has_the_content_of_its_original():
    post = parse_post(text="RT @ada: cut…", retweeted_tweet=FULL_ITEM)
    assert post.is_repost
    assert post.text == "RT @ada: @bob look"
    assert post.links == parse_post(**FULL_ITEM).links


def test_a_missing_author_is_taken_from_the_url():
    assert parse_post(url=f"https://x.com/ada/status/{ID}").author == "ada"


@given(st.dictionaries(st.sampled_from(KEYS), ANY_JSON))
def test_any_json_with_an_id_is_a_storable_post(fields):
    post = parse_post(**fields)
    assert b"\0" not in (post.text + post.context + post.author + post.author_name).encode()
    assert json.loads(post.raw)["id"] == str(ID)
