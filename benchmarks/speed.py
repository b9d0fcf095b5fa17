"""Measures speed, memory and storage. Name the parts to run, or none for all."""

import argparse
import json
import logging
import random
import time
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks import harness, reading
from benchmarks.ingest import measure_ingest
from benchmarks.measurement import (
    ACME_WATCH,
    UNTHROTTLED_CONFIG,
    create_temporary_directory,
    get_cpu_seconds,
    get_memory_mib,
    measure_seconds,
    run_command,
)
from benchmarks.storage import measure_storage
from monitor import logs
from monitor.collect.backfill import Backfill
from monitor.metrics.exporter import MetricsExporter
from monitor.post import get_min_id_at
from monitor.simulation.fake_post import FakePost
from monitor.simulation.providers import FAKE_PROVIDERS
from monitor.simulation.runner import Simulation
from monitor.simulation.server import FakeServices
from monitor.store.archive import post_store
from monitor.times import DAY, HOUR, MINUTE
from testbed import text_corpus, workloads
from testbed.cli_harness import WATCH, CliHarness
from testbed.programs import wait_until
from testbed.workloads import START

TIMED_COMMANDS = ("check", "status", "spend")  # benchmarks.reading has those that read posts
LARGE_CONFIG_COMMANDS = ("check", "status", "spend --by watch", "forecast", "posts", "report")
LARGE_CONFIG_PATHS = ("/", "/watches/people", "/posts", "/spend", "/api/v1/status")
PAID_COMMANDS = (
    "init -c new.toml --query acme",
    "try acme",
    "doctor",
    "doctor --provider",
    "notify-test",
    "run --once",
    "backfill acme --since 2h --yes",
    "label acme --since 2h --again --yes",
    "summarize acme --since 2h",
    "ask why --stored-only",
)


@contextmanager
def start_harness(provider="twitterapi"):
    with (
        create_temporary_directory() as directory,
        FakeServices(FAKE_PROVIDERS[provider]([], time.time)) as server,
        CliHarness(directory, server) as cli,
    ):
        server.provider.funded_credits = 10**12
        yield cli


def format_toml(watches):
    lines = []
    for watch in watches:
        lines.append("[[watch]]")
        lines += [f"{key} = {json.dumps(value)}" for key, value in watch.items()]
    return "\n".join(lines)


def measure_idle_month():
    def measure_size_and_memory(days):
        simulation.run(days * DAY, min_report_interval=5 * MINUTE)
        simulation.database.engine.dispose()  # checkpoints the write-ahead log
        return simulation.database.file.stat().st_size, get_memory_mib()

    idle_workload = workloads.Workload([ACME_WATCH | {"interval": "5m"}], [], set())
    with harness.create_simulation(idle_workload, 1) as simulation:
        first_size, first_memory = measure_size_and_memory(2)
        last_size, last_memory = measure_size_and_memory(30)
    print(
        f"an idle month: {(last_size - first_size) / 1000:,.0f} KB more stored; "
        f"memory from {first_memory:.1f} to {last_memory:.1f} MiB"
    )


def measure_summaries():
    """Measure a daemon process's memory and resource leaks over 200 summaries."""
    watches = [{"name": f"w{index}", "accounts": ["ada"], "interval": "1s"} for index in range(50)]
    with start_harness() as cli:
        temp_directory = cli.directory / "tmp"
        temp_directory.mkdir()
        cli.env["TMPDIR"] = str(temp_directory)
        cli.write_config(format_toml(watches), threshold=1)
        daemon = cli.start_daemon()
        proc_directory = Path(f"/proc/{daemon.pid}")
        time.sleep(5)
        mib_by_count = {0: get_memory_mib(daemon.pid)}  # by the number of summaries sent
        fd_counts = []
        for sent_count in (50, 100, 150, 200):
            cli.publish_posts([0], author="ada")
            wait_until(
                lambda sent_count=sent_count: len(cli.list_notices("Summary")) == sent_count, 300
            )
            time.sleep(1)
            mib_by_count[sent_count] = get_memory_mib(daemon.pid)
            fd_counts.append(len(list(proc_directory.glob("fd/*"))))
        child_count = sum(
            len(path.read_text().split()) for path in proc_directory.glob("task/*/children")
        )
        file_count = len(list(temp_directory.iterdir()))
    print(
        f"memory: {mib_by_count[0]:.0f} MiB before a summary, {mib_by_count[50]:.0f} after 50, "
        f"{mib_by_count[200]:.0f} after 200"
    )
    print(
        f"200 summaries left {child_count} processes and {file_count} files; "
        f"descriptors {fd_counts}"
    )


