"""Packs terms into as few searches as possible. A term is a query, or `from:` and an account."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from monitor.batching.clauses import is_batchable, split_clauses
from monitor.batching.composition import compose_queries
from monitor.batching.query_size import QuerySize

_OR_BYTES = len(" OR ")
_MAX_OPEN_BIN_COUNT = 20  # older bins are not tried, which bounds the packing time


@dataclass(eq=False)
class _Bin:
    terms: list[str]
    size: QuerySize
    conditions: set[frozenset[str]]  # the distinct condition sets of its terms
    alternatives: set[str] = field(default_factory=set)


@lru_cache(maxsize=256)
def sort_for_packing(intervals: frozendict[str, float]) -> tuple[str, ...]:
    """Return the terms of `intervals`, shortest interval first, then grouped by conditions.

    Terms with longer intervals then fill the space left in searches that are polled anyway.
    """

    def get_sort_key(term: str) -> tuple[float, int, list[str], int]:
        conditions = sorted(_get_conditions(term))
        return intervals[term], -len("".join(conditions)), conditions, -len(term)

    return tuple(sorted(intervals, key=get_sort_key))


@lru_cache(maxsize=256)
def pack_terms(
    terms: tuple[str, ...], limit: QuerySize, *, allow_nesting: bool, preserve_order: bool = False
) -> list[list[str]]:
    """Pack `terms` first-fit into batches within `limit`.

    With `preserve_order`, a term can join only the last two batches.
    """
    groups: dict[Hashable, list[str]] = defaultdict(list)
    for term in terms:
        groups[_get_group_key(term, allow_nesting)].append(term)
    open_bin_count = 2 if preserve_order else _MAX_OPEN_BIN_COUNT
    return [
        batch for group in groups.values() for batch in _fill_bins(group, limit, open_bin_count)
    ]


def _fill_bins(terms: Sequence[str], limit: QuerySize, open_bin_count: int) -> list[list[str]]:
    bins: list[_Bin] = []
    for term in terms:
        conditions = _get_conditions(term)
        alternatives = _get_alternatives(term)
        # A bin with the same conditions needs the least space and no nesting.
        open_bins = sorted(
            bins[-open_bin_count:], key=lambda query_bin: conditions not in query_bin.conditions
        )
        if not any(_try_add_term(query_bin, term, alternatives, limit) for query_bin in open_bins):
            size = compose_queries((term,)).size
            bins.append(_Bin([term], size, {conditions}, alternatives))
    return [query_bin.terms for query_bin in bins]


def _try_add_term(query_bin: _Bin, term: str, alternatives: set[str], limit: QuerySize) -> bool:
    """Add `term` to `query_bin` if the result fits `limit`, and return whether it did."""
    new_alternatives = alternatives - query_bin.alternatives
    min_added_bytes = sum(len(alternative.encode()) + _OR_BYTES for alternative in new_alternatives)
    if len(query_bin.terms) > 1 and query_bin.size.bytes + min_added_bytes > limit.bytes:
        return False  # a lower bound, much faster than composing the query
    size = compose_queries((*query_bin.terms, term)).size
    if not size.fits(limit):
        return False
    query_bin.terms.append(term)
    query_bin.size = size
    query_bin.conditions.add(_get_conditions(term))
    query_bin.alternatives |= alternatives
    return True


def _get_conditions(term: str) -> frozenset[str]:
    """Return the keys of the clauses of `term`, except its first subject."""
    clauses = split_clauses(term)
    subject = next((clause for clause in clauses if clause.is_subject), None)
    return frozenset(clause.key for clause in clauses if clause is not subject)


def _get_alternatives(term: str) -> set[str]:
    subject = next((clause for clause in split_clauses(term) if clause.is_subject), None)
    return {alternative.lower() for alternative in subject.alternatives} if subject else set()


def _get_group_key(term: str, allow_nesting: bool) -> Hashable:
    """Return the clauses that cannot be nested, which all terms of a batch must have in common.

    A term that cannot be batched is its own key.
    """
    if not is_batchable(term):
        return term
    if allow_nesting:
        return frozenset(clause.key for clause in split_clauses(term) if not clause.can_nest)
    has_nested_alternative = any(
        alternative.startswith("(") for alternative in _get_alternatives(term)
    )
    has_other_subjects = sum(clause.is_subject for clause in split_clauses(term)) > 1
    return term if has_nested_alternative or has_other_subjects else _get_conditions(term)
