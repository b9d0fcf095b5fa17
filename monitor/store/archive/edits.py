"""Links the versions of an edited post, so that each watch counts only the newest one.

X gives each version a new id. If the provider reports no edit history, a post is taken to be an
edit of a near-identical post that its author made up to an hour earlier. Versions can be stored
in any order.
"""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from difflib import SequenceMatcher
from functools import lru_cache

from sqlalchemy import Connection, bindparam, literal_column, select, update

from monitor.post import Post, get_min_id_at
from monitor.store.archive import match_updates, post_store
from monitor.store.tables.archive import facets, matches, posts
from monitor.text import split_words
from monitor.times import HOUR

_EDIT_WINDOW_SECONDS = HOUR  # X's limit, from the first version
_MAX_NEIGHBOR_DISTANCE = 5  # a post is compared with this many of its author's posts on each side
_MIN_SIMILARITY = 0.8  # exclusive: one changed word in six is an edit, but not one in five
_MIN_WORD_COUNT = 5
_MAX_WORD_COUNT = 300  # bounds the quadratic comparison
_MIN_SERIES_LENGTH = 3  # this many posts that differ only in numbers are a series, not versions
_SHORT_LINK = re.compile(r"https?://t\.co/\w+")

_post = posts.c
_IS_EDIT = _post.first_version_id > literal_column("0")  # the partial index's predicate
_IDS = bindparam("ids", expanding=True, type_=_post.id.type)
_SELECT_IDS_BY_AUTHOR = (
    select(facets.c.value, facets.c.post_id)
    .where(
        facets.c.kind == "author",
        facets.c.value.in_(bindparam("authors", expanding=True)),
        facets.c.post_id.between(bindparam("min_id"), bindparam("max_id")),
    )
    .distinct()
    .order_by(facets.c.value, facets.c.post_id)
)
_SELECT_TEXTS = select(_post.id, _post.text).where(_post.id.in_(_IDS))
_SELECT_EDITS = select(_post.id, _post.first_version_id).where(
    _IS_EDIT, _post.first_version_id.in_(_IDS)
)


def link_versions(tx: Connection, new_posts: Sequence[Post]) -> None:
    """Link `new_posts`, whose matches were just inserted, to their other stored versions."""
    ids_by_author = _list_nearby_ids(tx, new_posts)
    # A post without a handle is not in the author index, but can have an edit history.
    candidates = [
        post for post in new_posts if not post.author or len(ids_by_author[post.author.lower()]) > 1
    ]
    if not candidates:
        return
    # For a post that is no edit, its own id is that of its first version.
    first_ids = {post.first_version_id or post.id for post in candidates}
    unreported = [post for post in candidates if _may_have_unreported_versions(post)]
    first_ids.update(_infer_versions(tx, unreported, ids_by_author))
    _supersede_matches(tx, first_ids)


def _list_nearby_ids(tx: Connection, new_posts: Sequence[Post]) -> dict[str, list[int]]:
    """Return, for each author, the sorted ids of matched posts within the edit window."""
    ids_by_author: dict[str, list[int]] = defaultdict(list)
    if new_posts:
        times = [post.created_at for post in new_posts]
        parameters = {
            "authors": list({post.author.lower() for post in new_posts}),
            "min_id": get_min_id_at(min(times) - _EDIT_WINDOW_SECONDS),
            "max_id": get_min_id_at(max(times) + _EDIT_WINDOW_SECONDS + 1),
        }
        for author, post_id in tx.execute(_SELECT_IDS_BY_AUTHOR, parameters).all():
            ids_by_author[author].append(post_id)
    return ids_by_author


def _may_have_unreported_versions(post: Post) -> bool:
    return (
        not post.has_edit_history
        and not post.is_repost
        and len(_split_words(post.text)) >= _MIN_WORD_COUNT
    )


