"""The definition of a health rule."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from monitor.config.settings import Settings
from monitor.store.db.database import Connection
from monitor.store.state.problems import Problem
from monitor.times import MINUTE

ALERT_DELAY_SECONDS = 5 * MINUTE  # a possibly transient failure is not announced sooner


@dataclass(frozen=True)
class HealthRule:
    name: str
    # Returns all problems of this rule that exist at the given Unix time.
    find_problems: Callable[[Connection, Settings, int], Iterable[Problem]]
    # Set if a provider outage would trigger the rule. It is then not evaluated during one.
    is_suppressed_in_outage: bool = False
    # A changed title is always announced. If this is set, so is a changed detail.
    should_announce_detail_change: bool = False
