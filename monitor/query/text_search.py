"""A search of stored posts in X's syntax: OR, negation, phrases and parentheses.

A plain word also matches inside a longer word. Hashtags, cashtags, mentions and phrases match
exactly. Case and accents are ignored.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import regex

from monitor.post import Post
from monitor.query.syntax import AnyOf, Node, Not, Term, iter_terms, parse_expression
from monitor.query.word_matching import (
    WordMatcher,
    extract_matchable_text,
    extract_searchable_text,
    remove_optional_marks,
)
from monitor.text import fold_case_and_accents

_MAX_TERM_COUNT = 50  # keeps the SQL condition within SQLite's limit on expression depth
_MAX_TERM_LENGTH = 500
# After a letter or a slash, the symbol belongs to an e-mail address or a URL.
_TAG = regex.compile(r"(?<![a-z0-9_/])(?:#\w+|@[a-z0-9_]+|\$[a-z][a-z0-9_]*)")
_FILTER_BY_OPERATOR = {"from": "author", "since": "since", "until": "until"}


class TermKind(Enum):
    SUBSTRING = auto()
    PHRASE = auto()  # one or more whole words
    TAG = auto()  # a hashtag, a cashtag or a mention


@dataclass(frozen=True)
class SearchTerm:
    kind: TermKind
    text: str  # folded

    @cached_property
    def matcher(self) -> WordMatcher:
        return WordMatcher([self.text])


@dataclass(frozen=True)
class TextSearch:
    tree: AnyOf
    whole_words: bool = False  # whether plain words match as in a mute, which ignores links

    @cached_property
    def terms(self) -> dict[Term, SearchTerm]:
        return {term: self._classify_term(term) for term in iter_terms(self.tree)}

    def matches_post(self, post: Post) -> bool:
        text = (extract_matchable_text if self.whole_words else extract_searchable_text)(post)
        folded_text = fold_for_search(text)

        def contains_term(term: Term) -> bool:
            search_term = self.terms[term]
            if search_term.kind is TermKind.TAG:
                return search_term.text in extract_tags(folded_text)
            if search_term.kind is TermKind.SUBSTRING and search_term.text in folded_text:
                return True
            matches = search_term.matcher.matches_any
            # Only the unfolded text has the capital that marks an elided article, as in l'IA.
            can_follow_article = search_term.text[0].isalpha() and "'" in folded_text
            return matches(folded_text) or (can_follow_article and matches(text))

        return _evaluate_node(self.tree, contains_term)

    def _classify_term(self, term: Term) -> SearchTerm:
        text = fold_for_search(term.text.replace('"', "")).strip()
        if _TAG.fullmatch(text):
            return SearchTerm(TermKind.TAG, text)
        is_phrase = self.whole_words or '"' in term.text or text.startswith(("#", "$", "@"))
        is_symbol = len(text) == 1 and not text.isalnum()
        return SearchTerm(
            TermKind.PHRASE if is_phrase and not is_symbol else TermKind.SUBSTRING, text
        )


def parse_search(raw_query: str, *, whole_words: bool = False) -> TextSearch:
    """Parse `raw_query`. Raises ValueError if it is malformed or has an operator."""
    search = TextSearch(parse_expression(raw_query), whole_words)
    if sum(1 for _ in iter_terms(search.tree)) > _MAX_TERM_COUNT:
        raise ValueError(f"there are more than {_MAX_TERM_COUNT} terms")
    for term, search_term in search.terms.items():
        if term.operator:
            filter_name = _FILTER_BY_OPERATOR.get(term.operator)
            remedy = f"use the {filter_name} filter, or " if filter_name else ""
            raise ValueError(
                f"the operator {term.operator}: is not supported in a search of stored posts; "
                f"{remedy}put it in quotation marks to find it as text"
            )
        if not search_term.text:
            raise ValueError(f"there is nothing to search for in {term.text!r}")
        if len(search_term.text) > _MAX_TERM_LENGTH:
            raise ValueError(f"a term is longer than {_MAX_TERM_LENGTH} characters")
    return search


def fold_for_search(text: str) -> str:
    return remove_optional_marks(fold_case_and_accents(text)).replace("’", "'")


def extract_tags(folded_text: str) -> list[str]:
    """Return the hashtags, cashtags and mentions in `folded_text`, with their symbols."""
    return _TAG.findall(folded_text)


def _evaluate_node(node: Node, contains_term: Callable[[Term], bool]) -> bool:
    match node:
        case Term():
            return contains_term(node)
        case Not(operand):
            return not _evaluate_node(operand, contains_term)
        case AnyOf(branches):
            return any(
                all(_evaluate_node(part, contains_term) for part in branch) for branch in branches
            )
