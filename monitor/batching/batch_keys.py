"""Determines from their settings which sources can be batched together."""

from typing import NamedTuple

from monitor.config.settings import Watch
from monitor.providers.price import Price


class BatchKey(NamedTuple):
    """Sources can be in the same search only if their keys are equal."""

    is_keyword: bool  # keyword posts need attribution, whereas account posts name their author
    includes_reposts: bool
    needs_authors: bool
    read_age_seconds: int
    exclusive_watch: str  # set if the source is never batched with another watch
    exclusive_term: str  # set if the source is batched only with identical queries


def is_cheaper_unbatched(watch: Watch, price: Price) -> bool:
    """Return whether batching `watch` would cost more than it saves.

    Batching saves only the minimum charge per request, and attribution pays for a post again. If
    repeats are free, batching costs nothing and uses less of the rate limit.
    """
    return bool(watch.query) and price.is_billed_per_match


def get_batch_key(
    watch: Watch, term: str, *, isolate_term: bool = False, isolate_watch: bool = False
) -> BatchKey:
    """Return the key of `term`. `isolate_term` and `isolate_watch` restrict batching further."""
    return BatchKey(
        is_keyword=bool(watch.query),
        includes_reposts=watch.includes_reposts,
        needs_authors=watch.needs_authors,
        read_age_seconds=watch.read_age_seconds,
        exclusive_watch=watch.name if isolate_watch or not watch.share else "",
        exclusive_term=term if isolate_term else "",
    )
