"""Query parsing, validation and warnings."""

import pytest

from monitor.config.loader import create_query_config
from monitor.query.query_warnings import find_query_warnings
from monitor.query.syntax import SearchKind, parse_query
from monitor.setup.config_review import iter_warnings


def test_typographic_quotes_are_normalized():
    assert parse_query("“agent sdk”  «claude»").text == '"agent sdk" "claude"'


@pytest.mark.parametrize(
    "query", ["(a", "a)", "a OR", "()", "", "a -until_time:5", "(" * 200 + "a" + ")" * 200]
)
def test_malformed_query_is_rejected(query):
    with pytest.raises(ValueError, match=r"\w"):
        parse_query(query)


def test_length_limit_reserves_space_for_time_bounds():
    assert parse_query('"since:(" ' + "a" * 456)
    with pytest.raises(ValueError, match="513 bytes"):
        parse_query("a" * 467)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("solar power,wind power", "separator in `power,wind` as OR"),
        ('"solar power", "wind power"', "separator"),
        ("solar | wind", "separator"),
        ("太陽、風力", "separator"),
        ("#a Or #b", "`Or` as a word"),
        ("down or out", "write OR"),
        ("acme and cloud", "leave it out"),
        ("acme && down", "leave it out"),
        ("acme NOT giveaway", "write -word"),
        ("acme not working", "write -word, or a phrase"),
        ("acme - giveaway", "no space after it"),
        ("acme –giveaway", "plain -"),
        ("acme NEAR/3 down", "X has no `NEAR/3`"),
        ("'acme cloud'", 'write "acme cloud"'),
        ("down -‘acme cloud’", 'write "acme cloud"'),
        ("acme has:media", "API v2, and this search may not know it; write filter:media"),
        ("acme -is:retweet", "filter:nativeretweets"),
        ("acme place_country:US", "API v2"),
        ("acme filter:follows", "needs a login"),
        ("acme filter:reply", "did you mean 'replies'"),
        ("url:t-example.com", "write url:t_example.com"),
        ("acme (down OR outage lang:en)", "mixed with other terms in `(down OR outage lang:en)`"),
        ("acme down OR outage", "add parentheses"),
        ("acme -(a b OR c)", "add parentheses"),
        ("acme OR -giveaway", "`-giveaway` is an alternative of its own"),
        ("-giveaway", "only leaves posts out"),
        ("from: acme", "straight after the colon"),
        ("from:ada,bo", "not one handle"),
        ("from：acme", "write `from:acme`"),
        ("acme lang:english", "language's code"),
        ("acme min_faves:1k", "whole number"),
        ("acme min_likes:5", "did you mean 'min_faves'"),
        ("site:example.com", "did you mean 'url'"),
        ("outag*", "wildcard"),
        ("#covid-19", "ends at punctuation"),
        ("https://x.com/acme", "from:HANDLE"),
        ("https://x.com/search?q=acme", "write its query"),
    ],
)
def test_misinterpreted_query_produces_one_warning(query, expected):
    (warning,) = find_query_warnings(parse_query(query))
    assert expected in warning


@pytest.mark.parametrize(
    "query",
    [
        "acme :(",
        "acme (=( OR ;) OR :'()",
        "acme (:) OR :-( OR :()",
        '"this, or that" "rock and roll" "a * b"',
        "acme AND cloud",
        "McDonald's Wendy's 1,000 12:30 AT&T C++ $TSLA e-mail",
        "acme (lang:en OR lang:or) (filter:images OR filter:videos)",
        "(from:@Ada OR to:bo) -filter:replies min_faves:10",
        "url:example.or.jp url:example.com/a-page https://example.com/a,b",
        "fire geocode:37.77,-122.41,10km",
        "(acme down) OR (globex outage)",
        "https://x.com/i/lists/1234",
    ],
)
def test_valid_query_produces_no_warning(query):
    assert list(find_query_warnings(parse_query(query))) == []


def test_config_warnings_include_query_warnings():
    (warning,) = iter_warnings(create_query_config("acme has:media", {"name": "photos"}))
    assert warning.startswith("in photos, `has:media` belongs to X's API v2")


@pytest.mark.parametrize(
    ("query", "kind"),
    [
        ("acme", SearchKind.KEYWORD),
        ('"wish list: acme"', SearchKind.KEYWORD),
        ("acme -from:ada -(from:bob OR from:eve)", SearchKind.KEYWORD),
        ("(from:ada OR from:bob) -(a OR b)", SearchKind.AUTHOR),
        ("list:123 from:ada", SearchKind.LIST),
    ],
)
def test_search_kind_ignores_phrases_and_exclusions(query, kind):
    assert SearchKind.from_query(query) is kind
