"""Builds the notices for summaries and for digests across watches."""

from collections.abc import Sequence
from datetime import tzinfo

from monitor.config.settings import Settings
from monitor.notify.notice import Notice
from monitor.store.pipeline.summary_store import Summary
from monitor.summaries.watch_trends import PeriodStats, Trend, get_comparison_period
from monitor.text import format_count
from monitor.times import DAY, TimeRange, format_timestamp

_MAX_LISTED_WATCHES = 20


def build_summary_notice(
    summary: Summary, zone: tzinfo, coverage_warnings: Sequence[str] = ()
) -> Notice:
    """Return the notice for `summary`. `coverage_warnings` describe gaps in its period."""
    lines = _format_content(summary)
    if summary.period:
        start_text = format_timestamp(summary.period.start, zone)
        # A digest's period is scheduled. Any other ends one second after its last post.
        end_text = format_timestamp(summary.period.end - (0 if summary.digest else 1), zone)
        lines.append(
            f"Covers {start_text}."
            if start_text == end_text
            else f"Covers {start_text} to {end_text}."
        )
    lines += [*coverage_warnings, *_format_model_attribution(summary)]
    return Notice(
        kind="summary",
        title=f"Summary: {summary.subject}, {format_count(summary.posts, 'post')}",
        body="\n".join(lines).strip(),
        watch=summary.watch,
        counts={"posts": summary.posts, "posts_read": summary.posts_read},
        summary=summary,
    )


def build_digest_notice(
    settings: Settings,
    client: str,
    period: TimeRange,
    trends: Sequence[Trend],
    summary: Summary | None,
    *,
    destinations: tuple[str, ...] | None,
) -> Notice:
    """Return the notice for a digest.

    `client` is empty for the digest across all watches, which no client destination may receive.
    """
    zone = settings.timezone
    lines = [_format_trend(settings, trend) for trend in trends[:_MAX_LISTED_WATCHES]]
    unlisted_trends = trends[_MAX_LISTED_WATCHES:]
    if unlisted_trends:
        post_total = format_count(_count_posts(unlisted_trends), "post")
        lines.append(f"• {len(unlisted_trends):,} more: {post_total}.")
        if any(trend.coverage_warnings for trend in unlisted_trends):
            lines[-1] += " Not all of them were read in full."
    lines.append("")
    if summary:
        lines += _format_content(summary)
    lines.append(
        f"Covers {format_timestamp(period.start, zone)} to {format_timestamp(period.end, zone)}."
    )
    if any(trend.previous for trend in trends):
        day_count = (period.start - get_comparison_period(period).start) // DAY
        lines.append(f"Changes are from the same time {format_count(day_count, 'day')} before.")
    if summary:
        lines += _format_model_attribution(summary)
    subject = settings.get_client_title(client) if client else "all watches"
    post_count = _count_posts(trends)
    return Notice(
        kind="summary",
        title=f"Summary: {subject}, {format_count(post_count, 'post')}",
        body="\n".join(lines),
        client=client,
        destinations=destinations,
        counts={"posts": post_count, "posts_read": summary.posts_read if summary else 0},
        summary=summary,
    )


def _format_content(summary: Summary) -> list[str]:
    content = summary.content
    lines = [content.headline, ""]
    for theme in content.themes:
        size = f" ({theme.size_text})" if theme.size_text else ""
        lines += [f"• {theme.text}{size}", *theme.links]
    lines.append("")
    if content.tone:
        lines.append(f"Tone: {content.tone}")
    if content.change:
        lines.append(f"Changed: {content.change}")
    return lines


def _format_model_attribution(summary: Summary) -> list[str]:
    if not summary.model:
        return []
    total = format_count(summary.posts, "post")
    return [f"Written by {summary.model}, from {summary.posts_read:,} of {total}."]


def _count_posts(trends: Sequence[Trend]) -> int:
    return sum(trend.current.post_count for trend in trends)


def _format_trend(settings: Settings, trend: Trend) -> str:
    volume = format_count(trend.current.post_count, "post")
    if trend.previous:
        volume += f", {_format_change(trend.current.post_count, trend.previous.post_count)}"
    sentences = [f"• {settings.get_watch_title(trend.watch.name)}: {volume}."]
    if trend.current.sentiment_counts:
        shares = (
            _format_share(name, trend.current, trend.previous) for name in ("negative", "positive")
        )
        sentences.append(f"{', '.join(shares)}.")
    return " ".join(sentences + trend.coverage_warnings)


def _format_change(current: int, previous: int) -> str:
    if current == previous:
        return "as before"
    direction = "up" if current > previous else "down"
    if not current or not previous:
        return f"{direction} from {previous:,}"
    return f"{direction} {abs(current - previous) / previous:,.0%} from {previous:,}"


def _format_share(sentiment: str, current: PeriodStats, previous: PeriodStats | None) -> str:
    def format_percentage(stats: PeriodStats) -> str:
        counts = stats.sentiment_counts
        return f"{counts.get(sentiment, 0) / sum(counts.values()):.0%}"

    comparison = (
        f" (was {format_percentage(previous)})" if previous and previous.sentiment_counts else ""
    )
    return f"{format_percentage(current)} {sentiment}{comparison}"
