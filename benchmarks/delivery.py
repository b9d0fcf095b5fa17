"""Measures the delay from the provider's first response with a post to its webhook delivery."""

import argparse
import json
import random
import re
import time
from statistics import median

from benchmarks.measurement import create_temporary_directory, open_database_urls
from monitor.simulation.providers.twitterapi import FakeTwitterApi
from monitor.simulation.server import FakeServices
from testbed.cli_harness import CliHarness
from testbed.programs import wait_until

ACCOUNTS = [f"account{number}" for number in range(200)]
WATCH = f"""
[[watch]]
name = "desk"
accounts = {json.dumps(ACCOUNTS)}
interval = "5s"
forward = true
spike = {{ enabled = false }}
"""


class TimedProvider(FakeTwitterApi):
    def __init__(self):
        super().__init__([], time.time)
        self.first_served_at = {}

    def handle_request(self, request):
        response = super().handle_request(request)
        for post_id in re.findall(r"/status/(\d+)", response.text):
            self.first_served_at.setdefault(post_id, time.monotonic())
        return response


def measure_delays(database_url, post_count, duration_seconds):
    """Return the delay of each post, in seconds, through a daemon process."""
    provider = TimedProvider()
    received_at = []
    rng = random.Random(0)
    with (
        create_temporary_directory() as directory,
        FakeServices(provider) as services,
        CliHarness(directory, services) as cli,
    ):
        services.webhook_handler = lambda path: received_at.append(time.monotonic()) or 200
        cli.database = database_url
        cli.write_config(WATCH)
        daemon = cli.start_daemon()
        for _ in range(post_count):
            offset = rng.uniform(5, 5 + duration_seconds)
            cli.publish_posts([offset], author=rng.choice(ACCOUNTS))
        time.sleep(5 + duration_seconds)
        wait_until(
            lambda: sum(len(body["posts"]) for body in cli.list_notices("Posts")) == post_count
        )
        cli.stop_daemon(daemon)
    return [
        timestamp - provider.first_served_at[post["id"]]
        for timestamp, (_, body) in zip(received_at, services.webhook_requests, strict=True)
        for post in body["posts"]
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("database", nargs="?", choices=["sqlite", "postgresql"], default="sqlite")
    parser.add_argument("--posts", type=int, default=100)
    parser.add_argument("--seconds", type=int, default=60)
    arguments = parser.parse_args()
    with open_database_urls(arguments.database) as create_url:
        delays = measure_delays(create_url(), arguments.posts, arguments.seconds)
    print(f"{len(delays)} posts: median {median(delays):.2f} s, worst {max(delays):.2f} s")


if __name__ == "__main__":
    main()
