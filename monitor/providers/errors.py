"""The kinds of provider failure, with the message and the remedy for each."""

from enum import StrEnum

from monitor.errors import TweetwatchError
from monitor.providers.spec import ProviderSpec
lazy from monitor.providers import registry


class ErrorKind(StrEnum):
    KEY_REJECTED = "key_rejected"
    NO_CREDITS = "no_credits"
    USAGE_CAPPED = "usage_capped"  # the plan's monthly number of posts
    SPEND_LIMITED = "spend_limited"  # a limit that is set in the provider's account
    CAP_REACHED = "cap_reached"  # the fallback's own cap; no request was sent
    DISCONTINUED = "discontinued"
    RATE_LIMITED = "rate_limited"
    BAD_REQUEST = "bad_request"
    TOKEN_EXPIRED = "token_expired"
    INVALID_RESPONSE = "invalid_response"  # billed, and lacks a required field
    QUERY_IGNORED = "query_ignored"  # a query that nothing can match returns posts
    UNAVAILABLE = "unavailable"
    UNANSWERED = "unanswered"  # sent, so it may have been billed in full

    @classmethod
    def from_status(cls, status: int) -> ErrorKind | None:
        """Return the usual meaning of an HTTP `status`, or None for a success."""
        if status == 200:
            return None
        return _KINDS_BY_STATUS.get(status, cls.UNAVAILABLE if status >= 500 else cls.BAD_REQUEST)

    @property
    def needs_user(self) -> bool:
        """Whether retrying cannot help until the operator acts."""
        return self in (
            self.KEY_REJECTED,
            self.NO_CREDITS,
            self.USAGE_CAPPED,
            self.SPEND_LIMITED,
            self.CAP_REACHED,
            self.DISCONTINUED,
        )

    def format_title(self, spec: ProviderSpec) -> str:
        return f"{spec.title} {_DESCRIPTIONS[self]}"


_KINDS_BY_STATUS = {
    401: ErrorKind.KEY_REJECTED,
    402: ErrorKind.NO_CREDITS,
    403: ErrorKind.KEY_REJECTED,
    410: ErrorKind.DISCONTINUED,
    429: ErrorKind.RATE_LIMITED,
}
_DESCRIPTIONS = {
    ErrorKind.KEY_REJECTED: "rejects the key",
    ErrorKind.NO_CREDITS: "is out of credits",
    ErrorKind.USAGE_CAPPED: "has reached the plan's monthly usage cap",
    ErrorKind.SPEND_LIMITED: "has reached the account's spend limit",
    ErrorKind.CAP_REACHED: "has reached its spending cap",
    ErrorKind.DISCONTINUED: "has been discontinued",
    ErrorKind.RATE_LIMITED: "keeps limiting the request rate",
    ErrorKind.BAD_REQUEST: "refused the request",
    ErrorKind.TOKEN_EXPIRED: "rejected an expired page token",
    ErrorKind.INVALID_RESPONSE: "sent a response that tweetwatch cannot parse",
    ErrorKind.QUERY_IGNORED: "ignores the query",
    ErrorKind.UNAVAILABLE: "is unavailable",
    ErrorKind.UNANSWERED: "gave no usable answer",
}


class ProviderError(TweetwatchError):
    def __init__(self, spec: ProviderSpec, kind: ErrorKind, detail: str, status: int = 0) -> None:
        super().__init__(f"{kind.format_title(spec)} ({detail}). {_format_remedy(spec, kind)}")
        self.provider = spec.name
        self.kind = kind
        self.detail = detail
        self.status = status  # of the HTTP response, or 0 if there was none


def _format_remedy(spec: ProviderSpec, kind: ErrorKind) -> str:
    match kind:
        case ErrorKind.KEY_REJECTED:
            return f"Check {spec.key_variable} and the balance at {spec.dashboard_url}."
        case ErrorKind.NO_CREDITS:
            return f"Buy credits at {spec.dashboard_url}."
        case ErrorKind.USAGE_CAPPED:
            return (
                "More credits do not lift it: wait for the next billing cycle, "
                "or move to an Enterprise plan."
            )
        case ErrorKind.SPEND_LIMITED:
            return f"Raise the limit at {spec.dashboard_url}, or wait for the next billing cycle."
        case ErrorKind.CAP_REACHED:
            return "Raise its cap under [[provider.fallback]]."
        case ErrorKind.DISCONTINUED:
            return registry.format_switch_instructions(spec)
        case ErrorKind.RATE_LIMITED:
            return "Check what else uses this key."
        case ErrorKind.BAD_REQUEST:
            return "Check the query with `tweetwatch try`."
        case ErrorKind.INVALID_RESPONSE:
            return "Upgrade tweetwatch, or change provider."
        case ErrorKind.QUERY_IGNORED:
            return "Its results are not stored. Contact its support, or change provider."
        case _:
            return "Check this machine's network and the provider's status."
