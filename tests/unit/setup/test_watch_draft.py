"""Validation and rendering of drafted watches, and detection of sentences."""

import tomllib

import pytest

from monitor.query.query_warnings import is_sentence
from monitor.setup.watch_draft import WatchDraft, build_query
from monitor.setup.watch_toml import render_watch


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("people who report bugs in our website", True),
        ("Leute die Fehler auf unserer Webseite melden oder fluchen", True),
        ("bank of america", False),
        ("acme cloud sync outage", False),
        ('"people who report bugs in our website"', False),
        ("state of the art lang:en", False),
    ],
)
def test_sentence_detection(text, expected):
    assert is_sentence(text) == expected


def test_rendered_draft_cannot_add_a_table():
    text = '"]\n[budget]\nmonthly_usd = 9 # \\'
    draft = WatchDraft(
        name="a", query="a", about=text, labels=[{"name": text, "description": text}]
    )
    assert tomllib.loads(render_watch(draft.to_table())) == {"watch": [draft.to_table()]}


@pytest.mark.parametrize(
    "fields",
    [{"about": "Acme\x1b[2J"}, {"query": "(acme"}, {"query": "people who like to buy acme"}],
)
def test_draft_errors_are_found(fields):
    assert list(WatchDraft(**{"name": "acme", "query": "acme"} | fields).find_errors())


def test_answers_are_never_read_as_operators():
    assert build_query(["OR", "from:ada"], [], ["a(b"]) == '("OR" OR "from:ada") -"a(b"'


def test_typographic_quotes_do_not_split_a_phrase():
    assert build_query(["“Acme Cloud”"], [], []) == '"Acme Cloud"'
