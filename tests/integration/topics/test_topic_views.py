"""Topics in the commands, pages, API and report, on the data of `demo --web`."""

import json
import time

import pytest
from starlette.testclient import TestClient

from monitor.clock import Clock
from monitor.config.fields import Address
from monitor.simulation.demo_month import write_demo_month
from monitor.store.db.database import Database
from monitor.times import HOUR, MINUTE, format_iso
from monitor.web.access_control import AccessPolicy
from monitor.web.app import create_app
from monitor.web.app_state import AppState
from testbed.workloads import START
from tests.support.topics import generate_texts

WATCHES = "".join(f'[[watch]]\nname = "{name}"\nquery = "{name}"\n' for name in ("acme", "globex"))


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    return write_demo_month(tmp_path_factory.mktemp("demo"), int(time.time()))


@pytest.fixture(scope="module")
def client(config):
    web_app = create_app(AppState(config, Clock()), AccessPolicy(Address("127.0.0.1", 0), ""))
    with TestClient(web_app, base_url="http://localhost") as test_client:
        yield test_client


@pytest.fixture(scope="module")
def topic(client):
    items = client.get("/api/v1/topics").json()["items"]
    return next(item for item in items if "login" in item["terms"])


@pytest.fixture
def demo_cli(cli, config):
    cli.database = config.settings.database
    cli.write_config(WATCHES)
    return cli


@pytest.mark.parametrize("path", ["/incidents/1", "/watches/acme"])
def test_page_links_to_its_topics(client, topic, path):
    assert f'href="/topics/{topic["id"]}"' in client.get(path).text
    assert topic in client.get(f"/api/v1{path}").json()["topics"]


def test_topic_page_links_to_its_posts(client, topic):
    page = client.get(f"/topics/{topic['id']}").text
    assert "<bdi>login</bdi>" in page
    assert f"topic={topic['id']}" in page
    assert client.get("/topics/999").status_code == 404


def test_topic_filter_selects_the_same_posts_everywhere(client, demo_cli, topic):
    parameters = {"topic": topic["id"]}
    items = client.get("/api/v1/posts", params=parameters).json()["items"]
    assert len(items) == topic["posts"] == sum(topic["counts"])
    assert all(any(term in item["text"].lower() for term in topic["terms"]) for item in items)
    assert client.get("/api/v1/stats", params=parameters).json()["posts"] == len(items)
    assert f"{len(items)} posts" in client.get("/posts", params=parameters).text
    assert len(demo_cli.export_posts("--topic", topic["id"])) == len(items)
    assert demo_cli.run_json("stats", "--topic", topic["id"])["posts"] == len(items)


@pytest.mark.parametrize("arguments", [("1", "--watch", "globex"), ("999",), (str(2**70),)])
def test_unknown_topic_is_rejected(demo_cli, arguments):
    result = demo_cli.run("posts", "--topic", *arguments, status=2)
    assert f"--topic: these watches have no topic {arguments[0]}" in result.stderr


def test_topics_command_matches_the_api(client, demo_cli, topic):
    assert demo_cli.run_json("topics") == client.get("/api/v1/topics").json()["items"]
    assert client.get(f"/api/v1/topics/{topic['id']}").json() == topic
    assert "login" in demo_cli.run("topics").stdout
    assert demo_cli.run_json("topics", "--watch", "globex") == []


def test_demo_has_its_topic_just_after_midnight(tmp_path):
    config = write_demo_month(tmp_path, START + 5 * MINUTE)
    with Database(config.settings.database).read() as connection:
        assert "login" in connection.exec_driver_sql("SELECT terms FROM topics").scalar_one()


def test_report_lists_topics(demo_cli):
    demo_cli.run("report", "--since", "7d", "-o", "report.html")
    assert "<bdi>login</bdi>" in (demo_cli.directory / "report.html").read_text()


def test_replay_of_a_watch_reads_its_stored_posts(cli):
    for index, text in enumerate(generate_texts(210, seed=3)):
        cli.publish_posts([(index - 220) * MINUTE], f"{text} kiosk" if index >= 200 else text)
    cli.write_config('[[watch]]\nname = "acme"\nquery = "acme"\nlookback = "4h"\n')
    cli.run("run", "--once")
    assert cli.run_json("topics") == []
    [topic] = cli.run_json("replay", "--watch", "acme", "--topics")
    assert (topic["terms"], topic["posts"]) == (["kiosk"], 10)


def test_replay_of_an_export_needs_no_config(cli):
    records = [
        {
            "id": str(index),
            "created_at": format_iso(START + index * MINUTE),
            "author": f"user{index}",
            "text": f"{text} kiosk" if index >= 300 else text,
        }
        for index, text in enumerate(generate_texts(310, seed=3))
    ]
    (cli.directory / "posts.jsonl").write_text("\n".join(map(json.dumps, reversed(records))))
    [topic] = cli.run_json("replay", "posts.jsonl", "--topics")
    assert (topic["terms"], topic["at"]) == (["kiosk"], format_iso(START + 5 * HOUR + 4 * MINUTE))
    assert "kiosk" in cli.run("replay", "posts.jsonl", "--topics").stdout


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ('\n{"id": "1"}', (), "posts.jsonl, line 2: created_at: Field required"),
        ("timestamp,value", (), "posts.jsonl, line 1: Invalid JSON"),
        ("", ("--rule", "5 in 5m"), "--topics can only be combined with"),
        ("", ("--watch", "acme"), "give either a JSON Lines export or --watch"),
    ],
)
def test_replay_rejects_invalid_input(cli, content, options, message):
    (cli.directory / "posts.jsonl").write_text(content)
    assert message in cli.run("replay", "posts.jsonl", "--topics", *options, status=2).stderr
