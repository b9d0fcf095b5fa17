"""Opens and resolves incidents on on-call services."""

from dataclasses import replace
from typing import Any
from urllib.parse import quote
from zlib import crc32

import httpx
from apprise.plugins.jira import JIRA_API_LOOKUP
from apprise.plugins.opsgenie import OPSGENIE_API_LOOKUP
from socksio import SOCKSError

from monitor.config.apprise_services import ON_CALL_SERVICES, get_class_name
from monitor.notify import errors
from monitor.notify.notice import IncidentState, Notice

# Apprise closes these services' alerts only by an id that it holds in memory. Without the id it
# sends no request and reports success. Closing by alias through their API survives a restart.
CLOSED_BY_ALIAS = {"NotifyOpsgenie", "NotifyJira"}


def expand_notice(service: Any, notice: Notice) -> list[Notice]:
    """Return the notices to send for `notice`.

    A past spike or a catch-up has no later resolution, so its incident is opened and immediately
    resolved.
    """
    can_close = ON_CALL_SERVICES.get(get_class_name(service)) is not None
    is_historical = notice.kind == "spike" or notice.is_catch_up
    if notice.incident or not (can_close and is_historical):
        return [notice]
    incident = f"past:{crc32(f'{notice.title} {notice.body}'.encode())}"
    return [
        replace(notice, incident=incident, state=IncidentState.OPEN),
        replace(notice, incident=incident, state=IncidentState.RESOLVED),
    ]


def get_client_attributes(service: Any, notice: Notice) -> dict[str, Any]:
    """Return the attributes to set on the Apprise client `service` while it sends `notice`."""
    id_attribute = ON_CALL_SERVICES.get(get_class_name(service))
    attributes: dict[str, Any] = {}
    if id_attribute and notice.incident:
        # With "map", Apprise resolves the incident on SUCCESS and opens it on any other type.
        attributes = {id_attribute: notice.incident, "action": "map"}
    if get_class_name(service) in CLOSED_BY_ALIAS:
        # Send to all responders in one request, since alerts with the same alias are deduplicated.
        attributes |= {"action": "new", "batch_size": service.default_batch_size}
    return attributes


def close_by_alias(service: Any, notice: Notice) -> None:
    regions = JIRA_API_LOOKUP if get_class_name(service) == "NotifyJira" else OPSGENIE_API_LOOKUP
    try:
        response = httpx.post(
            f"{regions[service.region_name]}/{quote(notice.incident, safe='')}/close",
            params={"identifierType": "alias"},
            headers={"Authorization": f"GenieKey {service.apikey}"},
            json={"source": "tweetwatch", "note": notice.body},
            timeout=service.socket_read_timeout,
            verify=service.verify_certificate,
        )
    except httpx.TransportError, SOCKSError:
        raise errors.build_unreachable_error() from None
    if not response.is_success:
        raise errors.classify_response(response, get_class_name(service))
