"""The SQL condition of a text search, compared with the search's own evaluation."""

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from sqlalchemy import create_engine, select

from monitor.post import Post
from monitor.query.text_search import parse_search
from monitor.store.archive import search_text
from monitor.store.tables.archive import search_texts

EDGE_CASE_TEXT = st.text("aAlßsİi -_'’%$#@/\\é\u0301\u0640\u064fمو障ｶﾞ가ी🔥\ufe0f\xad", max_size=6)
TEMPLATES = st.sampled_from(["{}", '"{}"', "#{}", "-{}", '-"{}"', "-(a -{})", "s OR -({} i)"])


@pytest.fixture(scope="module")
def connection():
    engine = create_engine("sqlite://")
    with engine.connect() as connection:
        search_texts.create(connection)
        yield connection
    engine.dispose()


@settings(max_examples=500, database=None, deadline=None)
@given(
    parts=st.tuples(EDGE_CASE_TEXT, EDGE_CASE_TEXT, EDGE_CASE_TEXT),
    gap=st.sampled_from(" -🔥"),
    template=TEMPLATES,
    whole_words=st.booleans(),
)
def test_sql_condition_agrees_with_the_search(connection, parts, gap, template, whole_words):
    before, entry, after = parts
    post = Post(id=1, author="", text=before + entry.replace(" ", gap) + after)
    try:
        search = parse_search(template.format(entry), whole_words=whole_words)
    except ValueError:
        assume(False)
    connection.execute(search_texts.delete())
    connection.execute(search_texts.insert().values(search_text.build_row(post)))
    query = select(search_texts).where(search_text.build_condition(search))
    is_selected = bool(connection.execute(query).all())
    if search_text.is_decided_by_sql(search):
        assert is_selected == search.matches_post(post)
    else:
        assert is_selected or not search.matches_post(post)
