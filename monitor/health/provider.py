"""Health rules for provider outages, invalid responses and clock skew."""

from collections.abc import Iterator

from monitor.config.settings import Settings
from monitor.health.rule import ALERT_DELAY_SECONDS, HealthRule
from monitor.providers.errors import ErrorKind
from monitor.store.db.database import Connection
from monitor.store.state import failures, invalid_responses, providers, stored_values
from monitor.store.state.failures import OUTAGE, FailureKey, FailureState, FailureSubject
from monitor.store.state.problems import Problem
from monitor.times import HOUR, format_duration

PROVIDER_KEY = "provider"
_INVALID_RESPONSE_TTL_SECONDS = 6 * HOUR  # longer than the retry interval of any failing request


def _find_outage(connection: Connection, settings: Settings, now: int) -> Iterator[Problem]:
    spec = providers.get_active_provider(connection, settings).spec
    outage = failures.get_failure(connection, OUTAGE)
    if outage and _is_reportable(connection, settings, outage, now):
        is_specific = outage.needs_user or outage.cause == ErrorKind.QUERY_IGNORED
        kind = ErrorKind(outage.cause) if is_specific else ErrorKind.UNAVAILABLE
        detail = outage.error
        if kind is not ErrorKind.DISCONTINUED:
            detail += " Posts of this time will be read when it works again."
        yield Problem(PROVIDER_KEY, kind.format_title(spec), detail)
    elif spec is not (primary := settings.provider.spec):
        failure = failures.get_failure(
            connection, FailureKey(FailureSubject.STANDBY, name=primary.name)
        )
        yield Problem(
            PROVIDER_KEY,
            f"{primary.title} is failing, so {spec.title} is in use",
            f"{failure.error if failure else ''} Posts are still collected, and {primary.title} "
            "is used again once it works.".lstrip(),
        )


def _is_reportable(
    connection: Connection, settings: Settings, outage: FailureState, now: int
) -> bool:
    """Whether the outage has lasted, and every other provider has been tried since it began."""
    # The first failure may be specific to one search. The second comes from a probe.
    if outage.count < 2 or outage.cause == ErrorKind.INVALID_RESPONSE:
        return False
    standby_failures = failures.list_failures(connection, FailureSubject.STANDBY).values()
    tried_count = sum(
        failure.last_failed_at >= outage.first_failed_at for failure in standby_failures
    )
    is_immediate = outage.needs_user and tried_count >= len(settings.provider.fallback)
    return is_immediate or now - outage.first_failed_at >= ALERT_DELAY_SECONDS


def _find_invalid_responses(
    connection: Connection, settings: Settings, now: int
) -> Iterator[Problem]:
    response = invalid_responses.get_latest_response(connection)
    spec = providers.get_active_provider(connection, settings).spec
    is_recent = response and now - response.received_at < _INVALID_RESPONSE_TTL_SECONDS
    if response and is_recent and response.provider == spec.name:
        yield Problem(
            "invalid_response",
            ErrorKind.INVALID_RESPONSE.format_title(spec),
            f"The required field {response.field!r} is missing or malformed. The affected time "
            "stays unread, and the response is stored in the table invalid_responses. "
            "If this lasts, upgrade tweetwatch or change provider.",
        )


def _find_clock_skew(connection: Connection, settings: Settings, now: int) -> Iterator[Problem]:
    skew = stored_values.CLOCK_SKEW.read(connection)
    if skew:
        direction = "behind" if skew > 0 else "ahead of"
        yield Problem(
            "clock",
            "this machine's clock is wrong",
            f"It is {format_duration(abs(skew))} {direction} the provider's. "
            "Searches allow for that. Turn on NTP.",
        )


RULES = [
    HealthRule("provider", _find_outage),
    HealthRule("invalid_response", _find_invalid_responses),
    HealthRule("clock", _find_clock_skew, is_suppressed_in_outage=True),
]
