"""Quotes, threads, reposts, edits and deletions, from each provider's reply to notices."""

import zlib

import pytest

from monitor.post import format_content
from monitor.providers.registry import SPECS
from monitor.query.text_search import parse_search
from monitor.simulation.fake_post import FakePost
from monitor.store.archive import match_counts, post_search, post_store, top_posts
from monitor.store.archive.filters import PostFilter
from monitor.store.ingest.audit_state import LIVENESS, CanaryPost, Liveness
from monitor.store.maintenance import operations
from monitor.store.pipeline import unique_post_store, watch_store
from monitor.store.state import forgotten_authors
from monitor.store.tables import metadata
from monitor.times import ALL_TIME, HOUR, MINUTE
from testbed.workloads import START
from tests.support.harness import ACME, SimulationHarness, get_sorted_ids

FORWARDED = ACME | {"forward": True, "look_up_authors": True}
PICTURE = {"extendedEntities": {"media": [{"media_url_https": "https://pics.example/chart.jpg"}]}}
LINK = {"entities": {"urls": [{"expanded_url": "https://news.example/outage"}]}}
ARTICLE = {"article": {"title": "The lawsuit, explained", "preview_text": "It began in March."}}
ORIGINAL_TEXT = "acme raises all of its prices in May"
EDITED_TEXT = "acme raises all of its prices in June"


@pytest.fixture(params=["xquik", "socialdata", "twitterapi"])
def reseller(request, tmp_path):
    with SimulationHarness(tmp_path, provider=request.param) as simulation:
        yield simulation


@pytest.fixture(params=SPECS)
def any_provider(request, tmp_path):
    with SimulationHarness(tmp_path, provider=request.param) as simulation:
        yield simulation


def build_card(**values):
    bindings = [{"key": key, "value": {"string_value": value}} for key, value in values.items()]
    return {"binding_values": bindings}


def build_item(author, text, **extra):
    return FakePost(START - HOUR, author, text, extra=extra).as_json()


def get_forwarded_text(simulation):
    return "\n".join(notice.body for notice in simulation.list_notices("Posts"))


def list_matches(simulation, **filters):
    return list(post_search.find_posts(simulation.database, PostFilter(**filters)))


def list_unmuted_texts(simulation):
    return [match.post.text for match in list_matches(simulation, include_muted=False)]


def dump_database(simulation):
    """Return the text of every row, including the decompressed raw JSON."""
    with simulation.database.read() as connection:
        rows = [connection.execute(table.select()).all() for table in metadata.sorted_tables]
    raw_items = [zlib.decompress(row.raw) for row in simulation.read_rows("raw_posts")]
    return repr([[tuple(row) for table_rows in rows for row in table_rows], raw_items]).lower()


@pytest.mark.parametrize(
    ("attachment", "expected_line", "alert_filter"),
    [
        (PICTURE, "quoted media: https://pics.example/chart.jpg", {"media": True}),
        (LINK, "quoted link: https://news.example/outage", {"links": True}),
        (LINK, "quoted link: https://news.example/outage", {"words": "news.example"}),
        (ARTICLE, "quoted article: The lawsuit, explained. It began", {"words": "lawsuit"}),
        ({"card": build_card(title="Recall")}, "quoted card: Recall", {"words": "recall"}),
        (
            {"card": {"legacy": build_card(choice2_label="Leave", choice1_label="Stay")}},
            "quoted poll: Stay / Leave",
            {"words": "leave"},
        ),
    ],
)
def test_quoted_attachments_are_forwarded_and_matched(
    reseller, attachment, expected_line, alert_filter
):
    quoted = build_item("bo", "https://t.co/abc", **attachment)
    reseller.publish_posts([10], "acme, see this", extra={"quoted_tweet": quoted})
    reseller.publish_posts([11], "acme, unrelated", extra={"quoted_tweet": build_item("bo", "hi")})
    reseller.start_daemon(ACME | {"alert": [{"name": "filtered"} | alert_filter]})
    reseller.run_until(200)
    assert expected_line in get_forwarded_text(reseller)
    assert "unrelated" not in get_forwarded_text(reseller)


