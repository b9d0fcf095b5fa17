"""Combines several queries into one that matches exactly the union of their results.

`(a OR b) lang:en -ad` and `c -ad lang:en` become `(a OR b OR c) lang:en -ad`. Every OR is
parenthesized, so the meaning does not depend on the precedence of OR and AND.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from monitor.batching.clauses import Clause, split_clauses
from monitor.batching.query_size import QuerySize


@dataclass(frozen=True)
class ComposedQuery:
    text: str  # without its time bounds
    size: QuerySize
    nested_queries: frozenset[str]  # the queries that keep conditions of their own inside the OR
    unverified_queries: frozenset[str]  # nested queries whose matches must be verified separately


def compose_queries(queries: tuple[str, ...]) -> ComposedQuery:
    if len(queries) == 1:
        text = f"({queries[0]})"
        return ComposedQuery(text, QuerySize.from_text(text), frozenset(), frozenset())
    common_clauses = _find_common_clauses([split_clauses(query) for query in queries])
    common_keys = {clause.key for clause in common_clauses}
    subjects: dict[frozenset[str], list[str]] = defaultdict(list)  # keyed by their conditions
    conditions: dict[frozenset[str], list[Clause]] = {}
    nested_queries = set()
    unverified_queries = set()
    for query in queries:
        remaining_clauses = [
            clause for clause in split_clauses(query) if clause.key not in common_keys
        ]
        subject = next(clause for clause in remaining_clauses if clause.is_subject)
        own_conditions = [clause for clause in remaining_clauses if clause is not subject]
        keys = frozenset(clause.key for clause in own_conditions)
        subjects[keys] += subject.alternatives
        conditions[keys] = own_conditions
        if own_conditions or any(
            alternative.startswith("(") for alternative in subject.alternatives
        ):
            nested_queries.add(query)
        if any(clause.needs_verification for clause in remaining_clauses):
            unverified_queries.add(query)
    alternatives = [
        alternative
        for keys, group_alternatives in subjects.items()
        for alternative in _apply_conditions(
            _deduplicate_alternatives(group_alternatives), conditions[keys]
        )
    ]
    text = _join_with_and(
        [_join_with_or(alternatives), *(clause.text for clause in common_clauses)]
    )
    return ComposedQuery(
        text, QuerySize.from_text(text), frozenset(nested_queries), frozenset(unverified_queries)
    )


def _find_common_clauses(queries: Sequence[Sequence[Clause]]) -> list[Clause]:
    """Return the clauses that all `queries` have, and that can be factored out of the OR."""
    common_keys = set.intersection(*({clause.key for clause in clauses} for clauses in queries))
    common_clauses = [clause for clause in queries[0] if clause.key in common_keys]
    keeps_subjects = all(
        any(clause.is_subject and clause.key not in common_keys for clause in clauses)
        for clauses in queries
    )
    # An alternative that only excludes posts is meaningless to X.
    if keeps_subjects:
        return common_clauses
    return [clause for clause in common_clauses if not clause.is_subject]


def _apply_conditions(alternatives: list[str], conditions: list[Clause]) -> list[str]:
    if not conditions:
        return alternatives
    subject = alternatives[0] if len(alternatives) == 1 else _join_with_or(alternatives)
    return [f"({_join_with_and([subject, *(clause.text for clause in conditions)])})"]


def _deduplicate_alternatives(alternatives: Iterable[str]) -> list[str]:
    """Remove case-insensitive duplicates. Only the operator `OR` is case-sensitive on X."""
    alternatives_by_key: dict[tuple[str, ...], str] = {}
    for alternative in alternatives:
        key = tuple(operand.lower() for operand in alternative.split(" OR "))
        alternatives_by_key.setdefault(key, alternative)
    return list(alternatives_by_key.values())


def _join_with_or(alternatives: Iterable[str]) -> str:
    return f"({' OR '.join(alternatives)})"


def _join_with_and(operands: Iterable[str]) -> str:
    return " ".join(operands)
