"""Proxy environment variables, which httpx, Apprise and the Claude Agent SDK each read."""

import ipaddress
import os
import re
from collections.abc import MutableMapping
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies_environment, proxy_bypass

from monitor.logs import register_secrets

_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
PROXY_FORMAT_HELP = (
    "HTTP_PROXY, HTTPS_PROXY and ALL_PROXY each take one URL that starts with http://, https://, "
    "socks5:// or socks5h://, and NO_PROXY takes hosts with commas between them"
)


def normalize_proxy_variables(environment: MutableMapping[str, str] = os.environ) -> None:
    """Rewrite values in `environment` that other programs accept and httpx does not.

    Proxy passwords are registered as secrets.
    """
    for name, value in list(environment.items()):
        if name.upper() == "NO_PROXY":
            hosts = map(_normalize_host, re.split(r"[,\s]+", value))
            environment[name] = ",".join(filter(None, hosts))
        elif name.upper() in _PROXY_VARIABLES:
            environment[name] = re.sub("^socks://", "socks5://", value)  # as GNOME writes it
            user_info = value.split("://", 1)[-1].rpartition("@")[0]
            password = user_info.partition(":")[2]
            register_secrets([password, unquote(password)])


def uses_socks_proxy(url: str) -> bool:
    url_parts = urlsplit(url)
    proxies = getproxies_environment()
    proxy = proxies.get(url_parts.scheme) or proxies.get("all", "")
    return proxy.startswith("socks") and not proxy_bypass(url_parts.netloc)


def _normalize_host(entry: str) -> str:
    """Return the NO_PROXY `entry` without IPv6 brackets.

    An IPv6 range, which httpx cannot match, gives an empty string.
    """
    unbracketed = re.sub(r"^\[(.*)\](:\d+)?", r"\1", entry)
    try:
        network = ipaddress.IPv6Network(unbracketed, strict=False)
    except ValueError:
        return entry
    return str(network.network_address) if network.num_addresses == 1 else ""
