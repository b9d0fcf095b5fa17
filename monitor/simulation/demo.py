"""Sets up the demo, which runs the real daemon and SDK against the fake services."""

import json
import os
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from monitor.config.keys import Keys
from monitor.config.loader import Config, build_settings
from monitor.simulation.post_generator import ACCOUNTS, generate_posts
from monitor.simulation.providers.xquik import FakeXquik
from monitor.simulation.server import FakeServices

_INITIAL_BALANCE_CREDITS = 10**8  # more than a demo can spend
_FAST_POLLING = {"interval": "2s", "lookback": "0"}


@contextmanager
def start_fake_services() -> Iterator[FakeServices]:
    for name in ("NO_PROXY", "no_proxy"):
        os.environ[name] = "127.0.0.1"
    provider = FakeXquik([], time.time)
    provider.funded_credits = _INITIAL_BALANCE_CREDITS
    with FakeServices(provider) as server:
        arguments = (provider, server.shutdown_event)
        threading.Thread(
            target=generate_posts, args=arguments, name="post-generator", daemon=True
        ).start()
        yield server


@contextmanager
def create_temporary_directory() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="tweetwatch-demo-") as directory:
        yield Path(directory)


@contextmanager
def create_demo_config(listen: str) -> Iterator[Config]:
    with start_fake_services() as server, create_temporary_directory() as directory:
        keys = Keys(directory, server.environment)
        raw_config = {
            "listen": listen,
            "provider": {"base_url": server.url, "index_lag": "2s"},
            "budget": {"monthly_usd": 5000},
            "summary": {"threshold": 10, "min_spacing": "2m"},
            "watch": [
                {
                    "name": "acme",
                    "query": "acme",
                    "client": "acme",
                    "spike": {"rule": "400 posts in 2m"},
                    **_FAST_POLLING,
                },
                {"name": "insiders", "accounts": list(ACCOUNTS), **_FAST_POLLING},
            ],
        }
        yield Config(settings=build_settings(raw_config, keys), keys=keys)


def format_instructions(server: FakeServices) -> str:
    values = server.environment | {"TWEETWATCH_PROVIDER_URL": server.url}
    variables = " ".join(f"{name}={value}" for name, value in values.items())
    return (
        "A simulated provider, model and webhook are listening, until Ctrl-C. "
        "In another terminal:\n\n"
        f"  export {variables}\n"
        "  tweetwatch init\n\n"
        f"Posts mention acme, and the accounts {json.dumps(ACCOUNTS)} write some. "
        f"The webhook is json://{server.address}/hook"
    )
