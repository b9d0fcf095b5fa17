"""X's batch compliance jobs, which report the posts that may no longer be stored."""

import json
from collections.abc import Iterable
from typing import Any

from monitor.providers.base import Provider
from monitor.providers.errors import ErrorKind, ProviderError
from monitor.providers.json_fields import get_id, get_text

MAX_POST_COUNT = 40_000  # per job, so that its results fit the limit on a response's size
_JOBS_PATH = "/2/compliance/jobs"
_PENDING_STATUSES = ("created", "in_progress")
# `delete` also covers protected and suspended authors. `rehydrate` marks an edited version.
_REMOVAL_ACTIONS = ("delete", "rehydrate")


def start_job(provider: Provider, post_ids: Iterable[int]) -> int:
    """Create a job that checks `post_ids`, and return its id."""
    job = provider.http.send_request(_JOBS_PATH, body={"type": "tweets"}).get_field("data")
    job_id = get_id(job, "id")
    if not job_id:
        raise ProviderError(provider.spec, ErrorKind.INVALID_RESPONSE, "the job has no id")
    content = "".join(f"{post_id}\n" for post_id in post_ids).encode()
    provider.http.transfer_file(_get_url(provider, job, "upload_url"), content)
    return job_id


def fetch_removed_ids(provider: Provider, job_id: int) -> set[int] | None:
    """Return the ids of the posts to remove, or None while the job is running."""
    job = provider.http.send_request(f"{_JOBS_PATH}/{job_id}").get_field("data")
    status = get_text(job, "status")
    if status in _PENDING_STATUSES:
        return None
    if status != "complete":
        detail = f"the job has the status {status[:20]!r}"
        raise ProviderError(provider.spec, ErrorKind.UNAVAILABLE, detail)
    content = provider.http.transfer_file(_get_url(provider, job, "download_url"))
    try:
        events = [json.loads(line) for line in content.splitlines() if line.strip()]
    except ValueError, RecursionError:
        detail = "the job's results are not JSON lines"
        raise ProviderError(provider.spec, ErrorKind.INVALID_RESPONSE, detail) from None
    return {
        get_id(event, "id") for event in events if get_text(event, "action") in _REMOVAL_ACTIONS
    }


def _get_url(provider: Provider, job: Any, field: str) -> str:
    if url := get_text(job, field):
        return url
    raise ProviderError(provider.spec, ErrorKind.INVALID_RESPONSE, f"the job has no {field}")