@pytest.mark.parametrize(
    ("alert_filter", "expected"),
    [
        ({"media": True}, ["picture"]),
        ({"media": False}, ["link", "quote"]),
        ({"links": True}, ["link"]),
        ({"links": False, "media": False}, ["quote"]),
    ],
)
def test_media_and_links_filters(simulation, alert_filter, expected):
    quoted = build_item("bo", "hi")
    quote_link = {"entities": {"urls": [{"expanded_url": quoted["url"]}]}}
    simulation.publish_posts([10], "acme picture", extra=PICTURE)
    simulation.publish_posts([11], "acme link", extra=LINK)
    simulation.publish_posts([12], "acme quote", extra={"quoted_tweet": quoted} | quote_link)
    simulation.start_daemon(ACME | {"alert": [{"name": "filtered"} | alert_filter]})
    simulation.run_until(200)
    text = get_forwarded_text(simulation)
    assert [name for name in ("picture", "link", "quote") if f"acme {name}" in text] == expected


def test_search_matches_quoted_content_but_not_its_labels(any_simulation):
    quoted = build_item("bo", "hi", **ARTICLE, **LINK)
    any_simulation.publish_posts([10], extra={"quoted_tweet": quoted})
    any_simulation.start_daemon()
    any_simulation.run_until(200)
    terms = ["lawsuit", "news.example", "quotes", "article"]
    assert [
        term for term in terms if list_matches(any_simulation, text=parse_search(term))
    ] == terms[:2]


def test_mute_replies_keeps_the_thread_of_an_author(any_provider):
    author = {"author": {"userName": "Ada", "id": "7"}, "isReply": True, "inReplyToId": "1"}
    any_provider.publish_posts([10], "acme 1/3", "Ada")
    any_provider.publish_posts([11], "acme 2/3", "Ada", extra=author | {"inReplyToUsername": "ada"})
    any_provider.publish_posts([12], "acme 3/3", "Ada", extra=author | {"inReplyToUserId": "7"})
    any_provider.publish_posts(
        [13], "acme reply", "Ada", extra=author | {"inReplyToUsername": "bo"}
    )
    any_provider.start_daemon(FORWARDED | {"mute": {"replies": True}})
    any_provider.run_until(200)
    assert list_unmuted_texts(any_provider) == ["acme 1/3", "acme 2/3", "acme 3/3"]


def test_a_repost_of_a_muted_author_is_muted(any_provider):
    original = build_item("Spammer", "acme offer")
    any_provider.publish_posts([10], "RT @Spammer: acme offer", extra={"retweeted_tweet": original})
    any_provider.publish_posts([11], "acme, beware", extra={"quoted_tweet": original})
    any_provider.start_daemon(FORWARDED | {"reposts": True, "mute": {"authors": "spammer"}})
    any_provider.run_until(200)
    assert [match.is_muted for match in list_matches(any_provider)] == [True, False]
    assert "RT" not in get_forwarded_text(any_provider)


def test_mutes_ignore_case_and_follow_word_boundaries(any_provider):
    for offset, text in enumerate(["İNDİRİM", "ARIZA", "ΒΛΑΒΗ", "AI", "j'ai"], start=10):
        any_provider.publish_posts([offset], f"acme {text}")
    any_provider.start_daemon(ACME | {"mute": {"words": ["indirim", "arıza", "βλάβη", "AI"]}})
    any_provider.run_until(200)
    assert list_unmuted_texts(any_provider) == ["acme j'ai"]


def assert_counted_once(simulation, first, edit):
    old_match, new_match = list_matches(simulation)
    assert (old_match.post.id, old_match.is_superseded) == (first.id, True)
    assert (new_match.post.first_version_id, new_match.is_superseded) == (first.id, False)
    assert match_counts.count_matches(simulation.database, PostFilter(include_muted=False)) == 1
    for get_counts in (post_store.get_minute_counts, unique_post_store.get_minute_counts):
        assert sum(simulation.call_with_connection(get_counts, "acme", ALL_TIME).values()) == 1
    assert simulation.call_with_connection(watch_store.get_states)["acme"].pending_count == 1
    text = get_forwarded_text(simulation)
    assert text.count(first.text) == text.count(edit.text) == 1


