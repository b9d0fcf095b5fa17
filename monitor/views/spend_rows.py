"""Spend breakdowns as rows, and the ranking of accounts by cost."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from monitor.config.settings import Settings
from monitor.spend.statement import SpendTotal, get_mean_post_credits
from monitor.store.archive import post_store
from monitor.store.db.database import Connection
from monitor.times import TimeRange
from monitor.views.watch_selections import WatchSelection


class AccountCost(NamedTuple):
    """The field names are keys and columns in the output of `tweetwatch spend`."""

    account: str
    posts: int
    credits: int


def to_spend_rows(
    breakdown: Mapping[tuple[str, ...], SpendTotal], dimensions: Sequence[str]
) -> list[dict[str, Any]]:
    """Return one row per entry of `breakdown`, with its key spread over the `dimensions`."""
    return [
        dict(zip(dimensions, names, strict=True)) | total.as_dict()
        for names, total in breakdown.items()
    ]


def rank_accounts_by_cost(
    connection: Connection,
    settings: Settings,
    watch_selection: WatchSelection,
    time_range: TimeRange,
    limit: int,
) -> list[AccountCost]:
    """Return the `limit` accounts with the highest estimated cost.

    The ledger does not record authors, so the estimate is stored posts times the price per post.
    """
    price = get_mean_post_credits(connection, settings, time_range)
    return [
        AccountCost(
            account=author_count.author,
            posts=author_count.post_count,
            credits=round(author_count.post_count * price),
        )
        for author_count in post_store.list_top_authors(
            connection, time_range, watch_selection.watch_filter, limit
        )
    ]
