"""The gateway for all paid provider requests. It reserves each cost first, and then settles it."""

import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from copy import copy
from dataclasses import replace
from typing import NamedTuple

from monitor import telemetry
from monitor.clock import Clock
from monitor.config.loader import Config
from monitor.config.settings import ProviderSettings, Settings
from monitor.errors import TweetwatchError
from monitor.logs import redact_secrets
from monitor.providers.base import (
    PAGE_SIZE,
    Page,
    Profile,
    Provider,
    SearchRequest,
    get_min_reservation,
)
from monitor.providers.clock import ProviderClock
from monitor.providers.errors import ErrorKind, ProviderError
from monitor.providers.price import Price
from monitor.query.syntax import SearchKind
from monitor.spend import author_cache, pricing
from monitor.spend.budgets import describe_cap
from monitor.spend.ledger import Charges, Ledger, Payers, Reservation
from monitor.spend.money import MICROS_PER_CREDIT, Purpose
from monitor.store.archive import post_store
from monitor.store.db.database import Connection, Database, DBAPIError, describe_error
from monitor.store.state import authors, invalid_responses, providers
from monitor.store.state.invalid_responses import InvalidResponse
from monitor.text import replace_unstorable
from monitor.times import MINUTE, TimeRange

_UNMATCHABLE_NAME = "zq0zq1zq2"
_UNKNOWN_COST_KINDS = (ErrorKind.UNANSWERED, ErrorKind.INVALID_RESPONSE)


class PostPurchase(NamedTuple):
    """The purpose and the paying watches of one fetched post."""

    post_id: int
    purpose: Purpose
    payers: Payers  # empty until the post is attributed


PageWriter = Callable[[Connection, Page], Collection[PostPurchase]]  # stores a page's posts


class PageNotStoredError(TweetwatchError):
    """A page was fetched and its cost booked, but the database rejected its posts."""


class _ReservedCall(NamedTuple):
    """A request whose worst-case cost has been reserved."""

    provider: ProviderSettings
    price: Price
    reservation: Reservation
    payers: Payers
    purpose: Purpose


