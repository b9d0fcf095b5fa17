"""The writing direction of a post."""

import pytest

from monitor.views.text_direction import get_direction


@pytest.mark.parametrize(
    ("text", "language", "expected_direction"),
    [
        ("Acme Notes متوقف", "ar", "rtl"),
        ("Acme שלום", "iw", "rtl"),
        ("مرحبا means hello", "en", "ltr"),
        ("Acme متوقفة منذ الصباح", "und", "rtl"),
        ("مرحبا from all of us", "", "ltr"),
    ],
)
def test_direction_follows_language_or_else_most_letters(text, language, expected_direction):
    assert get_direction(text, language) == expected_direction
