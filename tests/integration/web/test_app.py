"""The pages, the API and the feed, through an in-process HTTP client."""

import json
import os
import re
from xml.etree import ElementTree

import pytest
from jsonschema import Draft202012Validator
from starlette.testclient import TestClient
from typer.testing import CliRunner

from monitor.cli.main import app
from monitor.errors import InputError
from monitor.post import Post, Preview, QuotedPost, get_min_id_at
from monitor.store.archive import post_store
from monitor.store.maintenance import operations
from monitor.store.pipeline import topic_store
from monitor.store.pipeline.topic_store import Topic
from monitor.times import DAY, HOUR, TimeRange
from monitor.views import post_volume
from tests.support import edge_case_data
from tests.support.edge_case_data import EdgeCaseDataset

PASSWORD = "correct horse, bättery"
ATOM = {"": "http://www.w3.org/2005/Atom"}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return EdgeCaseDataset(tmp_path_factory.mktemp("dataset")).populate_database()


@pytest.fixture(scope="module")
def client(dataset):
    with dataset.create_client() as test_client:
        yield test_client


def run_command(dataset, *arguments):
    result = CliRunner().invoke(
        app, [*arguments, "-c", str(dataset.config_path)], catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    return result.stdout


def fetch_all_items(client, path, /, **parameters):
    page = client.get(path, params=parameters).json()
    items = page["items"]
    while page["next"]:
        page = client.get(path, params=parameters | {"after": page["next"]}).json()
        items += page["items"]
    return items


def get_distinct_ids(rows):
    return list(dict.fromkeys(row["id"] for row in rows))


def fetch_listed_ids(client, parameters):
    """Return the post IDs on the posts page and on all its following pages."""
    page = client.get("/posts", params=parameters).text
    ids = re.findall(r'id="post-(\d+)"', page)
    while next_link := re.search(r'rel="next" href="([^"]+)"', page):
        page = client.get(next_link[1].replace("&amp;", "&")).text
        ids += re.findall(r'id="post-(\d+)"', page)
    return ids


FILTERS = [
    {"client": "first", "month": "2026-03"},
    {"watch": "acme", "since": "2026-03-10 15:00:30", "until": "2026-03-10 15:07:11"},
    {"watch": edge_case_data.SPECIAL_CHARACTER_NAME},
    {"watch": "acme", "label": "outage", "until": "2026-03-10 15:10"},
    {"sentiment": "positive"},
    {"author": "@LOUD"},
    {"q": "licence"},
]


def test_filter_gives_same_results_in_every_interface(tmp_path, database_url):
    dataset = EdgeCaseDataset(tmp_path, database_url).populate_database()
    client = dataset.create_client()
    for parameters in FILTERS:
        options = [
            value if name == "q" else f"--{name}={value}" for name, value in parameters.items()
        ]
        exported = [
            json.loads(line) for line in run_command(dataset, "export", *options).splitlines()
        ]
        assert (
            fetch_all_items(client, "/api/v1/posts", limit=50, **parameters) == exported[::-1] != []
        )
        ids = get_distinct_ids(reversed(exported))
        printed = run_command(dataset, "posts", "--json", "-n", "1000", *options).splitlines()
        assert [json.loads(line)["id"] for line in reversed(printed)] == ids
        assert fetch_listed_ids(client, parameters) == ids
        assert f'id="count">{len(exported)} post' in client.get("/posts", params=parameters).text

        # Stats and feeds exclude muted posts by default; the other lists need muted=False.
        unmuted = fetch_all_items(client, "/api/v1/posts", muted=False, **parameters)
        assert unmuted == [row for row in reversed(exported) if not row["muted"]]
        feed = client.get("/feed.atom", params=parameters | {"kind": "posts", "limit": 1000}).text
        feed_ids = re.findall(r"<id>https://x.com/i/status/(\d+)", feed)
        assert sorted(feed_ids) == sorted(get_distinct_ids(unmuted))
        counted = client.get("/api/v1/stats", params=parameters | {"by": "watch"}).json()
        stats = json.loads(run_command(dataset, "stats", "--by=watch", "--json", *options))
        assert counted == stats
        assert counted["posts"] == len(unmuted)


@pytest.mark.parametrize(
    "period",
    [{"month": "2026-03"}, {"since": "2026-03-10 15:00:30", "until": "2026-03-10 15:07:11"}],
)
def test_watch_totals_equal_listed_post_count(dataset, client, period):
    count = len(fetch_all_items(client, "/api/v1/posts", watch="acme", muted=False, **period))
    path = dataset.config_path.with_name("report.html")
    options = [f"--{name}={value}" for name, value in period.items()]
    run_command(dataset, "report", "-w", "acme", "-o", str(path), "--force", *options)
    figure = f"<dt>Posts</dt><dd>{count}</dd>"
    assert figure in path.read_text()
    assert figure in client.get("/watches/acme", params=period).text
    watch = client.get("/api/v1/watches/acme", params=period).json()
    assert watch["posts"] == sum(bucket["posts"] for bucket in watch["volume"]) == count


def test_api_spend_equals_command_output(dataset, client):
    printed = run_command(
        dataset, "spend", "--json", "--month=2026-03", "--by=day,watch", "--client=first"
    )
    parameters = {"month": "2026-03", "by": ["day", "watch"], "client": "first"}
    api_spend = client.get("/api/v1/spend", params=parameters).json()
    assert api_spend.items() <= json.loads(printed).items()
    assert api_spend["total_usd"] == 2.34


def test_summaries_and_incidents_are_paginated_by_covered_period(tmp_path, database_url):
    client = EdgeCaseDataset(tmp_path, database_url).populate_database().create_client()
    march = fetch_all_items(client, "/api/v1/summaries", month="2026-03", limit=2)
    headlines = [summary["content"]["headline"] for summary in march]
    assert headlines == ["The end of March", "Still down", "It is down"]
    assert fetch_all_items(client, "/api/v1/summaries", client="second") == []
    ongoing, resolved = fetch_all_items(client, "/api/v1/incidents", limit=1)
    assert ongoing["ended"] is None
    assert (resolved["posts"], resolved["seconds"]) == (edge_case_data.INCIDENT_POST_COUNT, 3600)
    assert fetch_all_items(client, "/api/v1/incidents", month="2026-03") == [resolved]


def test_responses_match_openapi_schema(dataset, client):
    times = {"started_at": DAY, "detected_at": DAY + 60, "ended_at": DAY + 60}
    topic = Topic(
        watch="acme",
        terms=("outage",),
        window_seconds=HOUR,
        author_count=9,
        baseline_count=1,
        bucket_counts=[9],
        **times,
    )
    with dataset.database.write() as tx:
        topic_store.save_topic(tx, topic)
    description = client.get(client.get("/api/v1/").json()["openapi"]).json()
    assert len(description["paths"]) == 11
    for path, methods in description["paths"].items():
        response = client.get(path.format(name="acme", incident_id=1, topic_id=topic.id))
        schema = methods["get"]["responses"]["200"]["content"]["application/json"]["schema"]
        Draft202012Validator(schema | {"components": description["components"]}).validate(
            response.json()
        )
        assert response.status_code == 200


@pytest.mark.parametrize(
    ("url", "status", "expected_message"),
    [
        ("/api/v1/posts?watch=acne", 400, "did you mean 'acme'"),
        ("/api/v1/posts?wach=acme", 400, "wach: there is no such parameter"),
        ("/api/v1/posts?watch=", 400, "no watch named ''"),
        ("/api/v1/posts?client=", 400, "name is empty"),
        ("/api/v1/posts?client=second&watch=acme", 400, "does not belong"),
        ("/api/v1/posts?limit=0", 400, "limit: "),
        ("/api/v1/posts?limit=1001", 400, "limit: "),
        ("/api/v1/posts?after=x", 400, "after"),
        ("/api/v1/posts?since=soon", 400, "since: 'soon' is not a time"),
        ("/api/v1/posts?q=%00", 400, "control character"),
        ("/api/v1/posts?sentiment=angry", 400, "sentiment: "),
        ("/api/v1/stats?by=colour", 400, "by: "),
        (f"/api/v1/incidents/{10**30}", 400, "incident_id: "),
        ("/api/v1/incidents/99", 404, "no incident 99"),
        ("/api/v1/nothing", 404, "Not Found"),
        ("/watches/acne", 404, "did you mean"),
        ("/watches/acme?month=2099-01", 400, "not begun"),
        ("/?until=yesterday", 400, "is required when until is given"),
        ("/posts?author=a+b", 400, 'value="a b"'),
        ("/posts/1", 404, "not stored"),
        ("/feed.atom?kind=summaries&q=x", 400, "only by watch"),
    ],
)
def test_invalid_request_returns_descriptive_error(client, url, status, expected_message):
    response = client.get(url)
    assert response.status_code == status
    assert expected_message in (
        response.json()["error"] if url.startswith("/api/") else response.text
    )


@pytest.mark.parametrize("path", ["/", "/watches/acme", "/spend", "/posts", "/api/v1/stats"])
def test_extreme_periods_cause_no_server_error(client, path):
    for period in ["since=0001-01-01&until=9999-12-31", "since=0", "month=1969-12", "since=100y"]:
        assert client.get(f"{path}?{period}").status_code in (200, 400), period


def test_every_status_has_content_security_policy(client):
    responses = [client.post("/posts"), client.get("/nothing"), client.head("/")]
    assert [response.status_code for response in responses] == [405, 404, 200]
    for response in responses:
        assert response.headers["content-security-policy"].startswith("default-src 'none'; ")


def test_feed_keeps_line_breaks_and_titles(tmp_path):
    dataset = EdgeCaseDataset(tmp_path).populate_database()
    post = Post(
        id=get_min_id_at(edge_case_data.NOW - HOUR),
        author="writer",
        text="first <br> line\nsecond line",
        article=Preview("Why we rebuilt sync"),
        quoted=QuotedPost(author="bo", text="a\nb", poll=("Stay", "Leave")),
    )
    with dataset.database.write() as tx:
        post_store.insert_posts(tx, [post])
        post_store.insert_matches(tx, [post_store.Match("acme", post.id, False, False)])
    feed = dataset.create_client().get("/feed.atom?author=writer").content
    entry = ElementTree.fromstring(feed).find("entry", ATOM)
    assert entry.findtext("title", namespaces=ATOM) == "@writer: Why we rebuilt sync"
    content = ElementTree.fromstring(f"<div>{entry.findtext('content', namespaces=ATOM)}</div>")
    assert [element.tail for element in content.iter("br")] == ["second line", "b"]
    text = "".join(content.itertext())
    assert all(part in text for part in ("first <br> line", "rebuilt sync", "Stay / Leave"))


def test_feed_escapes_stored_text(client):
    summaries = ElementTree.fromstring(client.get("/feed.atom?client=first").content)
    assert summaries.findtext("title", namespaces=ATOM) == "Summaries of First & <b>Sons</b>"
    assert edge_case_data.MARKUP in summaries.findtext("entry/title", namespaces=ATOM)
    assert summaries.find("entry/link", ATOM).get("href").startswith("http://127.0.0.1:9465/posts?")
    posts = ElementTree.fromstring(client.get("/feed.atom?q=acme&limit=1000").content)
    post_html = "".join(content.text for content in posts.findall("entry/content", ATOM))
    assert "<script" not in post_html
    assert "&lt;script&gt;" in post_html
    assert edge_case_data.MARKUP in "".join(posts.itertext())
    for feed in (summaries, posts):
        assert feed.findall(".//{*}script") == []
        ids = [entry.text for entry in feed.findall("entry/id", ATOM)]
        assert len(set(ids)) == len(ids) > 1


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:8000", 200),
        ("[::1]:9465", 200),
        ("rebound.example", 400),
        ("localhost.rebound.example", 400),
        ("rebound.example@localhost", 400),
        ("192.0.2.1", 400),
        ("", 400),
    ],
)
def test_host_header_is_validated(client, host, status):
    assert client.get("/api/v1/posts", headers={"Host": host}).status_code == status


