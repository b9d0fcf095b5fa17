"""The alerts of a watch. `forward` and `[spike]` are built-in alerts without filters."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal

from monitor.config.fields import AlertTrigger
from monitor.config.settings import Alert, Settings, Watch
from monitor.errors import InputError
from monitor.post import Post
from monitor.query.word_matching import WordMatcher
from monitor.suggestions import format_suggestion

BUILTIN_ALERT_NAME = ""  # the name of `forward` and of `[spike]`

AlertKind = Literal["posts", "spike"]  # the kind of notice that the alert sends
_NON_FILTER_FIELDS = {"name", "when", "notify"}


@dataclass(frozen=True)
class WatchAlert:
    watch: Watch
    settings: Alert

    @property
    def name(self) -> str:
        return self.settings.name

    @property
    def kind(self) -> AlertKind:
        return "posts" if self.settings.when == "each" else "spike"

    @cached_property
    def definition(self) -> str:
        """The filters as JSON, used to detect changes. Empty for a built-in alert."""
        if self.name == BUILTIN_ALERT_NAME:
            return ""
        return self.settings.model_dump_json(exclude=_NON_FILTER_FIELDS, exclude_defaults=True)

    def matches_post(self, post: Post, sentiment: str, labels: tuple[str, ...]) -> bool:
        """Return whether `post` passes. `sentiment` and `labels` are empty if it is unlabelled."""
        filters = self.settings
        return (
            (not filters.label or any(label in filters.label for label in labels))
            and (not filters.sentiment or sentiment in filters.sentiment)
            and (not filters.authors or post.author.lower() in filters.authors)
            and (filters.followers_above is None or post.followers > filters.followers_above)
            and (filters.media is None or filters.media == _has_media(post))
            and (filters.links is None or filters.links == _has_links(post))
            and (not filters.words or self._word_matcher.matches_post(post))
        )

    @cached_property
    def _word_matcher(self) -> WordMatcher:
        return WordMatcher(self.settings.words)


def list_watch_alerts(watch: Watch) -> list[WatchAlert]:
    """Return the alerts of `watch`. Named alerts come first, to take priority over `forward`."""
    alerts = [WatchAlert(watch, alert) for alert in watch.alert]
    if watch.forward:
        alerts.append(_create_builtin_alert(watch, "each"))
    if watch.spike.enabled:
        alerts.append(create_builtin_spike_alert(watch))
    return alerts


def list_alerts(settings: Settings, kind: AlertKind) -> list[WatchAlert]:
    """Return the alerts of `kind` that evaluate posts on arrival, so none with `likes_above`."""
    return [
        alert
        for watch in settings.watch
        for alert in list_watch_alerts(watch)
        if alert.kind == kind and not alert.settings.likes_above
    ]


def create_builtin_spike_alert(watch: Watch) -> WatchAlert:
    return _create_builtin_alert(watch, watch.spike.rule or "spike")


def get_alert(watch: Watch, name: str) -> WatchAlert:
    alerts_by_name = {alert.name: alert for alert in watch.alert}
    if name not in alerts_by_name:
        hint = (
            format_suggestion(name, alerts_by_name)
            or f"; it has {', '.join(alerts_by_name) or 'none'}"
        )
        raise InputError(f"the watch {watch.name} has no alert named {name!r}{hint}")
    return WatchAlert(watch, alerts_by_name[name])


def _create_builtin_alert(watch: Watch, when: AlertTrigger) -> WatchAlert:
    return WatchAlert(watch, _create_builtin_settings(when))


@cache
def _create_builtin_settings(when: AlertTrigger) -> Alert:
    """Skip validation, which rejects the empty name so that users cannot choose it."""
    return Alert.model_construct(name=BUILTIN_ALERT_NAME, when=when)


def _has_media(post: Post) -> bool:
    return any(content.media for content in post.contents)


def _has_links(post: Post) -> bool:
    """Return whether `post` or its quoted post has a link, other than the link that quotes it."""
    quote_path = f"/status/{post.quoted_id}"
    return any(quote_path not in url for content in post.contents for url in content.links)
