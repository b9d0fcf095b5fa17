"""Holds the active config, reloads it on request, and records the result."""

import structlog

from monitor import telemetry
from monitor.config.loader import Config, load_config
from monitor.errors import InputError
from monitor.logs import redact_secrets
from monitor.store.db.database import Database
from monitor.store.state import failures, reloads
from monitor.store.state.failures import FailureKey, FailureSubject
from monitor.text import format_count, format_one_line

log = structlog.get_logger()
_CONFIG_FAILURE_KEY = FailureKey(FailureSubject.CONFIG)
_RESTART_ONLY_SETTINGS = ("database", "listen")
_MAX_ERROR_LENGTH = 1200


class ConfigReloader:
    def __init__(self, config: Config, database: Database) -> None:
        self.config = config
        self._database = database
        # Start from the last answered request: a later one may postdate the loading of `config`.
        with database.read() as connection:
            self._request_id = reloads.RELOAD_RESULT.read(connection).request_id
        self._errors: tuple[str, ...] = ()  # the reasons why the config file was rejected
        self._is_recorded = False

    def handle_reload_request(self) -> None:
        with self._database.read() as connection:
            request_id = reloads.LATEST_REQUEST_ID.read(connection)
        if request_id != self._request_id and self.config.path:
            self._request_id = request_id
            self.reload_config()

    def reload_config(self) -> None:
        try:
            self.config = self._load_config()
        except InputError as error:
            self._errors = tuple(map(redact_secrets, error.args))
            log.error("the new config was rejected", error=str(error))
        else:
            self._errors = ()
            log.info(f"reloaded, with {format_count(len(self.config.settings.watch), 'watch')}")
        self._is_recorded = False
        telemetry.RELOAD_OK.set(not self._errors)

    def record_result(self, now: float) -> None:
        """Store the reload result for `tweetwatch reload` and the health checks.

        Only the daemon that holds the lease calls this.
        """
        if self._is_recorded:
            return
        result = reloads.ReloadResult(
            request_id=self._request_id,
            config_path=str(self.config.path.absolute()) if self.config.path else "",
            watch_count=len(self.config.settings.watch),
            errors=self._errors,
        )
        with self._database.write() as tx:
            reloads.RELOAD_RESULT.write(tx, result)
            if self._errors:
                message = format_one_line("; ".join(self._errors), _MAX_ERROR_LENGTH)
                failures.record_failure(tx, _CONFIG_FAILURE_KEY, now, message, needs_user=True)
            else:
                failures.clear_failures(tx, [_CONFIG_FAILURE_KEY])
        self._is_recorded = True

    def _load_config(self) -> Config:
        """Load and fully validate the config file, so that an invalid one has no effect."""
        if not self.config.path:
            raise InputError("this daemon was started without a config file")
        config = load_config(self.config.path, resolve_destinations=True)
        config.get_provider_keys()
        config.keys.get_model_environment()
        for name in _RESTART_ONLY_SETTINGS:
            if getattr(config.settings, name) != getattr(self.config.settings, name):
                raise InputError(f"a change to {name} needs a restart")
        return config
