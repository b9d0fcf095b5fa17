"""The HTTP server."""

import signal
import socket
import threading

import uvicorn

from monitor.config.fields import Address
from monitor.errors import TweetwatchError
from monitor.web import app
from monitor.web.access_control import AccessPolicy
from monitor.web.app_state import AppState

_SHUTDOWN_TIMEOUT_SECONDS = 5  # for requests in flight


class Server:
    def __init__(self, app_state: AppState, access_policy: AccessPolicy) -> None:
        self._socket = _open_listener(access_policy.listen)
        config = uvicorn.Config(
            app.create_app(app_state, access_policy),
            log_config=None,
            access_log=False,  # URLs contain users' search terms
            proxy_headers=False,  # the app applies them, for `trusted_proxies` only
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
        )
        self._uvicorn = uvicorn.Server(config)

    @property
    def url(self) -> str:
        host, port, *_ = self._socket.getsockname()
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    def run(self) -> None:
        self._uvicorn.run([self._socket])

    def run_until_signal(self, seconds: int | None = None) -> None:
        """Serve until SIGINT or SIGTERM, or until `seconds` have elapsed."""
        # Uvicorn re-raises the signal after shutdown, which would skip the caller's cleanup.
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, lambda *_: self.stop())
        if seconds is not None:
            timer = threading.Timer(seconds, self.stop)
            timer.daemon = True
            timer.start()
        self.run()

    def stop(self) -> None:
        self._uvicorn.should_exit = True


def _open_listener(address: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        listener = socket.create_server(address, family=family)
    except OSError as error:
        raise TweetwatchError(
            f"cannot listen on {address.host}:{address.port}: {error.strerror}. "
            "Choose another address with --listen."
        ) from None
    # Nagle's algorithm can delay a response body by 40 ms, until the headers are acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
