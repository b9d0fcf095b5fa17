"""Decides when the threshold summary of a watch is due."""

from enum import IntEnum

from monitor.config.settings import Summary
from monitor.store.pipeline.watch_store import SummaryCheckpoint
from monitor.times import HOUR

_MAX_SPACING_SECONDS = 4 * HOUR
_SPACING_MULTIPLIER = 4


class Trigger(IntEnum):
    """The reason that a summary is due, in order of priority."""

    ALERT = 1  # a spike alert or a new topic
    THRESHOLD = 2


def get_trigger(
    settings: Summary,
    checkpoint: SummaryCheckpoint,
    *,
    post_count: int,
    alerted_at: int,
    now: int,
) -> Trigger | None:
    """Return why a summary is due after `checkpoint`, or None.

    `alerted_at` is the time of the watch's latest ongoing spike alert or topic, or 0.
    """
    if post_count >= settings.threshold:
        if alerted_at > checkpoint.alerted_at:
            return Trigger.ALERT
        if now - checkpoint.created_at >= _get_spacing(settings, checkpoint):
            return Trigger.THRESHOLD
    return None


def get_next_spacing(
    settings: Summary, checkpoint: SummaryCheckpoint, trigger: Trigger, now: int
) -> int:
    """Return the minimum seconds until the next summary.

    The spacing grows while summaries are consecutive. A pause or an alert resets it.
    """
    spacing = _get_spacing(settings, checkpoint)
    is_consecutive = trigger is Trigger.THRESHOLD and now - checkpoint.created_at <= 2 * spacing
    if not is_consecutive:
        return settings.min_spacing
    return min(_SPACING_MULTIPLIER * spacing, get_max_spacing(settings))


def get_max_spacing(settings: Summary) -> int:
    """Return the upper limit of the spacing. It does not grow if `min_spacing` is configured."""
    is_configured = "min_spacing" in settings.model_fields_set
    return settings.min_spacing if is_configured else _MAX_SPACING_SECONDS


def _get_spacing(settings: Summary, checkpoint: SummaryCheckpoint) -> int:
    """Return the stored spacing, clamped to the limits of the current config."""
    return min(max(checkpoint.interval_seconds, settings.min_spacing), get_max_spacing(settings))
