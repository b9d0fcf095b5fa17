"""The bounds, warnings and client confinement of the tools on stored data."""

import json

import pytest

from monitor.config.loader import load_config
from monitor.research.archive_tools import ArchiveTools
from tests.support.edge_case_data import INCIDENT_POST_COUNT, EdgeCaseDataset

MAX_RESULT_BYTES = 6000


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return EdgeCaseDataset(tmp_path_factory.mktemp("dataset")).populate_database()


def call_tool(dataset, name, arguments=None, client=None):
    archive_tools = ArchiveTools(
        dataset.create_app_state().create_view_context, MAX_RESULT_BYTES, client
    )
    [tool] = [tool for tool in archive_tools.list_tools() if tool.name == name]
    result = tool.execute_call(arguments or {})
    assert len(result.text.encode()) <= MAX_RESULT_BYTES
    return result


def call_json(dataset, name, **arguments):
    return json.loads(call_tool(dataset, name, arguments).text)


def test_shortened_pages_skip_no_post(dataset):
    post_ids = []
    after = ""
    while after is not None:
        page = call_json(dataset, "search_posts", label="outage", limit=100, after=after)
        assert len(page["items"]) < 100
        post_ids += [item["id"] for item in page["items"]]
        after = page["next"]
    assert len(set(post_ids)) == len(post_ids) == INCIDENT_POST_COUNT


def test_oversized_list_is_cut_and_counted(dataset):
    counts = call_json(dataset, "count_posts", by="hour", month="2026-02")
    assert len(counts["rows"]) + counts["omitted"]["rows"] == 28 * 24


def test_result_names_unread_time_and_unlabelled_posts(dataset):
    result = call_json(dataset, "search_posts", watch="acme", sentiment="negative", since="3d")
    assert result["items"] == []
    unread, unlabelled = result["missing"]
    assert "was not read in full" in unread
    assert "7 unlabelled posts" in unlabelled


def test_post_text_is_marked_untrusted_and_truncated(dataset):
    result = call_json(dataset, "search_posts", q='"at length" OR reversed')
    assert "untrusted" in result["notice"]
    assert len(result["items"][0]["untrusted_text"]) == 1000
    assert "\u202e" not in call_tool(dataset, "search_posts", {"q": "reversed"}).text


@pytest.mark.parametrize(
    ("name", "arguments", "is_error"),
    [
        ("search_posts", {"limit": 100}, False),
        ("search_posts", {"q": "down OR tip", "order": "stored"}, False),
        ("search_posts", {"client": "first"}, True),
        ("search_posts", {"client": "firs"}, True),
        ("search_posts", {"watch": "acne"}, True),
        ("search_posts", {"label": "outag"}, True),
        ("count_posts", {"by": "watch"}, False),
        ("get_volume", {"watch": "acne"}, True),
        ("list_topics", {}, False),
        ("list_incidents", {}, False),
        ("get_incident", {"id": 1}, True),
        ("list_summaries", {}, False),
        ("get_spend", {"by": ["watch", "client"]}, False),
        ("get_status", {}, False),
    ],
)
def test_confined_tool_reveals_nothing_of_another_client(dataset, name, arguments, is_error):
    result = call_tool(dataset, name, arguments, client="second")
    assert result.is_error == is_error
    for secret in ("acme", "'first'", '"first"', "outage", "2.34"):
        assert secret not in result.text


@pytest.mark.parametrize("name", ["search_posts", "count_posts", "get_volume", "get_spend"])
def test_confined_tool_rejects_a_watch_of_another_client(dataset, name):
    result = call_tool(dataset, name, {"watch": "acme"}, client="second")
    assert result.is_error
    assert "there is no watch 'acme'; choose from globex" in result.text


def test_confined_tool_refuses_the_period_of_a_previous_owner(tmp_path):
    dataset = EdgeCaseDataset(tmp_path).populate_database()
    reused_config = dataset.config_path.read_text().replace(
        'query = "globex"\nclient = "second"', 'query = "initech"\nclient = "third"'
    )
    dataset.config_path.write_text(reused_config)
    dataset.config = load_config(dataset.config_path)
    result = call_tool(dataset, "search_posts", {"watch": "globex"}, client="third")
    assert result.is_error
    assert "another owner" in result.text
    assert "second" not in result.text
