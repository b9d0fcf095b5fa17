"""What audits have verified about each provider's search.

An empty result can be a provider fault, so only a returned post counts as evidence. A canary query
is a search that is built to match a known post, the canary post.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from sqlalchemy import Connection

from monitor.batching.query_size import DOCUMENTED_LIMIT, ZERO_SIZE, BatchLimits, QuerySize
from monitor.post import Post
from monitor.providers import registry
from monitor.query.syntax import SearchKind
from monitor.store.state import forgotten_authors
from monitor.store.state.providers import ProviderValue
from monitor.store.state.stored_values import StoredValue

type QuotaName = Literal["canaries", "silence_checks", "samples"]

_ASCII_WORD = re.compile(r"(?<!\S)[A-Za-z]{3,20}(?!\S)")
_INDEXED_PREFIX_LENGTH = 200  # X may not index all of a long post


@dataclass(frozen=True)
class CanaryPost:
    """A post that search has returned before, and so must return again."""

    post_id: int
    author: str
    word: str  # an ASCII word in its text, or "" if it has none
    lang: str


@dataclass(frozen=True)
class Evidence:
    """What returned posts show about one kind of search."""

    indexed_until: int = 0  # the provider's index reaches at least this time
    advanced_at: int = 0  # when `indexed_until` last increased


@dataclass(frozen=True)
class Liveness:
    last_result_at: int = 0  # when any search last returned a post
    evidence: dict[SearchKind, Evidence] = field(default_factory=dict)
    canary_post: CanaryPost | None = None
    list_post: CanaryPost | None = None  # the latest that a list search returned
    list_query: str = ""  # of that search
    common_word_seconds: float = 0.01  # a time range this long has about one post with that word

    def get_evidence(self, kind: SearchKind) -> Evidence:
        return self.evidence.get(kind, Evidence())

    def add_evidence(self, kind: SearchKind, indexed_until: int, now: int) -> Liveness:
        """Return a copy in which searches of `kind` are known to work up to `indexed_until`."""
        if indexed_until <= self.get_evidence(kind).indexed_until:
            return self
        return replace(self, evidence=self.evidence | {kind: Evidence(indexed_until, now)})


@dataclass(frozen=True)
class SizeAudit:
    """The query size limit for one kind of batched search: accounts or keywords."""

    measured_limit: QuerySize = DOCUMENTED_LIMIT  # measured with canary queries
    forced_limit: QuerySize = DOCUMENTED_LIMIT  # lowered when a real search missed a post
    verified_size: QuerySize = ZERO_SIZE  # of the latest canary query that passed
    verified_at: int = 0
    swept_term_count: int = 0  # of the largest query that passed with the canary at every position
    measured_at: int = 0

    @property
    def limit(self) -> QuerySize:
        return self.measured_limit.clamp_to(self.forced_limit)


@dataclass(frozen=True)
class MissedPost:
    """A post that a batched search should have returned, with the query of that search."""

    query: str
    post_id: int
    includes_reposts: bool = False


@dataclass(frozen=True)
class BatchingState:
    """The restrictions on batched searches, and the evidence for them."""

    accounts: SizeAudit = SizeAudit()
    keywords: SizeAudit = SizeAudit()
    supports_nesting: bool = True  # according to a canary query
    nesting_tested_at: int = 0
    has_nesting_miss: bool = False  # whether a real nested search missed a post
    unbatched_terms: frozenset[str] = frozenset()
    # The evidence for `forced_limit`, `has_nesting_miss` and `unbatched_terms`.
    missed_posts: tuple[MissedPost, ...] = ()
    misses_retested_at: int = 0
    fault_found_at: int = 0
    ids_ignored_at: int = 0  # when a response last had a post outside the requested ids

    @property
    def limits(self) -> BatchLimits:
        return BatchLimits(
            accounts=self.accounts.limit,
            keywords=self.keywords.limit,
            allows_nesting=self.supports_nesting and not self.has_nesting_miss,
            unbatched_terms=self.unbatched_terms,
        )

    def get_size_audit(self, *, is_keyword: bool) -> SizeAudit:
        return self.keywords if is_keyword else self.accounts

    def replace_size_audit(self, audit: SizeAudit, *, is_keyword: bool) -> BatchingState:
        return replace(self, keywords=audit) if is_keyword else replace(self, accounts=audit)


@dataclass(frozen=True)
class AuditTargets:
    """The provider behaviour that the current plan depends on, which audits must verify."""

    accounts: QuerySize = ZERO_SIZE  # the size of the largest search of each kind
    keywords: QuerySize = ZERO_SIZE
    is_nested: bool = False
    post_rates: dict[SearchKind, float] = field(default_factory=dict)  # of each kind in the plan
    split_at: int = 0  # when a batched search was last split because the provider rejected it


@dataclass(frozen=True)
class AuditQuotas:
    """The credits that each kind of audit may still spend."""

    canaries: float = 0
    silence_checks: float = 0
    samples: float = 0
    granted_seconds: int = -1  # progress through the initial grant; -1 before the first start
    updated_at: int = 0
    month_spend_micros: int = 0  # as of `updated_at`

    def get_credits(self, name: QuotaName) -> float:
        return float(getattr(self, name))


@dataclass(frozen=True)
class FallbackCheck:
    """The latest comparison of the stored posts with a standby provider's results."""

    checked_at: int = 0
    standby_name: str = ""
    omitted_post_id: int = 0  # of a post that only the standby returned, or 0


