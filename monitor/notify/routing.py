"""Determines the destinations of a notice."""

from typing import get_args

from monitor.config.settings import Destination, NoticeKind, Settings
from monitor.notify.notice import Notice

_OPERATOR_KINDS = {"budget", "problem"}
_PAGING_KINDS = {"spike", "problem"}


def route_notice(settings: Settings, notice: Notice) -> list[str]:
    """Return the names of the destinations for a new `notice`."""
    explicit_names = _get_explicit_destinations(settings, notice)
    return [
        name
        for name, destination in settings.notify.items()
        if (explicit_names is None or name in explicit_names) and is_allowed(destination, notice)
    ]


def is_allowed(destination: Destination, notice: Notice) -> bool:
    """Return whether `destination` may receive `notice`.

    Checked again at delivery, since the config can change while a notice is pending.
    """
    if destination.client is not None and destination.client != notice.client:
        return False
    if destination.kinds is not None:
        return notice.kind in destination.kinds
    kinds = set(get_args(NoticeKind))
    if destination.client is not None:
        kinds -= _OPERATOR_KINDS
    # A per-post alert pages only if it names the on-call service explicitly.
    is_explicit_page = notice.kind == "posts" and notice.destinations is not None
    if destination.is_on_call_service and not is_explicit_page:
        kinds &= _PAGING_KINDS
    return notice.kind in kinds


def is_paging_destination(destination: Destination) -> bool:
    """Return whether `destination` is an on-call service, or accepts only _PAGING_KINDS."""
    if destination.is_on_call_service:
        return True
    return destination.kinds is not None and set(destination.kinds) <= _PAGING_KINDS


def _get_explicit_destinations(settings: Settings, notice: Notice) -> tuple[str, ...] | None:
    """Return the destinations named by `notice` or its watch, or None if unrestricted."""
    if notice.destinations is not None:
        return notice.destinations
    watch = settings.watches.get(notice.watch)
    if watch is None or notice.kind in _OPERATOR_KINDS:
        return None
    return watch.notify
