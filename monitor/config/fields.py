"""Field types for the settings. Each validation error shows the correct syntax."""

import re
import unicodedata
from collections.abc import Callable
from datetime import time
from ipaddress import ip_network
from typing import Annotated, Any, Literal, NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator

from monitor.providers.registry import SPECS
from monitor.suggestions import format_suggestion
from monitor.tabular.handles import parse_account
from monitor.times import DAY, MINUTE, parse_duration

_MAX_PORT = 65535
_MAX_NAME_LENGTH = 64
_MAX_LABEL_LENGTH = 32
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


class Address(NamedTuple):
    host: str
    port: int


class CountRule(NamedTuple):
    post_count: int
    window_seconds: int


class RateLimit(NamedTuple):
    message_count: int
    window_seconds: int


AlertTrigger = CountRule | Literal["each", "spike"]


class DigestTime(NamedTuple):
    """A local time of day, either daily or on one `weekday`."""

    time_of_day: time
    weekday: int | None = None  # 0 is Monday

    @property
    def runs_per_day(self) -> float:
        return 1 if self.weekday is None else 1 / len(_WEEKDAYS)


def _wrap_string_parser(parse: Callable[[str], Any]) -> Callable[[object], Any]:
    return lambda value: parse(str(value))


def parse_timezone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo("UTC" if name.upper() == "UTC" else name)
    except KeyError, ValueError, OSError:
        hint = format_suggestion(name, available_timezones())
        raise ValueError(f"{name!r} is not a time zone{hint}") from None


def parse_address(text: str) -> Address:
    match = re.fullmatch(r"(\[[\w.:-]+\]|[\w.:-]*[\w.-]|::):([0-9]{1,5})", text)
    if not match or int(match[2]) > _MAX_PORT:
        raise ValueError(f'{text!r} is not an address; write it like "127.0.0.1:9464"')
    return Address(host=match[1].strip("[]"), port=int(match[2]))


def _parse_networks(value: object) -> tuple[str, ...]:
    """Parse a list, or a comma-separated string, of IP addresses and networks."""
    items = value if isinstance(value, list | tuple) else str(value).split(",")
    return tuple(_parse_network(str(item).strip()) for item in items)


def _parse_network(text: str) -> str:
    try:
        return str(ip_network(text))
    except ValueError:
        raise ValueError(
            f'{text!r} is not an IP address or network; write it like "127.0.0.1" or "10.0.0.0/8"'
        ) from None


def parse_count_rule(text: str) -> CountRule:
    match = re.fullmatch(r"([1-9][0-9]{0,8})(?: posts?)? in (.+)", text.strip())
    seconds = parse_duration(match[2]) if match else 0
    if not match or not MINUTE <= seconds <= DAY:
        raise ValueError(
            f'{text!r} is not a rule; write it like "20 posts in 10 minutes", for 1 minute to 1 day'
        )
    return CountRule(post_count=int(match[1]), window_seconds=seconds)


def _parse_rate_limit(text: str) -> RateLimit:
    match = re.fullmatch(r"([1-9][0-9]{0,3})(?: messages?)? in (.+)", text.strip())
    seconds = parse_duration(match[2]) if match else 0
    if not match or not 1 <= seconds <= DAY:
        raise ValueError(
            f'{text!r} is not a rate limit; write it like "25 messages in 5 minutes", '
            "with under 10,000 messages in 1 second to 1 day, or write false for none"
        )
    return RateLimit(message_count=int(match[1]), window_seconds=seconds)


def _parse_trigger(text: str) -> AlertTrigger:
    keyword = text.strip().lower()
    if keyword == "each":
        return "each"
    if keyword == "spike":
        return "spike"
    try:
        return parse_count_rule(text)
    except ValueError:
        raise ValueError(
            f'{text!r} is not a trigger; write "each", "spike", '
            'or a count like "5 posts in 15 minutes", for 1 minute to 1 day'
        ) from None