def test_ten_failed_logins_block_one_address_for_a_minute(dataset):
    blocked_client = dataset.create_client(PASSWORD, client=("192.0.2.1", 1))  # no socket is opened
    other_client = TestClient(
        blocked_client.app, base_url=blocked_client.base_url, client=("192.0.2.2", 1)
    )
    valid_credentials = ("me", PASSWORD)
    statuses = [
        blocked_client.get("/api", auth=("me", f"guess {n}")).status_code for n in range(11)
    ]
    assert statuses == [401] * 10 + [429]
    assert blocked_client.get("/api", auth=valid_credentials).status_code == 429
    assert other_client.get("/api", auth=valid_credentials).status_code == 200
    blocked_client.app.state.app_state.clock.time += 60
    assert blocked_client.get("/api", auth=valid_credentials).status_code == 200


def send_wrong_passwords(client, get_headers=lambda index: {}):
    return [
        client.get("/api", auth=("me", "wrong"), headers=get_headers(index)).status_code
        for index in range(11)
    ]


def test_signed_in_browser_has_its_own_failed_login_limit(dataset):
    signed_in_client = dataset.create_client(PASSWORD)
    other_client = TestClient(signed_in_client.app, base_url=signed_in_client.base_url)
    assert "HttpOnly" in signed_in_client.get("/api", auth=("me", PASSWORD)).headers["set-cookie"]
    invalid_cookies = send_wrong_passwords(
        other_client, lambda index: {"Cookie": f"tweetwatch_device={index}.0"}
    )
    assert invalid_cookies == [401] * 10 + [429]
    assert signed_in_client.get("/api", auth=("me", PASSWORD)).status_code == 200
    assert signed_in_client.get("/api").status_code == 401
    assert send_wrong_passwords(signed_in_client) == [401] * 10 + [429]


