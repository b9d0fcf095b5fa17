"""Word and phrase matching for mutes, alerts and archive search."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

import regex

from monitor.post import Post, iter_texts, iter_urls
from monitor.text import UNSPACED_SCRIPTS, fold_case

# Ignored in comparisons: Hebrew points, Arabic vowels and tatweel, the soft hyphen, and emoji
# variation selectors.
_OPTIONAL_MARKS = re.compile(
    "[\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u064b-\u0652\u0640\xad\ufe0e\ufe0f]"
)
_WORD_SEPARATOR = re.compile(r"\s+|(?<=\w)-(?=\w)")
_IN_UNSPACED_SCRIPT = re.compile(f"[{UNSPACED_SCRIPTS}]")
_DOMAIN_NAME = re.compile(r"[\w-]+(?:\.[\w-]+)*\.[a-z]{2,}(?:/\S*)?")
# A French or Italian article that is joined to a name, as in l'IA, d'Acme or dell'Acme.
_ELIDED_ARTICLE = regex.compile(r"(?<=\b(?i:l|d|qu|\w+ll))'(?=\p{Lu})")

_LETTER = rf"(?:(?![{UNSPACED_SCRIPTS}])\w)"  # in a script that uses spaces
# `\b` follows Unicode (UAX #29), which joins letters across a dot, a colon or an apostrophe. These
# also split "down.Acme" and suffixes such as "Acme's", but not "j'ai" or "won't".
_WORD_START = r"(?:\b|(?<=\p{L}[.:’]))"
_WORD_END = r"(?:\b|(?=[.:]\p{L}|'(?!t\b)\p{L}))"

# Particles attach to a word as suffixes in Korean, and as prefixes in Arabic and Hebrew.
_KOREAN_PARTICLES = (
    "(?:이|가|은|는|을|를|의|에|에서|에게|한테|께|와|과|랑|도|만|로|으로|부터|까지|보다|처럼|마다"
    "|조차|밖에|들|나|라|라고|라는|다|야|요|네요|예요|에요|였다|인|인데|인가요|임|입니다){0,3}"
)
_LEADING_PARTICLES = {
    "ARABIC": "[وف]?(?:[بك]?ال|لل|[بلك])?",
    "HEBREW": "ו?(?:כ?ש)?[בלמכ]?ה?",
}
_MIN_PREFIXED_WORD_LENGTH = 3  # a prefix on a shorter word usually forms a different word

_TEXT_BOUNDARY = "\0"  # phrases cannot span it, and stored text never contains it
_SHORT_LINK = re.compile(r"https?://t\.co/\w+")


class WordMatcher:
    """Matches whole words and phrases, case-insensitively.

    Symbols are part of a word: `$NOW`, `@support` and `C++` differ from `now`, `support` and `C`.
    The exception is that a plain word also matches its hashtag.
    """

    def __init__(self, entries: Iterable[str]) -> None:
        self._entries = [_normalize_text(entry) or entry for entry in entries]
        self._phrases = [_split_phrase(entry) for entry in self._entries if entry.strip()]
        self._domain_names = list(filter(_DOMAIN_NAME.fullmatch, self._entries))

    def matches_any(self, text: str) -> bool:
        normalized = _normalize_text(text)
        return any(_contains_phrase(normalized, phrase) for phrase in self._phrases)

    def matches_post(self, post: Post) -> bool:
        """Return whether any entry is in the content of `post`. A domain name also matches URLs."""
        if self.matches_any(extract_matchable_text(post)):
            return True
        urls = _TEXT_BOUNDARY.join(iter_urls(post)).lower() if self._domain_names else ""
        return any(_contains_phrase(urls, (name,)) for name in self._domain_names)


def extract_matchable_text(post: Post) -> str:
    """Return the text of `post` and of its quoted content, without field labels and links."""
    return _SHORT_LINK.sub(_TEXT_BOUNDARY, _TEXT_BOUNDARY.join(iter_texts(post)))


def extract_searchable_text(post: Post) -> str:
    """Return the matchable text of `post`, the handle that it quotes, and its link targets."""
    handles = [f"@{post.quoted.author}"] if post.quoted else []
    links = [link for content in post.contents for link in content.links]
    return _TEXT_BOUNDARY.join([extract_matchable_text(post), *handles, *links])


def remove_optional_marks(text: str) -> str:
    return text if text.isascii() else _OPTIONAL_MARKS.sub("", text)


@lru_cache(maxsize=4096)
def _split_phrase(entry: str) -> tuple[str, ...]:
    return tuple(_WORD_SEPARATOR.split(entry.strip().replace("’", "'")))


def _normalize_text(text: str) -> str:
    """Fold `text`. Apostrophes become straight, except that of an elided article before a name."""
    text = text.replace("’", "'")
    if "'" in text:
        text = _ELIDED_ARTICLE.sub("’", text)
    return remove_optional_marks(fold_case(text))


def _contains_phrase(text: str, phrase: tuple[str, ...]) -> bool:
    # The substring test is much faster, and avoids compiling most patterns.
    has_words = all(word.partition("'")[0] in text for word in phrase)
    return has_words and _compile_phrase(phrase).search(text) is not None


@lru_cache(maxsize=4096)
def _compile_phrase(phrase: tuple[str, ...]) -> regex.Pattern[str]:
    separator = rf"[^\w@$+{_TEXT_BOUNDARY}]"
    pattern = _build_start_boundary(phrase[0]) + _escape_word(phrase[0])
    for word in phrase[1:]:
        pattern += f"{separator}*" if _IN_UNSPACED_SCRIPT.match(word) else f"{separator}+"
        pattern += _escape_word(word)
    return regex.compile(pattern + _build_end_boundary(phrase[-1]), regex.WORD)


def _escape_word(word: str) -> str:
    return re.escape(word).replace("'", "['’]")


def _build_start_boundary(word: str) -> str:
    """Return the regular expression that must match before `word`."""
    first = word[0]
    is_emoji = not any(map(_is_letter, word))
    if is_emoji or first == "#" or _IN_UNSPACED_SCRIPT.match(first):
        return ""
    if not _is_letter(first):
        return f"(?<!{_LETTER})"
    script = unicodedata.name(first, "").partition(" ")[0]
    particles = _LEADING_PARTICLES.get(script, "")
    if len(word) < _MIN_PREFIXED_WORD_LENGTH:
        particles = ""
    # After a letter, as in an e-mail address, @ is not part of the next word.
    return f"{_WORD_START}(?<!(?<!{_LETTER})[@$]){particles}"


def _build_end_boundary(word: str) -> str:
    """Return the regular expression that must match after `word`."""
    last = word[-1]
    if _IN_UNSPACED_SCRIPT.match(last):
        return r"(?!\p{M})"
    if last in "+#":
        return f"(?!{re.escape(last)})"
    if not _is_letter(last):
        return ""
    symbol_suffix = rf"\+\+|[+#](?!{_LETTER})"
    return f"{_KOREAN_PARTICLES}{_WORD_END}(?!{symbol_suffix})"


def _is_letter(character: str) -> bool:
    return character == "_" or unicodedata.category(character)[0] in "LNM"
