"""Each HTTP client under common proxy settings."""

import pytest
from apprise.plugins.opsgenie import OPSGENIE_API_LOOKUP
from structlog.testing import capture_logs

from monitor import proxies
from monitor.clock import Clock
from monitor.daemon.heartbeat import send_heartbeat
from monitor.errors import InputError, TweetwatchError
from monitor.logs import redact_secrets
from monitor.notify.errors import ServiceUnavailableError
from monitor.notify.notice import Notice
from monitor.notify.pagers import close_by_alias
from monitor.notify.sender import _create_client
from monitor.providers.clock import ProviderClock
from monitor.providers.registry import SPECS, create_provider
from monitor.simulation.clock import SimulatedClock
from tests.support.proxy import SocksProxy


@pytest.fixture
def proxy(monkeypatch):
    with SocksProxy() as server:
        monkeypatch.setenv("ALL_PROXY", f"socks5://{server.address}")
        yield server


def close_alert(fake_services, monkeypatch):
    monkeypatch.setitem(OPSGENIE_API_LOOKUP, "us", f"{fake_services.url}/alerts")
    notice = Notice(kind="spike", title="Resolved", body="It is over.", incident="7")
    close_by_alias(_create_client("opsgenie://made-up/?region=us"), notice)


def test_doctor_reports_that_only_the_model_cannot_use_socks(cli, proxy):
    cli.write_config()
    cli.env |= {"ALL_PROXY": f"socks://{proxy.address}/", "NO_PROXY": "localhost,[::1]"}
    report = cli.run("doctor", status=1).stdout
    assert b"GET /twitter/" in proxy.sent_bytes
    assert b"POST /hook" in proxy.sent_bytes
    assert len(cli.list_notices()) == 1
    assert "cannot use a SOCKS proxy" in " ".join(report.split())
    assert not cli.fake_services.model.requests


def test_the_model_bypasses_the_proxy_for_a_no_proxy_host(cli, proxy):
    cli.write_config()
    cli.env |= {"ALL_PROXY": f"socks5://{proxy.address}", "NO_PROXY": "[::1],127.0.0.1"}
    cli.run("doctor")
    assert cli.fake_services.model.requests
    assert not proxy.sent_bytes


def test_heartbeat_and_pager_requests_use_socks(fake_services, proxy, monkeypatch):
    send_heartbeat(f"{fake_services.url}/beat", lambda: None)
    close_alert(fake_services, monkeypatch)
    assert b"GET /beat" in proxy.sent_bytes
    assert b"POST /alerts/7/close" in proxy.sent_bytes


def test_a_socks_disconnect_is_handled_as_an_outage(fake_services, proxy, monkeypatch):
    proxy.should_disconnect = True
    provider = create_provider(
        "twitterapi",
        fake_services.url,
        "made-up",
        SPECS["twitterapi"].price,
        ProviderClock(SimulatedClock(0)),
    )
    with pytest.raises(TweetwatchError, match="the SOCKS proxy failed"):
        provider.fetch_balance()
    with pytest.raises(ServiceUnavailableError):
        close_alert(fake_services, monkeypatch)
    with capture_logs() as log_entries:
        send_heartbeat(f"{fake_services.url}/beat", lambda: None)
    assert [entry["event"] for entry in log_entries] == ["the heartbeat failed"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ALL_PROXY", "socks4://me:made-up-password@127.0.0.1:1"),
        ("HTTPS_PROXY", "http://me:made-up-password/@127.0.0.1:1"),
        ("NO_PROXY", "localhost:eighty"),
    ],
)
def test_an_invalid_proxy_setting_is_an_input_error(fake_services, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    proxies.normalize_proxy_variables()
    with pytest.raises(InputError, match="a proxy setting is wrong") as raised:
        create_provider(
            "twitterapi",
            fake_services.url,
            "made-up",
            SPECS["twitterapi"].price,
            ProviderClock(Clock()),
        )
    assert "made-up-password" not in redact_secrets(str(raised.value))
