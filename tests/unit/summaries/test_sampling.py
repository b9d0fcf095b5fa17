"""Selection of the posts for a summary prompt."""

import random

import pytest

from monitor.post import Post
from monitor.summaries.sampling import TopicQuota, sample_posts
from testbed import text_corpus


@pytest.mark.parametrize(
    "generate_word", [text_corpus.generate_latin_word, text_corpus.generate_han_word]
)
def test_small_topics_are_included_in_the_prompt(generate_word):
    batch, markers = text_corpus.generate_posts(
        5000, random.Random(7), generate_word, small_topic_count=5
    )
    prompt = text_corpus.build_prompt(batch)
    assert [marker in prompt for marker in markers] == [True] * 5


def test_near_duplicates_merge_into_the_post_with_highest_reach():
    text = "the service has been down for two hours and nobody at support will tell me why that is"
    texts = [
        text,
        f"RT @a: {text} https://t.co/abc",
        f"@b {text.upper()}!",
        f"{text} ugh",
        "the service is not down",
    ]
    posts = [Post(id=n, author="a", text=text, likes=n % 3) for n, text in enumerate(texts)]
    sample = sample_posts(posts, capacity=1000, get_size=lambda group: 1)
    assert [(group.post.id, group.copy_count) for group in sample.groups] == [(2, 4), (4, 1)]
    assert sample.post_count == 5


@pytest.mark.parametrize("is_detected", [True, False], ids=["detected topic", "other subject"])
def test_weights_estimate_the_size_of_a_subject(is_detected):
    posts, markers = text_corpus.generate_posts(2000, random.Random(7), small_topic_count=10)
    subject_ids = {post.id for post in posts if post.text.startswith(tuple(markers))}
    quota = TopicQuota([subject_ids] if is_detected else [], fraction=2 / 3)
    sample = sample_posts(posts, capacity=150, get_size=lambda group: 1, quota=quota)
    weights = sample.compute_weights()
    subject_weights = [
        weight
        for group, weight in zip(sample.groups, weights, strict=True)
        if group.post.id in subject_ids
    ]
    assert sum(weights) == pytest.approx(2000)
    if is_detected:
        assert len(subject_weights) >= 100
        assert sum(subject_weights) == pytest.approx(200)
    else:
        assert sum(subject_weights) == pytest.approx(200, rel=0.3)
