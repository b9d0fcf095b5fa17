"""Sends a sample notice to destinations. Pagers and clients' destinations must be named."""

from collections.abc import Iterator, Sequence
from functools import partial
from shlex import quote

from monitor.config.settings import Destination, Settings
from monitor.errors import InputError, TweetwatchError
from monitor.notify.errors import DeliveryError
from monitor.notify.notice import Notice
from monitor.notify.routing import is_paging_destination
from monitor.setup.doctor import CheckResult, run_check
from monitor.suggestions import format_suggestion
lazy from monitor.notify.sender import Sender

_SAMPLE = Notice(
    kind="summary",
    title="Summary: a test from tweetwatch",
    body="If you can read this, notices reach you here.",
)


class SampleSender:
    def __init__(self, settings: Settings, requested_names: Sequence[str] = ()) -> None:
        self._destinations = settings.notify
        for name in requested_names:
            if name not in settings.notify:
                hint = format_suggestion(name, settings.notify)
                raise InputError(f"there is no destination {name!r} under [notify]{hint}")
        self._skip_reasons = {}
        if not requested_names:
            reasons = {
                name: _get_skip_reason(destination) for name, destination in settings.notify.items()
            }
            self._skip_reasons = {name: reason for name, reason in reasons.items() if reason}
        self.names = [
            name
            for name in dict.fromkeys(requested_names or settings.notify)
            if name not in self._skip_reasons
        ]

    def send_samples(self) -> Iterator[CheckResult]:
        for name in self.names:
            yield run_check(f"destination {name}", partial(_send_sample, self._destinations[name]))

    def iter_skip_messages(self) -> Iterator[str]:
        for name, reason in self._skip_reasons.items():
            command = f"tweetwatch notify-test {quote(name)}"
            yield f"{name} gets no sample, since {reason}. `{command}` sends one."


def _get_skip_reason(destination: Destination) -> str:
    if destination.client:
        return f"it belongs to the client {destination.client}"
    return "it is a pager" if is_paging_destination(destination) else ""


def _send_sample(destination: Destination) -> str:
    sender = Sender(destination.url)
    message = sender.pack_message(_SAMPLE)
    errors = []
    for recipient in sender.recipients:
        try:
            sender.send_message(message, recipient)
        except DeliveryError as error:
            errors.append(error)
    if not errors:
        return "a sample was sent"
    reason = str(errors[-1])
    if len(errors) < len(sender.recipients):
        reason += f" for {len(errors)} of its {len(sender.recipients)} recipients"
    raise TweetwatchError(f"{reason}. Check its URL, and that this machine can reach it.")
