"""Extracts the terms of a post, and restores a term's spelling for display."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from sys import intern

from monitor.duplicates import normalize_text
from monitor.text import UNSPACED_SCRIPTS
from monitor.topics.stop_words import STOP_PHRASES, STOP_WORDS

_MAX_TEXT_LENGTH = 1000  # bounds the terms of a long post
_MAX_WORD_LENGTH = 40
_MAX_PHRASE_LENGTH = 20
_MIN_PHRASE_SHARE = 0.7  # of the texts that contain the bigram which the phrase extends

# Korean has spaces, but attaches particles to its words, so it is also split into bigrams.
_BIGRAM_SCRIPTS = f"{UNSPACED_SCRIPTS}\uac00-\ud7a3"
# `\w` excludes combining marks: accents, Hebrew and Arabic vowels, and Indic vowel signs.
_MARKS = "\u0300-\u036f\u05b0-\u05bd\u064b-\u0652\u0900-\u0963\u0971-\u0df3"
_LETTER = f"(?:[^\\W{_BIGRAM_SCRIPTS}]|[{_MARKS}])"
_WORD = re.compile(f"{_LETTER}+(?:'{_LETTER}+)?")
_UNSPACED_RUN = re.compile(f"[{_BIGRAM_SCRIPTS}]{{2,}}")
_HIRAGANA_ONLY = re.compile("[\u3040-\u309f]+")  # mostly particles and inflections
_STOP_PHRASE = re.compile("|".join(STOP_PHRASES))


@lru_cache(maxsize=10_000)
def extract_terms(text: str) -> tuple[str, ...]:
    """Return the distinct terms of `text`: word stems, and bigrams in scripts without spaces."""
    text = _normalize(text)
    stems = map(_stem_word, _iter_words(text))
    return tuple(map(intern, dict.fromkeys([*stems, *_iter_bigrams(text)])))


def restore_spelling(term: str, texts: Sequence[str]) -> str:
    """Return the word or phrase in `texts` that `term` was most often extracted from."""
    texts = [_normalize(text) for text in texts]
    if _UNSPACED_RUN.match(term):
        return _extend_bigram(term, texts)
    words = (word for text in texts for word in _iter_words(text) if _stem_word(word) == term)
    return Counter(words).most_common(1)[0][0]


def _normalize(text: str) -> str:
    text = normalize_text(text[:_MAX_TEXT_LENGTH])
    return text if text.isascii() else _STOP_PHRASE.sub(" ", text.replace("’", "'"))


def _iter_words(text: str) -> Iterator[str]:
    for match in _WORD.findall(text):
        word = match.removesuffix("'s")
        is_short_number = word.isdigit() and len(word) < 3
        if 1 < len(word) <= _MAX_WORD_LENGTH and word not in STOP_WORDS and not is_short_number:
            yield word


def _stem_word(word: str) -> str:
    """Return `word` without a plural s."""
    is_plural = len(word) > 3 and word.endswith("s") and not word.endswith("ss")
    return word[:-1] if is_plural else word


def _iter_bigrams(text: str) -> Iterator[str]:
    for run in _UNSPACED_RUN.findall(text):
        bigrams = map("".join, pairwise(run))
        yield from (bigram for bigram in bigrams if not _HIRAGANA_ONLY.fullmatch(bigram))


def _extend_bigram(bigram: str, texts: Sequence[str]) -> str:
    """Add characters to either end of `bigram` while most of `texts` contain the result."""
    min_count = _MIN_PHRASE_SHARE * sum(bigram in text for text in texts)
    phrase = bigram
    for template in ("{phrase}[{script}]", "[{script}]{phrase}"):
        while len(phrase) < _MAX_PHRASE_LENGTH:
            pattern = re.compile(template.format(phrase=phrase, script=_BIGRAM_SCRIPTS))
            counts = Counter(match[0] for text in texts if (match := pattern.search(text)))
            extensions = [longer for longer, count in counts.items() if count >= min_count]
            if not extensions:
                break
            phrase = extensions[0]
    return phrase
