"""Generates posts about a fictional product, for the demo."""

import random
import threading
import time

from monitor.simulation.fake_post import FakePost
from monitor.simulation.providers.base import FakeProvider
from monitor.times import DAY, MINUTE, TimeRange

ACCOUNTS = ("example_news", "example_dev")
_SUBJECTS = (
    "Acme 2.0",
    "The Acme app",
    "Acme sync",
    "The new Acme editor",
    "Acme search",
    "Acme on my phone",
)
_NORMAL_PHRASES = (
    "is twice as fast as last week",
    "finally has a dark mode",
    "lost my draft again",
    "saved me an afternoon",
    "costs more than I expected",
    "works well with the keyboard alone",
)
_OUTAGE_PHRASES = ("is down for everyone here", "will not let me log in", "shows a blank page")
_MAX_POST_COUNT = 20_000
_HISTORY_POST_COUNT = 200
_OUTAGE_PERIOD_SECONDS = 30 * MINUTE
_OUTAGE_RANGE = TimeRange(5 * MINUTE, 7 * MINUTE)  # offsets within each period
_OUTAGE_POSTS_PER_SECOND = 8
_WATCHED_ACCOUNT_FRACTION = 0.15
_MEAN_LIKES = 20


def generate_posts(provider: FakeProvider, stop_event: threading.Event) -> None:
    """Publish two days of history, then 1 or 2 posts a second, with periodic outage spikes."""
    rng = random.Random(1)
    started_at = time.time()
    provider.publish_posts(
        _generate_post(rng, started_at - rng.uniform(MINUTE, 2 * DAY), _NORMAL_PHRASES)
        for _ in range(_HISTORY_POST_COUNT)
    )
    while not stop_event.wait(1):
        is_outage = _OUTAGE_RANGE.contains((time.time() - started_at) % _OUTAGE_PERIOD_SECONDS)
        count = _OUTAGE_POSTS_PER_SECOND if is_outage else rng.randint(1, 2)
        phrases = _OUTAGE_PHRASES if is_outage else _NORMAL_PHRASES
        provider.posts = provider.posts[-_MAX_POST_COUNT:]
        provider.publish_posts(
            _generate_post(rng, time.time() + rng.random(), phrases) for _ in range(count)
        )


def _generate_post(rng: random.Random, created_at: float, phrases: tuple[str, ...]) -> FakePost:
    is_watched_account = rng.random() < _WATCHED_ACCOUNT_FRACTION
    return FakePost(
        created_at=created_at,
        author=rng.choice(ACCOUNTS) if is_watched_account else f"example_{rng.randrange(1000)}",
        text=f"{rng.choice(_SUBJECTS)} {rng.choice(phrases)}",
        serial=rng.getrandbits(22),
        index_lag=rng.random(),
        likes=int(rng.expovariate(1 / _MEAN_LIKES)),
    )