@pytest.mark.parametrize(
    ("extra_config", "expected_status"),
    [("", 429), ('trusted_proxies = "10.0.0.0/8"', 429), ('trusted_proxies = ["127.0.0.1"]', 401)],
)
def test_forwarded_address_is_used_only_from_trusted_proxy(tmp_path, extra_config, expected_status):
    dataset = EdgeCaseDataset(tmp_path, extra_config=extra_config)
    client = dataset.create_client(PASSWORD, client=("127.0.0.1", 1))
    statuses = send_wrong_passwords(client, lambda index: {"X-Forwarded-For": f"192.0.2.{index}"})
    assert statuses[-1] == expected_status


def test_trusted_proxies_are_read_from_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("TWEETWATCH_TRUSTED_PROXIES", "::1, 10.0.0.0/8")
    assert EdgeCaseDataset(tmp_path).config.settings.trusted_proxies == ("::1/128", "10.0.0.0/8")


def test_invalid_trusted_proxy_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setenv("TWEETWATCH_TRUSTED_PROXIES", "*")
    with pytest.raises(InputError, match="is not an IP address or network"):
        EdgeCaseDataset(tmp_path)


def test_password_protects_every_path(dataset):
    for path in ["/", "/feed.atom", "/api/v1/posts", "/api/v1/openapi.json", "/assets/site.css"]:
        client = dataset.create_client(PASSWORD)
        assert client.get(path).headers["www-authenticate"].startswith("Basic ")
        assert client.get(path, auth=("me", PASSWORD[:-1])).status_code == 401
        assert client.get(path, headers={"Authorization": "Basic ?a"}).status_code == 401
        assert client.get(path, auth=("anyone", PASSWORD)).status_code == 200


