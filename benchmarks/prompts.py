"""Measures prompt bytes per post against trimmed JSON, and whether sampling keeps small topics."""

import json
import random
import time

from monitor.times import format_iso
from testbed.text_corpus import build_prompt, generate_han_word, generate_latin_word, generate_posts


def format_trimmed_json(post):
    fields = {
        "text": post.text,
        "createdAt": format_iso(post.created_at),
        "lang": post.lang,
        "likeCount": post.likes,
        "retweetCount": post.reposts,
        "replyCount": post.replies,
        "viewCount": post.views,
        "userName": post.author,
        "followers": post.followers,
    }
    return json.dumps(fields, separators=(",", ":"))


def measure_bytes_per_post(rng):
    batch, _ = generate_posts(100, rng)
    prompt_bytes = len(build_prompt(batch).encode()) / len(batch)
    json_bytes = sum(len(format_trimmed_json(post).encode()) for post in batch) / len(batch)
    ratio = prompt_bytes / json_bytes
    print(
        f"bytes a post: {prompt_bytes:.0f}, against {json_bytes:.0f} as trimmed JSON ({ratio:.0%})"
    )


def measure_small_topics(rng, generate_word):
    included_count = 0
    for _ in range(5):
        batch, markers = generate_posts(5000, rng, generate_word, small_topic_count=5)
        prompt = build_prompt(batch)
        included_count += sum(marker in prompt for marker in markers)
    print(f"{generate_word.__name__}: {included_count} of 25 small topics reached the prompt")


def measure_large_batch(rng, post_count):
    batch, _ = generate_posts(post_count, rng)
    started_at = time.perf_counter()
    prompt_bytes = len(build_prompt(batch).encode())
    seconds = time.perf_counter() - started_at
    print(f"{post_count:7,} posts: a prompt of {prompt_bytes:,} bytes in {seconds:.2f} s")


def main():
    rng = random.Random(100)
    measure_bytes_per_post(rng)
    for generate_word in (generate_latin_word, generate_han_word):
        measure_small_topics(rng, generate_word)
    for post_count in (100, 5000, 100_000):
        measure_large_batch(rng, post_count)


if __name__ == "__main__":
    main()
