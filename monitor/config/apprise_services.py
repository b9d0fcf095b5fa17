"""Maps a destination URL to its Apprise service."""

from typing import Any

lazy from apprise import Apprise, NotificationManager
lazy from apprise.plugins import url_to_dict
lazy from apprise.utils.parse import parse_urls

from monitor.config import common_plugins
from monitor.errors import InputError

# On-call services, by Apprise class name, with the attribute that holds the deduplication key.
# Services with None cannot resolve an incident.
ON_CALL_SERVICES = {
    "NotifyBetterStack": None,
    "NotifyFireHydrant": "dedup",
    "NotifyGoAlert": "dedup",
    "NotifyILert": "dedup",
    "NotifyIncidentIO": "dedup",
    "NotifyJira": "alias",
    "NotifyOpsgenie": "alias",
    "NotifyPagerDuty": "dedup",
    "NotifyPagerTree": "thirdparty",
    "NotifySIGNL4": "external_id",
    "NotifySpike": None,
    "NotifySplunk": "entity_id",
    "NotifySquadcast": "dedup",
    "NotifyTeamPager": "dedup",
    "NotifyXMatters": None,
}


def create_service(url: str) -> Any:
    """Return Apprise's client for `url`, or None if the URL is unsupported. Sends nothing."""
    _load_plugin(url)
    return Apprise.instantiate(url)


def parse_service_url(url: str) -> Any:
    """Return the arguments from which Apprise creates the client for `url`."""
    _load_plugin(url)
    return url_to_dict(url)  # type: ignore[no-untyped-call]


def get_class_name(service: object) -> str:
    return type(service).__name__


def validate_destination_url(url: str) -> None:
    # Apprise would send the second URL, with its token, to the first one's service.
    if len(parse_urls(url)) > 1:  # type: ignore[no-untyped-call]
        raise InputError("this holds several URLs; give each one a destination of its own")
    if create_service(url) is None:
        raise InputError(
            "Apprise cannot use this URL. A plain webhook starts with jsons://; "
            "see https://appriseit.com/services/"
        )


def _load_plugin(url: str) -> None:
    """Load the plugin for `url`. By default Apprise loads all, which takes 20 MiB."""
    manager: Any = NotificationManager()  # type: ignore[no-untyped-call]
    manager.load_modules(common_plugins.__path__[0], common_plugins.__name__)
    if url.partition("://")[0] not in manager:
        manager.load_modules()