def test_links_use_web_url_prefix_behind_proxy(tmp_path):
    client = (
        EdgeCaseDataset(tmp_path, extra_config='web_url = "https://office.example/x/"')
        .populate_database()
        .create_client()
    )
    for path in ["/x/watches/acme", "/watches/acme"]:
        page = client.get(path, headers={"Host": "office.example"}).text
        internal_links = re.findall('(?:href|src)="(/[^"]*)"', page)
        assert "/x/watches/acme?since=30d" in internal_links
        assert all(link.startswith("/x/") for link in internal_links)
    assert client.get("/x/assets/site.css").status_code == 200
    assert 'href="https://office.example/x/posts?' in client.get("/feed.atom").text


def test_server_picks_up_database_and_config_changes(tmp_path):
    dataset = EdgeCaseDataset(tmp_path)
    client = dataset.create_client()
    response = client.get("/")
    assert response.status_code == 503
    assert "<code>tweetwatch run</code>" in response.text
    assert not (tmp_path / "test.db").exists()

    dataset.populate_database()
    added = dataset.config_path.read_text() + '[[watch]]\nname = "initech"\nquery = "initech"\n'
    for changed_at, text in enumerate([added, "invalid TOML"]):
        dataset.config_path.write_text(text)
        os.utime(dataset.config_path, (changed_at, changed_at))
        assert "not polled yet" in client.get("/watches/initech").text


