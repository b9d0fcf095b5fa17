"""Synthetic workloads: watches, and the posts that match them."""

import math
import random
import string
from dataclasses import dataclass, replace
from statistics import NormalDist

from monitor.simulation.fake_post import FakePost
from monitor.times import DAY

START = 1_803_859_200  # the first second of March 2027, UTC
_FILLER_TEXT = (
    "just tried the new update and it is really quite slow for me today but support was kind "
)
FILLER_WORDS = f"{_FILLER_TEXT}about my ticket".split()
LIST_ID = "1712345678901234567"
SHORT_FORMS = ('"{0} app" OR #{0}', "{0} lang:en", "({0} OR @{0}) -giveaway")
# Realistic queries, in which many watches repeat the same filters.
FILTERED_FORMS = (
    '("{0} app" OR #{0} OR @{0}) lang:en -filter:replies -filter:retweets -coupon -lottery -jobs',
    'lang:en "{0}" -is:retweet',
    "({0} OR {0}hq) -filter:links -betting -url:deals_example",
)


@dataclass(frozen=True)
class Workload:
    watches: list[dict]
    posts: list[FakePost]
    expected_matches: set[tuple[str, int]]  # (watch name, post id)

    def override_settings(self, **settings):
        return replace(self, watches=[watch | settings for watch in self.watches])

    def __add__(self, other):
        return Workload(
            watches=self.watches + other.watches,
            posts=self.posts + other.posts,
            expected_matches=self.expected_matches | other.expected_matches,
        )


def generate_name(rng, min_length, max_length):
    return "".join(rng.choices(string.ascii_lowercase, k=rng.randint(min_length, max_length)))


def generate_skewed_rates(count, mean, rng, sigma=1.5):
    """Return `count` log-normal rates in posts per day, so a few sources have most posts."""
    distribution = NormalDist(0, sigma)
    weights = [math.exp(distribution.inv_cdf((rank + 0.5) / count)) for rank in range(count)]
    return rng.sample([weight * mean * count / sum(weights) for weight in weights], count)


def sample_poisson_offsets(get_rate, peak, seconds, rng):
    """Yield the offsets of a Poisson process whose rate never exceeds `peak` posts per second."""
    offset = rng.expovariate(peak)
    while offset < seconds:
        if rng.random() * peak < get_rate(offset):
            yield offset
        offset += rng.expovariate(peak)


def sample_arrival_times(per_day, seconds, rng):
    """Yield post timestamps. The peak rate is 4 times the minimum; 30% get a quick follow-up."""
    mean = 0.7 * per_day / DAY

    def get_rate(offset):
        return mean * (1 + 0.6 * math.sin(offset / DAY * math.tau))

    for offset in sample_poisson_offsets(get_rate, 1.6 * mean, seconds, rng):
        while offset < seconds:
            yield START + offset
            offset += rng.expovariate(1 / 180) if rng.random() < 0.3 else math.inf


def generate_post(created_at, author, visible_words, hidden_words, rng):
    """Return a post with a log-normal index lag (median 5 s), below the default `index_lag`."""
    index_lag = min(5 * math.exp(rng.gauss(0, 1)), 58)
    text = " ".join([*visible_words, *rng.choices(FILLER_WORDS, k=18)])
    serial = rng.getrandbits(22)
    likes = int(rng.expovariate(0.2))
    return FakePost(
        created_at,
        author,
        text,
        serial,
        index_lag=index_lag,
        hidden_text=" ".join(hidden_words),
        likes=likes,
    )


def build_keyword_workload(rates, seconds, rng, *, forms=SHORT_FORMS, query_bytes=0, interval=60):
    """Return one watch per rate. 10% of matches are on hidden text; 5% mention two brands."""
    brands = [generate_name(rng, 7, 10) for _ in rates]
    watches = []
    for index, brand in enumerate(brands):
        query = brand if query_bytes else forms[index % len(forms)].format(brand)
        while len(query) < query_bytes - 6:
            query += f" OR {generate_name(rng, 8, 8)}"
        watches.append({"name": brand, "query": query, "interval": f"{interval}s"})
    posts = []
    expected_matches = set()
    for brand, rate in zip(brands, rates, strict=True):
        for created_at in sample_arrival_times(rate, seconds, rng):
            mentioned_brands = (
                [brand, *rng.choices(brands, rates)] if rng.random() < 0.05 else [brand]
            )
            hidden_words = [word for word in mentioned_brands if rng.random() < 0.1]
            visible_words = [word for word in mentioned_brands if word not in hidden_words]
            posts.append(
                generate_post(
                    created_at, generate_name(rng, 6, 12), visible_words, hidden_words, rng
                )
            )
            expected_matches |= {(word, posts[-1].id) for word in mentioned_brands}
    return Workload(watches, posts, expected_matches)


def build_account_workload(seconds, rng, count=300, mean=5):
    handles = [generate_name(rng, 6, 15) for _ in range(count)]
    posts = [
        generate_post(created_at, handle, [], [], rng)
        for handle, rate in zip(handles, generate_skewed_rates(count, mean, rng), strict=True)
        for created_at in sample_arrival_times(rate, seconds, rng)
    ]
    watch = {"name": "people", "accounts": handles, "interval": "5m"}
    return Workload([watch], posts, {("people", post.id) for post in posts})


def build_list_workload(seconds, rng):
    """Return the account workload as a single X list watch."""
    workload = build_account_workload(seconds, rng)
    for post in workload.posts:
        post.list_ids = (LIST_ID,)
    query = f"https://x.com/i/lists/{LIST_ID}"
    return replace(workload, watches=[{"name": "people", "query": query, "interval": "5m"}])


def build_mixed_interval_workload(seconds, rng):
    """Return watches split evenly over 1, 5 and 15 minute intervals; 20% use `min_faves:`."""
    workload = build_keyword_workload([10] * 50, seconds, rng)
    watches = []
    for index, watch in enumerate(workload.watches):
        interval = (
            rng.choice(["1m", "5m", "15m"]) if index >= 48 else ("1m", "5m", "15m")[index // 16]
        )
        query = f"({watch['query']}) min_faves:1" if index % 5 == 0 else watch["query"]
        watches.append(watch | {"interval": interval, "query": query})
    for post in workload.posts:
        post.likes = max(post.likes, 1)
    return replace(workload, watches=watches)


def _build_brand_workload(seconds, rng, **options):
    return build_keyword_workload(generate_skewed_rates(50, 28, rng), seconds, rng, **options)


def _build_filtered_workload(seconds, rng):
    return build_keyword_workload(
        generate_skewed_rates(30, 14, rng, sigma=1), seconds, rng, forms=FILTERED_FORMS
    )


def _build_adaptive_workload(seconds, rng):
    return build_account_workload(seconds, rng).override_settings(
        interval="190s", max_interval="30m"
    )


WORKLOADS = {
    "filtered": _build_filtered_workload,
    "mixed-intervals": build_mixed_interval_workload,
    "brands": _build_brand_workload,
    "brands-10s": lambda seconds, rng: _build_brand_workload(seconds, rng, interval=10),
    "brands-200-bytes": lambda seconds, rng: _build_brand_workload(seconds, rng, query_bytes=200),
    "accounts": build_account_workload,
    "accounts-adaptive": _build_adaptive_workload,
    "list": build_list_workload,
    "topic": lambda seconds, rng: build_keyword_workload([28], seconds, rng),
    "busy": lambda seconds, rng: build_keyword_workload([20_000], seconds, rng),
}


def build_workload(workload, seconds, seed):
    return WORKLOADS[workload](seconds, random.Random(seed))