def _infer_versions(
    tx: Connection, new_posts: Sequence[Post], ids_by_author: dict[str, list[int]]
) -> set[int]:
    """Store `first_version_id` for each inferred edit, and return the ids of first versions."""
    neighbor_ids = {
        post.id: _list_neighbor_ids(ids_by_author[post.author.lower()], post.id)
        for post in new_posts
    }
    all_ids = list(set[int]().union(*neighbor_ids.values()))
    texts = dict(tx.execute(_SELECT_TEXTS, {"ids": all_ids}).all()) if all_ids else {}
    # Few posts resemble a neighbor, and only those are loaded in full.
    similar_ids: set[int] = set()
    for post in new_posts:
        if any(_are_near_identical(post.text, texts[other]) for other in neighbor_ids[post.id]):
            similar_ids.update([post.id, *neighbor_ids[post.id]])
    # An edit cannot change the post that it replies to or quotes.
    groups: dict[object, list[Post]] = defaultdict(list)
    for post in post_store.get_posts(tx, similar_ids) if similar_ids else ():
        if _may_have_unreported_versions(post):
            groups[post.author.lower(), post.reply_to_id, post.quoted_id, post.links].append(post)
    first_ids = set()
    for group in groups.values():
        for edit, first_id in _find_edits(group):
            first_ids.add(first_id)
            if edit.first_version_id != first_id:
                tx.execute(update(posts).filter_by(id=edit.id).values(first_version_id=first_id))
    return first_ids


def _list_neighbor_ids(sorted_ids: Sequence[int], post_id: int) -> list[int]:
    index = bisect_left(sorted_ids, post_id)
    start, end = max(index - _MAX_NEIGHBOR_DISTANCE, 0), index + _MAX_NEIGHBOR_DISTANCE + 1
    return [other_id for other_id in sorted_ids[start:end] if other_id != post_id]


def _find_edits(group: Sequence[Post]) -> Iterator[tuple[Post, int]]:
    """Yield each edit in `group`, which is sorted by id, with the id of its first version."""
    series_lengths = Counter(_get_template(post.text) for post in group)
    group = [
        post for post in group if series_lengths[_get_template(post.text)] < _MIN_SERIES_LENGTH
    ]
    first_ids = {post.id: post.first_version_id or post.id for post in group}
    for index, post in enumerate(group):
        min_id = get_min_id_at(post.created_at - _EDIT_WINDOW_SECONDS)
        for earlier in reversed(group[max(index - _MAX_NEIGHBOR_DISTANCE, 0) : index]):
            if first_ids[earlier.id] >= min_id and _are_near_identical(earlier.text, post.text):
                first_ids[post.id] = first_ids[earlier.id]
                yield post, first_ids[post.id]
                break


def _are_near_identical(text: str, other_text: str) -> bool:
    """Return whether the texts differ only slightly. An equal text is a repeat, not an edit."""
    words, other_words = _split_words(text), _split_words(other_text)
    vocabulary = set(words)
    if text == other_text or 2 * len(vocabulary.intersection(other_words)) < len(vocabulary):
        return False
    return SequenceMatcher(None, words, other_words, autojunk=False).ratio() > _MIN_SIMILARITY


@lru_cache(maxsize=4096)
def _split_words(text: str) -> tuple[str, ...]:
    return tuple(split_words(_SHORT_LINK.sub("", text))[:_MAX_WORD_COUNT])


def _get_template(text: str) -> str:
    return re.sub(r"\d+", "0", _SHORT_LINK.sub("", text))


def _supersede_matches(tx: Connection, first_ids: Collection[int]) -> None:
    """In each watch, mark all but the newest matched version of each of `first_ids`."""
    first_id_by_version = dict(tx.execute(_SELECT_EDITS, {"ids": list(first_ids)}).all())
    if not first_id_by_version:
        return
    first_id_by_version |= {first_id: first_id for first_id in first_id_by_version.values()}
    query = select(matches.c.id, matches.c.watch, matches.c.post_id).where(
        matches.c.post_id.in_(first_id_by_version)
    )
    rows = tx.execute(query.order_by(matches.c.post_id)).all()
    newest_ids = {(row.watch, first_id_by_version[row.post_id]): row.id for row in rows}
    match_updates.set_superseded(tx, {row.id for row in rows}.difference(newest_ids.values()))
