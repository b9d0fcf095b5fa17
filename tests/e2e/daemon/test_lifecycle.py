"""Startup, operation and shutdown of a daemon process, in real time."""

import json
import signal
import socket
import subprocess
import sys
import threading
import time

from monitor.simulation.model import ModelReply
from monitor.simulation.providers.base import Faults
from monitor.simulation.providers.twitterapi import FakeTwitterApi
from testbed.programs import wait_until
from tests.support.harness import get_sorted_ids


def has_collected(cli, posts):
    return cli.get_metric("posts_total") >= len(posts)


def test_a_full_run_reports_spend_equal_to_the_bill(cli, database_url):
    cli.database = database_url
    cli.write_config(threshold=5, top_level=f'heartbeat = "{cli.fake_services.url}/beat"')
    daemon = cli.start_daemon("run", "--log-format", "json")
    posts = cli.publish_posts([1, 1.2, 1.4, 1.6, 1.8])
    (notice,) = wait_until(lambda: cli.list_notices("Summary"))
    cli.stop_daemon(daemon)
    assert "Simulated summary" in notice["message"]
    assert cli.get_post_ids() == get_sorted_ids(posts)
    assert cli.run_json("spend")["credits"] == cli.provider.billed_credits
    assert ("/beat", None) in cli.fake_services.webhook_requests
    assert any("Idle polling costs" in json.loads(line)["event"] for line in cli.log.splitlines())

    cli.provider.error_hook = lambda query: FakeTwitterApi.unavailable_reply
    cli.start_daemon()
    wait_until(lambda: "request failed" in cli.log)
    assert cli.get_metric("credits_total") == cli.provider.billed_credits
    assert cli.fetch_path("/healthz").status_code == 200
    assert cli.fetch_path("/other").status_code == 404
    output = cli.log + cli.fetch_path("/metrics").text
    for secret in ("simulated-provider-key", "simulated-model-key", "up-password"):
        assert secret not in output


def test_the_daemon_does_not_import_large_unused_modules():
    program = """
import sys, monitor.cli.main, monitor.daemon.service
from monitor.notify.sender import Sender
Sender("jsons://example.com/hook"), Sender("ntfys://example.com/topic")
print(*sys.modules)
assert Sender("pover://user@token").recipients  # loads the other plugins
"""
    loaded_modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    deferred_modules = {"pygments.lexers", "claude_agent_sdk", "jinja2", "xlsxwriter"}
    deferred_modules |= {"fastapi", "uvicorn", "monitor.web", "apprise.plugins.pushover"}
    assert deferred_modules & set(loaded_modules) == set()


def test_a_request_in_flight_at_sigterm_is_booked(cli):
    cli.write_config()
    daemon = cli.start_daemon()
    request_received = threading.Event()
    cli.provider.error_hook = lambda query: request_received.set() or time.sleep(2)
    assert request_received.wait(20)
    cli.stop_daemon(daemon)
    assert cli.run_json("spend")["confirmed_credits"] == cli.provider.billed_credits


def test_a_hanging_model_blocks_neither_polling_nor_reload_nor_shutdown(cli):
    cli.write_config(threshold=1)
    cli.fake_services.model.default_reply = ModelReply(should_hang=True)
    daemon = cli.start_daemon()
    posts = cli.publish_posts([1])
    wait_until(lambda: cli.fake_services.model.requests)
    daemon.send_signal(signal.SIGHUP)
    wait_until(lambda: "reloaded" in cli.log)
    posts += cli.publish_posts([2])
    wait_until(lambda: has_collected(cli, posts))
    assert len(cli.fake_services.model.requests) == 1
    cli.stop_daemon(daemon)
    assert cli.run_json("spend")["unconfirmed_model_usd"] > 0


def test_a_second_daemon_on_sqlite_is_refused(cli):
    cli.write_config()
    cli.start_daemon()
    assert "another tweetwatch daemon" in cli.run("run", status=1).stderr
    assert "another tweetwatch daemon" in cli.run("rename", "acme", "b", status=1).stderr


def test_the_daemon_sends_systemd_notifications(cli):
    cli.write_config()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify_socket:
        cli.env["NOTIFY_SOCKET"] = f"@tweetwatch-test-{cli.port}"
        notify_socket.bind(f"\0tweetwatch-test-{cli.port}")
        notify_socket.settimeout(30)
        daemon = cli.start_daemon(wait=False)
        messages = iter(lambda: notify_socket.recv(100), None)
        assert b"READY=1" in messages
        assert cli.fetch_path("/healthz").status_code == 200
        assert b"WATCHDOG=1" in messages
        daemon.terminate()
        assert b"STOPPING=1" in messages


def test_once_completes_a_pass_under_a_low_rate_limit(cli):
    cli.provider.faults = Faults(min_spacing=1)
    cli.write_config(threshold=2)
    cli.run("run", "--once")
    posts = cli.publish_posts([0, 0.1])
    time.sleep(1.2)
    cli.run("run", "--once")
    assert cli.get_post_ids() == get_sorted_ids(posts)
    assert len(cli.list_notices("Summary")) == 1


def test_once_fails_with_the_cause(cli):
    cli.write_config()
    cli.env["TWITTERAPI_IO_API_KEY"] = "wrong-key"
    assert "rejects the key" in cli.run("run", "--once", status=1).stderr
    del cli.env["TWITTERAPI_IO_API_KEY"]
    assert "TWITTERAPI_IO_API_KEY is not set" in cli.run("run", status=2).stderr
