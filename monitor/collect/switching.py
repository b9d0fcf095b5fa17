"""Changes the active provider.

Post ids are X's own, and no cursor passes the last returned post, so cursors remain valid.
"""

import structlog

from monitor.config.settings import Settings
from monitor.store.db.database import Connection
from monitor.store.ingest import plan
from monitor.store.state import failures
from monitor.store.state.failures import BILLED_SUBJECTS, FailureSubject
from monitor.store.state.providers import SELECTION, ProviderSelection, hash_providers
from monitor.times import HOUR

log = structlog.get_logger()

_STABLE_AFTER_SECONDS = 2 * HOUR


def apply_provider_config(tx: Connection, settings: Settings, now: int) -> None:
    """Select the primary provider if the config's provider list has changed."""
    if SELECTION.read(tx).config_hash != hash_providers(settings):
        failures.clear_failures(tx, failures.list_failures(tx, FailureSubject.STANDBY))
        switch_provider(tx, settings, settings.provider.name, now)


def switch_provider(tx: Connection, settings: Settings, name: str, now: int) -> None:
    """Select the provider `name`, and clear the failures that the previous one caused."""
    previous = SELECTION.read(tx)
    if previous.name not in ("", name):
        log.info("switching provider", previous=previous.name, current=name)
    for subject in (FailureSubject.PROVIDER, *BILLED_SUBJECTS):
        failures.clear_failures(tx, failures.list_failures(tx, subject))
    is_unstable = now - previous.selected_at < _STABLE_AFTER_SECONDS
    switch_count = previous.switch_count + 1 if is_unstable else 0
    SELECTION.write(tx, ProviderSelection(name, hash_providers(settings), now, switch_count))
    plan.mark_outdated(tx)
