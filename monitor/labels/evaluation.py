"""Measures the precision and recall of the current prompt against the user's reviews."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from monitor.config.settings import Watch
from monitor.duplicates import normalize_preserving_subject
from monitor.labels import prompts
from monitor.post import SENTIMENTS
from monitor.store.archive.classification import Classification, Review
from monitor.store.archive.post_search import MatchedPost


@dataclass(frozen=True)
class ClassScore:
    """The counts for one class: relevance, a sentiment or a label."""

    kind: str
    name: str
    expected_count: int  # posts that the user put in the class
    predicted_count: int  # posts that the model put in the class
    true_positive_count: int

    @property
    def precision(self) -> float | None:
        return self.true_positive_count / self.predicted_count if self.predicted_count else None

    @property
    def recall(self) -> float | None:
        return self.true_positive_count / self.expected_count if self.expected_count else None


def exclude_examples(
    reviewed: Sequence[MatchedPost], examples: Sequence[MatchedPost]
) -> list[MatchedPost]:
    """Return `reviewed` without `examples` and their duplicates, whose answer the prompt has."""
    example_texts = set(map(_normalize_post, examples))
    return [match for match in reviewed if _normalize_post(match) not in example_texts]


def compute_scores(
    watch: Watch, reviewed: Sequence[MatchedPost], predictions: Mapping[int, Classification]
) -> list[ClassScore]:
    """Score each class. `predictions` is keyed by match id.

    A match without a prediction counts as relevant with no sentiment or label, as in the daemon.
    """
    unlabelled = Classification(is_relevant=True)
    pairs = [
        (match.review, predictions.get(match.match_id, unlabelled))
        for match in reviewed
        if match.review
    ]
    return list(_iter_scores(watch, pairs))


def _iter_scores(
    watch: Watch, pairs: Sequence[tuple[Review, Classification]]
) -> Iterator[ClassScore]:
    """A relevant post counts only toward the fields that its review sets."""
    if watch.about:
        outcomes = [(review.is_relevant, predicted.is_relevant) for review, predicted in pairs]
        yield _count_outcomes("relevance", "relevant", outcomes)
    for sentiment in SENTIMENTS:
        outcomes = [
            (review.sentiment == sentiment, predicted.sentiment == sentiment)
            for review, predicted in pairs
            if review.sentiment or not review.is_relevant
        ]
        yield _count_outcomes("sentiment", sentiment, outcomes)
    for label in watch.labels:
        outcomes = [
            (label in (review.labels or ()), label in predicted.labels)
            for review, predicted in pairs
            if review.labels is not None or not review.is_relevant
        ]
        yield _count_outcomes("label", label, outcomes)


def _count_outcomes(kind: str, name: str, outcomes: Sequence[tuple[bool, bool]]) -> ClassScore:
    """Each of `outcomes` is a pair (is expected in the class, is predicted in the class)."""
    return ClassScore(
        kind=kind,
        name=name,
        expected_count=sum(is_expected for is_expected, _ in outcomes),
        predicted_count=sum(is_predicted for _, is_predicted in outcomes),
        true_positive_count=sum(map(all, outcomes)),
    )


def _normalize_post(match: MatchedPost) -> str:
    return normalize_preserving_subject(prompts.format_post(match.post))
