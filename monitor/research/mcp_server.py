"""Serves tools to an MCP client over standard input and output."""

import asyncio
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from mcp import MCPError, types
from mcp.server import Server
from mcp.server.stdio import stdio_server

from monitor.research.archive_tools import UNTRUSTED_NOTICE
from monitor.research.tool import Tool

_INSTRUCTIONS = (
    "Reads the posts from X that tweetwatch has stored. get_status lists the watches. "
    "In a result, `missing` describes time or posts that it does not cover, so a low count may not "
    "mean few posts. `omitted` counts the entries cut from the end of a list; narrow the call to "
    f"see them. Pass `next` as `after` for the following page. {UNTRUSTED_NOTICE}"
)
_ANNOTATIONS = types.ToolAnnotations(read_only_hint=True, open_world_hint=False)


async def serve_tools(tools: Sequence[Tool]) -> None:
    """Answer requests until standard input is closed."""
    tools_by_name = {tool.name: tool for tool in tools}

    async def list_tools(*_: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_describe_tool(tool) for tool in tools])

    async def call_tool(_: Any, call: types.CallToolRequestParams) -> types.CallToolResult:
        if call.name not in tools_by_name:
            raise MCPError(types.INVALID_PARAMS, f"there is no tool named {call.name!r}")
        result = await asyncio.to_thread(
            tools_by_name[call.name].execute_call, call.arguments or {}
        )
        return types.CallToolResult(
            content=[types.TextContent(text=result.text)], is_error=result.is_error
        )

    server = Server(
        "tweetwatch",
        version=version("tweetwatch"),
        instructions=_INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    async with stdio_server() as (read_stream, write_stream):
        await server.run(read_stream, write_stream, server.create_initialization_options())


def _describe_tool(tool: Tool) -> types.Tool:
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=tool.input_schema,
        annotations=_ANNOTATIONS,
    )