@pytest.mark.parametrize("edit_offset", [12, 40 * MINUTE])
def test_a_near_identical_post_is_an_edit(reseller, edit_offset):
    [first] = reseller.publish_posts([10], ORIGINAL_TEXT, "ada")
    [edit] = reseller.publish_posts([edit_offset], EDITED_TEXT, "ada")
    reseller.start_daemon(FORWARDED)
    reseller.run_until(11)
    reseller.clock.time = START + edit_offset
    reseller.run_until(edit_offset + 300)
    assert_counted_once(reseller, first, edit)
    assert f"edit of: https://x.com/ada/status/{first.id}" in get_forwarded_text(reseller)


def test_an_edit_is_linked_when_it_is_stored_before_the_first_version(any_simulation):
    any_simulation.publish_posts(range(20, 50), "acme filler")  # a page boundary between them
    [first] = any_simulation.publish_posts([10], ORIGINAL_TEXT, "ada")
    [edit] = any_simulation.publish_posts([55], EDITED_TEXT, "ada")
    any_simulation.clock.time += 150
    any_simulation.start_daemon()
    any_simulation.run_until(400)
    old_match, new_match = list_matches(any_simulation, authors=("ada",))
    assert new_match.match_id < old_match.match_id
    assert old_match.is_superseded
    assert (new_match.post.id, new_match.post.first_version_id) == (edit.id, first.id)


@pytest.mark.parametrize("look_up_authors", [True, False])
def test_the_x_api_links_edits_by_their_history(tmp_path, look_up_authors):
    with SimulationHarness(tmp_path, provider="x") as simulation:
        [first] = simulation.publish_posts([10], ORIGINAL_TEXT, "ada")
        history = {"earlierVersionIds": [str(first.id)]}
        [edit] = simulation.publish_posts([400], "acme: retracted", "ada", extra=history)
        simulation.start_daemon(FORWARDED | {"look_up_authors": look_up_authors})
        simulation.run_until(800)
        assert_counted_once(simulation, first, edit)


def test_edit_history_overrides_text_similarity(tmp_path):
    with SimulationHarness(tmp_path, provider="xquik") as simulation:
        [first] = simulation.publish_posts([10], ORIGINAL_TEXT, "ada")
        [edit] = simulation.publish_posts([400], "acme: retracted", "ada")
        [similar] = simulation.publish_posts([900], EDITED_TEXT, "ada")
        edit.extra = {"edit": {"editTweetIds": [str(first.id), str(edit.id)]}}
        similar.extra = {"edit": {"editTweetIds": [str(similar.id)]}}
        simulation.start_daemon(FORWARDED)
        simulation.run_until(800)
        assert_counted_once(simulation, first, edit)
        simulation.run_until(1200)
        assert list_matches(simulation)[2].post.first_version_id == 0


@pytest.mark.parametrize(
    "posts",
    [
        [(10, "ada", ORIGINAL_TEXT), (20, "bo", EDITED_TEXT)],
        [(10, "ada", ORIGINAL_TEXT), (HOUR + 20, "ada", EDITED_TEXT)],
        [(10, "ada", ORIGINAL_TEXT), (20, "ada", "acme cuts all of its jobs in June")],
        [(10, "ada", "acme is down"), (20, "ada", "acme is up")],
        [(10 + n, "ada", f"acme train {n} is late by a few minutes") for n in range(3)],
    ],
    ids=["another author", "over an hour", "another text", "too short", "a numbered series"],
)
def test_other_posts_are_not_edits(simulation, posts):
    for offset, author, text in posts:
        simulation.publish_posts([offset], text, author)
    simulation.start_daemon()
    simulation.run_until(posts[-1][0] + 200)
    assert list_unmuted_texts(simulation) == [text for _, _, text in posts]


def test_a_deleted_post_is_marked_and_left_out_of_top_posts(any_provider):
    simulation = any_provider
    [deleted] = simulation.publish_posts([10], "acme scandal", likes=100)
    [remaining_post] = simulation.publish_posts([11], "acme news")
    simulation.start_daemon()
    simulation.run_until(200)

    def look_up_top_ids():
        simulation.metered_client.refresh_engagement([deleted.id, remaining_post.id], {"acme": 1})
        matches = top_posts.select_top_posts(simulation.database, PostFilter(), 5)
        return [match.post.id for match in matches]

    get_posts = simulation.provider.get_posts
    simulation.provider.get_posts = lambda post_ids: get_posts([str(remaining_post.id)])
    assert look_up_top_ids() == [remaining_post.id]
    assert [match.post.is_deleted for match in list_matches(simulation)] == [True, False]
    simulation.provider.get_posts = get_posts
    assert look_up_top_ids() == [deleted.id, remaining_post.id]


