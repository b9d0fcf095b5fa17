"""`export` and `stats`, and the filters that they share with `posts`."""

import csv
import io
import json
import sys
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import openpyxl
import pytest
from typer.testing import CliRunner

from monitor.cli.main import app
from monitor.errors import InputError
from monitor.post import Post, get_min_id_at
from monitor.store.archive import match_updates, post_search, post_store
from monitor.store.archive.match_updates import Classification
from monitor.store.db.database import Database
from monitor.store.pipeline import label_store, watch_store
from monitor.times import DAY
from monitor.views import workbook
from tests.support.harness import SimulationHarness

CONFIG = """
database = "sqlite:///test.db"
timezone = "Asia/Kolkata"

[[watch]]
name = "acme"
query = "acme"
labels = { outage = "says it is down", lead = "wants to buy" }
"""
NEW_YEAR = int(datetime(2026, 1, 1, tzinfo=ZoneInfo("Asia/Kolkata")).timestamp())
OUTAGE = Post(
    id=get_min_id_at(NEW_YEAR) + 12345,
    author="Ada",
    text='=HYPERLINK("x") acme is down \x1b',
    author_id=2**60 + 1,
    author_name="<r>Ada & co</r>",
    quoted_id=2**60 + 3,
    likes=7,
    links=("https://www.Status.example/a", "https://status.example/b"),
    hashtags=("down", "fail"),
)
FORMULA = Post(id=get_min_id_at(NEW_YEAR - 1), author="ada", text="{=1+1}")
ALGEBRA = Post(id=get_min_id_at(NEW_YEAR + DAY), author="bob", text="acme algebra")
SPAM = Post(id=get_min_id_at(NEW_YEAR + 2 * DAY), author="bot", text="acme giveaway")


@pytest.fixture
def run_command(tmp_path, monkeypatch):
    """A function that runs a command in process, on a database of four posts."""
    posts = [FORMULA, OUTAGE, ALGEBRA, SPAM]
    matches = [
        post_store.Match("acme", post.id, is_muted=post is SPAM, is_notifiable=False)
        for post in posts
    ]
    classifications = {
        2: Classification(True, "negative", ("outage",)),
        3: Classification(False, "neutral"),
    }
    with SimulationHarness(tmp_path) as simulation:
        simulation.start_daemon()
        with simulation.database.write() as tx:
            watch_store.register_watches(tx, simulation.settings, NEW_YEAR)
            post_store.insert_posts(tx, posts)
            post_store.insert_matches(tx, matches)
            match_updates.set_classifications(tx, classifications)
    (tmp_path / "tweetwatch.toml").write_text(CONFIG)
    monkeypatch.chdir(tmp_path)
    return lambda command: CliRunner().invoke(app, command.split(), catch_exceptions=False)


def parse_records(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--muted", [FORMULA, OUTAGE, ALGEBRA, SPAM]),
        ("--no-muted", [FORMULA, OUTAGE]),
        ("--muted --relevant", [FORMULA, OUTAGE, SPAM]),
        ("--irrelevant", [ALGEBRA]),
        ("--label Outage --sentiment negative", [OUTAGE]),
        ("--label lead", []),
        ("--month 2025-12", [FORMULA]),
        ("down --author @ADA", [OUTAGE]),
    ],
)
def test_filter_gives_same_posts_in_every_command(run_command, options, expected):
    exported = parse_records(run_command(f"export {options}"))
    assert [int(row["id"]) for row in exported] == [post.id for post in expected]
    assert parse_records(run_command(f"posts --json {options}")) == exported
    counted = json.loads(run_command(f"stats --json {options}").stdout)
    assert counted["posts"] == sum(row["posts"] for row in counted["rows"]) == len(expected)


def test_posts_headings_show_classification_and_mute(run_command):
    headings = [line for line in run_command("posts").stdout.splitlines() if "x.com" in line]
    notes = [heading.partition("[")[2] for heading in headings]
    assert notes == ["", "negative, outage]", "irrelevant, neutral]", "muted]"]


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("posts --label outgae", "--label: there is no label 'outgae'.*did you mean 'outage'"),
        ("stats --sentiment angry", "--sentiment: .* positive, neutral, negative"),
        ("export --month last --since 1d", "either --month, or --since"),
        ("export --format xlsx", "add -o"),
        ("export -o posts.pdf", "names no format"),
        ("export -o posts.csv --format xlsx", "is named as csv"),
        ("export -o posts.xlsx --raw", "too long for a cell"),
        ("export -o nowhere/posts.csv", "nowhere does not exist"),
        ("stats --by hour --since 1990-01-01", "choose a shorter one"),
    ],
)
def test_invalid_option_raises_descriptive_error(run_command, command, expected_message):
    with pytest.raises(InputError, match=expected_message):
        run_command(command)


def test_json_export_field_types(run_command):
    unlabelled, outage = parse_records(run_command("export --no-muted"))
    assert outage["author_id"] == str(2**60 + 1)
    assert outage["hashtags"] == ["down", "fail"]
    assert (outage["relevant"], outage["labels"]) == (True, ["outage"])
    assert [unlabelled[key] for key in ("quoted_id", "relevant", "sentiment")] == [None] * 3