def measure_scale(provider):
    """Measure a daemon process over one five-minute poll cycle, after a warm-up."""
    cycle_seconds = 5 * MINUTE
    scrape_seconds = 15
    rng = random.Random(1)
    scale_workloads = (
        workloads.build_keyword_workload(
            workloads.generate_skewed_rates(1000, 28, rng), 3 * cycle_seconds, rng
        ),
        workloads.build_account_workload(3 * cycle_seconds, rng, 10_000),
    )
    time_offset = time.time() - START
    fake_posts = [
        replace(post, created_at=post.created_at + time_offset)
        for workload in scale_workloads
        for post in workload.posts
    ]
    watches = [watch for workload in scale_workloads for watch in workload.watches]
    with start_harness(provider) as cli:
        cli.provider.publish_posts(fake_posts)
        cli.write_config(
            format_toml({"lookback": 0} | watch | {"interval": "5m"} for watch in watches)
        )
        daemon = cli.start_daemon()
        time.sleep(200)  # the first polls, all due at once, are not measured
        cpu_before = get_cpu_seconds(daemon.pid)
        requests_before = cli.provider.request_count
        for _ in range(cycle_seconds // scrape_seconds):
            cli.fetch_path("/metrics")
            time.sleep(scrape_seconds)
        cpu_seconds = get_cpu_seconds(daemon.pid) - cpu_before
        request_count = cli.provider.request_count - requests_before
        max_poll_age = max(
            watch["seconds_since_poll"] for watch in cli.run_json("status")["watches"]
        )
        print(
            f"1,000 queries and 10,000 accounts: {cpu_seconds / cycle_seconds:.0%} of a core, "
            f"{request_count / cycle_seconds:.1f} requests a second, "
            f"{get_memory_mib(daemon.pid):.0f} MiB, oldest poll {max_poll_age} s ago"
        )
        cli.stop_daemon(daemon)
        measure_commands_and_pages(cli.directory)


def measure_commands_and_pages(directory):
    for command in LARGE_CONFIG_COMMANDS:
        reading.print_usage(command, run_command(directory, command))
    with reading.serve_pages(directory) as client:
        for path in LARGE_CONFIG_PATHS:
            seconds = min(reading.measure_request(client, path) for _ in range(3))
            print(f"  {path}: {seconds:.2f} s")


def measure_paid_commands():
    """Time the commands that call the provider or the model, against fakes with no latency."""
    with start_harness() as cli:
        cli.write_config(WATCH + 'about = "Acme, the app"')
        for offset in range(-2 * HOUR, 0, 30):
            cli.publish_posts([offset], f"acme at {offset}")
        for command in PAID_COMMANDS:
            seconds = measure_seconds(partial(cli.run, *command.split(), in_subprocess=True))
            print(f"{command}: {seconds:.1f} s", flush=True)


def measure_growth():
    """Time the daemon's jobs and the commands at three database sizes."""
    for post_count in (10_000, 100_000, 1_000_000):
        with create_temporary_directory() as directory:
            results = measure_with_posts(directory, post_count)
        print(f"{post_count:,} posts: {'; '.join(results)}", flush=True)


def measure_with_posts(directory, post_count):
    now = int(time.time())
    backfill_posts = [
        FakePost(now - 31 * DAY + index, "someone", "acme", index) for index in range(1000)
    ]
    simulation = Simulation(directory, now, backfill_posts)
    simulation.start_with_config({"watch": [dict(ACME_WATCH)], **UNTHROTTLED_CONFIG})
    fill_database(simulation.database, post_count, now)
    (directory / "tweetwatch.toml").write_text(format_toml([{"name": "acme", "query": "acme"}]))
    simulation.provider.publish_posts(
        FakePost(now + index * 20, "someone", "acme", index) for index in range(400)
    )
    simulation.run(MINUTE)
    exporter = MetricsExporter(
        simulation.database, simulation.clock, lambda: simulation.settings, lambda: None
    )
    backfill = Backfill(
        simulation.database,
        simulation.settings,
        simulation.metered_client,
        simulation.clock,
        simulation.settings.watch[0],
        now - 32 * DAY,
        check_liveness=lambda: None,
    )
    poll_seconds = measure_seconds(
        lambda: simulation.run(MINUTE, min_report_interval=DAY), repeat_count=100
    )
    scrape_seconds = measure_seconds(exporter.render_metrics, repeat_count=20)
    backfill_seconds = measure_seconds(lambda: list(backfill.run(0)))
    results = [
        f"poll {1000 * poll_seconds:.1f} ms",
        f"scrape {1000 * scrape_seconds:.1f} ms",
        f"backfill of 1,000 {backfill_seconds:.2f} s",
    ]
    for command in TIMED_COMMANDS:
        usage = run_command(directory, command)
        results.append(f"{command} {usage.seconds:.2f} s")
    return results


def fill_database(database, post_count, now):
    """Insert `post_count` posts, spread evenly over the last 30 days."""
    samples = text_corpus.generate_posts(5000, random.Random(1))[0]
    oldest_at = now - 30 * DAY
    spacing_seconds = 30 * DAY / post_count
    for start in range(0, post_count, len(samples)):
        batch = [
            replace(post, id=get_min_id_at(oldest_at + index * spacing_seconds))
            for index, post in enumerate(samples, start=start)
        ]
        matches = [
            post_store.Match(watch="acme", post_id=post.id, is_muted=False, is_notifiable=False)
            for post in batch
        ]
        with database.write() as tx:
            post_store.insert_posts(tx, batch)
            post_store.insert_matches(tx, matches)


def main():
    parts = {
        "ingest": measure_ingest,
        "storage": measure_storage,
        "idle_month": measure_idle_month,
        "summaries": measure_summaries,
        "paid_commands": measure_paid_commands,
        "scale": lambda: measure_scale(arguments.provider),
        "growth": measure_growth,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=parts)
    parser.add_argument("--provider", choices=FAKE_PROVIDERS, default="xquik", help="for scale")
    arguments = parser.parse_args()
    logs.configure_logging(level=logging.ERROR)
    for name in arguments.parts or parts:
        parts[name]()


if __name__ == "__main__":
    main()
