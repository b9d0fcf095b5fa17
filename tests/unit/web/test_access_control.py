"""The access policy for non-loopback addresses."""

import pytest

from monitor.config.fields import Address
from monitor.errors import InputError
from monitor.web.access_control import AccessPolicy

PASSWORD = "correct horse, bättery"


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "office.example"])
def test_non_loopback_address_requires_long_password(host):
    with pytest.raises(InputError, match="Put TWEETWATCH_WEB_PASSWORD"):
        AccessPolicy(Address(host, 9465))
    with pytest.raises(InputError, match="at least 12"):
        AccessPolicy(Address(host, 9465), "secret")
    access_policy = AccessPolicy(Address(host, 9465), PASSWORD)
    assert access_policy.is_allowed_host("192.0.2.1:9465", web_url=None)
    assert not access_policy.is_allowed_host("rebound.example", web_url=None)
