"""The text of topic notices, and of the topics in spike notices."""

from collections.abc import Sequence
from dataclasses import replace

from monitor.notify.formatting import format_post_list
from monitor.notify.notice import Notice
from monitor.post import Post
from monitor.store.pipeline.topic_store import Topic
from monitor.text import format_count
from monitor.times import format_duration

_MAX_LISTED_TOPIC_COUNT = 5


def build_topic_notice(topic: Topic, posts: Sequence[Post], web_url: str | None) -> Notice:
    page = f"\n{web_url.rstrip('/')}/topics/{topic.id}" if web_url else ""
    return Notice(
        kind="topic",
        title=f"Topic: {topic.watch}, {_quote_terms(topic)}",
        body=f"{format_authors(topic)}{page}\n\n{format_post_list(posts)}",
        watch=topic.watch,
        counts={
            "authors": topic.author_count,
            "usual": round(topic.baseline_count),
            "seconds": topic.window_seconds,
            "posts": topic.post_count,
        },
        posts=tuple(posts),
        terms=topic.terms,
    )


def format_authors(topic: Topic) -> str:
    """Return the authors of `topic` at detection, and their baseline, as two sentences."""
    authors = format_count(topic.author_count, "author")
    baseline = "fewer than 1" if topic.baseline_count < 1 else f"{topic.baseline_count:,.0f}"
    return (
        f"{authors} in {format_duration(topic.window_seconds)}. "
        f"Baseline: {baseline} in as many posts."
    )


def add_topics(notice: Notice, topics: Sequence[Topic]) -> Notice:
    """Return a copy of a spike's `notice` whose second line names the first of `topics`."""
    if not topics:
        return notice
    listed = topics[:_MAX_LISTED_TOPIC_COUNT]
    items = [
        f"{_quote_terms(topic)} ({format_count(topic.post_count, 'post')})" for topic in listed
    ]
    if len(topics) > len(listed):
        items.append(f"and {len(topics) - len(listed)} more")
    first_line, *other_lines = notice.body.split("\n")
    return replace(
        notice,
        body="\n".join([first_line, f"Topics: {'; '.join(items)}.", *other_lines]),
        terms=tuple(term for topic in listed for term in topic.terms),
    )


def _quote_terms(topic: Topic) -> str:
    return ", ".join(f'"{term}"' for term in topic.terms)
