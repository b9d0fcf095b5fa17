"""Normalization of proxy variables."""

import httpx
import pytest

from monitor import proxies


@pytest.mark.parametrize(
    ("raw_value", "expected"),
    [
        ("localhost,[::1]", "localhost,::1"),
        ("[::1]:8080, .example.com", "::1,.example.com"),
        ("localhost 127.0.0.0/8 ::1/128 fd00::/8", "localhost,127.0.0.0/8,::1"),
        ("*", "*"),
    ],
)
def test_no_proxy_is_normalized_for_httpx(monkeypatch, raw_value, expected):
    environment = {"no_proxy": raw_value}
    proxies.normalize_proxy_variables(environment)
    assert environment == {"no_proxy": expected}
    monkeypatch.setenv("no_proxy", expected)
    httpx.Client().close()