class MeteredClient:
    """Sends each request to the active provider, unless it is pinned to another."""

    def __init__(
        self, clients: Mapping[str, Provider], database: Database, settings: Settings, clock: Clock
    ) -> None:
        self.clients = clients
        self._database = database
        self._settings = settings
        self._clock = clock
        self._ledger = Ledger(database, settings, clock.now)
        self._pinned_name = ""
        self._exclusive_lock = threading.RLock()
        self._searches_in_flight: list[object] = []  # in the order in which they were sent

    @classmethod
    def from_config(cls, config: Config, database: Database, clock: Clock) -> MeteredClient:
        provider_clock = ProviderClock(clock)
        return cls(
            config.create_providers(provider_clock), database, config.settings, provider_clock
        )

    def pin_provider(self, name: str) -> MeteredClient:
        """Return a client that sends every request to the provider `name`."""
        pinned = copy(self)
        pinned._pinned_name = name
        return pinned

    @contextmanager
    def block_other_threads(self) -> Iterator[None]:
        """Delay the paid requests of other threads, so that they do not change the balance."""
        with self._exclusive_lock:
            yield

    def serialize_requests(self, provider_name: str = "") -> AbstractContextManager[object]:
        """Return a context in which a serial provider has no other thread's request in flight."""
        is_serial = self.get_provider(provider_name).spec.is_serial
        return self._exclusive_lock if is_serial else nullcontext()

    def get_provider(self, name: str = "") -> ProviderSettings:
        """Return the provider `name`, or by default the one that receives the next request."""
        if not self._settings.provider.fallback:
            return self._settings.provider
        with self._database.read() as connection:
            return self._select_provider(connection, name)

    def get_price(self) -> Price:
        with self._database.read() as connection:
            return providers.get_price(connection, self._select_provider(connection, ""))

    def search_posts(
        self,
        request: SearchRequest,
        payers: Payers,
        purpose: Purpose,
        *,
        validate_page: Callable[[Page], None] | None = None,
        write_page: PageWriter | None = None,
        max_post_count: int = PAGE_SIZE,
        allows_invalid_items: bool = False,
    ) -> Page:
        """Fetch one page. `write_page` stores its posts in the transaction that books its cost.

        If `validate_page` raises, the cost is booked and nothing is stored.
        """
        with self.serialize_requests(_get_issuer(request)):
            call, page = self._fetch_page(request, payers, purpose, max_post_count)
            try:
                if validate_page:
                    validate_page(page)
            except TweetwatchError:
                with self._database.write() as tx:
                    self._book_page(tx, call, page, ())
                raise
            try:
                with self._database.write() as tx:
                    purchases = write_page(tx, page) if write_page else ()
                    page = self._book_page(tx, call, page, purchases)
            except DBAPIError as error:
                with self._database.write() as tx:
                    self._book_page(tx, call, page, ())
                raise PageNotStoredError(
                    f"The database will not store the posts: {describe_error(error)}."
                ) from None
        if allows_invalid_items and not page.invalid_field:
            return page
        return _require_usable(call, page)

    def search_for_attribution(self, post_id: int, request: SearchRequest, payers: Payers) -> Page:
        """Fetch a page that helps to attribute `post_id`.

        The cost is reserved against `payers`, and deferred until the post's owners are known.
        """
        with self.serialize_requests(_get_issuer(request)):
            call, page = self._fetch_page(request, payers, Purpose.ATTRIBUTION, PAGE_SIZE)
            with self._database.write() as tx:
                page = self._record_page(tx, call, page)
                self._ledger.settle_reservation(tx, call.reservation, {})
                cost = page.credits * MICROS_PER_CREDIT
                self._ledger.defer_cost(tx, call.reservation, post_id, Purpose.ATTRIBUTION, cost)
        return _require_usable(call, page)

    def bill_owners(self, tx: Connection, post_id: int, owners: Payers) -> None:
        self._ledger.bill_deferred(tx, post_id, owners)

    def refresh_engagement(self, post_ids: list[int], payers: Payers) -> Page:
        """Fetch and store the current engagement counts of `post_ids`, and mark deleted posts."""
        call = self._reserve_call(
            lambda price: price.get_page_credits(len(post_ids)), payers, Purpose.RESEARCH
        )
        page = self._send_call(call, lambda client: client.fetch_posts(post_ids))
        with self._database.write() as tx:
            page = replace(page, posts=author_cache.apply_known_authors(tx, page.posts))
            post_store.update_engagement(tx, page.posts)
            post_store.mark_deleted(tx, page.find_deleted_ids(post_ids))
            page = self._book_page(tx, call, page, ())
        return _require_usable(call, page)

    def fetch_profile(self, handle: str, payers: Payers, purpose: Purpose) -> Profile | None:
        call = self._reserve_call(lambda price: price.credits_per_profile, payers, purpose)
        profile = self._send_call(call, lambda client: client.fetch_profile(handle))
        is_billed = profile or call.price.bills_failed_requests
        self._settle_call(call, call.reservation.charges if is_billed else {})
        return profile

    def count_posts(self, request: SearchRequest, payers: Payers) -> dict[int, int]:
        """Return the number of matches of `request` in each minute."""
        call = self._reserve_call(lambda price: price.credits_per_count, payers, Purpose.COUNTS)
        counts = self._send_call(call, lambda client: client.count_posts(request))
        self._settle_call(call, call.reservation.charges)
        return counts

    def send_probe(
        self, time_range: TimeRange | None = None, kind: SearchKind = SearchKind.KEYWORD
    ) -> Page:
        """Send a query that nothing can match. Raises ProviderError unless the result is empty."""
        until = int(self._clock.now()) - MINUTE
        time_range = time_range or TimeRange(until - 15 * MINUTE, until)
        operator = "" if kind is SearchKind.KEYWORD else "from:"
        request = SearchRequest(f"({operator}{_UNMATCHABLE_NAME})", time_range, page_size=1)
        page = self.search_posts(request, {}, Purpose.EMPTY, max_post_count=1)
        if any(time_range.contains(post.created_at) for post in page.posts):
            spec = self.clients[page.provider].spec
            raise ProviderError(spec, ErrorKind.QUERY_IGNORED, "it returns unrelated posts")
        return page

    def _select_provider(self, connection: Connection, name: str) -> ProviderSettings:
        provider = self._settings.providers.get(name or self._pinned_name)
        return provider or providers.get_active_provider(connection, self._settings)

    def _get_available_provider(
        self, connection: Connection, name: str = ""
    ) -> tuple[ProviderSettings, Price]:
        """Return the provider of the next request and its price, unless its own cap is reached."""
        provider = self._select_provider(connection, name)
        price = providers.get_price(connection, provider)
        # A full page must fit, or probes would succeed while every poll exceeds the cap.
        page_cost = get_min_reservation(price) * MICROS_PER_CREDIT
        if cap := self._ledger.find_exhausted_cap(connection, provider.name, page_cost):
            raise ProviderError(provider.spec, ErrorKind.CAP_REACHED, describe_cap(cap))
        return provider, price

    def _reserve_call(
        self, get_max_credits: Callable[[Price], int], payers: Payers, purpose: Purpose
    ) -> _ReservedCall:
        with self._exclusive_lock, self._database.write() as tx:
            provider, price = self._get_available_provider(tx)
            amount = get_max_credits(price) * MICROS_PER_CREDIT
            reservation = self._ledger.reserve_cost(tx, amount, payers, purpose, provider.name)
        return _ReservedCall(provider, price, reservation, payers, purpose)

    def _send_call[T](self, call: _ReservedCall, send: Callable[[Provider], T]) -> T:
        """Return the result of `send`. A request of unknown cost keeps its reservation."""
        try:
            return send(self.clients[call.provider.name])
        except ProviderError as error:
            if error.kind is ErrorKind.BAD_REQUEST and call.price.bills_failed_requests:
                self._settle_call(call, self._split_overhead(call, call.price.minimum_credits))
            elif error.kind not in _UNKNOWN_COST_KINDS:
                self._settle_call(call, {})
            raise

    def _settle_call(self, call: _ReservedCall, charges: Charges) -> None:
        with self._database.write() as tx:
            self._ledger.settle_reservation(tx, call.reservation, charges)

    def _fetch_page(
        self, request: SearchRequest, payers: Payers, purpose: Purpose, max_post_count: int
    ) -> tuple[_ReservedCall, Page]:
        with self._exclusive_lock, self._database.write() as tx:
            provider, price = self._get_available_provider(tx, _get_issuer(request))
            with_authors = bool(price.credits_per_author) and self._needs_authors(payers, purpose)
            if price.min_page_size:  # near a cap, a smaller page may still fit
                headroom = self._ledger.get_headroom(tx, payers, provider.name)
                post_credits = price.get_new_post_credits(with_authors)
                affordable_count = headroom // (post_credits * MICROS_PER_CREDIT)
                max_post_count = min(request.page_size, max(affordable_count, price.min_page_size))
                request = replace(request, page_size=max_post_count)
            max_credits = price.get_max_credits(max_post_count, with_authors=with_authors)
            amount = max_credits * MICROS_PER_CREDIT
            reservation = self._ledger.reserve_cost(tx, amount, payers, purpose, provider.name)
        call = _ReservedCall(provider, price, reservation, payers, purpose)
        try:
            page = self._send_search(call, request)
        except ProviderError as error:
            if error.kind is ErrorKind.UNANSWERED and with_authors:  # no author was requested
                credits = price.get_max_credits(max_post_count, with_authors=False)
                charges = self._ledger.split_cost(credits * MICROS_PER_CREDIT, payers, purpose)
                with self._database.write() as tx:
                    self._ledger.settle_reservation(tx, call.reservation, {}, charges)
            raise
        telemetry.SEARCHES.labels("posts" if page.item_count else "empty").inc()
        if price.credits_per_author:
            page = self._add_authors(call, page, max_post_count if with_authors else 0)
        return call, page

    def _send_search(self, call: _ReservedCall, request: SearchRequest) -> Page:
        token = object()
        self._searches_in_flight.append(token)
        try:
            page = self._send_call(call, lambda client: client.search_posts(request))
            overtaken_count = self._searches_in_flight.index(token)
        finally:
            self._searches_in_flight.remove(token)
        return replace(page, overtaken_count=overtaken_count) if overtaken_count else page

    def _needs_authors(self, payers: Payers, purpose: Purpose) -> bool:
        watches = [self._settings.watches[name] for name in payers]
        is_stored = purpose is not Purpose.ATTRIBUTION
        return is_stored and (not watches or any(watch.needs_authors for watch in watches))

    def _add_authors(self, call: _ReservedCall, page: Page, max_lookup_count: int) -> Page:
        """Return `page` with its known authors, and up to `max_lookup_count` that are fetched.

        If the lookup fails, the page is booked and discarded. Reading it again is free.
        """
        with self._database.read() as connection:
            posts = author_cache.apply_known_authors(connection, page.posts)
        post_ids = {post.author_id: post.id for post in posts if post.author_id and not post.author}
        fetched_authors = []
        if author_ids := list(post_ids)[:max_lookup_count]:
            try:
                fetched_authors = self.clients[call.provider.name].fetch_authors(author_ids)
            except ProviderError as error:
                with self._database.write() as tx:
                    self._book_page(tx, call, page, ())
                    if error.kind in _UNKNOWN_COST_KINDS:
                        credits = len(author_ids) * call.price.credits_per_author
                        charges = self._split_overhead(call, credits)
                        self._ledger.book_unconfirmed(tx, call.reservation, charges)
                raise
            with self._database.write() as tx:
                authors.save_authors(tx, fetched_authors, int(self._clock.now()))
        return replace(
            page,
            posts=author_cache.apply_authors(posts, fetched_authors),
            credits_by_post={
                post_ids[author.id]: call.price.credits_per_author
                for author in fetched_authors
                if author.id in post_ids
            },
        )

    def _record_page(self, tx: Connection, call: _ReservedCall, page: Page) -> Page:
        """Store `page` if it is invalid, and return it with its final cost."""
        if page.schema_error:
            response = InvalidResponse(page.provider, int(self._clock.now()), page.schema_error)
            body = replace_unstorable(redact_secrets(page.body.decode(errors="replace")))
            invalid_responses.insert_response(tx, response, body)
        return pricing.record_page_cost(tx, call.provider, call.price, page)

    def _book_page(
        self, tx: Connection, call: _ReservedCall, page: Page, purchases: Collection[PostPurchase]
    ) -> Page:
        """Charge each post to its owners, and the rest of the cost to all payers."""
        page = self._record_page(tx, call, page)
        if page.invalid_field and not (page.item_count or page.is_cost_reported):
            return page  # the cost is unknown, so the reservation stays booked
        mean_credits = min(call.price.credits_per_post, page.credits // max(1, page.item_count))
        # A page can list a post twice, and one with free repeats pays for it once.
        unassigned_credits = dict(page.credits_by_post or {})
        overhead_credits = page.credits
        charges: Counter[tuple[str, Purpose]] = Counter()
        for purchase in purchases:
            post_credits = (
                mean_credits
                if page.credits_by_post is None
                else unassigned_credits.pop(purchase.post_id, 0)
            )
            overhead_credits -= post_credits
            post_cost = post_credits * MICROS_PER_CREDIT
            if purchase.payers:
                charges.update(
                    self._ledger.split_cost(post_cost, purchase.payers, purchase.purpose)
                )
            else:
                self._ledger.defer_cost(
                    tx, call.reservation, purchase.post_id, purchase.purpose, post_cost
                )
        charges.update(self._split_overhead(call, overhead_credits))
        self._ledger.settle_reservation(tx, call.reservation, charges)
        return page

    def _split_overhead(self, call: _ReservedCall, credits: int) -> Counter[tuple[str, Purpose]]:
        """Split `credits` that paid for no stored post among the payers of `call`."""
        purpose = Purpose.EMPTY if call.purpose is Purpose.NEW else call.purpose
        return self._ledger.split_cost(credits * MICROS_PER_CREDIT, call.payers, purpose)


def _get_issuer(request: SearchRequest) -> str:
    """Return the provider that must serve `request`, or an empty string if any can."""
    return request.page_token.provider if request.page_token else ""


def _require_usable(call: _ReservedCall, page: Page) -> Page:
    if not page.is_usable:
        detail = f"the field {page.schema_error!r} is missing or malformed"
        raise ProviderError(call.provider.spec, ErrorKind.INVALID_RESPONSE, detail)
    return page
