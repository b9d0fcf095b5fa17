"""Query plans for a match scan. Each plan follows one table's index and joins it to `matches`.

Neither database's planner chooses the right index without hints. Adding 0 or "" to a column stops
the planner from using that column's indexes, which also fixes the join order.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, FromClause

from monitor.store.archive import search_text
from monitor.store.archive.filters import PostFilter
from monitor.store.archive.rollups import Facet
from monitor.store.tables.archive import facets, match_changes, matches, search_texts


class ScanPlan(NamedTuple):
    tables: FromClause
    post_id: ColumnElement[int]  # the column to sort and bound by
    conditions: Sequence[ColumnElement[bool]]
    # The part of the filter that `conditions` does not cover. A repeated condition would make
    # PostgreSQL underestimate the row count.
    residual_filter: PostFilter
    is_underestimated: bool = False  # whether PostgreSQL expects too few rows, and would sort them
    extra_columns: Sequence[ColumnElement[Any]] = ()

    def restrict_by(self, *conditions: ColumnElement[bool]) -> ScanPlan:
        return self._replace(conditions=[*self.conditions, *conditions])


def plan_match_scan(post_filter: PostFilter) -> ScanPlan:
    conditions = []
    if post_filter.watches is not None:
        # An index that starts with `watch` is in sort order only within a single watch.
        watch = matches.c.watch if len(post_filter.watches) == 1 else matches.c.watch + ""
        conditions.append(watch.in_(post_filter.watches))
    return _join_search_texts(ScanPlan(matches, matches.c.post_id, conditions, post_filter))


def plan_change_scan(post_filter: PostFilter) -> ScanPlan:
    """Return a plan that follows `match_changes`. Its rows also identify the change."""
    conditions = []
    if post_filter.watches is not None:
        conditions.append((matches.c.watch + "").in_(post_filter.watches))
    plan = ScanPlan(
        match_changes.join(matches, matches.c.id == match_changes.c.match_id + 0),
        matches.c.post_id,
        conditions,
        post_filter,
        is_underestimated=True,
        extra_columns=[match_changes.c.id.label("change_id"), match_changes.c.last_match_id],
    )
    return _join_search_texts(plan)


def plan_facet_scans(post_filter: PostFilter) -> list[ScanPlan]:
    """Return disjoint plans that follow `facets`, or none if `post_filter` has no usable facet."""
    chosen_facets, residual_filter = _choose_facets(post_filter)
    return [_plan_facet_scan(facet, residual_filter) for facet in chosen_facets]


def _plan_facet_scan(facet: Facet, post_filter: PostFilter) -> ScanPlan:
    is_same_match = (matches.c.watch == facets.c.watch + "") & (
        matches.c.post_id == facets.c.post_id + 0
    )
    conditions = [facets.c.kind == facet.kind, facets.c.value == facet.value]
    if post_filter.watches is not None:
        conditions.append((facets.c.watch + "").in_(post_filter.watches))
    tables = facets.join(matches, is_same_match)
    plan = ScanPlan(tables, facets.c.post_id, conditions, post_filter, is_underestimated=True)
    return _join_search_texts(plan)


def plan_text_scan(post_filter: PostFilter) -> ScanPlan:
    post_id = search_texts.c.post_id
    conditions = _build_text_conditions(post_filter)
    if post_filter.watches is not None:
        conditions.append((matches.c.watch + "").in_(post_filter.watches))
    tables = search_texts.join(matches, matches.c.post_id == post_id + 0)
    return ScanPlan(tables, post_id, conditions, post_filter)


def _choose_facets(post_filter: PostFilter) -> tuple[set[Facet], PostFilter]:
    """Return the facets of the most selective field, and `post_filter` without that field."""
    if post_filter.conversation_id or post_filter.topic_id:  # more selective, and indexed
        return set(), post_filter
    if post_filter.authors:
        authors = {Facet("author", author.lower()) for author in post_filter.authors}
        return authors, replace(post_filter, authors=())
    if post_filter.label:
        return {Facet("label", post_filter.label)}, replace(post_filter, label="")
    if post_filter.is_relevant is False:
        return {Facet("irrelevant")}, replace(post_filter, is_relevant=None)
    sentiments = {Facet("sentiment", sentiment) for sentiment in post_filter.sentiments}
    return sentiments, replace(post_filter, sentiments=())


def _join_search_texts(plan: ScanPlan) -> ScanPlan:
    """Return `plan` with the text conditions of its filter added, if there are any."""
    conditions = _build_text_conditions(plan.residual_filter)
    if not conditions:
        return plan
    tables = plan.tables.join(search_texts, search_texts.c.post_id == plan.post_id + 0)
    return plan._replace(tables=tables).restrict_by(*conditions)


def _build_text_conditions(post_filter: PostFilter) -> list[ColumnElement[bool]]:
    return [search_text.build_condition(post_filter.text)] if post_filter.text else []
