"""Pages, counts and rankings, compared with the same results computed in Python."""

import random
from collections import Counter
from dataclasses import replace
from functools import partial

import pytest

from monitor.errors import InputError
from monitor.post import SENTIMENTS, Post, extract_domains, get_min_id_at
from monitor.query.text_search import parse_search
from monitor.store.archive import (
    match_counts,
    match_scan,
    match_updates,
    post_search,
    post_store,
    rankings,
    stored_order,
)
from monitor.store.archive.match_updates import Classification
from monitor.store.archive.post_search import PostFilter
from monitor.store.archive.top_posts import select_top_links, select_top_posts
from monitor.store.maintenance import operations
from monitor.times import DAY, HOUR, TimeRange
from testbed.workloads import START

WATCHES = ("acme", "globex", "tiny")
UNALIGNED_PERIOD = {"since": START + 5 * HOUR + 77, "until": START + 3 * DAY + 1234}
FILTERS = [
    PostFilter(),
    PostFilter(watches=()),
    PostFilter(watches=("acme",), include_muted=False),
    PostFilter(watches=("acme", "tiny"), include_muted=False, **UNALIGNED_PERIOD),
    PostFilter(since=START + DAY + 10, until=START + DAY + 700),
    PostFilter(watches=("globex",), authors=("USER1",)),
    PostFilter(authors=("user1", "USER1", "User3"), sentiments=("neutral", "negative")),
    PostFilter(sentiments=("positive", "negative"), **UNALIGNED_PERIOD),
    PostFilter(
        watches=("acme", "globex"), label="bug", sentiments=("negative",), **UNALIGNED_PERIOD
    ),
    PostFilter(sentiments=("positive",), include_muted=False),
    PostFilter(is_relevant=False, **UNALIGNED_PERIOD),
    PostFilter(watches=("acme",), is_relevant=True),
    PostFilter(text=parse_search("WORD1"), **UNALIGNED_PERIOD),
    PostFilter(watches=("tiny",), text=parse_search("word")),
    PostFilter(text=parse_search('word -(word1 OR "word2") OR "word11"')),
    PostFilter(label="lead", text=parse_search("word2")),
    PostFilter(conversation_id=7),
]


def store_posts(simulation, posts, choose_watches=lambda post: ["acme"], is_muted=lambda: False):
    simulation.start_daemon(*({"name": name, "query": name} for name in WATCHES))
    matches = [
        post_store.Match(watch=watch, post_id=post.id, is_muted=is_muted(), is_notifiable=False)
        for post in posts
        for watch in choose_watches(post)
    ]
    with simulation.database.write() as tx:
        post_store.insert_posts(tx, posts)
        return len(post_store.insert_matches(tx, matches))


@pytest.fixture
def database(any_simulation, monkeypatch):
    """Four days of posts, labelled twice. Some are then muted, updated or deleted."""
    monkeypatch.setattr(match_scan, "_MAX_BATCH_SIZE", 40)
    monkeypatch.setattr(post_search, "_MIN_REACH_INDEX_MATCH_COUNT", 5)
    monkeypatch.setattr(rankings, "_MAX_FULL_SCAN_MATCH_COUNT", 5)
    rng = random.Random(1)
    posts = [
        Post(
            id=get_min_id_at(START + rng.uniform(0, 4 * DAY)),
            author=f"User{int(rng.paretovariate(0.5))}",
            text=f"Word{rng.randrange(30)}",
            likes=rng.randrange(20),
            conversation_id=rng.randrange(40),
            links=tuple(
                {f"https://www.s{rng.randrange(9)}.example/{index}" for index in range(index % 3)}
            ),
        )
        for index in range(300)
    ]

    def choose_watches(_):
        return rng.choices(WATCHES, weights=[20, 10, 1], k=2)

    def generate_classification():
        labels = tuple(rng.sample(["bug", "lead"], rng.randrange(3)))
        return Classification(rng.random() < 0.8, rng.choice(SENTIMENTS), labels)

    match_count = store_posts(
        any_simulation, posts, lambda post: set(choose_watches(post)), lambda: rng.random() < 0.1
    )
    sample_match_ids = partial(rng.sample, range(1, match_count + 1))
    with any_simulation.database.write() as tx:
        match_updates.set_classifications(
            tx, {match: generate_classification() for match in sample_match_ids(200)}
        )
        match_updates.set_classifications(
            tx, {match: generate_classification() for match in sample_match_ids(100)}
        )
        match_updates.set_mutes(tx, {match: rng.random() < 0.5 for match in sample_match_ids(60)})
        post_store.update_engagement(
            tx, [replace(post, likes=rng.randrange(99)) for post in posts[:30]]
        )
    operations.expire_posts(any_simulation.database, START + 2 * HOUR + 5)
    operations.forget_author(any_simulation.database, "user2")
    return any_simulation.database


def matches_filter(row, post_filter):
    post = row.post
    return (
        (post_filter.watches is None or row.watch in post_filter.watches)
        and post_filter.time_range.contains(post.created_at)
        and post.author.lower() in map(str.lower, post_filter.authors or [post.author])
        and (not post_filter.text or post_filter.text.matches_post(post))
        and (post_filter.include_muted or not row.is_muted)
        and post_filter.label in ("", *row.labels)
        and row.sentiment in (post_filter.sentiments or [row.sentiment])
        and post_filter.is_relevant in (None, row.is_relevant is not False)
        and post_filter.conversation_id in (0, post.conversation_id)
    )


def build_cases(database):
    """Return (filter, expected rows) pairs. The rows are filtered in Python, oldest first."""
    all_rows = list(post_search.find_posts(database, PostFilter()))
    return [
        (post_filter, [row for row in all_rows if matches_filter(row, post_filter)])
        for post_filter in FILTERS
    ]