def test_csv_export_requires_force_to_overwrite(run_command, tmp_path):
    assert (
        "Wrote 1 row to a.CSV." in run_command("export -o a.CSV --text-ids --label outage").stderr
    )
    with (tmp_path / "a.CSV").open(encoding="utf-8-sig", newline="") as file:
        [row] = csv.DictReader(file)
    assert (row["quoted_id"], row["reply_to_id"]) == (f"'{2**60 + 3}", "")
    assert row["hashtags"] == "down fail"
    with pytest.raises(InputError, match="add --force"):
        run_command("export -o a.CSV")
    assert "Wrote 4 rows" in run_command("export -o a.CSV --force").stderr


@pytest.mark.parametrize("name", ["posts.jsonl", "posts.xlsx"])
def test_failed_export_keeps_existing_file(run_command, tmp_path, monkeypatch, name):
    def fail_after_one_row(*_, **__):
        yield post_search.MatchedPost(match_id=1, watch="acme", is_muted=False, post=OUTAGE)
        raise OSError("no space left")

    output_directory = tmp_path / "out"
    output_directory.mkdir()
    (output_directory / name).write_text("earlier")
    monkeypatch.setattr(post_search, "find_posts", fail_after_one_row)
    with pytest.raises(OSError, match="no space"):
        run_command(f"export -o out/{name} --force")
    assert [file.read_text() for file in output_directory.iterdir()] == ["earlier"]


def test_workbook_has_typed_cells_across_sheets(run_command, monkeypatch):
    monkeypatch.setattr(workbook, "_POSTS_PER_SHEET", 2)
    run_command("export -o posts.xlsx")
    first, second = openpyxl.load_workbook("posts.xlsx")
    header, *rows = first.values
    earlier, outage = (dict(zip(header, row, strict=True)) for row in rows)
    assert (outage["id"], outage["author_id"]) == (str(OUTAGE.id), str(2**60 + 1))
    assert (outage["likes"], outage["muted"]) == (7, False)
    assert outage["local_time"].isoformat() == "2026-01-01T00:00:00"
    assert outage["author_name"].strip() == OUTAGE.author_name
    assert (earlier["text"], outage["text"]) == ("{=1+1}", OUTAGE.text.removesuffix("\x1b"))
    assert not any(cell.data_type == "f" or cell.hyperlink for row in first for cell in row)
    assert (second.title, second.max_row) == ("posts 2", 3)


def test_export_shows_progress_on_terminal(run_command, monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    app(["export", "-o", "posts.csv"], standalone_mode=False)
    assert "Exporting" in terminal.getvalue()
    assert "4/4" in terminal.getvalue()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--until 2026-01-03", {"2025-12-31": 1, "2026-01-01": 1, "2026-01-02": 0}),
        (
            "--by hour --until 2026-01-01T00:20",
            {"2025-12-31T23:00+05:30": 1, "2026-01-01T00:00+05:30": 1},
        ),
        ("--month 1980-01 --by label", {}),
        ("--by watch", {"acme": 2}),
        ("--by author --muted -n 2", {"ada": 2, "bob": 1}),
        ("--by domain", {"status.example": 1}),
        ("--by label", {"outage": 1}),
        ("--by sentiment", {"negative": 1, "unlabelled": 1}),
    ],
)
def test_stats_groups_by_dimension(run_command, options, expected):
    _, *rows = csv.reader(io.StringIO(run_command(f"stats --format csv {options}").stdout))
    assert rows == [[key, str(count)] for key, count in expected.items()]


def test_stats_reports_excluded_posts(run_command):
    result = run_command("stats --by watch")
    assert result.stdout.split() == ["watch", "posts", "acme", "2"]
    assert "Left out: 2 muted, superseded or irrelevant posts" in result.stderr


def test_follow_with_label_waits_for_classification(run_command, tmp_path, monkeypatch):
    database = Database(f"sqlite:///{tmp_path}/test.db")
    late_post = Post(id=get_min_id_at(NEW_YEAR + 3 * DAY), author="eve", text="acme is down again")

    def insert_post(tx):
        label_store.register_watches(tx, ["acme"])
        post_store.insert_posts(tx, [late_post])
        post_store.insert_matches(
            tx, [post_store.Match("acme", late_post.id, is_muted=False, is_notifiable=True)]
        )

    def label_post(tx):
        match_updates.set_classifications(tx, {5: Classification(True, "negative", ("outage",))})
        label_store.mark_labelled(tx, "acme", 5, waiting_since=0)

    steps = [insert_post, label_post]

    def run_next_step(_):
        if not steps:
            raise KeyboardInterrupt
        with database.write() as tx:
            steps.pop(0)(tx)

    monkeypatch.setattr(time, "sleep", run_next_step)
    records = parse_records(run_command("posts --follow --json --label outage"))
    assert [int(row["id"]) for row in records] == [OUTAGE.id, late_post.id]
