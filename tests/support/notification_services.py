"""One loopback server that fakes every chat and on-call service."""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import pytest
from apprise import NotifyBase
from apprise.plugins.jira import JIRA_API_LOOKUP
from apprise.plugins.matrix import NotifyMatrix
from apprise.plugins.opsgenie import OPSGENIE_API_LOOKUP
from requests.adapters import HTTPAdapter

# Fields that Apprise requires from Matrix, Opsgenie and Jira. For others it reads only the status.
_RESPONSE_BODY = {
    "access_token": "made-up",
    "user_id": "@bot:matrix.example",
    "home_server": "matrix.example",
    "room_id": "!room:matrix.example",
    "requestId": "1",
}


@dataclass
class Request:
    url: str  # as the service would have seen it, without the scheme
    headers: dict
    body: dict


class FakeNotificationServices(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.get_status_code = lambda request: 200
        self.error_headers = {}  # sent with any status other than 200
        self.error_body = {}
        self.requests = []
        self.accepted = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def server_close(self):
        self.shutdown()
        super().server_close()

    def list_bodies(self, host):
        return [request.body for request in self.accepted if request.url.startswith(host)]

    def list_titles(self, host):
        return [body["title"] for body in self.list_bodies(host)]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        body = json.loads(raw) if raw.startswith("{") else dict(parse_qsl(raw))
        request = Request(self.path.removeprefix("/"), dict(self.headers), body)
        self.server.requests.append(request)
        status = self.server.get_status_code(request)
        if status == 200:
            self.server.accepted.append(request)
        response_body = b"ok" if "slack" in self.path else json.dumps(_RESPONSE_BODY).encode()
        self.send_response(status)
        if status != 200:
            response_body = json.dumps(self.server.error_body).encode()
            for name, value in self.server.error_headers.items():
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(response_body)))
        self.end_headers()
        self.wfile.write(response_body)

    do_GET = do_PUT = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture
def services(monkeypatch):
    """Redirect every Apprise request to the fake server, regardless of its host."""
    send = HTTPAdapter.send
    with FakeNotificationServices() as server:

        def redirect_url(url):
            return f"{server.url}/{url.partition('://')[2]}"

        def send_to_fake(adapter, request, **options):
            if not request.url.startswith(server.url):
                request.url = redirect_url(request.url)
            return send(adapter, request, **options)

        monkeypatch.setattr(HTTPAdapter, "send", send_to_fake)
        for regions in (OPSGENIE_API_LOOKUP, JIRA_API_LOOKUP):  # alerts are closed with httpx
            for region, url in list(regions.items()):
                monkeypatch.setitem(regions, region, redirect_url(url))
        monkeypatch.setattr(NotifyBase, "throttle", lambda *_, **__: None)
        matrix_clients = []
        create = NotifyMatrix.__init__

        def create_and_record(client, *arguments, **options):
            matrix_clients.append(client)
            create(client, *arguments, **options)

        monkeypatch.setattr(NotifyMatrix, "__init__", create_and_record)
        yield server
        # A Matrix client logs out when it is collected, and by then nothing would redirect it.
        for client in matrix_clients:
            client.access_token = None
