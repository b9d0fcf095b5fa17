"""HTTP for every adapter: rate limiting, deadlines, retries of free failures, and typed errors."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any
lazy from email.utils import parsedate_to_datetime

lazy import httpx
lazy from socksio import SOCKSError
lazy from tenacity import RetryCallState, Retrying, retry_if_exception_type, wait_random_exponential

from monitor import proxies
from monitor.errors import InputError
from monitor.logs import redact_secrets
from monitor.providers.clock import TOLERANCE_SECONDS, ProviderClock
from monitor.providers.errors import ErrorKind, ProviderError
from monitor.providers.json_fields import get_list, get_text
from monitor.providers.rate_limiter import RateLimiter
from monitor.providers.spec import ProviderSpec
from monitor.text import format_one_line
lazy from monitor import telemetry

_MAX_RESPONSE_MB = 8
_MAX_RETRY_AFTER_SECONDS = 300
_MAX_ATTEMPTS = {ErrorKind.RATE_LIMITED: 8, ErrorKind.UNAVAILABLE: 3}  # these failures are free
_MESSAGE_FIELDS = ("msg", "message", "detail", "title")


@dataclass(frozen=True)
class HttpResponse:
    status: int
    headers: Mapping[str, str]
    content: bytes
    body: Any  # the parsed JSON, or None if `content` is not JSON
    served_at: float  # by the provider's clock

    def get_field(self, name: str) -> Any:
        return self.body.get(name) if isinstance(self.body, dict) else None

    @property
    def message(self) -> str:
        """The provider's description of an error, without secrets."""
        causes = [get_text(error, "message") for error in get_list(self.body, "errors")]
        message = next(filter(None, [*causes, *map(self.get_field, _MESSAGE_FIELDS)]), "")
        return format_one_line(redact_secrets(str(message)), 200)

    @property
    def retry_after_seconds(self) -> int:
        seconds = self.headers.get("retry-after", "")
        return min(int(seconds), _MAX_RETRY_AFTER_SECONDS) if seconds.isdecimal() else 0


