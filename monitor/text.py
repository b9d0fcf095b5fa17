"""Sanitizing, comparing and formatting untrusted text."""

import re
import unicodedata

import regex

# NUL breaks PostgreSQL, and a lone surrogate breaks both databases.
_UNSTORABLE_CHARACTERS = re.compile("[\0\ud800-\udfff]")
_CONTROL_CHARACTERS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_UNESCAPED_IN_JSON = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_LINK = re.compile(r"https?://\S+")

# Scripts that put no spaces between words: Thai to Myanmar, Khmer, kana and Han.
UNSPACED_SCRIPTS = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"[{UNSPACED_SCRIPTS}]|[^\\W{UNSPACED_SCRIPTS}]+")

# Turkish pairs I with a dotless i, and Greek capitals are written without accents.
_CASE_DEPENDENT_MARKS = regex.compile(r"(?<=i)\u0307|(?<=\p{Greek})\p{Mn}+")
# In other scripts a combining mark is a vowel, or makes a different letter.
_ACCENTS = regex.compile(r"(?<=\p{Latin})\p{Mn}+|(?<=\u0435)\u0308")
_STROKED_LETTERS = str.maketrans("đħłøŧ", "dhlot")


def replace_unstorable(text: str) -> str:
    return _UNSTORABLE_CHARACTERS.sub("\ufffd", text)


def strip_controls(text: str) -> str:
    """Return `text` without terminal control characters or bidirectional overrides."""
    return _CONTROL_CHARACTERS.sub("", replace_unstorable(text))


def escape_controls(json_text: str) -> str:
    """Escape the control characters and line separators that JSON leaves in `json_text`."""
    return _UNESCAPED_IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", json_text)


def escape_markdown(text: str) -> str:
    return re.sub(r"[\\*_~`|\[\]<>]|^[#-]", r"\\\g<0>", text, flags=re.MULTILINE)


def format_one_line(text: str, max_length: int) -> str:
    return truncate_text(strip_controls(" ".join(text.split())), max_length)


def truncate_text(text: str, max_length: int) -> str:
    """Truncate `text` to `max_length`, never within a URL: a partial URL has another target."""
    if len(text) <= max_length:
        return text
    end = max(max_length - 1, 0)
    for link in _LINK.finditer(text):
        if link.start() < end <= link.end():
            end = link.start()
    return f"{text[:end]}…"


def fold_text(text: str) -> str:
    """Return `text` normalized for comparison, ignoring case and character width."""
    return unicodedata.normalize("NFKC", text).casefold()


def fold_case(text: str) -> str:
    """Return a form of `text` that equals that of its upper case, in every script."""
    if text.isascii():  # the common case, and several times faster
        return text.lower()
    decomposed = unicodedata.normalize("NFD", fold_text(text)).replace("ı", "i")
    return unicodedata.normalize("NFC", _CASE_DEPENDENT_MARKS.sub("", decomposed))


def fold_case_and_accents(text: str) -> str:
    """Like `fold_case`, but `caída` also equals `caida`."""
    folded = fold_case(text)
    if folded.isascii():
        return folded
    unaccented = _ACCENTS.sub("", unicodedata.normalize("NFD", folded))
    return unicodedata.normalize("NFC", unaccented).translate(_STROKED_LETTERS)


def split_words(text: str) -> list[str]:
    """Return the folded alphanumeric runs of `text`, or its characters in a script without spaces.

    Default watch names are derived from the result, so changing it renames stored watches.
    """
    return _WORD.findall(fold_text(text))


def normalize_phrase(text: str) -> str:
    """Return the words of `text`, delimited so that a substring test matches whole phrases."""
    return f" {' '.join(split_words(text))} "


def format_count(count: float, noun: str) -> str:
    """Return `count` followed by `noun`, in the plural unless `count` rounds to 1."""
    if round(count) != 1:
        noun += "es" if noun.endswith("ch") else "s"
    return f"{count:,.0f} {noun}"


def format_usd(usd: float) -> str:
    return f"${usd:,.2f}" if usd >= 0.1 or not usd else f"${usd:.4f}"
