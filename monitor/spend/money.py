"""Units of money and purposes of spend. A micro is a millionth of a dollar."""

import math
from collections.abc import Mapping
from enum import StrEnum

from monitor.providers.price import CREDITS_PER_USD

MICROS_PER_USD = 1_000_000
MICROS_PER_CREDIT = MICROS_PER_USD // CREDITS_PER_USD


class Purpose(StrEnum):
    NEW = "new"  # posts fetched for the first time
    REPEAT = "repeat"
    EMPTY = "empty"  # the minimum that a request costs when it returns nothing
    ATTRIBUTION = "attribution"
    COUNTS = "counts"  # the volume of a sampled watch
    AUDIT = "audit"
    LOOKBACK = "lookback"
    BACKFILL = "backfill"
    ENGAGEMENT = "engagement"  # minimum-likes searches, for alerts and digests
    RESEARCH = "research"
    ADJUSTMENT = "adjustment"  # the cost of a price rise before it was measured
    MODEL = "model"  # summaries and questions
    LABELS = "labels"

    @property
    def is_model(self) -> bool:
        """Whether the cost is for the model, in dollars, instead of in provider credits."""
        return self in (Purpose.MODEL, Purpose.LABELS)


def to_micros(usd: float) -> int:
    return math.ceil(round(usd * MICROS_PER_USD, 3))


def split_by_weight[K](total: int, weights: Mapping[K, int], rounding_offset: int) -> dict[K, int]:
    """Split `total` into integers that are proportional to `weights` and sum to `total`.

    The rounding is unbiased if `rounding_offset` is random.
    """
    weight_sum = sum(weights.values())
    parts = {}
    remainder = rounding_offset % weight_sum
    for key, weight in weights.items():
        parts[key], remainder = divmod(remainder + total * weight, weight_sum)
    return parts
