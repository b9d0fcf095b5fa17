"""The `correct`, `review` and `label --evaluate` commands, against the fake model."""

import json
import os
import pty
import termios

import pytest

from monitor.simulation.model import ModelReply, extract_posts_to_label
from testbed.cli_harness import WATCH
from testbed.programs import find_free_port, wait_until

LABELLED = f'{WATCH}about = "Acme"\nlabels = {{ outage = "is down", lead = "wants to buy" }}\n'


def store_posts(cli, *texts, watches=LABELLED):
    """Publish, store and label a post for each of `texts`. Return their ids."""
    posts = [cli.publish_posts([-300 + index], text)[0] for index, text in enumerate(texts)]
    cli.write_config(watches)
    cli.run("run", "--once")
    return [post.id for post in posts]


def get_fields(cli, *names):
    return [tuple(row[name] for name in names) for row in cli.export_posts()]


def get_last_prompt(cli):
    return json.dumps(cli.fake_services.model.requests[-1]["messages"])


def test_correction_updates_the_counts_and_survives_relabelling_and_a_rename(cli, database_url):
    cli.database = database_url
    first, second, _ = store_posts(cli, "acme is down", "acme algebra", "acme news")
    cli.run("correct", f"https://x.com/a/status/{first}?s=20", "--irrelevant")
    cli.run("correct", second, "--sentiment", "positive", "--label", "lead")
    cli.run("label", "acme", "--again", "--yes")
    cli.run("rename", "acme", "brand", "--yes")
    cli.write_config(LABELLED.replace('name = "acme"', 'name = "brand"'))
    assert get_fields(cli, "relevant", "sentiment", "labels", "corrected") == [
        (False, None, [], True),
        (True, "positive", ["lead"], True),
        (True, "neutral", [], False),
    ]
    counts = json.loads(cli.run("stats", "--by", "label", "--format", "json").stdout)
    assert counts["posts"] == 2
    assert {row["label"]: row["posts"] for row in counts["rows"] if row["posts"]} == {"lead": 1}


def test_model_updates_only_the_fields_that_a_correction_leaves_unset(cli):
    (post_id,) = store_posts(cli, "acme news")
    cli.run("correct", post_id, "--sentiment", "positive")
    cli.fake_services.model.classifier = lambda _: "negative outage"
    cli.run("label", "acme", "--again", "--yes")
    assert get_fields(cli, "sentiment", "labels") == [("positive", ["outage"])]


def test_cleared_correction_is_labelled_by_the_model_again(cli):
    (post_id,) = store_posts(cli, "acme is down")
    cli.run("correct", post_id, "--label", "none")
    assert get_fields(cli, "labels", "corrected") == [([], True)]
    cli.run("correct", post_id, "--clear")
    cli.run("label", "acme", "--yes")
    assert get_fields(cli, "labels", "corrected", "reviewed") == [(["outage"], False, False)]


def test_merge_keeps_the_correction_of_the_old_watch(cli, database_url):
    cli.database = database_url
    watches = LABELLED + LABELLED.replace('name = "acme"', 'name = "brand"')
    (post_id,) = store_posts(cli, "acme is down", watches=watches)
    assert "name one with --watch" in cli.run("correct", post_id, "--irrelevant", status=2).stderr
    cli.run("correct", post_id, "--watch", "acme", "--irrelevant")
    cli.run("rename", "acme", "brand", "--merge", "--yes")
    assert get_fields(cli, "watch", "relevant", "corrected") == [("brand", False, True)]


def test_correction_is_shown_in_the_pages_and_the_api(cli):
    (post_id,) = store_posts(cli, "acme news")
    assert "[negative, corrected]" in cli.run("correct", post_id, "--sentiment", "negative").stdout
    port = find_free_port()
    cli.start_daemon("web", "--listen", f"127.0.0.1:{port}", wait=False)
    wait_until(lambda: cli.fetch_path("/posts", port))
    assert ">corrected<" in cli.fetch_path("/posts", port).text
    (item,) = cli.fetch_path("/api/v1/posts", port).json()["items"]
    assert (item["sentiment"], item["corrected"]) == ("negative", True)


def test_invalid_correction_changes_nothing(cli):
    (post_id,) = store_posts(cli, "acme news")
    for arguments, message in [
        (["https://x.com/ada", "--relevant"], "is not a post's id or link"),
        (["9" * 19, "--relevant"], "is not a post's id or link"),
        ([post_id + 1, "--relevant"], "is not stored"),
        ([post_id, "--label", "outages"], "has no label 'outages'"),
        ([post_id, "--irrelevant", "--label", "lead"], "has no sentiment or labels"),
        ([post_id, "--clear"], "has no correction"),
    ]:
        assert message in cli.run("correct", *arguments, status=2).stderr
    assert get_fields(cli, "reviewed") == [(False,)]


