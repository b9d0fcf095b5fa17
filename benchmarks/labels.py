"""Measures tokens and cost per labelled post, through the real SDK and a fake model.

The fake estimates tokens from bytes. No post is a duplicate, so every one is sent.
"""

import logging
import random
import tempfile
import time
from pathlib import Path

from monitor import logs, telemetry
from monitor.labels.cost_estimates import estimate_daily_cost
from monitor.labels.prompts import MAX_EXAMPLE_COUNT
from monitor.simulation.fake_post import FakePost
from monitor.simulation.providers.twitterapi import FakeTwitterApi
from monitor.simulation.runner import Simulation
from monitor.simulation.server import FakeServices
from monitor.spend import statement
from monitor.spend.money import MICROS_PER_CREDIT, Purpose
from monitor.store.archive import match_updates, post_search
from monitor.store.archive.classification import Review
from monitor.store.pipeline import label_store
from monitor.times import ALL_TIME, DAY, HOUR, MINUTE
from testbed import text_corpus
from testbed.workloads import START

SECONDS_BY_POSTS_PER_DAY = {1000: 4 * HOUR, 5000: 2 * HOUR, 20_000: HOUR}
TOKEN_COUNTERS = [telemetry.MODEL_TOKENS.labels(direction) for direction in ("input", "output")]
CONFIG = {
    "budget": {"monthly_usd": 1000},
    "summary": {"enabled": False},
}
WATCH = {
    "name": "linear",
    "query": "linear",
    "about": "Linear, the issue tracker",
    "labels": {"outage": "says it is down or broken", "lead": "asks what tool to buy"},
}


def generate_posts(posts_per_day, seconds, rng):
    """Return posts whose first MAX_EXAMPLE_COUNT precede START. Every fourth is a reply."""
    samples, _ = text_corpus.generate_posts(posts_per_day * seconds // DAY, rng)
    timestamps = sorted(START + rng.uniform(0, seconds) for _ in samples)
    timestamps[:MAX_EXAMPLE_COUNT] = [START - 5 * MINUTE] * MAX_EXAMPLE_COUNT
    posts = []
    for serial, (timestamp, post) in enumerate(zip(timestamps, samples, strict=True)):
        extra = {"inReplyToId": str(rng.choice(posts).id)} if serial % 4 == 3 else {}
        posts.append(FakePost(timestamp, post.author, f"linear {post.text}", serial, extra=extra))
    return posts


def correct_first_posts(simulation):
    matches = list(post_search.find_posts(simulation.database, post_search.PostFilter()))
    assert len(matches) >= MAX_EXAMPLE_COUNT
    review = Review(is_relevant=True, sentiment="negative", labels=("lead", "outage"))
    with simulation.database.write() as tx:
        for match in matches[:MAX_EXAMPLE_COUNT]:
            match_updates.set_review(tx, match.match_id, review, START)


def get_token_counts():
    return [counter.collect()[0].samples[0].value for counter in TOKEN_COUNTERS]


def measure_labelling(posts_per_day, seconds, fake_services, directory):
    posts = generate_posts(posts_per_day, seconds, random.Random(posts_per_day))
    simulation = Simulation(directory, START, posts)
    simulation.credentials = fake_services.environment
    simulation.start_with_config(CONFIG | {"watch": [dict(WATCH)]})
    fake_services.model.requests.clear()
    input_before, output_before = get_token_counts()
    simulation.run(MINUTE)
    correct_first_posts(simulation)
    simulation.run(seconds + 5 * MINUTE, min_report_interval=10)
    input_after, output_after = get_token_counts()
    settings = simulation.settings
    with simulation.database.read() as connection:
        spend_by_purpose = statement.get_breakdown(
            connection, ALL_TIME, ["purpose"], settings.timezone
        )
        labelled_count = label_store.count_classifications(
            connection, "linear", ALL_TIME
        ).labelled_count
    assert labelled_count == len(posts)
    micros_per_post = spend_by_purpose[Purpose.LABELS,].model_micros / labelled_count
    price_micros = settings.provider.price.credits_per_post * MICROS_PER_CREDIT
    forecast_micros = (
        estimate_daily_cost(settings.watch[0], settings.labelling.model, posts_per_day)
        / posts_per_day
    )
    cells = [
        f"{posts_per_day:,}",
        f"{labelled_count / len(fake_services.model.requests):.1f}",
        f"{(input_after - input_before) / labelled_count:.0f}",
        f"{(output_after - output_before) / labelled_count:.0f}",
        f"${micros_per_post / 1000:.4f}",
        f"{micros_per_post / price_micros:.1%}",
        f"{forecast_micros / price_micros:.1%}",
    ]
    print(f"| {' | '.join(cells)} |")


def main():
    logs.configure_logging(level=logging.WARNING)
    print(
        "| Posts a day | Posts a request | Tokens in, a post | Tokens out, a post "
        "| For 1,000 posts | Added to their price | As forecast |"
    )
    with FakeServices(FakeTwitterApi([], time.time)) as fake_services:
        for posts_per_day, seconds in SECONDS_BY_POSTS_PER_DAY.items():
            with tempfile.TemporaryDirectory() as directory:
                measure_labelling(posts_per_day, seconds, fake_services, Path(directory))


if __name__ == "__main__":
    main()
