"""Translation of queries for the X API."""

import itertools

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from monitor.config.keys import Keys
from monitor.config.loader import build_settings
from monitor.errors import InputError
from monitor.providers.x.query import TranslationError, translate_query
from monitor.simulation.fake_post import FakePost
from monitor.simulation.matching import QueryDialect, compile_query

WORDS = ("ant", "bee", "co-op")
POSTS = [
    FakePost(0, author, " ".join(words), likes=likes, extra={"isReply": is_reply})
    for count in range(len(WORDS) + 1)
    for words in itertools.combinations(WORDS, count)
    for author, likes, is_reply in itertools.product(("ann", "bob"), (0, 9), (False, True))
]
TERMS = st.sampled_from([*WORDS, '"ant bee"', "from:ann", "filter:replies", "min_faves:5"])


def join_operands(operands):
    conjunctions = st.lists(operands, min_size=1, max_size=3).map(" ".join)
    return st.lists(conjunctions, min_size=1, max_size=3).map(" OR ".join)


def negate_optionally(operands):
    return st.tuples(st.sampled_from(["", "", "-"]), operands).map("".join)


OPERANDS = st.recursive(
    negate_optionally(TERMS),
    lambda operands: negate_optionally(join_operands(operands).map("({})".format)),
    max_leaves=6,
)


@given(join_operands(OPERANDS))
def test_a_translated_query_matches_the_same_posts_under_either_precedence(operands):
    query = f"({operands}) (ant OR from:bob)"  # so that it has a standalone term
    assume(len(query) < 400)
    translated = translate_query(query, includes_reposts=True)
    expected = list(filter(compile_query(query), POSTS))
    for or_binds_first in (False, True):
        matches = compile_query(translated, QueryDialect(or_binds_first=or_binds_first))
        assert list(filter(matches, POSTS)) == expected
    assert "-(" not in translated


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("(a b OR c)", "((a b) OR c) -is:retweet"),
        ("a -(b OR c) -(d e)", "a -b -c (-d OR -e) -is:retweet"),
        ("a filter:links min_retweets:5", "a has:links min_reposts:5 -is:retweet"),
        ("coca-cola url:a.com/b from:@Ann", '"coca-cola" url:"a.com/b" from:ann -is:retweet'),
    ],
)
def test_operators_and_groups_are_translated(query, expected):
    assert translate_query(query, includes_reposts=False) == expected


def test_reposts_are_included_by_omitting_the_filter():
    assert translate_query("a include:nativeretweets", includes_reposts=True) == "a"


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("a near:paris", "no equivalent of near:paris"),
        ("a -filter:safe", "no equivalent of filter:safe"),
        ("list:ann/news", "no equivalent of list:ann/news"),
        ("a OR lang:en", "a word or an account in each alternative"),
        ("-a", "a word or an account in each alternative"),
        (" ".join(["a-b"] * 100), "is 611 bytes"),
    ],
)
def test_a_query_without_an_equivalent_is_refused(query, message):
    with pytest.raises(TranslationError, match=message):
        translate_query(query, includes_reposts=False)


@pytest.mark.parametrize(
    ("watch", "message"),
    [
        ({"query": "acme near:paris"}, "watch 'acme': query: .* near:paris"),
        (
            {"query": "acme", "look_up_authors": False, "mute": {"authors": "ann"}},
            "look_up_authors",
        ),
    ],
)
def test_the_config_is_checked_for_a_fallback_too(tmp_path, watch, message):
    def build_with_fallback(fallback):
        provider = {"name": "xquik", "fallback": [{"name": fallback}]}
        table = {"provider": provider, "watch": [{"name": "acme"} | watch]}
        return build_settings(table, Keys(tmp_path, {}))

    assert build_with_fallback("socialdata").watch[0].query == watch["query"]
    with pytest.raises(InputError, match=message):
        build_with_fallback("x")
