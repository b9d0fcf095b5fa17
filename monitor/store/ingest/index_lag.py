"""Audit measurements of index lag: the delay before a provider's search returns a new post.

A late post is one that an audit found and the original poll did not.
"""

from dataclasses import dataclass

from sqlalchemy import Connection

from monitor.config.settings import ProviderSettings, Settings
from monitor.store.state.providers import ProviderValue, get_active_provider


@dataclass(frozen=True)
class LagState:
    audited_post_count: int = 0  # since the first start
    late_post_count: int = 0  # of the audited posts
    widened_allowance: int = 0  # seconds, or 0 if the configured lag is sufficient
    rescan_age: int = 0  # every window is rescanned at this age in seconds; 0 disables rescans
    exceeds_rescan_age: bool = False  # whether posts are indexed after the last rescan
    pending_late_count: int = 0  # late posts in samples that have not caused an adjustment yet
    consecutive_on_time_count: int = 0  # of sampled posts
    trusted_until: int = 0  # a late post does not invalidate ranges before this time
    next_trusted_until: int = 0  # replaces `trusted_until` after enough on-time posts
    rescanned_post_count: int = 0  # since rescans were last evaluated
    late_rescanned_count: int = 0

    def get_allowance(self, provider: ProviderSettings) -> int:
        return max(provider.index_lag, min(self.widened_allowance, provider.max_index_lag))


LAG_STATE = ProviderValue("lag_state", LagState, LagState())


def get_lag_allowance(connection: Connection, settings: Settings) -> int:
    """Return the age in seconds at which a poll assumes that a post is indexed."""
    provider = get_active_provider(connection, settings)
    return LAG_STATE.read(connection, provider.name).get_allowance(provider)
