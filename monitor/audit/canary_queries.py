"""Canary queries: searches of a chosen structure for a known post, limited to its second.

All other terms are fillers that match nothing, so each query costs the minimum charge.
"""

from dataclasses import replace

from monitor.batching.query_size import QuerySize
from monitor.post import get_creation_time
from monitor.providers.base import SearchRequest
from monitor.providers.websearch import OVERHEAD_TERMS
from monitor.query.syntax import MAX_QUERY_BYTES, SearchKind, format_account_term
from monitor.store.ingest.audit_state import CanaryPost
from monitor.times import TimeRange

_MAX_HANDLE_LENGTH = 15
_MAX_WORD_LENGTH = 25


def get_post_time_range(post_id: int) -> TimeRange:
    return TimeRange(get_creation_time(post_id), get_creation_time(post_id) + 1)


def build_author_query(canary_post: CanaryPost) -> SearchRequest:
    return _build_request(f"({format_account_term(canary_post.author)})", canary_post)


def build_word_query(canary_post: CanaryPost) -> SearchRequest:
    canary_term, author_filter = _get_term_and_filter(canary_post)
    return _build_request(f"({canary_term}){author_filter}", canary_post)


def build_kind_query(canary_post: CanaryPost, kind: SearchKind) -> SearchRequest:
    """Return a query of `kind` for `canary_post`. Without a word it can only name the author."""
    if kind is not SearchKind.KEYWORD or not canary_post.word:
        return build_author_query(canary_post)
    post_id = canary_post.post_id
    request = _build_request(f"({canary_post.word})", canary_post)
    return replace(request, since_id=post_id - 1, max_id=post_id)


def count_positions(size: QuerySize) -> int:
    """Return the number of OR operands in a canary query of `size`."""
    return size.terms - OVERHEAD_TERMS


def build_sized_query(
    canary_post: CanaryPost, size: QuerySize, position: int, *, is_keyword: bool
) -> SearchRequest:
    """Return an OR query of `size` with the canary term at `position`, or last if out of range."""
    canary_term, author_filter = (
        _get_term_and_filter(canary_post)
        if is_keyword
        else (format_account_term(canary_post.author), "")
    )
    prefix = "" if is_keyword else "from:"
    filler_names = [f"zq{number}" for number in range(count_positions(size) - 1)]

    def format_query() -> str:
        terms = [f"{prefix}{name}" for name in filler_names]
        terms.insert(position, canary_term)
        return f"({' OR '.join(terms)}){author_filter}"

    while filler_names and QuerySize.from_text(format_query()).bytes > MAX_QUERY_BYTES:
        filler_names.pop()
    missing_bytes = min(size.bytes, MAX_QUERY_BYTES) - QuerySize.from_text(format_query()).bytes
    max_length = _MAX_WORD_LENGTH if is_keyword else _MAX_HANDLE_LENGTH
    for index, name in enumerate(filler_names):
        padding = max(0, missing_bytes) // (len(filler_names) - index)
        filler_names[index] = name.ljust(min(len(name) + padding, max_length), "q")
        missing_bytes -= len(filler_names[index]) - len(name)
    return _build_request(format_query(), canary_post)


def build_padded_query(canary_post: CanaryPost, byte_count: int) -> SearchRequest:
    """Return a query of exactly `byte_count` bytes, padded with one long word."""
    canary_term, author_filter = _get_term_and_filter(canary_post)
    unpadded_text = f"(z OR {canary_term}){author_filter}"
    word = "z".ljust(byte_count - QuerySize.from_text(unpadded_text).bytes + 1, "q")
    return _build_request(unpadded_text.replace("z", word, 1), canary_post)


def build_nested_query(canary_post: CanaryPost, condition: str) -> SearchRequest:
    """Return a query in which the canary term has its own `condition` inside an OR."""
    canary_term, author_filter = _get_term_and_filter(canary_post)
    return _build_request(f"(zq0 OR ({canary_term} {condition})){author_filter}", canary_post)


def build_matching_conditions(canary_post: CanaryPost) -> dict[str, str]:
    """Return conditions that `canary_post` satisfies, by condition type."""
    conditions = {"negation": "-zq1"}
    if _has_language(canary_post):
        conditions["operator"] = f"lang:{canary_post.lang}"
    return conditions


def build_excluding_conditions(canary_post: CanaryPost) -> dict[str, str]:
    """Return conditions that exclude `canary_post`, by condition type."""
    other_language = "fi" if canary_post.lang == "is" else "is"
    return {
        "negation": f"-{format_account_term(canary_post.author)}",
        "operator": f"lang:{other_language}",
    }


def build_precedence_query(canary_post: CanaryPost) -> SearchRequest:
    """Return a query that matches `canary_post` only if AND has precedence over OR."""
    canary_term, author_filter = _get_term_and_filter(canary_post)
    return _build_request(f"({canary_term} OR zq0 zq1){author_filter}", canary_post)


def _has_language(canary_post: CanaryPost) -> bool:
    return len(canary_post.lang) == 2 and canary_post.lang.isalpha()


def _get_term_and_filter(canary_post: CanaryPost) -> tuple[str, str]:
    """Return the canary term, and a filter that avoids paying for other posts with that word."""
    author = format_account_term(canary_post.author)
    return (canary_post.word, f" {author}") if canary_post.word else (author, "")


def _build_request(text: str, canary_post: CanaryPost) -> SearchRequest:
    return SearchRequest(text, get_post_time_range(canary_post.post_id))
