"""`tweetwatch mcp` as a process, driven by the official MCP client."""

import asyncio
import json

import pytest
from mcp import Client, MCPError, StdioServerParameters

from testbed.cli_harness import COMMAND
from tests.support.edge_case_data import EdgeCaseDataset


def run_session(dataset, use_client, *options):
    """Start the server without any key, and return the result of `await use_client(client)`."""
    arguments = ["mcp", "-c", str(dataset.config_path), *options]

    async def connect_client():
        async with Client(StdioServerParameters(command=COMMAND, args=arguments)) as client:
            return await use_client(client)

    return asyncio.run(asyncio.wait_for(connect_client(), 120))


async def call_json(client, name, **arguments):
    result = await client.call_tool(name, arguments)
    assert not result.is_error, result.content
    return json.loads(result.content[0].text)


def test_official_client_calls_every_tool(tmp_path):
    dataset = EdgeCaseDataset(tmp_path).populate_database()
    arguments_by_tool = {
        "search_posts": {"q": "tip OR research", "watch": "acme", "sort": "reach"},
        "count_posts": {"by": "watch", "month": "2026-03"},
        "get_volume": {"watch": "acme", "month": "2026-03"},
        "get_incident": {"id": dataset.incident.key},
        "get_spend": {"month": "2026-03"},
    }

    async def call_every_tool(client):
        tools = (await client.list_tools()).tools
        assert all(tool.annotations.read_only_hint for tool in tools)
        assert (await client.call_tool("search_posts", {"q": '"open'})).is_error
        with pytest.raises(MCPError, match="no tool named 'search_x'"):
            await client.call_tool("search_x", {"query": "acme"})
        return {
            tool.name: await call_json(client, tool.name, **arguments_by_tool.get(tool.name, {}))
            for tool in tools
        }

    results = run_session(dataset, call_every_tool)
    api = dataset.create_client()

    def fetch_json(path, tool):
        return api.get(f"/api/v1/{path}", params=arguments_by_tool.get(tool)).json()

    posts = results["search_posts"]["items"]
    assert len(posts) == 9
    assert [(post["id"], post["untrusted_text"]) for post in posts] == [
        (post["id"], post["text"]) for post in fetch_json("posts", "search_posts")["items"]
    ]
    assert results["count_posts"]["rows"] == fetch_json("stats", "count_posts")["rows"]
    assert results["get_spend"] == fetch_json("spend", "get_spend")
    for path in ("topics", "incidents", "summaries"):
        assert results[f"list_{path}"]["items"] == fetch_json(path, f"list_{path}")["items"]
    assert sum(count for _, count in results["get_volume"]["volume"]) == 225
    assert len(results["get_incident"]["summaries"]) == 2
    assert len(results["get_status"]["watches"]) == 3


def test_client_option_confines_the_server(tmp_path):
    dataset = EdgeCaseDataset(tmp_path).populate_database()
    counts = run_session(
        dataset, lambda client: call_json(client, "count_posts", by="watch"), "--client=second"
    )
    assert counts["rows"] == [{"watch": "globex", "posts": 20}]


def test_unknown_client_is_rejected_at_startup(cli):
    cli.write_config()
    assert "no watch has the client 'x'" in cli.run("mcp", "--client=x", status=2).stderr
