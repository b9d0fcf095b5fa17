"""An in-process HTTP client for the pages of a simulation."""

from pathlib import Path

from starlette.testclient import TestClient

from monitor.config.fields import Address
from monitor.config.keys import Keys
from monitor.config.loader import Config
from monitor.web.access_control import AccessPolicy
from monitor.web.app import create_app
from monitor.web.app_state import AppState


def create_simulation_client(simulation):
    app_state = AppState(Config(simulation.settings, Keys(Path(), {})), simulation.clock)
    app = create_app(app_state, AccessPolicy(Address("127.0.0.1", 0)))
    return TestClient(app, base_url="http://127.0.0.1")
