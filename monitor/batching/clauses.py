"""Splits a query into clauses (its top-level AND operands), so that queries can be compared."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from monitor.query.syntax import AnyOf, Node, Not, Term, format_node, iter_terms, parse_tree

_SUBJECT_OPERATORS = {"", "from", "to"}
# These operators are trusted inside an OR once a canary query has passed.
_TRUSTED_OPERATORS = {"", "from", "to", "lang", "filter"}
# These are allowed inside an OR, but each match is verified with the watch's own query.
_VERIFIED_OPERATORS = {"is", "has", "url", "min_faves", "min_retweets", "min_replies"}


@dataclass(frozen=True)
class Clause:
    text: str
    key: str  # equal for clauses that differ only in case
    alternatives: tuple[str, ...]  # its operands when it is merged into an OR
    is_subject: bool  # whether it selects words or accounts, as opposed to filtering
    can_nest: bool
    needs_verification: bool


@lru_cache(maxsize=2048)
def split_clauses(query: str) -> tuple[Clause, ...]:
    """Return the distinct clauses of `query`.

    A group that mixes OR with AND is not split, because X's two search engines parse it
    differently.
    """
    clauses = map(_build_clause, _iter_conjuncts(parse_tree(query)))
    return tuple({clause.key: clause for clause in clauses}.values())


def is_batchable(query: str) -> bool:
    """Return whether `query` has a subject and no `list:` operator.

    An invalid list id returns unrelated posts.
    """
    clauses = split_clauses(query)
    has_list = any("list:" in clause.key for clause in clauses)
    return not has_list and any(clause.is_subject for clause in clauses)


def _iter_conjuncts(node: Node) -> Iterator[Node]:
    if isinstance(node, AnyOf) and len(node.branches) == 1:
        for child in node.branches[0]:
            yield from _iter_conjuncts(child)
    else:
        yield node


def _iter_alternatives(node: Node) -> Iterator[str]:
    if isinstance(node, AnyOf) and all(len(branch) == 1 for branch in node.branches):
        for (child,) in node.branches:
            yield from _iter_alternatives(child)
    else:
        yield format_node(node)


def _build_clause(node: Node) -> Clause:
    text = format_node(node)
    operators = {term.operator for term in iter_terms(node)}
    # A negated group is untested inside an OR, and "nativeretweets" affects the whole search.
    is_top_level_only = "-(" in text or "nativeretweets" in text.lower()
    can_nest = not is_top_level_only and operators <= _TRUSTED_OPERATORS | _VERIFIED_OPERATORS
    return Clause(
        text=text,
        key=" OR ".join(operand.lower() for operand in text.split(" OR ")),
        alternatives=tuple(_iter_alternatives(node)),
        is_subject=can_nest and _is_subject(node),
        can_nest=can_nest,
        needs_verification=not operators <= _TRUSTED_OPERATORS,
    )


def _is_subject(node: Node) -> bool:
    match node:
        case Term():
            return node.operator in _SUBJECT_OPERATORS and bool(node.value.strip())
        case Not():
            return False
        case AnyOf(branches):
            return all(any(map(_is_subject, branch)) for branch in branches)
