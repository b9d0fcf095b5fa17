"""The text of spike notices."""

from collections.abc import Sequence
from urllib.parse import urlencode

from monitor.alerts.volume import PostRate, PostTotal
from monitor.config.fields import CountRule
from monitor.config.settings import Settings, Watch
from monitor.config.watch_alerts import BUILTIN_ALERT_NAME, WatchAlert
from monitor.notify.formatting import format_post_list
from monitor.notify.notice import IncidentState, Notice
from monitor.post import Post
from monitor.query.syntax import format_account_term
from monitor.store.pipeline.incident_store import Incident
from monitor.store.pipeline.label_store import PostLabels
from monitor.text import format_count
from monitor.times import format_duration, format_timestamp

_MAX_LINKED_ACCOUNTS = 15


class SpikeFormatter:
    def __init__(self, settings: Settings) -> None:
        self._zone = settings.timezone
        self._web_url = settings.web_url

    def format_spike(
        self,
        alert: WatchAlert,
        incident: Incident,
        rate: PostRate,
        top_posts: Sequence[Post],
        post_labels: dict[int, PostLabels],
    ) -> Notice:
        volume_summary = _format_volume(incident.unique_count, incident.window_seconds)
        counts = {"posts": incident.unique_count, "seconds": incident.window_seconds}
        sentences = [f"{volume_summary}, not counting repeats."]
        trigger = alert.settings.when
        if isinstance(trigger, CountRule):
            sentences.append(f"The rule is {trigger.post_count:,}.")
        else:
            sentences.append(
                f"Baseline: {format_count(incident.baseline_count, 'post')} in the same time."
            )
            counts["usual"] = incident.baseline_count
        sentences.append(f"They are coming at about {rate.per_hour:,} an hour.")
        if rate.is_estimate:
            sentences.append("These are estimates from a sample.")
            counts["estimated_per_hour"] = rate.per_hour
        return Notice(
            kind="spike",
            title=f"Spike: {_format_subject(incident)}, {volume_summary}",
            body=self._format_body(
                incident,
                " ".join(sentences),
                _format_post_section(alert.watch, top_posts, post_labels),
            ),
            watch=incident.watch,
            destinations=alert.settings.notify,
            alert=incident.alert,
            incident=incident.key,
            state=IncidentState.OPEN,
            counts=counts,
            posts=tuple(top_posts),
            post_labels=post_labels,
        )

    def format_past_spike(
        self,
        alert: WatchAlert,
        incident: Incident,
        total: PostTotal,
        top_posts: Sequence[Post],
        post_labels: dict[int, PostLabels],
    ) -> Notice:
        started_at = format_timestamp(incident.started_at, self._zone)
        text = _format_total(incident, total)
        text += f" It began at {started_at}, and was over when it was read."
        return Notice(
            kind="spike",
            title=f"Spike: {_format_subject(incident)}, in the past",
            body=self._format_body(
                incident, text, _format_post_section(alert.watch, top_posts, post_labels)
            ),
            watch=incident.watch,
            destinations=alert.settings.notify,
            alert=incident.alert,
            counts={"posts": total.post_count, "seconds": incident.time_range.duration},
            posts=tuple(top_posts),
            post_labels=post_labels,
        )

    def format_resolution(
        self, alert: WatchAlert | None, incident: Incident, total: PostTotal
    ) -> Notice:
        """Return the `Resolved` notice. `alert` is None if the incident was abandoned."""
        text = _format_total(incident, total)
        if alert is None:
            text += " Its alert was turned off or its watch was edited, so it may not be over."
        return Notice(
            kind="spike",
            title=f"Resolved: the spike on {_format_subject(incident)}",
            body=self._format_body(incident, text),
            destinations=alert.settings.notify if alert else None,
            watch=incident.watch,
            alert=incident.alert,
            incident=incident.key,
            state=IncidentState.RESOLVED,
            counts={"posts": total.post_count, "seconds": incident.time_range.duration},
        )

    def _format_body(self, incident: Incident, text: str, post_section: str = "") -> str:
        page_url = f"{self._web_url.rstrip('/')}/incidents/{incident.id}" if self._web_url else ""
        return "\n".join(part for part in (text, page_url, post_section) if part)


def _format_subject(incident: Incident) -> str:
    return (
        incident.watch
        if incident.alert == BUILTIN_ALERT_NAME
        else f"{incident.watch}, {incident.alert}"
    )


def _format_volume(post_count: int, seconds: int) -> str:
    return f"{format_count(post_count, 'post')} in {format_duration(seconds)}"


def _format_total(incident: Incident, total: PostTotal) -> str:
    volume_text = _format_volume(total.post_count, incident.time_range.duration)
    if incident.alert != BUILTIN_ALERT_NAME:
        volume_text += ", not counting repeats"
    if total.is_estimate:
        volume_text = f"About {volume_text}. That is an estimate, since the time was sampled"
    if total.is_incomplete:
        return f"{volume_text}. Part of the time was not read, so there were more."
    return f"{volume_text}."


def _format_post_section(
    watch: Watch, top_posts: Sequence[Post], post_labels: dict[int, PostLabels]
) -> str:
    """Return a link to the search on X, followed by the `top_posts` posts."""
    authors = [post.author.lower() for post in top_posts if post.author]
    handles = list(dict.fromkeys([*authors, *watch.accounts]))[:_MAX_LINKED_ACCOUNTS]
    query = watch.query or " OR ".join(format_account_term(handle) for handle in handles)
    search_url = f"https://x.com/search?{urlencode({'q': query, 'f': 'live'})}"
    return f"{search_url}\n\n{format_post_list(top_posts, post_labels=post_labels)}"
