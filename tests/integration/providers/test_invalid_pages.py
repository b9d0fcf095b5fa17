"""Collection from a provider that returns malformed or out-of-range posts."""

import json

import httpx

from monitor.store.archive import post_search
from monitor.times import HOUR
from monitor.views.export import format_json_line
from tests.support.post_items import ID


def test_malformed_posts_do_not_block_their_page(any_simulation):
    unstorable = {"id": str(ID), "text": "a\0b\ud800c", "likeCount": 10**30, "author": None}
    pages = iter([[None, {"id": "x"}, {"id": "9" * 19}, unstorable, {"id": ID - 1}]])

    def handle_request(request):
        reply = {"tweets": next(pages, []), "has_next_page": False}
        return httpx.Response(200, text=json.dumps(reply))

    any_simulation.transport.handler = handle_request
    any_simulation.start_daemon()
    any_simulation.run(1)
    matches = list(
        post_search.find_posts(any_simulation.database, post_search.PostFilter(), raw=True)
    )
    assert [row.post.text for row in matches] == ["a\ufffdb\ufffdc"]
    assert json.loads(format_json_line(matches[0]))["raw"] == unstorable
    [gap] = any_simulation.read_rows("gaps")
    assert gap.cause == "partial"
    assert any_simulation.get_spend().credits == 5 * 15 + gap.empty_read_count * 15


def test_pagination_stops_if_the_provider_ignores_since_time(simulation):
    simulation.publish_posts(range(-100_000, -4000, 100))
    [recent] = simulation.publish_posts([-10])
    handle_request = simulation.transport.handler

    def drop_since_time(request):
        query = request.url.params.get("query", "").replace("since_time:1", "since_time:")
        url = request.url.copy_set_param("query", query)
        return handle_request(httpx.Request("GET", url, headers=request.headers))

    simulation.transport.handler = drop_since_time
    simulation.start_daemon()
    simulation.run(1)
    assert simulation.get_post_ids() == [recent.id]
    assert simulation.provider.billed_credits == 300
    simulation.run(4 * HOUR, min_report_interval=HOUR)
    assert simulation.provider.billed_credits < 5000
    assert "ignores the time bounds" in simulation.list_notices("Problem")[0].body


def test_pagination_stops_if_the_provider_ignores_until_time(simulation):
    simulation.publish_posts(range(-1800, 0))
    handle_request = simulation.transport.handler

    def drop_until_time(request):
        query = request.url.params.get("query", "").replace("until_time:1", "until_time:21")
        url = request.url.copy_set_param("query", query)
        return handle_request(httpx.Request("GET", url, headers=request.headers))

    simulation.transport.handler = drop_until_time
    simulation.start_daemon({"name": "acme", "query": "acme", "read_age": "1h"})
    simulation.run_due_polls()
    assert simulation.provider.billed_credits == 300
    [failure] = simulation.read_rows("failures")
    assert "ignores the time bounds" in failure.error