def read_all_pages(database, post_filter, get_page=post_search.get_page, **options):
    page = get_page(database, post_filter, 37, **options)
    items = page.items
    while page.next_token:
        page = get_page(database, post_filter, 37, page.next_token, **options)
        assert page.items
        items += page.items
    return items


def test_pages_contain_every_match_once_for_any_filter(database):
    for post_filter, expected in build_cases(database):
        newest = expected[::-1]
        assert list(post_search.find_posts(database, post_filter)) == expected, post_filter
        assert list(post_search.find_posts(database, post_filter, "inserted")) == sorted(
            expected
        ), post_filter
        assert read_all_pages(database, post_filter) == newest, post_filter
        assert read_all_pages(database, post_filter, distinct=True) == list(
            post_search.deduplicate_posts(newest)
        ), post_filter


def test_stored_order_contains_every_match_once_in_both_directions(database):
    for post_filter, expected in build_cases(database):
        oldest_first = []
        token = ""
        while (page := stored_order.get_next_page(database, post_filter, 37, token)).items:
            oldest_first += page.items
            token = page.next_token
        assert sorted(oldest_first) == sorted(expected), post_filter
        newest_first = read_all_pages(database, post_filter, stored_order.get_previous_page)
        assert newest_first == oldest_first[::-1], post_filter


def test_counts_equal_filtered_rows_for_any_filter(database):
    start = START // HOUR * HOUR - 900
    for post_filter, rows in build_cases(database):
        assert match_counts.count_matches(database, post_filter) == len(rows), post_filter
        assert match_counts.count_matches(database, post_filter, limit=3) in (
            len(rows),
            min(3, len(rows)),
        ), post_filter
        assert match_counts.count_by_watch(database, post_filter) == Counter(
            row.watch for row in rows
        )
        assert match_counts.count_by_label(database, post_filter) == Counter(
            index for row in rows for index in row.labels
        )
        sentiments = Counter(row.sentiment for row in rows if row.sentiment)
        assert match_counts.count_by_sentiment(database, post_filter) == sentiments
        for step in (7 * HOUR, 7 * HOUR + 100):
            for bucket in match_counts.count_by_time(
                database, post_filter, range(start, START + 4 * DAY, step)
            ):
                time_range = TimeRange(bucket.start, bucket.start + step)
                bucket_sentiments = [
                    row.sentiment for row in rows if time_range.contains(row.post.created_at)
                ]
                assert (bucket.post_count, bucket.negative) == (
                    len(bucket_sentiments),
                    bucket_sentiments.count("negative"),
                )


def test_rankings_are_exact_for_any_filter(database):
    extractors = {
        "author": lambda post: [post.author.lower()],
        "domain": lambda post: extract_domains(post.links),
        "link": lambda post: post.links,
    }
    for post_filter, rows in build_cases(database):
        by_reach = sorted({(row.post.reach, row.post.id) for row in rows}, reverse=True)
        top = post_search.list_by_reach(database, post_filter, 50)
        assert [(row.post.reach, row.post.id) for row in top] == by_reach[:50], post_filter
        paged = read_all_pages(database, post_filter, post_search.get_reach_page)
        assert [(row.post.reach, row.post.id) for row in paged] == by_reach, post_filter
        for subject, extract_names in extractors.items():
            counts = Counter(name for row in rows for name in extract_names(row.post))
            ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
            for count in (1, 3) if post_filter.include_muted else (1, 2, 3, 8, 100):
                ranking = rankings.rank_by_frequency(database, post_filter, subject, count)
                assert ranking == ranked[:count], (post_filter, subject)


def test_rollups_are_empty_after_all_posts_are_deleted(database):
    operations.forget_watch(database, "globex")
    operations.expire_posts(database, START + 5 * DAY)
    with database.read() as connection:
        for table in ("facets", "quarter_counts", "day_counts", "search_texts", "match_changes"):
            assert connection.exec_driver_sql(f"SELECT * FROM {table}").all() == []


def test_top_posts_are_deduplicated_by_author_and_text(simulation):
    authors_and_texts = [
        ("ada", "It is down for all of us"),
        ("ADA", "Still down"),
        ("bot", "RT @ada: it is DOWN for all of us, 123! #win https://t.co/1"),
        ("bob", "https://t.co/2"),
        ("eve", "https://t.co/3"),
    ]
    posts = [
        Post(id=get_min_id_at(START + index), author=author, text=text, likes=10 - index)
        for index, (author, text) in enumerate(authors_and_texts)
    ]
    store_posts(simulation, posts)

    def list_top_authors(count):
        return [
            row.post.author for row in select_top_posts(simulation.database, PostFilter(), count)
        ]

    assert list_top_authors(3) == ["ada", "bob", "eve"]
    assert list_top_authors(10) == ["ada", "ADA", "bob", "eve"]


@pytest.mark.parametrize("token", ["x", "f" * 32, "0" * 33, "0" * 32 + "\n"])
def test_invalid_page_token_is_rejected(simulation, token):
    simulation.start_daemon()
    with pytest.raises(InputError, match="earlier page"):
        post_search.get_page(simulation.database, PostFilter(), 10, token)


def test_top_links_are_ranked_by_post_reach(simulation):
    links = ["https://a.example/", "https://b.example/", "https://a.example/"]
    posts = [
        Post(
            id=get_min_id_at(START + likes),
            author=f"by{likes}",
            text="",
            likes=likes,
            links=(link,),
        )
        for likes, link in enumerate(links)
    ]
    store_posts(simulation, posts)
    assert select_top_links(simulation.database, PostFilter(), 5) == [
        (links[0], "by2"),
        (links[1], "by1"),
    ]
