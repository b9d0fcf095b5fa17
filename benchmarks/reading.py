"""Times the migration, commands, pages, API and MCP tools on a small archive and a large one."""

import argparse
import asyncio
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import httpx
from mcp import Client, StdioServerParameters

from benchmarks import archive
from benchmarks.measurement import (
    create_temporary_directory,
    measure_seconds,
    open_database_urls,
    run_command,
)
from testbed.cli_harness import COMMAND
from testbed.programs import find_free_port, wait_until

SMALL_POST_COUNT = 10_000
SEARCH_COMMANDS = (
    "posts no-such-word",
    "posts 'wheelchair OR disabled OR accessible'",
    """posts '"service outage"'""",
)
SEARCH_RUN_COUNT = 3
REQUEST_COUNT = 10  # per path; the fastest is reported, because contention only adds time

READ_COMMANDS = (
    "posts",
    "posts --sort reach",
    "stats",
    "stats --by author",
    "report --watch acme --since 30d -o report.html --force",
    "export",
    "export --watch globex --format csv",
    "stats --by link",
    "stats --by author -n 0",
    "status",
    "spend --accounts 10",
    "summaries",
    "forecast",
    "replay --watch acme",
)
# These modify the archive, so they run after the pages are timed.
WRITE_COMMANDS = (
    "snooze acme 1h",
    "apply-mute globex",
    "forget --author user5 --yes",
    "rename globex initech",
    "forget --watch tiny --yes",
)
PATHS = (
    "/",
    "/watches/acme",
    "/watches/acme?since=24h",
    "/watches/acme?since=30d",
    "/watches/tiny",
    "/posts",
    "/posts?watch=acme&until=20d",
    "/posts?client=agency",
    "/posts?author=user5",
    "/posts?q=wheelchair+OR+disabled+OR+%23AI",
    "/posts?watch=acme&label=lead",
    "/posts?watch=tiny&sentiment=negative",
    "/posts/{thread_id}",
    "/summaries",
    "/incidents",
    "/incidents/1",
    "/spend",
    "/feed.atom",
    "/api/v1/status",
    "/api/v1/posts",
    "/api/v1/posts?order=stored",
    "/api/v1/posts?watch=acme&label=outage&sentiment=negative",
    "/api/v1/watches/acme",
    "/api/v1/stats?by=day",
    "/api/v1/stats?by=label",
    "/api/v1/stats?by=author&since=7d",
    "/api/v1/stats?by=domain&since=7d",
    "/api/v1/stats?by=author&since=24h",
    "/api/v1/stats?by=link&since=24h",
    "/api/v1/summaries",
    "/api/v1/incidents/1",
    "/api/v1/spend",
)
TOOL_CALLS = (
    ("search_posts", {"q": "wheelchair OR disabled"}),
    ("search_posts", {"watch": "acme", "sort": "reach"}),
    ("count_posts", {"by": "day"}),
    ("get_volume", {"watch": "acme"}),
    ("list_topics", {}),
    ("list_incidents", {}),
    ("get_incident", {"id": "1"}),
    ("list_summaries", {}),
    ("get_spend", {}),
    ("get_status", {}),
)


class Dataset(NamedTuple):
    directory: Path
    url: str
    post_count: int


def measure_database(dialect, large_post_count):
    with ExitStack() as stack:
        create_url = stack.enter_context(open_database_urls(dialect))
        datasets = [
            Dataset(stack.enter_context(create_temporary_directory()), create_url(), post_count)
            for post_count in (SMALL_POST_COUNT, large_post_count)
        ]
        for dataset in datasets:
            print(f"{dialect}, {dataset.post_count:,} posts", flush=True)
            measure_commands(dataset)
        thread_ids = [archive.add_events(dataset.url) for dataset in datasets]
        with (
            serve_pages(datasets[0].directory) as small_client,
            serve_pages(datasets[1].directory) as large_client,
        ):
            compare_paths([small_client, large_client], thread_ids)
        for dataset in datasets:
            print(f"{dialect}, {dataset.post_count:,} posts", flush=True)
            asyncio.run(measure_tools(dataset.directory))
            for command in WRITE_COMMANDS:
                print_usage(command, run_command(dataset.directory, command))


def measure_commands(dataset):
    archive.build_archive(dataset.url, dataset.post_count, int(time.time()))
    write_config(dataset)
    print_usage("upgrade", run_command(dataset.directory, "posts"))
    archive.add_classifications(dataset.url)
    for command in SEARCH_COMMANDS:
        usages = [run_command(dataset.directory, command) for _ in range(SEARCH_RUN_COUNT)]
        print_usage(command, min(usages))
    for command in READ_COMMANDS:
        print_usage(command, run_command(dataset.directory, command))
    # A workbook is slow to write, so only a tenth of the posts are exported.
    print_usage(
        "export of 3 days to .xlsx", run_command(dataset.directory, "export --since 3d -o a.xlsx")
    )


async def measure_tools(directory):
    async with Client(
        StdioServerParameters(command=COMMAND, args=["mcp"], cwd=directory)
    ) as client:
        for name, arguments in TOOL_CALLS:
            durations = []
            for _ in range(SEARCH_RUN_COUNT):
                started_at = time.perf_counter()
                result = await client.call_tool(name, arguments)
                durations.append(time.perf_counter() - started_at)
                assert not result.is_error, result.content
            print(f"  {name} {arguments}: {1000 * min(durations):.0f} ms", flush=True)


def print_usage(name, usage):
    print(f"  {name}: {usage.seconds:.2f} s, {usage.peak_mib:.0f} MiB", flush=True)


def write_config(dataset):
    lines = [f'database = "{dataset.url}"']
    for watch, client in archive.CLIENTS.items():
        lines += ["[[watch]]", f'name = "{watch}"', f'query = "{watch}"']
        if client:
            lines.append(f'client = "{client}"')
    (dataset.directory / "tweetwatch.toml").write_text("\n".join(lines))


@contextmanager
def serve_pages(directory):
    address = f"127.0.0.1:{find_free_port()}"
    command = [COMMAND, "web", "--listen", address]
    server = subprocess.Popen(command, cwd=directory, env={}, stderr=subprocess.DEVNULL)
    try:
        with httpx.Client(
            base_url=f"http://{address}",
            headers={"Connection": "close"},  # so that no request waits on the one before
            trust_env=False,
            timeout=120,
        ) as client:
            wait_until(lambda: is_server_ready(client))
            yield client
    finally:
        server.terminate()
        server.wait()


def is_server_ready(client):
    try:
        return client.get("/api/v1/").is_success
    except httpx.TransportError:
        return False


def measure_request(client, path):
    return measure_seconds(lambda: client.get(path).raise_for_status())


def compare_paths(clients, thread_ids):
    for template in PATHS:
        paths = [template.format(thread_id=thread_id) for thread_id in thread_ids]
        timings = [
            list(map(measure_request, clients, paths, strict=False)) for _ in range(REQUEST_COUNT)
        ]
        small_seconds, large_seconds = map(min, zip(*timings, strict=True))
        print(
            f"  {template}: {1000 * small_seconds:.1f} ms, then {1000 * large_seconds:.1f} "
            f"({large_seconds / small_seconds:.1f} times)",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("databases", nargs="*", default=["sqlite", "postgresql"])
    parser.add_argument("--posts", type=int, default=1_000_000, help="in the large archive")
    arguments = parser.parse_args()
    for database in arguments.databases:
        measure_database(database, arguments.posts)
