"""Posts for topic tests: routine text, optionally with a subject."""

import random
from functools import cache

from monitor.times import HOUR
from testbed.text_corpus import generate_posts
from tests.support.harness import ACME

HISTORY_SECONDS = 6 * HOUR
WATCH = ACME | {"interval": "3m", "lookback": "6h"}


@cache
def generate_texts(count, seed, subject="", **options):
    """Return `count` distinct texts that each contain `subject`."""
    posts, _ = generate_posts(count, random.Random(seed), **options)
    return [f"acme {post.text[:90]} {subject}" for post in posts]


class PostPublisher:
    """Publishes posts that share one vocabulary, so that only their `subject` is new."""

    def __init__(self, simulation):
        self._simulation = simulation
        self._texts = iter(generate_texts(3000, seed=1))

    def publish(self, offsets, subject="", **fields):
        return [
            post
            for offset, text in zip(offsets, self._texts, strict=False)
            for post in self._simulation.publish_posts([offset], f"{text} {subject}", **fields)
        ]

    def publish_routine(self, until):
        """Publish 60 posts an hour, from the start of the lookback."""
        return self.publish(range(-HISTORY_SECONDS, until, 60))
