"""Escapes markup and mentions in untrusted text for each service, while preserving links."""

import html
import re
from collections.abc import Callable
from dataclasses import dataclass

from monitor.text import escape_markdown, strip_controls

_ZERO_WIDTH_SPACE = "\u200b"  # disables a mention when inserted after @

# A link ends wherever markup could start, so that links cannot carry unescaped markup.
_LINK = re.compile(
    r"""(https?://(?:
        [^\s<>\[\]`*|\\"]
        | (?<![@_*]) \* (?!\*)
        | \[ \w* \] (?!\()
    )+)""",
    re.VERBOSE,
)


def _skip_escaping(text: str) -> str:
    return text


def _escape_mentions(text: str) -> str:
    return re.sub(r"@(?=[\w*])", f"@{_ZERO_WIDTH_SPACE}", text)


def _escape_group_mentions(text: str) -> str:
    """Escape group and id mentions only. On Slack and Discord, a plain @name notifies nobody."""
    pattern = r"@(?=everyone|here|channel|[!&]?\d)"
    return re.sub(pattern, f"@{_ZERO_WIDTH_SPACE}", text, flags=re.IGNORECASE)


def _escape_for_markdown(text: str) -> str:
    return escape_markdown(_escape_mentions(text))


def _escape_for_discord(text: str) -> str:
    return escape_markdown(_escape_group_mentions(text))


def _escape_for_google_chat(text: str) -> str:
    """Escape markup, and the angle brackets that Google Chat uses for mentions and links."""
    without_tags = html.escape(_escape_mentions(text), quote=False)
    return re.sub(r"[*~`]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", without_tags)


def _escape_mattermost_link(link: str) -> str:
    """Wrap a `link` that contains @, since Mattermost parses mentions in bare links."""
    if "@" not in link:
        return link
    host = link.split("/")[2]
    return f"[{_escape_for_markdown(host)}](<{link}>)"


def _escape_matrix_link(link: str) -> str:
    """Percent-encode the @ of @room, which notifies the room from anywhere in a message."""
    return re.sub(r"@(?=room\b)", "%40", link, flags=re.IGNORECASE)


@dataclass(frozen=True)
class Dialect:
    escape_words: Callable[[str], str]
    escape_link: Callable[[str], str] = _skip_escaping

    def escape_text(self, text: str) -> str:
        segments = _LINK.split(strip_controls(text))
        segments[0::2] = map(self.escape_words, segments[0::2])
        segments[1::2] = map(self.escape_link, segments[1::2])
        return "".join(segments)


_VERBATIM = Dialect(_skip_escaping)
_PLAIN = Dialect(_escape_mentions)
_MARKDOWN = Dialect(_escape_for_markdown)

# Keyed by Apprise class. These services render markup regardless of the message format.
_FIXED_DIALECTS = {
    "NotifyDiscord": Dialect(_escape_for_discord),
    "NotifyGoogleChat": Dialect(_escape_for_google_chat),
    "NotifyMattermost": Dialect(_escape_for_markdown, _escape_mattermost_link),
    "NotifyRocketChat": _MARKDOWN,
    "NotifyZulip": _MARKDOWN,
}
_TEXT_FORMAT_DIALECTS = {
    "NotifyEmail": _VERBATIM,
    "NotifyForm": _VERBATIM,
    "NotifyJSON": _VERBATIM,
    "NotifyMatrix": Dialect(_escape_mentions, _escape_matrix_link),
    "NotifyNtfy": _VERBATIM,
    "NotifyPagerDuty": _VERBATIM,
    "NotifyPushover": _VERBATIM,
    "NotifySlack": Dialect(_escape_group_mentions),
    "NotifyXML": _VERBATIM,
}


def get_dialect(service_class: str, *, uses_markdown: bool) -> Dialect:
    if service_class in _FIXED_DIALECTS:
        return _FIXED_DIALECTS[service_class]
    if uses_markdown:
        return _MARKDOWN
    return _TEXT_FORMAT_DIALECTS.get(service_class, _PLAIN)
