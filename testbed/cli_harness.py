"""Runs `tweetwatch` commands in a temporary directory, against the fake services."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import httpx

from monitor.simulation.fake_post import FakePost
from testbed.in_process import run_in_process
from testbed.programs import HTTP_CLIENT, find_free_port, wait_until

COMMAND = str(Path(sys.executable).parent / "tweetwatch")
WATCH = '[[watch]]\nname = "acme"\nquery = "acme"\ninterval = "1s"\n'
_TIMEOUT_SECONDS = 120


class CliHarness:
    def __init__(self, directory, fake_services):
        self.directory = directory
        self.fake_services = fake_services
        self.provider = fake_services.provider
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(directory),
            "TWEETWATCH_PROVIDER_URL": fake_services.url,  # also applies without a config file
            **fake_services.environment,
        }
        self.database = "sqlite:///test.db"
        self._daemons = []

    def __enter__(self):
        return self

    def __exit__(self, error_type, *_):
        for daemon in self._daemons:
            daemon.kill()
            daemon.wait()
        if error_type or "PYTEST_CURRENT_TEST" in os.environ:
            print(self.log)  # pytest shows it only for a test that failed

    def write_config(
        self, watches=WATCH, *, top_level="", threshold=1000, daily_usd=1000, port=None
    ):
        """Write tweetwatch.toml with a large budget, which polling every second requires."""
        self.port = port or find_free_port()
        lines = [
            f'database = "{self.database}"',
            f'listen = "127.0.0.1:{self.port}"',
            top_level,
            "[provider]",
            'index_lag = "1s"',
            "[budget]",
            "monthly_usd = 100000",
            f"daily_usd = {daily_usd}",
            "[summary]",
            f"threshold = {threshold}",
            "min_spacing = 0",
            "[notify]",
            f'hook = {{ url = "json://{self.fake_services.address}/hook", client = false }}',
            watches,
        ]
        (self.directory / "tweetwatch.toml").write_text("\n".join(lines))

    def publish_posts(self, offsets, text="acme", author=None, **fields):
        """Publish a post at each of `offsets` from now. By default each has a unique author."""
        now = time.time()
        posts = [
            FakePost(now + offset, author or f"user{serial}", text, serial, **fields)
            for serial, offset in enumerate(offsets, start=len(self.provider.posts))
        ]
        self.provider.publish_posts(posts)
        return posts

    def run(self, *arguments, status=0, in_subprocess=False, **options):
        """Run a command to completion, assert its exit `status`, and return a CompletedProcess.

        It runs in this process unless `in_subprocess` is set, `options` for `subprocess.run` are
        given, the command is a daemon, or `env` has a variable for the Python interpreter.
        """
        command = [COMMAND, *map(str, arguments)]
        context = {"cwd": self.directory, "env": self.env, "timeout": _TIMEOUT_SECONDS}
        configures_interpreter = any(name.startswith("PYTHON") for name in self.env)
        if in_subprocess or options or configures_interpreter or _is_daemon(arguments):
            options = options or {"stdin": subprocess.DEVNULL}
            result = subprocess.run(command, capture_output=True, text=True, **context, **options)
        else:
            result = run_in_process(command, **context)
        assert result.returncode == status, result.stderr
        assert "Traceback" not in result.stderr
        return result

    def run_json(self, *arguments):
        return json.loads(self.run(*arguments, "--json").stdout)

    def export_posts(self, *arguments):
        return [json.loads(line) for line in self.run("export", *arguments).stdout.splitlines()]

    def get_post_ids(self):
        return sorted(int(row["id"]) for row in self.export_posts())

    def start_daemon(self, *arguments, wait=True, **options):
        with (self.directory / "daemon.log").open("a") as log:
            options = {"stdout": log, "stderr": log} | options
            self._daemons.append(
                subprocess.Popen(
                    [COMMAND, *(arguments or ["run"])], cwd=self.directory, env=self.env, **options
                )
            )
        if wait:
            wait_until(lambda: self.fetch_path("/healthz"))
        return self._daemons[-1]

    def stop_daemon(self, daemon):
        daemon.send_signal(signal.SIGTERM)
        assert daemon.wait(10) == 0

    def fetch_path(self, path, port=None):
        try:
            return HTTP_CLIENT.get(f"http://127.0.0.1:{port or self.port}{path}")
        except httpx.TransportError:
            return None

    def get_metric(self, name, port=None):
        lines = self.fetch_path("/metrics", port).text.splitlines()
        return sum(
            float(line.rpartition(" ")[2])
            for line in lines
            if line.startswith((f"tweetwatch_{name} ", f"tweetwatch_{name}{{"))
        )

    def list_notices(self, title_prefix=""):
        return [
            body
            for path, body in self.fake_services.webhook_requests
            if path == "/hook" and body["title"].startswith(title_prefix)
        ]

    @property
    def log(self):
        return path.read_text() if (path := self.directory / "daemon.log").exists() else ""


def _is_daemon(arguments):
    return arguments[:1] in [("run",), ("web",), ("demo",)] and "--once" not in arguments
