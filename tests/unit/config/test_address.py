"""Addresses to listen on."""

import pytest

from monitor.config.fields import parse_address


@pytest.mark.parametrize(
    ("text", "host"),
    [("localhost:80", "localhost"), ("[::1]:80", "::1"), ("::1:80", "::1"), (":::80", "::")],
)
def test_host_and_port_are_split(text, host):
    assert parse_address(text) == (host, 80)


@pytest.mark.parametrize("text", ["::1", "fe80::1", "[::1:80", "::1]:80", ":80", "localhost:65536"])
def test_incomplete_address_is_rejected(text):
    with pytest.raises(ValueError, match="is not an address"):
        parse_address(text)
