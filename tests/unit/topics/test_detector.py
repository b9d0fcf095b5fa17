"""The detector on lists of posts."""

import pytest

from monitor.store.pipeline.topic_store import CandidatePost
from monitor.times import DAY, HOUR, MINUTE
from monitor.topics.replay import replay_topics
from testbed.text_corpus import generate_han_word
from testbed.workloads import START
from tests.support.topics import generate_texts

SUBJECT_START = 6 * HOUR
SUBJECT_OFFSETS = range(SUBJECT_START, SUBJECT_START + HOUR, 3 * MINUTE)


def build_posts(subjects, *, until=10 * HOUR, step=MINUTE, **options):
    """Return a post per `step`. `subjects` maps an offset to text that is added to its post."""
    offsets = range(0, until, step)
    texts = generate_texts(len(offsets), seed=2, **options)
    return [
        CandidatePost(offset, START + offset, f"user{offset}", text + subjects.get(offset, ""))
        for offset, text in zip(offsets, texts, strict=True)
    ]


def replace_subject_posts(posts, get_changes):
    return [
        post._replace(**get_changes(post)) if post.id in SUBJECT_OFFSETS else post for post in posts
    ]


def list_terms(posts, sensitivity="normal"):
    return [set(topic.terms) for topic in replay_topics(posts, sensitivity)]


def test_routine_posts_have_no_topic():
    assert list_terms(build_posts({})) == []


def test_terms_that_rise_together_form_one_topic():
    topics = replay_topics(build_posts(dict.fromkeys(SUBJECT_OFFSETS, "kiosk frozen")), "normal")
    [(topic, posts)] = topics.items()
    assert set(topic.terms) == {"kiosk", "frozen"}
    assert topic.detected_at - topic.started_at <= 15 * MINUTE
    assert topic.time_range == (START + SUBJECT_OFFSETS[0], START + SUBJECT_OFFSETS[-1] + 1)
    assert topic.is_ended
    assert topic.post_count == 20
    assert [post.id for post in posts] == list(SUBJECT_OFFSETS)


def test_simultaneous_subjects_form_separate_topics():
    subjects = dict.fromkeys(SUBJECT_OFFSETS, "kiosk")
    subjects |= {offset + MINUTE: "wheelchair" for offset in SUBJECT_OFFSETS}
    assert list_terms(build_posts(subjects)) == [{"kiosk"}, {"wheelchair"}]


def test_later_subject_in_the_posts_of_a_topic_is_a_new_topic():
    subjects = dict.fromkeys(range(SUBJECT_START, 9 * HOUR, MINUTE), "storm")
    subjects |= {offset + 90 * MINUTE: "storm website" for offset in SUBJECT_OFFSETS}
    assert list_terms(build_posts(subjects)) == [{"storm"}, {"website"}]


@pytest.mark.parametrize("subject", ["車椅子", "轮椅损坏", "รถเข็น", "휠체어"])
def test_term_in_a_script_without_spaces_is_named_in_full(subject):
    posts = replace_subject_posts(
        build_posts({}, generate_word=generate_han_word),
        lambda post: {"text": post.text[:15] + subject + post.text[15:]},
    )
    assert list_terms(posts) == [{subject}]


@pytest.mark.parametrize(
    "get_changes",
    [
        lambda post: {"author": "one_author", "text": f"{post.text} kiosk"},
        lambda post: {"text": f"@user{post.id} kiosk frozen https://t.co/{post.id}"},
        lambda post: {"text": f"Claim free crypto tokens, airdrop ends soon, code x{post.id}"},
        lambda post: {"text": f"Good morning! {post.text}"},
        lambda post: {"text": f"{post.text} kiosk", "is_notifiable": False},
    ],
    ids=["one author", "copied text", "varied copies", "greeting", "not notifiable"],
)
def test_posts_that_form_no_topic(get_changes):
    assert list_terms(replace_subject_posts(build_posts({}), get_changes)) == []


def test_unlisted_daily_greeting_is_a_topic_only_on_its_first_day():
    offsets = [
        day * DAY + 12 * HOUR + index * 4 * MINUTE for day in range(4) for index in range(15)
    ]
    posts = build_posts(dict.fromkeys(offsets, "huomenta"), until=4 * DAY, step=4 * MINUTE)
    assert [(topic.started_at - START) // DAY for topic in replay_topics(posts, "normal")] == [0]


def test_no_topic_is_detected_without_history():
    assert list_terms(build_posts(dict.fromkeys(range(0, HOUR, MINUTE), "kiosk"))) == []


def test_higher_sensitivity_detects_earlier():
    posts = build_posts(dict.fromkeys(SUBJECT_OFFSETS, "kiosk"))
    high, normal, low = (
        next(topic.detected_at for topic in replay_topics(posts, name) if "kiosk" in topic.terms)
        for name in ("high", "normal", "low")
    )
    assert high < normal < low
