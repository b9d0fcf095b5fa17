"""The writing direction of a post."""

import unicodedata
from collections import Counter
from typing import Literal

type Direction = Literal["ltr", "rtl"]

# X reports Hebrew as "iw" and Yiddish as "ji".
_RTL_LANGUAGES = {"ar", "ckb", "dv", "fa", "he", "iw", "ji", "ps", "sd", "ug", "ur", "yi"}


def get_direction(text: str, language: str = "") -> Direction:
    """Return the direction of `language`, or of most letters of `text` if that is undetermined.

    A browser's `dir="auto"` uses the first letter, which is often that of a Latin brand name.
    """
    language = language.lower().partition("-")[0]
    if language in _RTL_LANGUAGES:
        return "rtl"
    if len(language) == 2:  # X's codes for undetermined text, such as "und", have three letters
        return "ltr"
    class_counts = Counter(map(unicodedata.bidirectional, text))
    return "rtl" if class_counts["R"] + class_counts["AL"] > class_counts["L"] else "ltr"
