"""Text normalization for duplicate detection."""

import re
from collections.abc import Set
from functools import lru_cache
from itertools import pairwise

from monitor.text import UNSPACED_SCRIPTS, fold_text, split_words

# Two authors are unlikely to write identical text of this length independently.
_MIN_DISTINCTIVE_BYTES = 60
_LINK_OR_MENTION = re.compile(r"https?://\S+|@\w+")
_LEADING_MENTIONS = re.compile(r"^(?:@\w+\s+)+")
_REPOST_PREFIX_OR_ID = re.compile(r"^RT @\w+:|\b\d{5,}\b")
_HASHTAG = re.compile(r"#\w+")
_UNSPACED_CHARACTER = re.compile(f"[{UNSPACED_SCRIPTS}]")


@lru_cache(maxsize=20_000)
def normalize_text(text: str) -> str:
    """Return `text` case-folded, without links, mentions or repeated whitespace."""
    return " ".join(fold_text(_LINK_OR_MENTION.sub(" ", text)).split())


def is_distinctive(text: str) -> bool:
    """Return whether `text` is long enough that an identical text must be a copy."""
    return len(text.encode()) >= _MIN_DISTINCTIVE_BYTES


def normalize_preserving_subject(text: str) -> str:
    """Return `text` case-folded, without its leading mentions if the remainder is distinctive.

    Spam sends one long text to many accounts, but "@acme is down" differs from "@globex is down".
    Stored label fingerprints hash the result, so changing it invalidates them.
    """
    folded = fold_text(text)
    remainder = _LEADING_MENTIONS.sub("", folded)
    return remainder if is_distinctive(remainder) else folded


def extract_terms(text: str, *, include_hashtags: bool = True) -> frozenset[str]:
    """Return the words of the normalized `text`, without a repost prefix or long numbers.

    Scripts that have no spaces between words yield character bigrams.
    """
    text = normalize_text(_REPOST_PREFIX_OR_ID.sub(" ", text))
    words = split_words(text if include_hashtags else _HASHTAG.sub(" ", text))
    is_unspaced = _UNSPACED_CHARACTER.match
    bigrams = [a + b for a, b in pairwise(words) if is_unspaced(a) and is_unspaced(b)]
    return frozenset(bigrams + [word for word in words if not is_unspaced(word)])


def are_near_duplicates(terms: Set[str], other_terms: Set[str], threshold: float) -> bool:
    """Return whether the Jaccard similarity of two sets of terms exceeds `threshold`."""
    return len(terms & other_terms) > threshold * len(terms | other_terms)
