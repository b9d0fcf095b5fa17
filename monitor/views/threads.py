"""View model of a post in its thread."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, groupby

from monitor.post import Post, get_creation_time
from monitor.store.archive import post_search
from monitor.store.archive.filters import PostFilter
from monitor.store.archive.match_scan import MatchRow, MatchScan
from monitor.store.archive.post_search import MatchedPost
from monitor.store.db.database import Database
from monitor.views.pagination import NumberedPage, paginate_items

POSTS_PER_PAGE = 100
_MAX_ANCESTOR_COUNT = 200  # each costs a query


@dataclass(frozen=True)
class Thread:
    selected: Post
    page: NumberedPage[int]  # post IDs, oldest first
    matches_by_post: list[list[MatchedPost]]  # for each post on `page`, one match per watch
    is_parent_stored: bool


def get_thread(database: Database, post_id: int, page_number: int | None = None) -> Thread | None:
    """Return the thread that contains `post_id`, or None if that post is not stored.

    `page_number` defaults to the page with that post.
    """
    selected_rows = _list_match_rows(database, post_id)
    selected = _load_post(database, selected_rows)
    if selected is None:
        return None
    conversation_filter = PostFilter(conversation_id=selected.conversation_id or post_id)
    rows_by_post = _group_by_post(MatchScan(database, conversation_filter).iter_rows())
    rows_by_post[post_id] = selected_rows
    _add_ancestors(database, selected, rows_by_post)
    post_ids = sorted(rows_by_post)
    page_number = page_number or post_ids.index(post_id) // POSTS_PER_PAGE + 1
    page = paginate_items(post_ids, page_number, POSTS_PER_PAGE)
    page_rows = chain.from_iterable(rows_by_post[listed_id] for listed_id in page.items)
    matches = post_search.iter_matched_posts(database, page_rows)
    return Thread(
        selected=selected,
        page=page,
        matches_by_post=[list(group) for _, group in groupby(matches, lambda match: match.post.id)],
        is_parent_stored=selected.reply_to_id in rows_by_post,
    )


def _add_ancestors(database: Database, post: Post, rows_by_post: dict[int, list[MatchRow]]) -> None:
    """Add the stored ancestors of `post` that a conversation ID does not link to it."""
    for _ in range(_MAX_ANCESTOR_COUNT):
        if not post.reply_to_id or post.reply_to_id in rows_by_post:
            return
        parent_rows = _list_match_rows(database, post.reply_to_id)
        parent = _load_post(database, parent_rows)
        if parent is None:
            return
        rows_by_post[parent.id] = parent_rows
        post = parent


def _list_match_rows(database: Database, post_id: int) -> list[MatchRow]:
    created_at = get_creation_time(post_id)
    rows = MatchScan(database, PostFilter(since=created_at, until=created_at + 1)).iter_rows()
    return [row for row in rows if row.post_id == post_id]


def _load_post(database: Database, rows: list[MatchRow]) -> Post | None:
    return next((match.post for match in post_search.iter_matched_posts(database, rows)), None)


def _group_by_post(rows: Iterable[MatchRow]) -> dict[int, list[MatchRow]]:
    rows_by_post = defaultdict(list)
    for row in rows:
        rows_by_post[row.post_id].append(row)
    return rows_by_post
