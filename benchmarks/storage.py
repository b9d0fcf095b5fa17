"""Measures the storage size of a post, including its raw response, indexes and rollups."""

import random
import zlib
from dataclasses import replace

from benchmarks import archive
from benchmarks.measurement import open_database_urls
from monitor.post import get_min_id_at
from monitor.providers.base import PAGE_SIZE
from monitor.store.archive import post_store
from monitor.store.db.database import Database
from testbed import text_corpus
from testbed.workloads import START

POST_COUNT = 10_000
POST_SPACING_SECONDS = 2.6  # a million a month
RESPONSE_BYTES = 2000  # on average, once compressed


def measure_storage():
    posts = generate_realistic_posts()
    response_bytes = sum(len(zlib.compress(post.raw)) for post in posts) / POST_COUNT
    for dialect in ("sqlite", "postgresql"):
        with open_database_urls(dialect) as create_url:
            url = create_url()
            database = Database(url)
            empty_bytes = archive.get_size_bytes(url)
            for start in range(0, POST_COUNT, PAGE_SIZE):
                store_page(database, posts[start : start + PAGE_SIZE])
            database.engine.dispose()
            bytes_per_post = (archive.get_size_bytes(url) - empty_bytes) / POST_COUNT
        print(
            f"storage on {dialect}: {bytes_per_post:,.0f} bytes "
            f"for a response of {response_bytes:,.0f} compressed"
        )


def store_page(database, page):
    matches = [
        post_store.Match(watch="acme", post_id=post.id, is_muted=False, is_notifiable=True)
        for post in page
    ]
    with database.write() as tx:
        post_store.insert_posts(tx, page)
        post_store.insert_matches(tx, matches)


def generate_realistic_posts():
    """Return posts of which a quarter have a link, a quarter an image, and half are replies."""
    rng = random.Random(1)
    samples = text_corpus.generate_posts(POST_COUNT, rng)[0]
    posts = []
    for index, sample in enumerate(samples):
        post_id = get_min_id_at(START + index * POST_SPACING_SECONDS)
        post = replace(
            sample,
            id=post_id,
            author=rng.choice(samples).author,
            author_id=rng.getrandbits(60),
            author_name=sample.author.title(),
            conversation_id=post_id,
            counted_at=START,
            # Random bytes do not compress, so this is also the stored size.
            raw=rng.randbytes(round(rng.uniform(0.6, 1.4) * RESPONSE_BYTES)),
        )
        if index % 4 == 0:
            link = f"https://site{rng.randrange(300)}.example/{rng.randbytes(25).hex()}"
            post = replace(post, links=(link,))
        if index % 4 == 1:
            post = replace(post, media=(f"https://pbs.example/media/{rng.randbytes(10).hex()}",))
        if index % 2:
            parent = rng.choice(samples)
            post = replace(
                post,
                conversation_id=parent.id,
                reply_to_id=parent.id,
                reply_to_author=parent.author,
                mentions=(parent.author,),
            )
        posts.append(post)
    return posts