def test_recent_corrections_are_examples_in_the_user_prompt(cli):
    post_ids = store_posts(cli, *(f"acme text{index}" for index in range(5)))
    for post_id in post_ids[:4]:
        cli.run("correct", post_id, "--irrelevant")
    cli.run("label", "acme", "--again", "--yes")
    request = cli.fake_services.model.requests[-1]
    assert [f"off|acme text{index}" in get_last_prompt(cli) for index in range(4)] == [
        False,
        True,
        True,
        True,
    ]
    assert "text1" not in json.dumps(request["system"])
    assert list(extract_posts_to_label(request).values()) == ["acme text4"]


def test_reply_is_labelled_with_its_stored_parent(cli):
    (parent,) = cli.publish_posts([-400], "acme is down")
    cli.publish_posts([-350], "acme, same here", extra={"inReplyToId": str(parent.id)})
    store_posts(cli)
    assert "same here [in reply to: acme is down]" in get_last_prompt(cli)


def test_unknown_word_in_an_answer_costs_no_further_request(cli):
    cli.fake_services.model.classifier = lambda _: "negative outage urgent"
    store_posts(cli, "acme is down", "acme is slow")
    assert get_fields(cli, "sentiment", "labels") == [("negative", ["outage"])] * 2
    assert len(cli.fake_services.model.requests) == 1


def test_unlabelled_post_shows_the_reason(cli, database_url):
    cli.database = database_url
    cli.fake_services.model.classifier = lambda text: "" if "odd" in text else "neutral"
    watches = LABELLED + 'mute = { words = "hiring" }'
    store_posts(cli, "acme news", "acme odd", "acme hiring", watches=watches)
    assert get_fields(cli, "unlabelled_reason") == [(None,), ("no_answer",), ("muted",)]
    assert "unlabelled: the model gave no valid answer" in cli.run("posts").stdout


def test_superseded_post_is_not_reported_as_too_old(cli):
    for offset, month in ((-400, "May"), (-390, "June")):
        cli.publish_posts([offset], f"acme raises all of its prices in {month}", "ada")
    store_posts(cli)
    assert get_fields(cli, "unlabelled_reason") == [("superseded",), (None,)]


def test_model_error_is_the_reason_until_the_post_is_labelled(cli):
    cli.fake_services.model.default_reply = ModelReply(error=(529, "Overloaded"))
    cli.publish_posts([-100], "acme news")
    cli.write_config(LABELLED)
    cli.run("run", "--once", status=1)
    assert get_fields(cli, "unlabelled_reason") == [("model_error",)]
    cli.fake_services.model.default_reply = None
    cli.run("label", "acme", "--yes")
    assert get_fields(cli, "unlabelled_reason") == [(None,)]


def test_evaluation_scores_the_reviewed_posts_that_are_not_examples(cli):
    texts = ["acme is down", "acme down under", "acme vanished", "acme one", "acme two", "acme six"]
    true_positive, false_positive, false_negative, *examples = store_posts(cli, *texts)
    assert "no reviewed posts" in cli.run("label", "acme", "--evaluate", status=1).stderr
    cli.run("correct", true_positive, "--label", "outage")
    cli.run("correct", false_positive, "--label", "none")
    for post_id in (false_negative, *examples):
        cli.run("correct", post_id, "--label", "outage")
    exported = cli.export_posts()

    result = cli.run_json("label", "acme", "--evaluate", "--yes")
    assert (result["posts"], result["excluded_examples"]) == (3, 3)
    scores = {score["name"]: (score["precision"], score["recall"]) for score in result["classes"]}
    assert scores["outage"] == (0.5, 0.5)
    assert scores["negative"] == (None, None)  # no review sets the sentiment
    stdout = cli.run("label", "acme", "--evaluate", "--yes").stdout
    assert "Based on 3 reviewed posts, leaving out 3" in stdout
    assert "Too few to rely on" in stdout
    assert cli.export_posts() == exported


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("y", (True, "negative", ["outage"], True, False)),
        ("i", (False, None, [], True, True)),
        ("+12\r", (True, "positive", ["lead"], True, True)),
        ("s", (True, "negative", ["outage"], False, False)),
        ("+q", (True, "negative", ["outage"], False, False)),
    ],
)
def test_review_reads_single_keys(cli, keys, expected):
    store_posts(cli, "acme is down")
    controller_fd, terminal_fd = pty.openpty()
    review = cli.start_daemon("review", "acme", wait=False, stdin=terminal_fd)
    for key in keys:
        # Input is discarded when the command switches the terminal to raw mode.
        wait_until(lambda: not termios.tcgetattr(terminal_fd)[3] & termios.ICANON)
        log = cli.log
        os.write(controller_fd, key.encode())
        wait_until(lambda log=log: cli.log != log)
    assert review.wait(30) == 0
    assert get_fields(cli, "relevant", "sentiment", "labels", "reviewed", "corrected") == [expected]


def test_relabelling_with_an_earlier_prompt_asks_the_model_again(cli):
    store_posts(cli, "acme news")
    for about, sentiment in (("Acme, the app", "negative"), ("Acme", "positive")):
        cli.fake_services.model.classifier = lambda _, sentiment=sentiment: sentiment
        cli.write_config(LABELLED.replace('about = "Acme"', f'about = "{about}"'))
        cli.run("label", "acme", "--again", "--yes")
        assert get_fields(cli, "sentiment") == [(sentiment,)]
