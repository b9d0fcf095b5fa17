"""Generates a month of data that includes an outage, for `demo --web`.

Its rows are written straight to the store, since simulating each poll would take minutes.
"""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from monitor.config.keys import Keys
from monitor.config.loader import Config, build_settings
from monitor.config.settings import Settings
from monitor.post import Post, get_min_id_at
from monitor.simulation import demo_content
from monitor.simulation.demo_content import Topic
from monitor.spend.money import MICROS_PER_CREDIT, Purpose
from monitor.store.archive import post_search, post_store
from monitor.store.archive.match_updates import Classification, set_classifications
from monitor.store.db.database import Connection, Database
from monitor.store.ingest import sources
from monitor.store.pipeline import incident_store, summary_store, topic_store, watch_store
from monitor.store.pipeline.incident_store import Incident
from monitor.store.pipeline.summary_store import Summary, SummaryContent, Theme
from monitor.store.state import ledger, stored_values
from monitor.times import DAY, HOUR, MINUTE, TimeRange
from monitor.topics.replay import replay_topics

_DAY_COUNT = 31
_PRODUCTS = {"acme": "Acme", "globex": "Globex", "team": "Acme"}
_POSTS_PER_DAY = {"acme": 150, "globex": 70, "team": 6}
_TEAM = ("example_news", "example_dev")
_BASELINE_TOPIC_WEIGHTS = {
    demo_content.SPEED: 9,
    demo_content.GUIDES: 6,
    demo_content.EVALUATION: 4,
    demo_content.PRICE: 3,
}
_OUTAGE_POST_COUNT = 110
_OUTAGE_SECONDS = 2 * HOUR
_THEME_COUNT = 2
_MODEL_MICROS_PER_POST = 160
_LABELS = {
    "outage": "says that it is down or broken",
    "praise": "recommends it",
    "pricing": "talks of what it costs",
    "lead": "asks what tool to choose",
}


class _DemoPost(NamedTuple):
    watch: str
    topic: Topic
    post: Post


