"""Serves a fake provider and a fake model on loopback. Any other path acts as a webhook."""

import json
import threading
from collections.abc import Callable
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import httpx

from monitor.config.keys import MODEL_KEY_VARIABLE
from monitor.providers.registry import SPECS
from monitor.simulation import model
from monitor.simulation.model import FakeModel
from monitor.simulation.providers.base import KEY, FakeProvider


class FakeServices(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, provider: FakeProvider) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.provider = provider
        self.model = FakeModel()
        self.webhook_requests: list[tuple[str, Any]] = []  # (path, body)
        self.webhook_handler: Callable[[str], int] = lambda path: 200
        self.shutdown_event = threading.Event()
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.address}"
        self.environment = {
            "TWEETWATCH_PROVIDER": provider.name,
            SPECS[provider.name].key_variable: KEY,
            MODEL_KEY_VARIABLE: model.KEY,
            "ANTHROPIC_BASE_URL": self.url,
        }
        serve = partial(self.serve_forever, poll_interval=0.05)  # bounds shutdown latency
        threading.Thread(target=serve, name="fake-services", daemon=True).start()

    def server_close(self) -> None:
        self.shutdown_event.set()
        self.shutdown()
        super().server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: FakeServices

    def handle(self) -> None:
        try:
            super().handle()
        except ConnectionError:  # the client was killed
            self.close_connection = True

    def do_GET(self) -> None:
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        if self.path.startswith(self.server.provider.path_prefixes):
            self._handle_provider_request(content)
        elif self.path.startswith("/v1/messages"):
            self._handle_model_request(json.loads(content))
        else:
            self._handle_webhook_request(json.loads(content) if content else None)

    do_POST = do_PUT = do_GET

    def _handle_provider_request(self, content: bytes) -> None:
        url = self.server.url + self.path
        request = httpx.Request(self.command, url, headers=self.headers.items(), content=content)
        response = self.server.provider.handle_request(request)
        self.send_response_only(response.status_code)
        for name, value in response.headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(response.content)

    def _handle_model_request(self, body: Any) -> None:
        reply = self.server.model.generate_reply(body)
        if reply.should_hang:
            self.server.shutdown_event.wait()
        elif reply.error:
            status, message = reply.error
            self._send_body(
                status, {"type": "error", "error": {"type": "api_error", "message": message}}
            )
        else:
            self._send_body(200, model.encode_stream(reply, body), "text/event-stream")

    def _handle_webhook_request(self, body: Any) -> None:
        status = self.server.webhook_handler(self.path)
        if status == 200:
            self.server.webhook_requests.append((self.path, body))
        self._send_body(status, b"ok")

    def _send_body(self, status: int, body: object, content_type: str = "application/json") -> None:
        raw = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(raw)))
        self.end_headers()
        self.wfile.write(raw)

    def log_message(self, format: str, *args: object) -> None:
        pass
