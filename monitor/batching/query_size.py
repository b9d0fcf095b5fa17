"""The size of a query, and the provider's limits on it."""

import re
from dataclasses import dataclass

from monitor.providers.price import Price
from monitor.providers.websearch import MAX_ID_BYTES, OVERHEAD_BYTES, OVERHEAD_TERMS, SINCE_ID_BYTES
from monitor.query.syntax import MAX_QUERY_BYTES

_WORD = re.compile(r'[^\s()"]+')
_WORD_OR_PHRASE = re.compile(r'(?:[^\s()"]|"[^"]*")+')


@dataclass(frozen=True, slots=True)
class QuerySize:
    terms: int
    bytes: int

    @classmethod
    def from_text(cls, text: str, *, count_phrases_once: bool = False) -> QuerySize:
        """Return the size of `text`, including the operators that the provider adds.

        Each word of a phrase counts as a term, unless `count_phrases_once` is set.
        """
        tokens = (_WORD_OR_PHRASE if count_phrases_once else _WORD).findall(text)
        term_count = len(tokens) - tokens.count("OR")
        return cls(term_count + OVERHEAD_TERMS, len(text.encode()) + OVERHEAD_BYTES)

    def fits(self, limit: QuerySize) -> bool:
        return self.terms <= limit.terms and self.bytes <= limit.bytes

    def __add__(self, other: QuerySize) -> QuerySize:
        return QuerySize(self.terms + other.terms, self.bytes + other.bytes)

    def __sub__(self, other: QuerySize) -> QuerySize:
        return QuerySize(self.terms - other.terms, self.bytes - other.bytes)

    def clamp_to(self, other: QuerySize) -> QuerySize:
        return QuerySize(min(self.terms, other.terms), min(self.bytes, other.bytes))

    def expand_to(self, other: QuerySize) -> QuerySize:
        return QuerySize(max(self.terms, other.terms), max(self.bytes, other.bytes))


ZERO_SIZE = QuerySize(0, 0)
# The provider documents only a byte limit.
DOCUMENTED_LIMIT = QuerySize(terms=MAX_QUERY_BYTES, bytes=MAX_QUERY_BYTES)
SINGLE_TERM_LIMIT = QuerySize(terms=1 + OVERHEAD_TERMS, bytes=MAX_QUERY_BYTES)  # disables batching
MAX_ID_SIZE = QuerySize(terms=1, bytes=MAX_ID_BYTES)
ID_BOUNDS_SIZE = MAX_ID_SIZE + QuerySize(terms=1, bytes=SINCE_ID_BYTES)


def get_id_bounds_size(price: Price) -> QuerySize:
    """Return the size of the id bounds in a reread. Free rereads have a lower bound too."""
    return ID_BOUNDS_SIZE if price.has_free_empty_pages else MAX_ID_SIZE


@dataclass(frozen=True)
class BatchLimits:
    """The constraints on batched searches that audits have found for the provider."""

    accounts: QuerySize = DOCUMENTED_LIMIT
    keywords: QuerySize = DOCUMENTED_LIMIT
    allows_nesting: bool = True  # whether an alternative may have conditions of its own
    unbatched_terms: frozenset[str] = frozenset()  # terms whose posts batched searches have missed

    def get_max_size(self, *, is_keyword: bool) -> QuerySize:
        return self.keywords if is_keyword else self.accounts


DEFAULT_LIMITS = BatchLimits()
