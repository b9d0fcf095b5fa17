"""Parses and validates X search queries, and evaluates them against a post."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from itertools import chain

from monitor.text import normalize_phrase

MAX_QUERY_BYTES = 512  # a longer query returns no posts instead of an error
TIME_BOUNDS_BYTES = 44  # the time range operators that a provider appends
MIN_LIKES_BYTES = len(" min_faves:1000000001")
_REPOST_OPERATOR_BYTES = len(" include:nativeretweets")
_MAX_DEPTH = 20
_MAX_PARSED_LENGTH = 10 * MAX_QUERY_BYTES

_ASCII_QUOTES = str.maketrans("“”„‟«»＂‘’", '"""""""\'\'')
EMOTICON = r"[:;=]['-]?[()]"
_TOKEN = re.compile(
    rf"""
    (?<![^\s(]) -? {EMOTICON} (?![^\s)])
    | -?\( | \)
    | (?: [^\s()"] | "[^"]*" )+
    """,
    re.VERBOSE,
)
_PHRASE_OR_EXCLUSION = re.compile(r'"[^"]*"|-\([^()]*\)')
_LIST_URL = re.compile(
    r"(?<![^\s(])(?:https?://)?(?:www\.|mobile\.)?(?:x|twitter)\.com"
    r"/\w+/lists/([^\s()/?#]+)[^\s()]*",
    re.IGNORECASE,
)
_TIME_OPERATORS = {
    "since",
    "until",
    "since_time",
    "until_time",
    "since_id",
    "max_id",
    "within_time",
}
_REPOST_TERMS = {"include:nativeretweets", "filter:nativeretweets", "filter:retweets", "is:retweet"}
_ENGAGEMENT_OPERATORS = {"min_faves", "min_retweets", "min_replies"}


@dataclass(frozen=True)
class Term:
    text: str

    @cached_property
    def operator(self) -> str:
        match = re.match(r"([a-z_]+):(?!//).", self.text.lower())
        return match[1] if match else ""

    @cached_property
    def value(self) -> str:
        if self.operator:
            return self.text.lower().partition(":")[2].lstrip("@")
        return normalize_phrase(self.text)

    @property
    def is_engagement_filter(self) -> bool:
        is_minimum = self.operator in _ENGAGEMENT_OPERATORS
        return is_minimum or self.text.lower() == "filter:has_engagement"


@dataclass(frozen=True)
class Not:
    operand: Node


@dataclass(frozen=True)
class AnyOf:
    """An OR of `branches`, each of which is an AND of its nodes."""

    branches: tuple[tuple[Node, ...], ...]


Node = Term | Not | AnyOf


@dataclass(frozen=True)
class Query:
    text: str
    tree: AnyOf

    @cached_property
    def operators(self) -> set[str]:
        return {term.operator for term in iter_terms(self.tree)} - {""}

    @property
    def has_engagement_filter(self) -> bool:
        """Whether a post's match depends on its likes, reposts or replies."""
        return any(term.is_engagement_filter for term in iter_terms(self.tree))

    @cached_property
    def has_engagement_maximum(self) -> bool:
        """Whether an engagement filter is negated, so that a post can stop matching."""
        return any(term.is_engagement_filter for term in _iter_negated_terms(self.tree))

    @property
    def requests_reposts(self) -> bool:
        return any(token.lower() in _REPOST_TERMS for token in _TOKEN.findall(self.text))

    @property
    def list_ids(self) -> list[str]:
        return [term.value for term in iter_terms(self.tree) if term.operator == "list"]

    def matches_post(self, text: str, operator_values: Mapping[str, str]) -> bool:
        """Return whether a post matches. Approximate, since X also matches on hidden fields.

        `text` is the result of `normalize_phrase`. `operator_values` maps each operator that can
        be evaluated locally to the post's value.
        """
        return _matches_node(self.tree, {"": text, **operator_values}, default=True)


class SearchKind(StrEnum):
    """Kinds of search that can fail independently of each other."""

    KEYWORD = "keyword"
    AUTHOR = "author"  # has a `from:` operator
    LIST = "list"  # has a `list:` operator

    @classmethod
    def from_query(cls, text: str) -> SearchKind:
        operators = re.findall(
            r"(?<![-\w])(from|list):", _PHRASE_OR_EXCLUSION.sub(" ", text.lower())
        )
        return cls.LIST if "list" in operators else cls.AUTHOR if operators else cls.KEYWORD


def format_account_term(handle: str) -> str:
    return f"from:{handle.lower()}"


def add_min_likes(query: str, min_likes: int) -> str:
    """Return `query`, which must have no top-level OR, restricted to posts with `min_likes`."""
    return f"{query} min_faves:{min_likes}"


def normalize_punctuation(text: str) -> str:
    """Return `text` with ASCII quotation marks and single spaces."""
    return " ".join(text.translate(_ASCII_QUOTES).split())


def parse_query(raw_query: str, *, reposts: bool = False) -> Query:
    """Return the normalized query. Raises ValueError with one argument per error.

    `reposts` reserves space for the operator that includes reposts.
    """
    text = _LIST_URL.sub(r"list:\1", normalize_punctuation(raw_query))
    tokens = _TOKEN.findall(text[:_MAX_PARSED_LENGTH])
    errors = [*_find_length_errors(text, reposts), *_find_operator_errors(tokens)]
    try:
        tree = parse_expression(text[:_MAX_PARSED_LENGTH])
    except ValueError as error:
        raise ValueError(*errors, *error.args) from None
    if errors:
        raise ValueError(*errors)
    return Query(text, tree)


def parse_expression(raw_query: str) -> AnyOf:
    """Return the tree of `raw_query`, without a provider's limits. Raises ValueError."""
    text = normalize_punctuation(raw_query)
    if text.count('"') % 2:
        raise ValueError("a quotation mark is never closed")
    return parse_tree(text)


def parse_tree(text: str) -> AnyOf:
    return _parse_group(iter(_TOKEN.findall(text)), depth=0)


def iter_terms(node: Node) -> Iterator[Term]:
    match node:
        case Term():
            yield node
        case Not(part):
            yield from iter_terms(part)
        case AnyOf(branches):
            for branch in branches:
                for part in branch:
                    yield from iter_terms(part)


def _iter_negated_terms(node: Node) -> Iterator[Term]:
    match node:
        case Not(part):
            yield from iter_terms(part)
        case AnyOf(branches):
            for part in chain.from_iterable(branches):
                yield from _iter_negated_terms(part)


def format_node(node: Node) -> str:
    """Return `node` as query text that can be embedded in a larger query."""
    match node:
        case Term(text):
            return text
        case Not(part):
            return f"-{format_node(part)}"
        case AnyOf(branches):
            return f"({' OR '.join(' '.join(map(format_node, branch)) for branch in branches)})"


def _find_length_errors(text: str, reposts: bool) -> Iterator[str]:
    byte_count = len(f"({text})".encode()) + TIME_BOUNDS_BYTES + reposts * _REPOST_OPERATOR_BYTES
    if byte_count > MAX_QUERY_BYTES:
        yield (
            f"the query is {byte_count} bytes with its time bounds, "
            f"and the limit is {MAX_QUERY_BYTES}; split it into several watches"
        )


def _find_operator_errors(tokens: list[str]) -> Iterator[str]:
    terms = [Term(token.lstrip("-")) for token in tokens]
    for operator in sorted({term.operator for term in terms} & _TIME_OPERATORS):
        yield (
            f"remove the {operator}: operator, because tweetwatch sets the time bounds; "
            "see lookback and backfill"
        )
    for term in terms:
        # X also takes list:owner/name. Anything else would return unrelated posts, and bill them.
        if term.operator == "list" and not re.fullmatch(r"[0-9]{1,19}|\w+/[\w-]+", term.value):
            yield f"{term.value[:40]!r} is not a list's id; paste the list's URL, x.com/i/lists/ID"


def _parse_group(tokens: Iterator[str], depth: int) -> AnyOf:
    if depth > _MAX_DEPTH:
        raise ValueError(f"parentheses are nested more than {_MAX_DEPTH} deep")
    branches: list[list[Node]] = [[]]
    is_closed = False
    for token in tokens:
        if token == ")":
            is_closed = True
            break
        if token == "OR":
            branches.append([])
        elif token != "AND":
            unsigned_token = token.removeprefix("-") or token
            node = (
                _parse_group(tokens, depth + 1) if unsigned_token == "(" else Term(unsigned_token)
            )
            branches[-1].append(node if unsigned_token == token else Not(node))
    if is_closed and not depth:
        raise ValueError("a closing parenthesis has no opening one")
    if depth and not is_closed:
        raise ValueError("a parenthesis is never closed")
    if branches == [[]]:
        raise ValueError("there is nothing to search for")
    if not all(branches):
        raise ValueError("OR needs a term on each side")
    return AnyOf(tuple(map(tuple, branches)))


def _matches_node(node: Node, operator_values: Mapping[str, str], *, default: bool) -> bool:
    """Evaluate `node`. An operator missing from `operator_values` evaluates to `default`."""
    match node:
        case Term(operator=""):
            return node.value in operator_values[""]
        case Term():
            return (
                operator_values[node.operator] == node.value
                if node.operator in operator_values
                else default
            )
        case Not(part):
            return not _matches_node(part, operator_values, default=not default)
        case AnyOf(branches):
            return any(
                all(_matches_node(part, operator_values, default=default) for part in branch)
                for branch in branches
            )
