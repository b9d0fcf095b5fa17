"""The pages behind nginx, under a path prefix."""

import socket
import subprocess
from contextlib import contextmanager

import httpx
import pytest

from testbed.programs import find_free_port, find_program, wait_until
from tests.support import browser, edge_case_data
from tests.support.edge_case_data import EdgeCaseDataset

PASSWORD = "correct horse battery"
NGINX_CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    server {
        listen 127.0.0.1:%(port)d;
        location /tweetwatch/ {
            proxy_pass %(upstream_url)s;
            proxy_set_header Host $http_host;
            proxy_set_header X-Forwarded-For $remote_addr;
        }
    }
}
"""


def is_listening(port):
    with socket.socket() as connection:
        return connection.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def run_behind_nginx(directory, extra_config="", should_strip_prefix=True):
    """Yield the `web_url` of a password-protected server behind nginx."""
    program = find_program("nginx")
    port = find_free_port()
    web_url = f"http://127.0.0.1:{port}/tweetwatch"
    dataset = EdgeCaseDataset(directory, extra_config=f'web_url = "{web_url}"\n{extra_config}')
    app_state = dataset.populate_database().create_app_state()
    with edge_case_data.run_server(app_state, PASSWORD) as server_url:
        upstream_url = f"{server_url}/" if should_strip_prefix else server_url
        config = NGINX_CONFIG % {"port": port, "upstream_url": upstream_url}
        (directory / "nginx.conf").write_text(config)
        command = [program, "-p", directory, "-c", "nginx.conf", "-e", "stderr"]
        with subprocess.Popen(command) as nginx:
            try:
                wait_until(lambda: is_listening(port))
                yield web_url
            finally:
                nginx.terminate()


def get_status_code(url, password, local_address="127.0.0.1"):
    with httpx.Client(transport=httpx.HTTPTransport(local_address=local_address)) as client:
        return client.get(f"{url}/api", auth=("me", password)).status_code


@pytest.mark.parametrize("should_strip_prefix", [True, False])
def test_redirects_keep_prefix(tmp_path, should_strip_prefix):
    expected_paths = {
        "/posts/?q=tip": "/posts?q=tip",
        "/api/v1": "/api/v1/",
        "/watches/R&D%20+%20%E6%9D%B1%E4%BA%AC/": "/watches/R&D%20+%20%E6%9D%B1%E4%BA%AC",
        "/spend?since=&month=2026-03": "/spend?month=2026-03",
    }
    with run_behind_nginx(tmp_path, should_strip_prefix=should_strip_prefix) as url:
        for path, expected_path in expected_paths.items():
            response = httpx.get(url + path, auth=("me", PASSWORD), follow_redirects=True)
            assert (response.status_code, response.url) == (200, url + expected_path)


def test_signed_in_browser_is_not_blocked_by_failures_from_its_address(tmp_path):
    with run_behind_nginx(tmp_path) as url, browser.open_page() as first_page:
        credentials = {"username": "me", "password": PASSWORD}
        page = first_page.context.browser.new_page(http_credentials=credentials)
        page.goto(url)
        assert [get_status_code(url, "wrong") for _ in range(11)] == [401] * 10 + [429]
        assert get_status_code(url, PASSWORD) == 429
        page.get_by_role("link", name="Spend", exact=True).click()
        assert (page.url, page.inner_text("h1")) == (f"{url}/spend", "Spend")


def test_trusted_proxy_separates_client_addresses(tmp_path):
    with run_behind_nginx(tmp_path, 'trusted_proxies = ["127.0.0.1"]') as url:
        statuses = [get_status_code(url, "wrong", "127.0.0.2") for _ in range(11)]
        assert statuses == [401] * 10 + [429]
        assert get_status_code(url, PASSWORD, "127.0.0.3") == 200
