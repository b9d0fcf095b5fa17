"""Serves /metrics and /healthz."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from monitor.config.fields import Address
from monitor.errors import TweetwatchError


@contextmanager
def bind_then_serve(
    address: Address,
    render_metrics: Callable[[], bytes],
    get_health_error: Callable[[], str | None],
) -> Iterator[ThreadingHTTPServer]:
    """Bind `address` when the context is entered, and start serving when it exits."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            match self.path.partition("?")[0]:
                case "/metrics":
                    self._send_body(200, render_metrics())
                case "/healthz":
                    error_message = get_health_error()
                    self._send_body(
                        503 if error_message else 200, f"{error_message or 'ok'}\n".encode()
                    )
                case _:
                    self._send_body(404, b"There are /metrics and /healthz.\n")

        def _send_body(self, status: int, body: bytes) -> None:
            self.send_response(status)
            self.send_header("Content-Type", CONTENT_TYPE_PLAIN_0_0_4)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        # HTTPServer.server_bind would also look up this machine's name in DNS.
        server_bind = TCPServer.server_bind

    try:
        server = Server(address, Handler)
    except OSError as error:
        raise TweetwatchError(
            f"cannot listen on {address.host}:{address.port}: {error.strerror}. "
            "Change `listen` in the config."
        ) from None
    yield server
    threading.Thread(target=server.serve_forever, name="web", daemon=True).start()
