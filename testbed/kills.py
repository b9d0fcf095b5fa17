"""Kills the real daemon at random times, and checks the stored data."""

import random
import re
import subprocess
import time
from contextlib import suppress
from functools import partial

from monitor.simulation.providers.base import KEY, TYPICAL_FAULTS
from monitor.simulation.providers.xquik import FakeXquik
from monitor.simulation.server import FakeServices
from testbed.cli_harness import WATCH
from testbed.programs import wait_until

_THRESHOLD = 5
_FALLBACK_TABLE = '[[provider.fallback]]\nname = "xquik"\nbase_url = "{url}"\nindex_lag = "1s"'
_KILL_POINTS = ["search", "summary", "delivery", "failover"]


def kill_repeatedly(cli, kill_count, rng, drain_timeout=90):
    """Kill the daemon `kill_count` times, and return the violated invariants.

    A third of the kills come during startup, a third at a random later time, and a third while a
    search, a summary, a delivery or a failover is in progress.
    """
    with FakeServices(FakeXquik([], time.time, TYPICAL_FAULTS)) as fallback:
        cli.env["XQUIK_API_KEY"] = KEY
        fallback_table = _FALLBACK_TABLE.format(url=fallback.url)
        watches = WATCH + WATCH.replace("acme", "globex")
        cli.write_config(watches + fallback_table, threshold=_THRESHOLD)
        cli.provider.faults = TYPICAL_FAULTS
        fakes = [cli.provider, fallback.provider]
        _run_and_kill(cli, fakes, kill_count, rng)
        _drain_backlog(cli, drain_timeout)
    return _list_violations(cli, sum(fake.billed_credits for fake in fakes))


def _run_and_kill(cli, fakes, kill_count, rng):
    generate_reply = cli.fake_services.model.generate_reply
    target = None
    exhausted_fake = None
    handler_rng = random.Random(0)  # server threads must not consume values of the seeded `rng`

    def kill_if_target(kill_point):
        if kill_point == target:
            daemon.kill()

    def handle_search(fake, query):
        if fake is exhausted_fake:
            return fake.no_credits_reply
        kill_if_target("search")
        if handler_rng.random() < 0.4:  # so that the kill falls before the switch, or soon after it
            kill_if_target("failover")
        return None

    for fake in fakes:
        fake.error_hook = partial(handle_search, fake)
    cli.fake_services.model.generate_reply = lambda request: (
        kill_if_target("summary") or generate_reply(request)
    )
    cli.fake_services.webhook_handler = lambda path: kill_if_target("delivery") or 200
    for index in range(kill_count):
        is_early = index % 3 == 0
        is_targeted = index % 3 == 2
        target = None
        daemon = cli.start_daemon(wait=not is_early)
        target = rng.choice(_KILL_POINTS) if is_targeted else None
        if target == "failover":
            exhausted_fake = fakes[1] if exhausted_fake is fakes[0] else fakes[0]
        lifetime = 5 if is_targeted else rng.uniform(0.4, 2)
        offsets = [rng.uniform(0, lifetime) for _ in range(6)]
        text = rng.choice(["acme", "globex"])
        fakes[1].publish_posts(cli.publish_posts(offsets, text, index_lag=rng.uniform(0, 0.9)))
        with suppress(subprocess.TimeoutExpired):
            daemon.wait(lifetime)
        daemon.kill()
        daemon.wait()
    target = None


def _drain_backlog(cli, timeout):
    daemon = cli.start_daemon()
    wait_until(lambda: cli.get_metric("posts_total") >= len(cli.provider.posts), timeout)
    wait_until(
        lambda: all(watch["due"] < _THRESHOLD for watch in cli.run_json("status")["watches"])
    )
    wait_until(lambda: not cli.get_metric("deliveries_waiting"))
    cli.stop_daemon(daemon)


def _list_violations(cli, billed_credits):
    published_ids = sorted(post.id for post in cli.provider.posts)
    summaries = cli.run_json("summaries", "--limit", "9999")
    themes = [theme for summary in summaries for theme in summary["content"]["themes"]]
    messages = "\n".join(notice["message"] for notice in cli.list_notices())
    delivered_links = set(re.findall(r"https://\S+", messages))
    summarized_count = sum(summary["posts"] for summary in summaries)
    pending_count = sum(watch["due"] for watch in cli.run_json("status")["watches"])
    checks = {
        "posts were lost or duplicated": cli.get_post_ids() == published_ids,
        "the ledger is below the bill": cli.run_json("spend")["credits"] >= billed_credits,
        "a summary was not delivered": all(
            set(theme["links"]) <= delivered_links for theme in themes
        ),
        "a post was summarized twice": summarized_count + pending_count <= len(published_ids),
    }
    return [violation for violation, is_satisfied in checks.items() if not is_satisfied]
