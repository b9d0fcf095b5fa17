"""URLs of the pages."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import tzinfo
from functools import partial
from typing import Any
from urllib.parse import quote, urlencode

from monitor.times import TimeRange, to_local_datetime


@dataclass(frozen=True)
class UrlBuilder:
    base_url: str  # a path prefix, or an absolute URL without a trailing slash
    zone: tzinfo

    def build_url(self, path: str, time_range: TimeRange | None = None, **parameters: Any) -> str:
        """Return the URL of `path`. `time_range` sets since and until. Empty values are omitted."""
        if time_range:
            parameters |= {
                "since": self._format_timestamp(time_range.start),
                "until": self._format_timestamp(time_range.end),
            }
        nonempty_parameters = {name: value for name, value in parameters.items() if value}
        query = urlencode(nonempty_parameters, doseq=True, safe=":")
        return f"{self.base_url}{path}?{query}" if query else f"{self.base_url}{path}"

    def build_watch_url(self, name: str, **parameters: Any) -> str:
        return self.build_url(f"/watches/{quote(name, safe='')}", **parameters)

    def build_incident_url(self, incident_id: int) -> str:
        return self.build_url(f"/incidents/{incident_id}")

    def build_post_url(self, post_id: int) -> str:
        return f"{self.build_url(f'/posts/{post_id}')}#post-{post_id}"

    def build_search_url(self, **parameters: Any) -> str:
        """Return a URL of the posts page that excludes muted posts, as the charts do."""
        return self.build_url("/posts", **parameters, muted="false")

    def bind_search_url(
        self, watch: str, time_range: TimeRange, **filters: Any
    ) -> Callable[..., str]:
        """Return `build_search_url` with these parameters as default arguments."""
        return partial(self.build_search_url, watch=watch, time_range=time_range, **filters)

    def _format_timestamp(self, timestamp: int) -> str:
        """Return `timestamp` in local time, with a UTC offset only for an hour that DST repeats."""
        local_time = to_local_datetime(timestamp, self.zone)
        if not local_time.fold:
            local_time = local_time.replace(tzinfo=None)
        return local_time.isoformat(" ", "seconds" if local_time.second else "minutes")