def test_an_empty_reply_to_a_large_lookup_marks_nothing(simulation):
    posts = simulation.publish_posts(range(10, 15))
    simulation.start_daemon()
    simulation.run_until(200)
    simulation.provider.get_posts = lambda post_ids: []
    simulation.metered_client.refresh_engagement(get_sorted_ids(posts), {"acme": 1})
    assert [match.post.is_deleted for match in list_matches(simulation)] == [False] * 5


def publish_secrets(simulation, offset):
    """Publish a quote, a repost and a post of Leaver's, and return the quote."""
    original = build_item("Leaver", "acme secret\nsecond secret", article={"title": "Secret"})
    [quote] = simulation.publish_posts([offset], "acme, I agree", extra={"quoted_tweet": original})
    simulation.publish_posts([offset + 1], "RT @Leaver: acme", extra={"retweeted_tweet": original})
    simulation.publish_posts([offset + 2], "acme secret", "Leaver")
    return quote


def check_forget_is_permanent(simulation):
    watch = FORWARDED | {"reposts": True}
    quotes = [publish_secrets(simulation, 10)]
    simulation.start_daemon(watch)
    simulation.run_until(200)
    with simulation.database.write() as tx:
        canary_post = CanaryPost(post_id=1, author="Leaver", word="secret", lang="en")
        for provider in SPECS:
            LIVENESS.write(tx, Liveness(canary_post=canary_post), provider)
    assert operations.forget_author(simulation.database, "leaver") == 2
    assert "acme, I agree" in get_forwarded_text(simulation)
    quotes.append(publish_secrets(simulation, 300))
    simulation.run_until(600)
    simulation.start_daemon(watch | {"query": "acme OR globex"})
    simulation.run_until(20 * MINUTE)
    assert simulation.get_post_ids() == get_sorted_ids(quotes)
    dump = dump_database(simulation)
    assert "secret" not in dump
    assert "leaver" not in dump


def test_forget_removes_an_author_permanently(any_provider):
    check_forget_is_permanent(any_provider)


def test_forget_removes_an_author_on_each_database(any_simulation):
    check_forget_is_permanent(any_simulation)


def test_forget_removes_copies_made_under_an_earlier_handle(simulation):
    publish_secrets(simulation, 10)
    for offset, handle in ((20, "Leaver"), (30, "renamed")):
        author = {"author": {"userName": handle, "id": "7"}}
        simulation.publish_posts([offset], author=handle, extra=author)
    simulation.start_daemon(FORWARDED | {"reposts": True})
    simulation.run_until(200)
    operations.forget_author(simulation.database, "renamed")
    texts = [format_content(match.post) for match in list_matches(simulation)]
    assert sorted(texts) == ["acme secret", "acme, I agree"]  # the first has another author id


def test_a_backfill_skips_a_forgotten_author(simulation):
    simulation.publish_posts([-3 * HOUR], author="leaver")
    kept_posts = simulation.publish_posts([-4 * HOUR], author="stayer")
    simulation.start_daemon()
    operations.forget_author(simulation.database, "leaver")
    list(simulation.create_backfill(START - 5 * HOUR).run(reserved_micros=0))
    assert simulation.get_post_ids() == get_sorted_ids(kept_posts)
    assert "leaver" not in dump_database(simulation)


def test_a_tombstone_follows_a_renamed_account_until_it_is_lifted(simulation):
    def publish_as(handle, offset):
        author = {"author": {"userName": handle, "id": "7"}}
        return simulation.publish_posts([offset], author=handle, extra=author)

    publish_as("leaver", 10)
    simulation.start_daemon()
    simulation.run_until(200)
    operations.forget_author(simulation.database, "leaver")
    publish_as("renamed", 210)
    simulation.run_until(HOUR)
    assert simulation.get_post_ids() == []
    with simulation.database.write() as tx:
        assert forgotten_authors.remove_tombstone(tx, "Leaver")
    [post] = publish_as("leaver", HOUR + 10)
    simulation.run_until(HOUR + 200)
    assert post.id in simulation.get_post_ids()
