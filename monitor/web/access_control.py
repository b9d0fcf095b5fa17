"""Access control: allowed host names, the password, and the limit on failed logins."""

import base64
import hmac
import re
import secrets
from collections import Counter
from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib.parse import urlsplit

from monitor.clock import Clock
from monitor.config.fields import Address
from monitor.errors import InputError
from monitor.times import MINUTE

PASSWORD_VARIABLE = "TWEETWATCH_WEB_PASSWORD"
_MIN_PASSWORD_LENGTH = 12
_MAX_FAILED_LOGINS_PER_MINUTE = 10
_HOST_HEADER = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[\w.-]+))(?::[0-9]*)?")


@dataclass(frozen=True)
class AccessPolicy:
    listen: Address
    password: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        if self.password and len(self.password) < _MIN_PASSWORD_LENGTH:
            raise InputError(
                f"{PASSWORD_VARIABLE} must have at least {_MIN_PASSWORD_LENGTH} characters"
            )
        if not self.password and not is_loopback(self.listen.host):
            raise InputError(
                f"on {self.listen.host}, other machines could read your posts and spend. "
                f"Put {PASSWORD_VARIABLE}=... in the environment or in .env, "
                "or listen on 127.0.0.1."
            )

    def is_allowed_host(self, host_header: str, web_url: str | None) -> bool:
        """Return whether `host_header` names this server. The check prevents DNS rebinding."""
        match = _HOST_HEADER.fullmatch(host_header.lower())
        if not match:
            return False
        host = match["ipv6"] or match["name"]
        allowed_hosts = (self.listen.host.lower(), urlsplit(web_url or "").hostname)
        if host in allowed_hosts or is_loopback(host):
            return True
        return _is_ip_address(host) and not is_loopback(self.listen.host)

    def is_exposed_by_proxy(self, web_url: str | None) -> bool:
        """Return whether `web_url` is not a loopback URL and no password is set."""
        host = urlsplit(web_url or "").hostname
        return bool(host and not self.password and not is_loopback(host))

    def is_authorized(self, authorization_header: str) -> bool:
        """Return whether `authorization_header` has the password, with any user name.

        The scheme is HTTP Basic, which browsers, feed readers and scripts all support.
        """
        if not self.password:
            return True
        scheme, _, encoded = authorization_header.partition(" ")
        try:
            _, _, password = base64.b64decode(encoded).partition(b":")
        except ValueError:
            return False
        return scheme.lower() == "basic" and secrets.compare_digest(
            password, self.password.encode()
        )


class LoginRateLimiter:
    """Counts failed logins per client key. The counts reset every minute.

    A browser that has signed in holds a device token, which is its key. Other clients are keyed by
    address. Failures from a shared address therefore do not block a signed-in browser. The token
    does not replace the password.
    """

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._signing_key = secrets.token_bytes()
        self._minute = 0
        self._failure_counts: Counter[str] = Counter()

    def create_device_token(self) -> str:
        return self._sign_nonce(secrets.token_hex(16))

    def is_valid_device_token(self, token: str) -> bool:
        nonce, _, _ = token.partition(".")
        return token.isascii() and secrets.compare_digest(token, self._sign_nonce(nonce))

    def is_blocked(self, client_key: str) -> bool:
        return (
            self._minute == self._get_current_minute()
            and self._failure_counts[client_key] >= _MAX_FAILED_LOGINS_PER_MINUTE
        )

    def record_failure(self, client_key: str) -> None:
        minute = self._get_current_minute()
        if minute != self._minute:
            self._minute = minute
            self._failure_counts.clear()
        self._failure_counts[client_key] += 1

    def _sign_nonce(self, nonce: str) -> str:
        return f"{nonce}.{hmac.digest(self._signing_key, nonce.encode(), 'sha256').hex()}"

    def _get_current_minute(self) -> int:
        return int(self._clock.now()) // MINUTE


def is_loopback(host: str) -> bool:
    return host.lower() == "localhost" or (_is_ip_address(host) and ip_address(host).is_loopback)


def _is_ip_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True
