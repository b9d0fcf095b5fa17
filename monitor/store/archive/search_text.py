"""The form in which post text is stored for searching, and the SQL condition of a search.

The databases fold non-ASCII case differently, so text is folded before it is stored. SQL alone
decides a tag or a plain word. For other terms it yields false positives but no false negatives, and
`TextSearch` makes the final check.

Each text has a signature: a Bloom filter of its trigrams. Testing its bits rejects most rows much
faster than LIKE. A change to `build_row`, or to the folding that it uses, needs a migration that
rewrites `search_texts`.
"""

import re
from typing import Any
from zlib import crc32

from sqlalchemy import ColumnElement, and_, case, false, or_, true

from monitor.post import Post
from monitor.query.syntax import AnyOf, Node, Not, Term
from monitor.query.text_search import (
    SearchTerm,
    TermKind,
    TextSearch,
    extract_tags,
    fold_for_search,
)
from monitor.query.word_matching import extract_searchable_text
from monitor.store.tables.archive import SIGNATURE_COLUMNS, search_texts

# A Latin, Greek, Cyrillic or Armenian word is one token. In the scripts that follow those in
# Unicode, words often have attached particles or no spaces, so each character is a token.
_TOKEN = re.compile(r"[^\W\u0590-\U0010ffff]+|\w")
_SYMBOL = re.compile(r"[^\w\s\0]")
_LIKE_METACHARACTER = re.compile(r"[%_\\]")
_MAX_SYMBOLS_PER_TERM = 3  # more would barely narrow the result
_BITS_PER_COLUMN = 63  # a database integer is signed
_SIGNATURE_BIT_COUNT = _BITS_PER_COLUMN * len(SIGNATURE_COLUMNS)


def build_row(post: Post) -> dict[str, Any]:
    text = normalize_post(post)
    return {"post_id": post.id, "text": text, **_compute_signature(text)}


def normalize_post(post: Post) -> str:
    """Return the tokens and tags of `post`, each enclosed in spaces, then its distinct symbols."""
    text = fold_for_search(extract_searchable_text(post))
    symbols = "".join(dict.fromkeys(_SYMBOL.findall(text)))
    return " ".join(["", *_TOKEN.findall(text), *extract_tags(text), symbols])


def build_condition(search: TextSearch) -> ColumnElement[bool]:
    """Return a condition on `search_texts` that holds for every post that matches `search`."""
    return _build_node_condition(search, search.tree, is_negated=False)


def is_decided_by_sql(search: TextSearch) -> bool:
    """Return whether `build_condition(search)` has no false positives."""
    return all(_is_exact(search, term) for term in search.terms.values())


def _is_exact(search: TextSearch, term: SearchTerm) -> bool:
    if search.whole_words:  # the stored text includes links
        return False
    is_one_token = _TOKEN.fullmatch(term.text) or _SYMBOL.fullmatch(term.text)
    return term.kind is TermKind.TAG or (term.kind is TermKind.SUBSTRING and bool(is_one_token))


def _build_node_condition(
    search: TextSearch, node: Node, *, is_negated: bool
) -> ColumnElement[bool]:
    match node:
        case Term():
            term = search.terms[node]
            if is_negated and not _is_exact(search, term):
                return false()  # negating a false positive would drop a match
            return and_(true(), *map(_build_fragment_condition, _list_fragments(term)))
        case Not(operand):
            return ~_build_node_condition(search, operand, is_negated=not is_negated)
        case AnyOf(branches):
            return or_(
                *(
                    and_(
                        *(
                            _build_node_condition(search, part, is_negated=is_negated)
                            for part in branch
                        )
                    )
                    for branch in branches
                )
            )


def _list_fragments(term: SearchTerm) -> list[str]:
    """Return substrings of the normalized text of any post that contains `term`."""
    if term.kind is TermKind.TAG:
        return [f" {term.text} "]
    symbols = dict.fromkeys(_SYMBOL.findall(term.text))
    tokens = " ".join(_TOKEN.findall(term.text))
    if not tokens:
        return list(symbols)[:_MAX_SYMBOLS_PER_TERM]
    symbols.pop("-", None)  # between two words, it matches any separator
    words = f" {tokens} " if term.kind is TermKind.PHRASE else tokens
    return [words, *list(symbols)[:_MAX_SYMBOLS_PER_TERM]]


def _build_fragment_condition(fragment: str) -> ColumnElement[bool]:
    escaped = _LIKE_METACHARACTER.sub(r"\\\g<0>", fragment)
    has_fragment = search_texts.c.text.like(f"%{escaped}%", escape="\\")
    bit_tests = [
        search_texts.c[name].bitwise_and(mask) == mask
        for name, mask in _compute_signature(fragment).items()
        if mask
    ]
    # CASE fixes the order of evaluation. With AND, PostgreSQL would run LIKE first.
    return case((and_(*bit_tests), has_fragment), else_=false()) if bit_tests else has_fragment


def _compute_signature(text: str) -> dict[str, int]:
    """Return the value of each signature column. A substring sets a subset of the bits."""
    data = text.encode()
    bits = {crc32(data[index : index + 3]) % _SIGNATURE_BIT_COUNT for index in range(len(data) - 2)}
    signature = dict.fromkeys(SIGNATURE_COLUMNS, 0)
    for bit in bits:
        signature[SIGNATURE_COLUMNS[bit // _BITS_PER_COLUMN]] |= 1 << bit % _BITS_PER_COLUMN
    return signature