class HttpClient:
    def __init__(
        self,
        spec: ProviderSpec,
        base_url: str,
        key: str,
        classify_error: Callable[[HttpResponse], ErrorKind | None],
        clock: ProviderClock,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        headers = {spec.auth_header: spec.auth_prefix + key, "accept": "application/json"}
        headers |= spec.extra_headers
        try:
            self._client = httpx.Client(
                headers=headers, timeout=spec.timeout_seconds, transport=transport
            )
        except httpx.InvalidURL, ValueError:  # the message can quote part of a password
            raise InputError(f"a proxy setting is wrong. {proxies.PROXY_FORMAT_HELP}.") from None
        self._base_url = base_url.rstrip("/")
        self._spec = spec
        self._classify_error = classify_error
        self._clock = clock
        for outcome in ("ok", *ErrorKind):  # a series that starts at zero shows its first event
            telemetry.REQUESTS.labels(spec.name, outcome)
        self.rate_limiter = RateLimiter(clock, spec.max_requests_per_second)
        self._endpoint_limiters = {
            path: RateLimiter(clock, *limit) for path, limit in spec.rate_limits.items()
        }
        self._retrying = Retrying(
            retry=retry_if_exception_type(ProviderError),
            stop=self._should_stop_retrying,
            wait=wait_random_exponential(0.2, max=2),
            sleep=clock.sleep,
            reraise=True,
        )
        self._server_time_offset = -math.inf  # from the monotonic clock

    def estimate_server_time(self) -> float:
        """Return a time that the provider's clock has reached, even with a tolerated skew."""
        return max(
            self._clock.monotonic() + self._server_time_offset,
            self._clock.now() - TOLERANCE_SECONDS,
        )

    def send_request(
        self, path: str, params: Mapping[str, str | int] | None = None, *, body: object = None
    ) -> HttpResponse:
        """GET `path`, or POST `body` to it, and return the successful response.

        Only free failures are retried, so one reservation covers every attempt.
        """
        method = "GET" if body is None else "POST"
        url = httpx.URL(self._base_url + path, params=params)
        request = self._client.build_request(method, url, json=body)
        rate_limiter = self._endpoint_limiters.get(path, self.rate_limiter)
        return self._retrying(self._try_request, request, rate_limiter, expects_json=True)

    def transfer_file(self, url: str, content: bytes | None = None) -> bytes:
        """PUT `content` to a `url` that the provider issued, or GET it, and return the body.

        The key is sent only if `url` has the origin of the API. Any other URL is pre-signed.
        """
        method = "GET" if content is None else "PUT"
        headers = {"accept": "*/*"} if content is None else {"content-type": "text/plain"}
        try:
            request = self._client.build_request(method, url, content=content, headers=headers)
        except httpx.InvalidURL:
            raise ProviderError(self._spec, ErrorKind.INVALID_RESPONSE, "a malformed URL") from None
        base_url = httpx.URL(self._base_url)
        if (request.url.scheme, request.url.netloc) != (base_url.scheme, base_url.netloc):
            del request.headers[self._spec.auth_header]
        response = self._retrying(self._try_request, request, self.rate_limiter, expects_json=False)
        return response.content

    def _should_stop_retrying(self, state: RetryCallState) -> bool:
        error = state.outcome.exception() if state.outcome else None
        max_attempts = _MAX_ATTEMPTS.get(error.kind, 1) if isinstance(error, ProviderError) else 1
        return self._clock.stop_event.is_set() or state.attempt_number >= max_attempts

    def _try_request(
        self, request: httpx.Request, rate_limiter: RateLimiter, *, expects_json: bool
    ) -> HttpResponse:
        spacing = rate_limiter.wait_for_slot()
        if self._clock.stop_event.is_set():
            raise ProviderError(self._spec, ErrorKind.UNAVAILABLE, "tweetwatch is stopping")
        sent_at = self._clock.monotonic()
        try:
            response = self._read_response(request)
            if response.status in (200, 400):  # a wrong clock can be the cause of a 400
                self._sync_clock(response, sent_at)
            self._raise_for_error(response, rate_limiter, spacing)
            if expects_json and not isinstance(response.body, dict | list):
                detail = "the reply is not a JSON object"
                raise ProviderError(self._spec, ErrorKind.UNANSWERED, detail)
        except ProviderError as error:
            telemetry.REQUESTS.labels(self._spec.name, error.kind).inc()
            raise
        rate_limiter.record_success()
        telemetry.REQUESTS.labels(self._spec.name, "ok").inc()
        return response

    def _sync_clock(self, response: HttpResponse, sent_at: float) -> None:
        received_at = self._clock.monotonic()
        self._clock.sync_with_response(response.served_at, round_trip_seconds=received_at - sent_at)
        self._server_time_offset = response.served_at - received_at

    def _raise_for_error(
        self, response: HttpResponse, rate_limiter: RateLimiter, spacing: float
    ) -> None:
        remaining_count = response.headers.get("x-rate-limit-remaining", "")
        reset_at = response.headers.get("x-rate-limit-reset", "")
        if remaining_count.isdecimal() and reset_at.isdecimal():
            rate_limiter.record_quota(int(remaining_count), int(reset_at) + 1 - response.served_at)
        kind = self._classify_error(response)
        if kind is ErrorKind.RATE_LIMITED:
            rate_limiter.record_rejection(spacing, response.retry_after_seconds)
        elif kind is ErrorKind.UNAVAILABLE:
            rate_limiter.pause_requests(response.retry_after_seconds)
        if kind:
            detail = f"HTTP {response.status}: {response.message}".removesuffix(": ")
            raise ProviderError(self._spec, kind, detail, response.status)

    def _read_response(self, request: httpx.Request) -> HttpResponse:
        started_at = self._clock.monotonic()
        content = bytearray()
        try:
            response = self._client.send(request, stream=True)
            try:
                for chunk in response.iter_bytes():
                    content += chunk
                    self._check_limits(len(content), self._clock.monotonic() - started_at)
            finally:
                response.close()
        except SOCKSError as error:  # httpx does not wrap this exception
            detail = f"the SOCKS proxy failed: {error}"
            raise ProviderError(self._spec, ErrorKind.UNAVAILABLE, detail) from None
        except httpx.HTTPError as error:
            unsent = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError)
            kind = ErrorKind.UNAVAILABLE if isinstance(error, unsent) else ErrorKind.UNANSWERED
            detail = redact_secrets(f"{type(error).__name__}: {error}")
            raise ProviderError(self._spec, kind, detail) from None
        telemetry.REQUEST_LATENCY.observe(self._clock.monotonic() - started_at)
        return HttpResponse(
            status=response.status_code,
            headers=response.headers,
            content=bytes(content),
            body=_parse_json(content),
            served_at=_parse_date(response.headers.get("date", ""))
            or self._clock.system_clock.now(),
        )

    def _check_limits(self, byte_count: int, seconds: float) -> None:
        """Raise if the response is too large or too slow. httpx limits only each single read."""
        deadline_seconds = 2 * self._spec.timeout_seconds
        if byte_count > _MAX_RESPONSE_MB * 2**20:
            detail = f"the reply passed the limit of {_MAX_RESPONSE_MB} MB"
            raise ProviderError(self._spec, ErrorKind.UNANSWERED, detail)
        if seconds > deadline_seconds:
            detail = f"the reply took over {deadline_seconds} s"
            raise ProviderError(self._spec, ErrorKind.UNANSWERED, detail)


def _parse_json(content: bytearray) -> Any:
    try:
        return json.loads(content)
    except ValueError, RecursionError:
        return None


def _parse_date(header: str) -> float | None:
    try:
        return parsedate_to_datetime(header).timestamp()
    except ValueError:
        return None
