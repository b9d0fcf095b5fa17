"""Health rules for a provider whose searches succeed but return incomplete or wrong results."""

from collections.abc import Iterator

from monitor.audit.list_validation import get_list_source_keys
from monitor.batching.query_size import DOCUMENTED_LIMIT, BatchLimits
from monitor.collect.search import Search
from monitor.config.settings import Settings
from monitor.health.rule import ALERT_DELAY_SECONDS, HealthRule
from monitor.post import format_post_url
from monitor.providers.websearch import OVERHEAD_TERMS
from monitor.store.db.database import Connection
from monitor.store.ingest import gaps, sources
from monitor.store.ingest.audit_state import AUDIT_TARGETS, BATCHING_STATE, FALLBACK_CHECK, LIVENESS
from monitor.store.ingest.gaps import GapCause
from monitor.store.ingest.index_lag import LAG_STATE
from monitor.store.ingest.source import Source
from monitor.store.state import failures
from monitor.store.state.failures import STALE_INDEX
from monitor.store.state.problems import Problem
from monitor.store.state.providers import get_active_provider
from monitor.text import format_one_line
from monitor.times import HOUR, format_duration, format_timestamp

EMPTY_RESULTS_KEY = "blank"


def _find_empty_results(connection: Connection, settings: Settings, now: int) -> Iterator[Problem]:
    failure = failures.get_persistent_empty_results(connection)
    if failure is None:
        return
    liveness = LIVENESS.read(connection)
    # Without a canary post the probe is a search for a common word, which is weaker evidence.
    alert_delay = ALERT_DELAY_SECONDS if liveness.canary_post else HOUR
    kinds = AUDIT_TARGETS.read(connection).post_rates
    is_failing = any(
        liveness.get_evidence(kind).advanced_at < failure.last_failed_at for kind in kinds
    )
    if is_failing and now - failure.first_failed_at >= alert_delay:
        state = "has no new posts" if failure.cause == STALE_INDEX else "is blank"
        yield Problem(
            EMPTY_RESULTS_KEY,
            f"{get_active_provider(connection, settings).spec.title}'s search {state}",
            f"{failure.error} The fault is the provider's; contact its support if it lasts. "
            "Posts of this time will be read when it works again.",
        )


def _find_complex_queries(
    connection: Connection, settings: Settings, now: int
) -> Iterator[Problem]:
    limit = BATCHING_STATE.read(connection).keywords.measured_limit
    if limit == DOCUMENTED_LIMIT:
        return
    if limit.terms < DOCUMENTED_LIMIT.terms:
        limit_text = f"{limit.terms + 1 - OVERHEAD_TERMS} words, phrases and operators"
    else:
        limit_text = f"about {limit.bytes} bytes, time bounds included"
    for watch in settings.watch:
        if not watch.query:
            continue
        source = Source.create_initial(watch, watch.query, now)
        if Search((source,), BatchLimits(keywords=limit)).is_too_complex:
            yield Problem(
                f"complex:{watch.name}",
                f"the query of {watch.name} is too complex for the provider",
                f"Searches with more than {limit_text} miss posts and give no error. Split it "
                "between watches, each with some of its OR terms and all of its other terms. Keep "
                "this watch's name for one of them, and give the others a lookback.",
                watch=watch.name,
            )


def _find_hidden_posts(connection: Connection, settings: Settings, now: int) -> Iterator[Problem]:
    """Yield a problem if ranges in which a batched search missed posts stay unread for an hour."""
    found_at = BATCHING_STATE.read(connection).fault_found_at
    if not found_at or now - found_at < HOUR:
        return
    unread_gaps = [
        gap
        for gap in gaps.list_refillable_gaps(connection)
        if gap.cause is GapCause.HIDDEN and not gap.empty_read_count
    ]
    if unread_gaps:
        names = format_one_line(", ".join(sorted({gap.watch for gap in unread_gaps})), 300)
        since = format_timestamp(min(gap.since for gap in unread_gaps), settings.timezone)
        yield Problem(
            "hidden",
            "the provider hid posts from batched searches",
            f"Searches have been changed. For {names}, the time since {since} is a gap, which is "
            "read again as the budget allows. Raise the budget to have it sooner.",
        )


def _find_late_indexing(connection: Connection, settings: Settings, now: int) -> Iterator[Problem]:
    lag_state = LAG_STATE.read(connection)
    if lag_state.exceeds_rescan_age:
        yield Problem(
            "late",
            "the provider indexes some posts too late to be read",
            f"They appear over {format_duration(lag_state.rescan_age)} late, so counts are a "
            "little low. For a watch that can wait, set a longer read_age.",
        )


def _find_omitted_posts(connection: Connection, settings: Settings, now: int) -> Iterator[Problem]:
    check = FALLBACK_CHECK.read(connection)
    if check.omitted_post_id and check.standby_name in settings.providers:
        standby = settings.providers[check.standby_name].spec.title
        yield Problem(
            "omitted",
            f"{get_active_provider(connection, settings).spec.title} omits posts",
            f"{standby} returned {format_post_url('', check.omitted_post_id)} for the same query, "
            f"so counts may be too low. If this recurs, make {standby} the primary provider.",
        )


def _find_invalid_lists(connection: Connection, settings: Settings, now: int) -> Iterator[Problem]:
    keys = get_list_source_keys(settings)
    for source in sources.get_sources(connection, settings, keys) if keys else ():
        if source.is_missing:
            name = source.watch.name
            yield Problem(
                f"list:{name}",
                f"the list of {name} does not exist",
                "It returns unrelated posts, so its id is wrong, and polling it has "
                "stopped. Paste the URL of a public list, and remove those posts with "
                f"`tweetwatch forget --watch '{name}'`.",
                watch=name,
            )


RULES = [
    HealthRule(EMPTY_RESULTS_KEY, _find_empty_results),
    HealthRule("complex", _find_complex_queries),
    HealthRule("hidden", _find_hidden_posts, is_suppressed_in_outage=True),
    HealthRule("late", _find_late_indexing),
    HealthRule("omitted", _find_omitted_posts),
    HealthRule("list", _find_invalid_lists),
]