def test_api_summaries_equal_command_output(dataset, client):
    summaries = json.loads(
        run_command(dataset, "summaries", "--month", "2026-03", "-n", "100", "--json")
    )
    headlines = [summary["content"]["headline"] for summary in summaries]
    assert summaries == fetch_all_items(client, "/api/v1/summaries", month="2026-03")
    assert "The end of March" in headlines  # written in April


ACME_IN_MARCH = "/api/v1/watches/acme?month=2026-03"


@pytest.mark.parametrize("extra_config", ["", 'retention = "10d"', 'retention = "90d"'])
def test_volume_includes_expired_posts_for_any_retention(tmp_path, extra_config):
    dataset = EdgeCaseDataset(tmp_path, extra_config=extra_config).populate_database()
    client = dataset.create_client()
    assert client.get(ACME_IN_MARCH).json()["posts"] == 225
    assert "no longer kept" not in client.get("/watches/acme?month=2026-03").text
    for before in (edge_case_data.INCIDENT_START + 1000, edge_case_data.NOW - 10 * DAY):
        operations.expire_posts(dataset.database, before)
        assert client.get(ACME_IN_MARCH).json()["posts"] == 225
        assert "no longer kept" in client.get("/watches/acme?month=2026-03").text
    assert client.get(ACME_IN_MARCH).json()["top_posts"] == []


def test_forget_reduces_volume_only_for_authors(tmp_path):
    dataset = EdgeCaseDataset(tmp_path).populate_database()
    client = dataset.create_client()
    [top_author] = client.get("/api/v1/stats?by=author&watch=acme&month=2026-03&limit=1").json()[
        "rows"
    ]
    operations.forget_author(dataset.database, top_author["author"])
    assert client.get(ACME_IN_MARCH).json()["posts"] == 225 - top_author["posts"]
    operations.forget_watch(dataset.database, "acme")
    assert client.get(ACME_IN_MARCH).json()["posts"] == 225 - top_author["posts"]
    assert "no longer kept" not in client.get("/watches/globex?month=2026-03").text


def test_large_incident_volume_omits_sentiment(dataset, monkeypatch):
    context = dataset.create_app_state().create_view_context()
    time_range = TimeRange(
        edge_case_data.INCIDENT_START - HOUR, edge_case_data.INCIDENT_START + 2 * HOUR
    )
    small = post_volume.get_incident_volume(context, "acme", time_range)
    monkeypatch.setattr(post_volume, "_MAX_SCANNED_POST_COUNT", 100)
    large = post_volume.get_incident_volume(context, "acme", time_range)
    assert [bucket.post_count for bucket in large.buckets] == [
        bucket.post_count for bucket in small.buckets
    ]
    assert small.labelled_count == small.post_count == edge_case_data.INCIDENT_POST_COUNT
    assert large.labelled_count == 0