def write_demo_month(directory: Path, now: int) -> Config:
    keys = Keys(directory, environment={})
    settings = build_settings(_build_config_table(), keys)
    month = TimeRange(now // DAY * DAY - _DAY_COUNT * DAY, now - MINUTE)
    outage_start = now // DAY * DAY - 2 * DAY + 15 * HOUR
    outage = TimeRange(outage_start, outage_start + _OUTAGE_SECONDS)
    rng = random.Random(1)
    generated = [*_generate_outage_posts(rng, outage), *_generate_baseline_posts(rng, month.start)]
    demo_posts = sorted(
        (demo_post for demo_post in generated if demo_post.post.created_at < month.end),
        key=lambda demo_post: demo_post.post.id,
    )
    database = Database(settings.database)
    with database.write() as tx:
        _write_state(tx, settings, month)
        post_store.insert_posts(tx, [demo_post.post for demo_post in demo_posts])
        post_store.insert_matches(tx, [_build_match(demo_post) for demo_post in demo_posts])
        _write_summaries(tx, demo_posts, month, outage)
        _write_topics(tx, outage)
        ledger.book_entries(tx, _iter_ledger_entries(settings, demo_posts, month))
    _write_classifications(database, demo_posts)
    database.engine.dispose()
    return Config(settings=settings, keys=keys)


def _build_config_table() -> dict[str, object]:
    def build_product_watch(name: str, title: str) -> dict[str, object]:
        return {
            "name": name,
            "title": title,
            "query": name,
            "client": "acme",
            "about": f"{title}, the notes app",
            "labels": _LABELS,
        }

    team = {"name": "team", "title": "Own accounts", "client": "acme", "accounts": list(_TEAM)}
    return {
        "budget": {"monthly_usd": 10},
        "client": {"acme": {"title": "Acme Corp"}},
        "watch": [
            build_product_watch("acme", "Acme"),
            build_product_watch("globex", "Globex"),
            team,
        ],
    }


def _generate_baseline_posts(rng: random.Random, start: int) -> Iterator[_DemoPost]:
    """Yield posts from `start` to the end of today, so that none depends on the time of day."""
    day_count = _DAY_COUNT + 1
    for watch, posts_per_day in _POSTS_PER_DAY.items():
        # Rejection sampling: draw twice the target count, and accept by time of day.
        for _ in range(2 * posts_per_day * day_count):
            created_at = start + rng.uniform(0, day_count * DAY)
            if rng.random() < 0.5 - 0.35 * math.cos(2 * math.pi * (created_at - 3 * HOUR) / DAY):
                [topic] = rng.choices(
                    list(_BASELINE_TOPIC_WEIGHTS), list(_BASELINE_TOPIC_WEIGHTS.values())
                )
                yield _generate_post(
                    rng, watch, demo_content.GUIDES if watch == "team" else topic, created_at
                )


def _generate_outage_posts(rng: random.Random, outage: TimeRange) -> Iterator[_DemoPost]:
    for _ in range(_OUTAGE_POST_COUNT):
        progress = rng.betavariate(1.4, 2.6)
        topic = demo_content.OUTAGE if progress < 0.6 else demo_content.RECOVERY
        yield _generate_post(rng, "acme", topic, outage.start + progress * outage.duration)


def _generate_post(rng: random.Random, watch: str, topic: Topic, created_at: float) -> _DemoPost:
    # A few accounts post far more than the rest. The multipliers below only add variety.
    account = int(10 * 400 ** rng.random())
    name = demo_content.NAMES[account % len(demo_content.NAMES)]
    text = rng.choice(topic.templates).replace("{}", _PRODUCTS[watch])
    likes = int(rng.paretovariate(1.1)) - 1
    post_id = get_min_id_at(created_at) + rng.getrandbits(22)
    post = Post(
        id=post_id,
        author=rng.choice(_TEAM) if watch == "team" else f"example_{account * 37 % 10_000}",
        author_name="Acme" if watch == "team" else name,
        text=text + rng.choice(demo_content.SUFFIXES),
        lang="en",
        followers=40 + account * 7919 % 9000,
        likes=likes,
        reposts=likes // 6,
        replies=likes // 9,
        views=35 * likes + rng.randrange(90),
        counted_at=int(created_at) + rng.randrange(2, 6) * MINUTE,
        conversation_id=post_id,
        raw=b"{}",
    )
    if topic is demo_content.GUIDES:
        [domain] = rng.choices(demo_content.SITES, [8, 4, 2, 1])
        url = f"https://{domain}/{watch}-{rng.randrange(1, 9)}"
        post = replace(post, links=(url,))
    return _DemoPost(watch=watch, topic=topic, post=post)


def _build_match(demo_post: _DemoPost) -> post_store.Match:
    return post_store.Match(
        watch=demo_post.watch, post_id=demo_post.post.id, is_muted=False, is_notifiable=False
    )


def _write_state(tx: Connection, settings: Settings, month: TimeRange) -> None:
    watch_store.register_watches(tx, settings, month.start)
    sources.register_sources(tx, settings, month.start)
    polled = [
        source._replace(cursor=month.end, checked_at=month.end)
        for source in sources.load_sources(tx, settings, month.start)
    ]
    sources.save_sources(tx, polled)
    stored_values.ALIVE_AT.write(tx, month.end + MINUTE)
    stored_values.PROCESS.write(tx, "simulated")


def _write_classifications(database: Database, demo_posts: Sequence[_DemoPost]) -> None:
    topics = {demo_post.post.id: demo_post.topic for demo_post in demo_posts}
    classifications = {}
    for match in post_search.find_posts(
        database, post_search.PostFilter(watches=("acme", "globex"))
    ):
        topic = topics[match.post.id]
        labels = (topic.label,) if topic.label else ()
        classifications[match.match_id] = Classification(
            is_relevant=True, sentiment=topic.sentiment, labels=labels
        )
    with database.write() as tx:
        set_classifications(tx, classifications)


def _write_summaries(
    tx: Connection, demo_posts: Sequence[_DemoPost], month: TimeRange, outage: TimeRange
) -> None:
    """Write one summary per product per day, and two for the outage."""
    incident = Incident(
        watch="acme",
        opened_at=outage.start + 6 * MINUTE,
        notified_at=outage.start + 6 * MINUTE,
        started_at=outage.start,
        ended_at=outage.end,
        is_resolved=True,
    )
    incident_store.save_incident(tx, incident)
    posts_by_day = defaultdict(list)
    posts_by_outage_phase = defaultdict(list)
    for demo_post in demo_posts:
        if demo_post.topic in (demo_content.OUTAGE, demo_content.RECOVERY):
            posts_by_outage_phase[demo_post.topic].append(demo_post)
        elif demo_post.watch != "team" and demo_post.post.created_at < month.end // DAY * DAY:
            posts_by_day[demo_post.watch, demo_post.post.created_at // DAY].append(demo_post)
    summaries = [_build_summary(batch) for batch in posts_by_day.values()]
    summaries += [
        replace(_build_summary(batch), incident_id=incident.id)
        for batch in posts_by_outage_phase.values()
    ]
    for summary in sorted(summaries, key=lambda summary: summary.created):
        summary_store.insert_summary(tx, summary)


def _write_topics(tx: Connection, outage: TimeRange) -> None:
    """Store what the real detector finds on the day of the outage."""
    time_range = TimeRange(outage.start - DAY, outage.end + 3 * HOUR)
    posts = topic_store.list_candidate_posts(tx, "acme", time_range, limit=10_000)
    live_posts = [post._replace(is_notifiable=True) for post in posts]
    for topic, topic_posts in replay_topics(live_posts, "normal").items():
        topic.watch = "acme"
        topic_store.save_topic(tx, topic)
        topic_store.add_posts(tx, topic, [post.id for post in topic_posts])


def _build_summary(batch: Sequence[_DemoPost]) -> Summary:
    watch = batch[0].watch
    by_reach = sorted(batch, key=lambda demo_post: -demo_post.post.reach)
    urls = defaultdict(list)
    for demo_post in by_reach:
        urls[demo_post.topic].append(demo_post.post.url)
    # A different topic leads each time, or the month would read like one day.
    topics = random.Random(batch[0].post.id).sample(list(urls), min(len(urls), _THEME_COUNT))
    themes = [Theme(text=topic.theme, links=urls[topic][:2]) for topic in topics]
    return Summary(
        watch=watch,
        created=batch[-1].post.created_at + MINUTE,
        posts=len(batch),
        posts_read=len(batch),
        model="simulated",
        content=SummaryContent(
            headline=topics[0].headline.format(_PRODUCTS[watch]),
            themes=themes,
            tone="mixed" if len(topics) > 1 else topics[0].sentiment,
        ),
        since=batch[0].post.created_at,
        until=batch[-1].post.created_at + 1,
    )


def _iter_ledger_entries(
    settings: Settings, demo_posts: Sequence[_DemoPost], month: TimeRange
) -> Iterator[ledger.LedgerEntry]:
    price = settings.provider.price.credits_per_post * MICROS_PER_CREDIT
    counts = Counter(
        (demo_post.watch, demo_post.post.created_at // HOUR * HOUR) for demo_post in demo_posts
    )
    for watch in settings.watch:
        for hour in range(month.start, month.end, HOUR):
            post_count = counts[watch.name, hour]
            costs = {
                Purpose.NEW: post_count * price,
                Purpose.MODEL: post_count * _MODEL_MICROS_PER_POST if watch.query else 0,
            }
            for purpose, micros in costs.items():
                yield ledger.LedgerEntry(
                    hour=hour,
                    watch=watch.name,
                    client=watch.client or "",
                    purpose=purpose,
                    provider="" if purpose.is_model else settings.provider.name,
                    settled=micros,
                    unconfirmed=0,
                )
