"""Case folding, accent folding and word segmentation."""

import pytest

from monitor.text import fold_case, fold_case_and_accents


@pytest.mark.parametrize("word", ["arıza", "βλάβη", "προϊόν", "οδός", "straße", "ёлка", "été"])
def test_a_word_equals_its_upper_case(word):
    assert fold_case(word.upper()) == fold_case(word)


@pytest.mark.parametrize(
    ("text", "expected"),
    [("CAÍDA", "caida"), ("Łódź", "lodz"), ("ёж", "еж"), ("мой", "мой"), ("काम が", "काम が")],
)
def test_accents_are_removed_but_vowel_signs_are_kept(text, expected):
    assert fold_case_and_accents(text) == expected
