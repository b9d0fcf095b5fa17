"""Selects the sources and searches whose past results audits may read again."""

from collections.abc import Iterator

from monitor.collect.range_reader import RangeReader
from monitor.collect.search import Search
from monitor.store.db.database import Connection
from monitor.store.ingest import plan, sources
from monitor.store.ingest.audit_state import BATCHING_STATE
from monitor.store.ingest.source import Source
from monitor.store.state import failures, providers
from monitor.store.state.failures import FailureSubject


def list_auditable_sources(reader: RangeReader, connection: Connection) -> list[Source]:
    """Return the sources whose polls succeed, and whose watch has spare budget."""
    throttles = plan.get_throttle_policies(connection)
    failing_searches = failures.list_failures(connection, FailureSubject.SEARCH)
    return [
        source
        for source in sources.load_sources(connection, reader.settings, reader.get_time())
        if source.checked_at
        and not (failing_searches and source.failure_key in failing_searches)
        and (source.watch.name not in throttles or throttles[source.watch.name].has_spare_budget)
    ]


def iter_auditable_searches(
    reader: RangeReader, connection: Connection
) -> Iterator[tuple[Search, float]]:
    """Yield each planned search whose sources are all auditable, with its polling interval.

    A search that waits for a read age is omitted, since posts start to match it late.
    """
    limits = BATCHING_STATE.read(connection).limits
    price = providers.get_active_price(connection, reader.settings)
    sources_by_key = {source.key: source for source in list_auditable_sources(reader, connection)}
    for planned in plan.list_searches(connection):
        search_sources = tuple(
            sources_by_key[key] for key in planned.sources if key in sources_by_key
        )
        if len(search_sources) == len(planned.sources) and not any(
            source.watch.waits_for_read_age(price) for source in search_sources
        ):
            yield Search(search_sources, limits), planned.interval
