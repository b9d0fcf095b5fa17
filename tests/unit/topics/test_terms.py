import pytest

from monitor.topics.terms import extract_terms, restore_spelling


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("@acme My Wheelchairs are at gate 12 https://t.co/abc", ("wheelchair", "gate")),
        ("#Outage: the pilot’s ERROR 502", ("outage", "pilot", "error", "502")),
        ("Good morning, happy Friday!", ()),
        ("おはようございます", ()),
        ("車椅子がない", ("車椅", "椅子", "子が")),
        ("휠체어가", ("휠체", "체어", "어가")),
        ("व्हीलचेयर टूटी।", ("व्हीलचेयर", "टूटी")),
    ],
)
def test_extract_terms(text, expected):
    assert extract_terms(text) == expected


def test_stem_is_displayed_in_its_most_frequent_spelling():
    assert restore_spelling("bag", ["Bags lost", "my bags", "one bag"]) == "bags"