FALLBACK_CHECK = ProviderValue("fallback_check", FallbackCheck, FallbackCheck())
LIVENESS = ProviderValue("liveness", Liveness, Liveness())
BATCHING_STATE = ProviderValue("batching_state", BatchingState, BatchingState())
AUDIT_TARGETS = StoredValue("audit_targets", AuditTargets, AuditTargets())
AUDIT_QUOTAS = ProviderValue("audit_quotas", AuditQuotas, AuditQuotas())


def record_returned_posts(
    tx: Connection, provider: str, query: str, posts: Sequence[Post], now: int
) -> None:
    """Record that searches like `query` work, and keep the newest of `posts` as the canary post."""
    kind = SearchKind.from_query(query)
    indexed_until = min(now, max(post.created_at for post in posts) + 1)
    stored = LIVENESS.read(tx, provider)
    liveness = replace(stored, last_result_at=now).add_evidence(kind, indexed_until, now)
    newest = max(filter_canary_candidates(tx, posts), key=lambda post: post.id, default=None)
    if newest and (liveness.canary_post is None or newest.id > liveness.canary_post.post_id):
        liveness = replace(liveness, canary_post=make_canary_post(newest))
    if newest and kind is SearchKind.LIST:
        liveness = replace(liveness, list_post=make_canary_post(newest), list_query=query)
    if liveness != stored:
        LIVENESS.write(tx, liveness, provider)


def filter_canary_candidates(connection: Connection, posts: Sequence[Post]) -> list[Post]:
    """Return the `posts` that can be a canary post. `from:` does not match reposts."""
    candidates = [post for post in posts if post.author and not post.is_repost]
    return forgotten_authors.filter_posts(connection, candidates)


def clear_canary_posts(tx: Connection, handle: str) -> None:
    """Discard the canary posts of every provider that are by `handle`."""

    def filter_post(post: CanaryPost | None) -> CanaryPost | None:
        return post if post and post.author.lower() != handle.lower() else None

    for provider in ("", *registry.SPECS):
        previous = LIVENESS.read(tx, provider)
        liveness = replace(
            previous,
            canary_post=filter_post(previous.canary_post),
            list_post=filter_post(previous.list_post),
        )
        if liveness != previous:
            LIVENESS.write(tx, liveness, provider)


def make_canary_post(post: Post) -> CanaryPost:
    prefix = post.text[:_INDEXED_PREFIX_LENGTH].rpartition(" ")[0] or post.text
    word = max(_ASCII_WORD.findall(prefix), key=len, default="").lower()
    return CanaryPost(post_id=post.id, author=post.author, word=word, lang=post.lang)