def _parse_digest_time(text: str) -> DigestTime:
    time_pattern = r"(?P<hour>[01]?[0-9]|2[0-3]):(?P<minute>[0-5][0-9])(:00)?"
    match = re.fullmatch(rf"((?P<day>[a-z]{{3,}}),?\s+)?{time_pattern}", text.strip().lower())
    day = match["day"] if match else None
    weekdays = [index for index, name in enumerate(_WEEKDAYS) if day and name.startswith(day)]
    if not match or (day and not weekdays):
        raise ValueError(f'{text!r} is not a time of day; write it like "09:00" or "Mon 09:00"')
    time_of_day = time(int(match["hour"]), int(match["minute"]))
    return DigestTime(time_of_day=time_of_day, weekday=weekdays[0] if weekdays else None)


def parse_name(text: str) -> str:
    if "\xa0" in text:
        raise ValueError(f"{text[:70]!r} has a non-breaking space; type a plain one")
    if len(text) > _MAX_NAME_LENGTH or not re.fullmatch(
        r"\w([\w .&+-]*[\w.+])?", _strip_combining_marks(text)
    ):
        raise ValueError(
            f"{text[:70]!r} is not a name; "
            f"use up to {_MAX_NAME_LENGTH} letters, digits, spaces and . & + - _"
        )
    return text


def parse_provider_name(text: str) -> str:
    if text.lower() not in SPECS:
        raise ValueError(f"{text[:40]!r} is not a provider; write one of {', '.join(SPECS)}")
    return text.lower()


def _parse_label_name(text: str) -> str:
    if len(text) > _MAX_LABEL_LENGTH or not re.fullmatch(r"\w[\w-]*", _strip_combining_marks(text)):
        raise ValueError(
            f"{text[:70]!r} is not a name for a label; "
            f"use up to {_MAX_LABEL_LENGTH} letters, digits, - and _, without spaces"
        )
    return text


def _strip_combining_marks(text: str) -> str:
    """Remove vowel signs and accents, which Python's `\\w` does not match."""
    return "".join(
        character for character in text if not unicodedata.category(character).startswith("M")
    )


def _require_non_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("it is empty")
    return text


def _require_http_url(text: str) -> str:
    if not re.fullmatch(r"https?://[^\s/]+\S*", text):
        raise ValueError("it must be a URL that starts with http:// or https://")
    return text


def _require_positive_duration(seconds: int) -> int:
    if seconds < 1:
        raise ValueError("it must be at least 1s")
    return seconds


Duration = Annotated[int, BeforeValidator(_wrap_string_parser(parse_duration))]
Interval = Annotated[Duration, AfterValidator(_require_positive_duration)]
Zone = Annotated[ZoneInfo, PlainValidator(_wrap_string_parser(parse_timezone))]
Listen = Annotated[Address, PlainValidator(_wrap_string_parser(parse_address))]
Networks = Annotated[tuple[str, ...], PlainValidator(_parse_networks)]
SpikeRule = Annotated[CountRule, PlainValidator(_wrap_string_parser(parse_count_rule))]
Trigger = Annotated[AlertTrigger, PlainValidator(_wrap_string_parser(_parse_trigger))]
Name = Annotated[str, AfterValidator(parse_name)]
ProviderName = Annotated[str, AfterValidator(parse_provider_name)]
LabelName = Annotated[str, AfterValidator(_parse_label_name)]
Text = Annotated[str, AfterValidator(_require_non_blank)]
Title = Annotated[Text, Field(max_length=100)]
Handle = Annotated[str, AfterValidator(parse_account)]
HttpUrl = Annotated[str, AfterValidator(_require_http_url)]
Dollars = Annotated[float, Field(gt=0, le=10**9, strict=True)]
Count = Annotated[int, Field(gt=0, le=10**9, strict=True)]
OneOrMany = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
Digests = Annotated[
    tuple[Annotated[DigestTime, PlainValidator(_wrap_string_parser(_parse_digest_time))], ...],
    OneOrMany,
]
RateLimits = Annotated[
    tuple[Annotated[RateLimit, PlainValidator(_wrap_string_parser(_parse_rate_limit))], ...],
    OneOrMany,
    BeforeValidator(lambda value: () if value is False else value),
]
Destinations = Annotated[tuple[str, ...], OneOrMany]
