"""Synthetic posts with the word frequencies of real text, and the prompt built from them."""

from datetime import UTC

from monitor.config.settings import Watch
from monitor.post import Post, get_min_id_at
from monitor.summaries.composition import SummaryBatch
from testbed.workloads import START, generate_name

_VOCABULARY_SIZE = 3000


def generate_latin_word(rng):
    return generate_name(rng, 2, 8)


def generate_han_word(rng):
    return "".join(chr(0x4E00 + rng.randrange(3000)) for _ in range(2))


def generate_posts(count, rng, generate_word=generate_latin_word, small_topic_count=0):
    """Return `count` posts, and one marker word for each small topic.

    Posts have about 22 Zipf-distributed words. A small topic is 1% of posts, with no likes.
    """
    vocabulary = [generate_word(rng) for _ in range(_VOCABULARY_SIZE)]
    weights = [1 / rank for rank in range(1, _VOCABULARY_SIZE + 1)]
    topics = [
        [generate_word(rng) + generate_word(rng) for _ in range(3)]
        for _ in range(small_topic_count)
    ]
    background = iter(rng.choices(vocabulary, weights, k=30 * count))
    separator = " " if generate_word is generate_latin_word else ""
    posts = []
    for index in range(count):
        topic = topics[index % 100] if index % 100 < small_topic_count else []
        words = [next(background) for _ in range(rng.randint(14, 30))]
        likes = 0 if topic else int(rng.expovariate(0.1))
        post = Post(
            id=get_min_id_at(START + index),
            author=generate_name(rng, 6, 13),
            text=separator.join(topic + words),
            lang="en",
            followers=rng.randrange(5000),
            likes=likes,
            reposts=likes // 5,
            replies=likes // 8,
            views=40 * likes,
        )
        posts.append(post)
    return posts, [topic[0] for topic in topics]


def build_prompt(batch):
    return SummaryBatch.from_watch(Watch(name="acme", query="acme"), batch, UTC).build_prompt(None)
