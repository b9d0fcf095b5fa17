"""State that the server keeps between requests: the config, the database and the templates."""

import re
import threading
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import urlsplit

import structlog
from fastapi import Depends, Request
from jinja2 import Environment
from markupsafe import Markup, escape

from monitor.clock import Clock
from monitor.config.loader import Config, load_config
from monitor.config.settings import Settings
from monitor.errors import InputError
from monitor.post import SENTIMENTS
from monitor.store.db.database import Database
from monitor.text import strip_controls
from monitor.views.templating import create_environment
from monitor.views.view_context import ViewContext
from monitor.web.url_builder import UrlBuilder

log = structlog.get_logger()


@dataclass(frozen=True)
class LoadedConfig:
    """Settings, and the template environment that is bound to their titles and time zone."""

    settings: Settings
    templates: Environment


class AppState:
    def __init__(self, config: Config, clock: Clock, banner: str = "") -> None:
        self.clock = clock
        self._banner = banner
        self._config_path = config.path
        self._config_mtime = self._get_config_mtime()
        self._database_url = config.settings.database
        self._database: Database | None = None
        self._database_lock = threading.Lock()
        # The path prefix of every link, for a server behind a reverse proxy.
        self.path_prefix = urlsplit(config.settings.web_url or "").path.rstrip("/")
        self.config = self._build_loaded_config(config.settings)

    def strip_path_prefix(self, path: str) -> str:
        """Return `path` without the prefix, which a reverse proxy may already have removed."""
        return (
            path.removeprefix(self.path_prefix) if path.startswith(f"{self.path_prefix}/") else path
        )

    def create_view_context(self) -> ViewContext:
        self._reload_changed_config()
        return ViewContext(
            database=self.open_database(),
            settings=self.config.settings,
            now=int(self.clock.now()),
        )

    def open_database(self) -> Database:
        """Return the shared database. If opening it fails, the next call retries."""
        with self._database_lock:
            if self._database is None:
                self._database = Database(self._database_url, create=False)
            return self._database

    def _reload_changed_config(self) -> None:
        """Reload the config if its file has changed. An invalid config is logged and ignored."""
        mtime = self._get_config_mtime()
        if self._config_path is None or mtime == self._config_mtime:
            return
        self._config_mtime = mtime
        try:
            self.config = self._build_loaded_config(load_config(self._config_path).settings)
        except InputError as error:
            log.warning(
                "kept the previous config, because the new one is invalid", error=str(error)
            )

    def _get_config_mtime(self) -> int | None:
        try:
            return self._config_path.stat().st_mtime_ns if self._config_path else None
        except FileNotFoundError:  # an editor may be replacing the file
            return None

    def _build_loaded_config(self, settings: Settings) -> LoadedConfig:
        templates = create_environment(settings, "monitor.web")
        clients = sorted({watch.client for watch in settings.watch if watch.client})
        labels = sorted({label for watch in settings.watch for label in watch.labels})
        templates.filters |= {
            "sentence": _render_sentence,
            "inline_code": _render_inline_code,
            "upper_first": _capitalize_first,
        }
        templates.globals |= {
            "banner": self._banner,
            "urls": UrlBuilder(self.path_prefix, settings.timezone),
            # Form options, as mappings from value to title.
            "watches": {name: settings.get_watch_title(name) for name in settings.watches},
            "clients": {name: settings.get_client_title(name) for name in clients},
            "labels": {name: name for name in labels},
            "sentiments": {name: name for name in SENTIMENTS},
        }
        return LoadedConfig(settings=settings, templates=templates)


def _render_inline_code(message: str) -> Markup:
    """Return `message` escaped as HTML, with text in backticks wrapped in <code>."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(strip_controls(message)))))


def _render_sentence(message: str) -> Markup:
    full_stop = "" if message.endswith((".", "?")) else "."
    return _render_inline_code(_capitalize_first(message) + full_stop)


def _capitalize_first(text: str) -> str:
    return text[:1].upper() + text[1:]


def get_app_state(request: Request) -> AppState:
    app_state: AppState = request.app.state.app_state
    return app_state


def _create_view_context(request: Request) -> ViewContext:
    return get_app_state(request).create_view_context()


RequestContext = Annotated[ViewContext, Depends(_create_view_context)]
