"""Measures the topic detector's CPU use, and its detection rates on exported posts."""

import argparse
import math
import random
import re
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

from monitor.post import Post, get_min_id_at
from monitor.simulation.runner import Simulation
from monitor.store.archive import post_store
from monitor.store.pipeline import topic_store
from monitor.times import ALL_TIME, DAY, HOUR, MINUTE
from monitor.topics.baseline import BaselineCache
from monitor.topics.bursts import BURST_PARAMETERS, PostIndex
from monitor.topics.detector import Detector
from monitor.topics.post_file import read_posts
from monitor.topics.replay import replay_topics
from testbed.text_corpus import generate_posts
from testbed.workloads import START

SUBJECTS = (
    *("app", "baggage", "crew", "email", "luggage", "online", "pilot", "refund", "reservation"),
    *("rude", "seat", "upgrade", "voucher", "weather", "website", "wifi"),
)
MOVED_POST_COUNT = 20
TRIALS_PER_SUBJECT = 3


def measure_delay(posts, subject, candidates, rng):
    """Move 20 of `candidates` into one hour, and return the minutes until `subject` is named."""
    moved = rng.sample(candidates, MOVED_POST_COUNT)
    start = rng.randrange(posts[len(posts) // 3].created_at, posts[-1].created_at - 2 * HOUR)
    injected = [
        post._replace(created_at=start + index * HOUR // len(moved), author=f"new{index}")
        for index, post in enumerate(moved)
    ]
    posts = sorted([*(set(posts) - set(moved)), *injected], key=lambda post: post.created_at)
    index = PostIndex(posts)
    baselines = BaselineCache(lambda time_range, limit: index.list_posts(time_range)[-limit:])
    get_baseline = partial(baselines.get_baseline, posts[0].created_at)
    detector = Detector(index, [], get_baseline, BURST_PARAMETERS["normal"])
    for minute in range(start // MINUTE * MINUTE, start + HOUR, MINUTE):
        detector.evaluate_minute(minute)
        if any(subject in topic.terms for topic in detector.topics):
            return (minute - start // MINUTE * MINUTE) / MINUTE
    return math.inf


def report_rates(paths, rng):
    delays = []
    topic_counts = dict.fromkeys(BURST_PARAMETERS, 0)
    day_count = 0
    for path in paths:
        posts = sorted(read_posts(path), key=lambda post: post.created_at)
        day_count += (posts[-1].created_at - posts[0].created_at) / DAY
        for sensitivity in topic_counts:
            topic_counts[sensitivity] += len(replay_topics(posts, sensitivity))
        for subject in SUBJECTS:
            candidates = [post for post in posts if re.search(rf"(?i)\b{subject}\b", post.text)]
            if len(candidates) >= MOVED_POST_COUNT:
                delays += [
                    measure_delay(posts, subject, candidates, rng)
                    for _ in range(TRIALS_PER_SUBJECT)
                ]
    print(f"topics in {day_count:.1f} unmodified days: {topic_counts}")
    if delays:
        print(
            f"{sum(map(math.isfinite, delays))} of {len(delays)} subjects named; "
            f"minutes: median {median(delays):.0f}, maximum {max(delays):.0f}"
        )


def insert_posts(database, texts, watches, start, seconds):
    """Store `texts` at even intervals, assigned to `watches` round-robin."""
    posts = [
        Post(id=get_min_id_at(start + index * seconds / len(texts)), author=f"a{index}", text=text)
        for index, text in enumerate(texts)
    ]
    matches = [
        post_store.Match(watches[post.created_at % len(watches)], post.id, False, True)
        for post in posts
    ]
    with database.write() as tx:
        post_store.insert_posts(tx, posts)
        post_store.insert_matches(tx, matches)


def report_cpu_use(watch_count, rng):
    """Run the job every 15 seconds for an hour, with 50,000 posts a day that arrive each minute."""
    posts_per_minute = 35
    history_minutes = 6 * 60
    corpus, _ = generate_posts(posts_per_minute * (history_minutes + 60), rng)
    texts = [post.text for post in corpus]
    watches = [f"watch{index}" for index in range(watch_count)]
    with tempfile.TemporaryDirectory() as directory:
        simulation = Simulation(Path(directory), START)
        simulation.start_with_config(
            {
                "database": f"sqlite:///{directory}/topics.db",
                "watch": [{"name": name, "query": name, "lookback": "6h"} for name in watches],
            }
        )
        database = simulation.database
        job = next(job for job in simulation.pipeline.jobs if job.name == "topics")
        history_seconds = history_minutes * MINUTE
        history = texts[60 * posts_per_minute :]
        insert_posts(database, history, watches, START - history_seconds, history_seconds)
        job.run()
        cpu_seconds = 0
        for minute in range(60):
            batch = texts[minute * posts_per_minute : (minute + 1) * posts_per_minute]
            insert_posts(database, batch, watches, START + minute * MINUTE, MINUTE)
            started_at = time.process_time()
            for _ in range(MINUTE // job.interval_seconds):
                simulation.clock.time += job.interval_seconds
                job.run()
            cpu_seconds += time.process_time() - started_at
        with database.read() as connection:
            topic_count = len(topic_store.list_topics(connection, None, ALL_TIME))
    print(
        f"50,000 posts a day over {watch_count:,} watches: "
        f"{cpu_seconds / HOUR:.2%} of a core, {topic_count} topics",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("exports", nargs="*", type=Path, help="JSON Lines files, one per watch")
    parser.add_argument("--seed", type=int, default=100)
    arguments = parser.parse_args()
    rng = random.Random(arguments.seed)
    if arguments.exports:
        report_rates(arguments.exports, rng)
    else:
        for watch_count in (1, 5000):
            report_cpu_use(watch_count, rng)


if __name__ == "__main__":
    main()
