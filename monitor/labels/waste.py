"""Reports the cost of irrelevant posts, and suggests query exclusions that reduce it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from monitor.config.settings import Settings, Watch
from monitor.duplicates import normalize_text
from monitor.post import Post
from monitor.spend.statement import get_mean_post_credits
from monitor.store.archive import post_search
from monitor.store.archive.post_search import MatchedPost
from monitor.store.db.database import Database
from monitor.store.pipeline import label_store
from monitor.text import UNSPACED_SCRIPTS, split_words
from monitor.times import TimeRange

_MAX_ANALYZED_WATCHES = 3
_MAX_ANALYZED_POSTS = 20_000  # the newest labelled posts of each watch
_MAX_SUGGESTIONS = 8
_MIN_IRRELEVANT_COUNT = 3
_MIN_IRRELEVANT_PER_RELEVANT = 10
_WORD = re.compile(rf"(?<![\w'’$])[^\W\d{UNSPACED_SCRIPTS}][^\W{UNSPACED_SCRIPTS}]{{2,}}(?![\w'’])")
# Never suggested: by chance, these can be absent from a small set of relevant posts.
_STOP_WORDS = set(
    split_words(
        "the and for you are but not all any can had has was our out get how its new now one who "
        "why this that with have from your they will what when just like more some than then them "
        "been were into only over very about there their would which these those"
    )
)


@dataclass(frozen=True)
class Exclusion:
    term: str  # to add to the query
    irrelevant: int  # irrelevant posts that it excludes and earlier terms do not
    relevant: int  # relevant posts that it excludes


@dataclass(frozen=True)
class Waste:
    watch: str
    labelled: int
    irrelevant: int
    credits: int
    exclusions: list[Exclusion] | None  # None if the watch was not analyzed


def compute_waste(
    database: Database, settings: Settings, names: Iterable[str], time_range: TimeRange
) -> list[Waste]:
    """Return the waste of each labelled watch in `names`, most irrelevant posts first."""
    watches = [settings.watches[name] for name in names if name in settings.watches]
    with database.read() as connection:
        post_credits = get_mean_post_credits(connection, settings, time_range)
        watch_counts = [
            (watch, label_store.count_classifications(connection, watch.name, time_range))
            for watch in watches
            if watch.is_labelled
        ]
    watch_counts.sort(key=lambda pair: -pair[1].irrelevant_count)
    return [
        Waste(
            watch=watch.name,
            labelled=counts.labelled_count,
            irrelevant=counts.irrelevant_count,
            credits=round(counts.irrelevant_count * post_credits),
            exclusions=_suggest_exclusions(database, watch, time_range)
            if rank < _MAX_ANALYZED_WATCHES
            else None,
        )
        for rank, (watch, counts) in enumerate(watch_counts)
        if counts.labelled_count
    ]


def _suggest_exclusions(database: Database, watch: Watch, time_range: TimeRange) -> list[Exclusion]:
    if not watch.query:
        return []
    post_filter = post_search.PostFilter(
        watches=(watch.name,), since=time_range.start, until=time_range.end, is_labelled=True
    )
    matches = list(
        islice(post_search.find_posts(database, post_filter, "newest"), _MAX_ANALYZED_POSTS)
    )
    return list(islice(_iter_exclusions(matches, watch), _MAX_SUGGESTIONS))


def _iter_exclusions(matches: list[MatchedPost], watch: Watch) -> Iterator[Exclusion]:
    """Yield exclusions greedily, scoring each on the posts that earlier ones do not exclude."""
    query_terms = {f"-{word}" for word in split_words(watch.query or "")}
    relevant_counts = Counter(
        term
        for match in matches
        if match.is_relevant
        for term in _extract_exclusion_terms(match.post)
    )
    remaining_term_sets = [
        _extract_exclusion_terms(match.post) - query_terms
        for match in matches
        if not match.is_relevant
    ]
    while True:
        irrelevant_counts = Counter(term for terms in remaining_term_sets for term in terms)
        candidates = [
            Exclusion(term=term, irrelevant=count, relevant=relevant_counts[term])
            for term, count in irrelevant_counts.items()
            if count
            >= max(_MIN_IRRELEVANT_COUNT, _MIN_IRRELEVANT_PER_RELEVANT * relevant_counts[term])
        ]
        if not candidates:
            return
        best_exclusion = max(candidates, key=_score_exclusion)
        yield best_exclusion
        remaining_term_sets = [
            terms for terms in remaining_term_sets if best_exclusion.term not in terms
        ]


def _score_exclusion(exclusion: Exclusion) -> tuple[int, bool, int, str]:
    """Return a sort key. Ties favor authors and long words, which match fewer relevant posts."""
    term = exclusion.term
    gain = exclusion.irrelevant - _MIN_IRRELEVANT_PER_RELEVANT * exclusion.relevant
    return gain, term.startswith("-from:"), len(term), term


def _extract_exclusion_terms(post: Post) -> set[str]:
    """Return the query terms that would each exclude `post`."""
    text = normalize_text(post.text)
    terms = {f"-{word}" for word in _WORD.findall(text) if word not in _STOP_WORDS}
    if post.author:
        terms.add(f"-from:{post.author.lower()}")
    return terms
