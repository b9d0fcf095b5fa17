"""A match's classification, the user's review of it, and the reasons that it can be missing."""

from dataclasses import dataclass
from enum import StrEnum

from monitor.post import Sentiment


@dataclass(frozen=True)
class Classification:
    is_relevant: bool
    sentiment: Sentiment | None = None
    labels: tuple[str, ...] = ()  # label names, which contain no newline


@dataclass(frozen=True)
class Review:
    """The fields of a classification that the user has set. A None field is left to the model."""

    is_relevant: bool
    sentiment: Sentiment | None = None
    labels: tuple[str, ...] | None = None

    @property
    def is_complete(self) -> bool:
        return not self.is_relevant or (self.sentiment is not None and self.labels is not None)

    def override_classification(self, classification: Classification) -> Classification:
        if not self.is_relevant:
            return Classification(is_relevant=False)
        return Classification(
            is_relevant=True,
            sentiment=self.sentiment or classification.sentiment,
            labels=classification.labels if self.labels is None else self.labels,
        )


class UnlabelledReason(StrEnum):
    """Why a match of a labelled watch has no classification. The values are a public interface."""

    MUTED = "muted"
    SUPERSEDED = "superseded"
    TIMEOUT = "timeout"
    MODEL_ERROR = "model_error"
    OVER_BUDGET = "over_budget"
    NO_ANSWER = "no_answer"
    OVERLOAD = "overload"
    TOO_OLD = "too_old"

    @property
    def description(self) -> str:
        return _DESCRIPTIONS[self]


_DESCRIPTIONS = {
    UnlabelledReason.MUTED: "muted when stored",
    UnlabelledReason.SUPERSEDED: "a later edit replaces it",
    UnlabelledReason.TIMEOUT: "waiting for the model",
    UnlabelledReason.MODEL_ERROR: "the model was unavailable",
    UnlabelledReason.OVER_BUDGET: "the budget was spent",
    UnlabelledReason.NO_ANSWER: "the model gave no valid answer",
    UnlabelledReason.OVERLOAD: "skipped by sampling under overload",
    UnlabelledReason.TOO_OLD: "too old for automatic labelling",
}
