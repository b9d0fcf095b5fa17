"""A batched query matches the union of its queries, for either operator precedence."""

from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.batching import packing
from monitor.batching.composition import compose_queries
from monitor.batching.query_size import QuerySize
from monitor.simulation.fake_post import FakePost
from monitor.simulation.matching import QueryDialect, compile_query

_WORDS = st.sampled_from(["a", "b", "c", "A", '"a b"', "#c", "from:ada"])
_CONDITIONS = st.sampled_from(
    ["-b", "-d", "lang:en", "lang:de", "min_faves:5", "-filter:replies", "-(a OR d)"]
)
_GROUPS = st.recursive(
    _WORDS,
    lambda inner: (
        st.tuples(inner, st.sampled_from([" OR ", " "]), inner | _CONDITIONS)
        .map("".join)
        .map(lambda text: f"({text})")
        | st.tuples(inner, inner, inner).map(lambda parts: "({} {} OR {})".format(*parts))
    ),
    max_leaves=4,
)
_QUERIES = st.lists(_GROUPS | _CONDITIONS, min_size=1, max_size=4).map(" ".join) | st.lists(
    _GROUPS, min_size=2, max_size=3
).flatmap(lambda parts: st.sampled_from([" OR ".join(parts), f"d {' OR '.join(parts)}"]))
_POST_VARIANTS = [
    FakePost(0, author, " ".join(words), likes=likes, extra={"lang": lang, "isReply": likes > 0})
    for size in range(5)
    for words in combinations("abcd", size)
    for author in ("ada", "bo")
    for lang in ("en", "de")
    for likes in (0, 9)
]


@given(st.lists(_QUERIES, min_size=2, max_size=6, unique=True), st.booleans(), st.integers(6, 60))
@settings(max_examples=150, deadline=None)
def test_composed_query_matches_exactly_the_union_of_its_queries(queries, nesting, max_terms):
    limit = QuerySize(max_terms, 512)
    bins = packing.pack_terms(tuple(queries), limit, allow_nesting=nesting)
    assert sorted(query for members in bins for query in members) == sorted(queries)
    for members in bins:
        composed = compose_queries(tuple(members))
        assert len(members) == 1 or composed.size.fits(limit)
        assert nesting or not composed.nested_queries
        for dialect in (QueryDialect(), QueryDialect(or_binds_first=True)):
            for post in _POST_VARIANTS:
                expected = any(compile_query(f"({query})", dialect)(post) for query in members)
                assert compile_query(composed.text, dialect)(post) == expected, composed.text
