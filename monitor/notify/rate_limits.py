"""Each service's default rate limits, and when a limit permits the next message."""

import math
from collections.abc import Sequence
from typing import Any

from monitor.config.apprise_services import ON_CALL_SERVICES, get_class_name
from monitor.config.fields import RateLimit
from monitor.notify.recipients import Recipient
from monitor.times import DAY, MINUTE

type RateLimits = tuple[RateLimit, ...]

_RESERVED_FRACTION = 0.2  # of each limit, for urgent notices
_BURST_FRACTION = 0.25  # of the rest, which is sent without spacing

_ONE_PER_SECOND = (RateLimit(1, 1),)
_TELEGRAM_GROUP_LIMITS = (*_ONE_PER_SECOND, RateLimit(20, MINUTE))
_NTFY_SH_LIMITS = (RateLimit(60, 5 * MINUTE), RateLimit(250, DAY))
_ON_CALL_LIMITS = (RateLimit(120, MINUTE),)
_OTHER_LIMITS = (RateLimit(30, 5 * MINUTE),)  # such as email and SMS, which a backlog would flood
_LIMITS_BY_CLASS: dict[str, RateLimits] = {
    "NotifyDiscord": (RateLimit(5, 2), RateLimit(30, MINUTE)),
    "NotifyForm": (),
    "NotifyGoogleChat": _ONE_PER_SECOND,
    "NotifyJSON": (),
    "NotifyMatrix": _ONE_PER_SECOND,
    "NotifyMattermost": _ONE_PER_SECOND,
    "NotifyNtfy": _ONE_PER_SECOND,
    "NotifyRocketChat": _ONE_PER_SECOND,
    "NotifySlack": _ONE_PER_SECOND,
    "NotifyTelegram": _ONE_PER_SECOND,
    "NotifyWorkflows": (RateLimit(25, 5 * MINUTE),),  # Teams
    "NotifyXML": (),
    "NotifyZulip": _ONE_PER_SECOND,
}


def get_default_limits(service: Any, recipient: Recipient) -> RateLimits:
    class_name = get_class_name(service)
    if is_ntfy_sh(service):
        return _NTFY_SH_LIMITS
    if class_name == "NotifyTelegram":
        # A private chat has a positive id. A group or channel has a negative id or a name.
        targets = recipient.attributes.get("targets", service.targets)
        if any(not str(chat_id).isdecimal() for chat_id, _ in targets):
            return _TELEGRAM_GROUP_LIMITS
    if class_name in ON_CALL_SERVICES:
        return _ON_CALL_LIMITS
    return _LIMITS_BY_CLASS.get(class_name, _OTHER_LIMITS)


def is_ntfy_sh(service: Any) -> bool:
    return get_class_name(service) == "NotifyNtfy" and (
        service.mode == "cloud" or service.host == "ntfy.sh"
    )


def get_next_send_time(limits: RateLimits, sent_at: Sequence[float], *, is_urgent: bool) -> float:
    """Return the earliest time for another message after those at `sent_at`, oldest first."""
    get_time = _get_sliding_window_time if is_urgent else _get_token_bucket_time
    return max((get_time(limit, sent_at) for limit in limits), default=0)


def _get_sliding_window_time(limit: RateLimit, sent_at: Sequence[float]) -> float:
    """Return when the sliding window of `limit` permits a message."""
    if len(sent_at) < limit.message_count:
        return 0
    return sent_at[-limit.message_count] + limit.window_seconds


def _get_token_bucket_time(limit: RateLimit, sent_at: Sequence[float]) -> float:
    """Return when a token bucket that never uses the reserved part of `limit` has a token.

    The even refill keeps a busy hour from using up the limit of a whole day.
    """
    quota = max(1, limit.message_count - math.ceil(limit.message_count * _RESERVED_FRACTION))
    burst = max(1, int(quota * _BURST_FRACTION))
    spacing = limit.window_seconds / (quota - burst + 1)
    return max(
        (
            timestamp + (count + 1 - burst) * spacing
            for count, timestamp in enumerate(reversed(sent_at[-quota:]), start=1)
            if count >= burst
        ),
        default=0,
    )
