"""The operators that X's web search takes for bounds and reposts. Every reseller forwards them."""

from monitor.providers.base import SearchRequest
from monitor.query.syntax import MAX_QUERY_BYTES

_INCLUDE_REPOSTS = "include:nativeretweets"
_EXCLUDE_REPOSTS = "-filter:nativeretweets"

# What `format_query` appends to every query: the time bounds and the repost operator.
OVERHEAD_TERMS = 3
OVERHEAD_BYTES = len(f" {_EXCLUDE_REPOSTS} since_time:1234567890 until_time:1234567890")
MAX_ID_BYTES = len(" max_id:1234567890123456789")
SINCE_ID_BYTES = len(" since_id:1234567890123456789")


def format_query(request: SearchRequest) -> str:
    """Return the query of `request` with its bounds.

    The repost operator is omitted if it would exceed the length limit, beyond which X returns no
    posts and no error. Reposts are filtered locally too.
    """
    start, end = request.time_range
    bounds = f" since_time:{max(start, 0)} until_time:{end}"
    if request.since_id:
        bounds += f" since_id:{request.since_id}"
    if request.max_id:
        bounds += f" max_id:{request.max_id}"
    operator = _INCLUDE_REPOSTS if request.includes_reposts else _EXCLUDE_REPOSTS
    with_operator = f"{request.query} {operator}{bounds}"
    if operator in request.query.lower() or len(with_operator.encode()) > MAX_QUERY_BYTES:
        return request.query + bounds
    return with_operator
