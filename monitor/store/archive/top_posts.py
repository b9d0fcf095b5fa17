"""Selects the top posts and links, by reach, for pages, reports and spike notices."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from monitor.duplicates import are_near_duplicates, extract_terms
from monitor.post import Post
from monitor.store.archive import post_search
from monitor.store.archive.filters import PostFilter
from monitor.store.archive.post_search import MatchedPost
from monitor.store.db.database import Database

_MAX_CANDIDATES_PER_POST = 100  # bounds the search for distinct authors
_LINK_CANDIDATE_COUNT = 60
_MAX_SIMILARITY = 0.75  # posts whose term sets have a higher Jaccard index are duplicates


class TopLink(NamedTuple):
    link: str
    author: str


def pick_top_posts[T](
    candidates: Iterable[T],
    count: int,
    get_post: Callable[[T], Post],
    *,
    allow_repeat_authors: bool,
) -> list[T]:
    """Return up to `count` of `candidates` with distinct authors and no near-duplicate texts.

    `candidates` and the result are sorted by descending reach. With `allow_repeat_authors`, further
    posts by the same authors fill the result if there are fewer than `count` authors.
    """
    first_by_author: dict[str, T] = {}
    repeats: list[T] = []
    max_repeat_count = count if allow_repeat_authors else 0
    term_sets: list[frozenset[str]] = []
    for candidate in candidates:
        post = get_post(candidate)
        author = post.author.lower()
        if post.is_deleted or (author in first_by_author and len(repeats) == max_repeat_count):
            continue
        terms = extract_terms(post.text, include_hashtags=False)
        if any(are_near_duplicates(terms, other, _MAX_SIMILARITY) for other in term_sets):
            continue
        term_sets.append(terms)
        if author in first_by_author:
            repeats.append(candidate)
        else:
            first_by_author[author] = candidate
        if len(first_by_author) == count:
            break
    selected = [*first_by_author.values(), *repeats][:count]
    return sorted(
        selected, key=lambda item: (get_post(item).reach, get_post(item).id), reverse=True
    )


def select_top_posts(database: Database, post_filter: PostFilter, count: int) -> list[MatchedPost]:
    """Apply `pick_top_posts` to the stored posts that pass `post_filter`."""
    candidates = post_search.iter_by_reach(database, post_filter, count * _MAX_CANDIDATES_PER_POST)
    return pick_top_posts(candidates, count, lambda match: match.post, allow_repeat_authors=True)


def select_top_links(database: Database, post_filter: PostFilter, count: int) -> list[TopLink]:
    """Return up to `count` links, with their authors, from the posts with the highest reach."""
    author_by_link: dict[str, str] = {}
    for match in post_search.iter_by_reach(database, post_filter, _LINK_CANDIDATE_COUNT):
        for link in match.post.links:
            author_by_link.setdefault(link, match.post.author)
    return [TopLink(link, author) for link, author in author_by_link.items()][:count]
