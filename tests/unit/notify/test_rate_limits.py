from bisect import bisect_right

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from monitor.config.fields import RateLimit
from monitor.config.settings import Destination
from monitor.notify.rate_limits import get_next_send_time


@given(
    message_count=st.integers(1, 40),
    messages=st.lists(st.tuples(st.integers(0, 30), st.booleans()), max_size=120),
)
def test_no_window_exceeds_the_limit(message_count, messages):
    limits = (RateLimit(message_count, 300),)
    now = 1000
    sent_at = []
    for pause_seconds, is_urgent in messages:
        now = max(now + pause_seconds, get_next_send_time(limits, sent_at, is_urgent=is_urgent))
        sent_at.append(now)
        window_count = len(sent_at) - bisect_right(sent_at, now - 300 + 1e-6)
        assert window_count <= (message_count if is_urgent else max(1, 0.8 * message_count))


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (False, ()),
        ("25 messages in 5 minutes", ((25, 300),)),
        (["1 in 1s", "20 in 1m"], ((1, 1), (20, 60))),
    ],
)
def test_rate_limit_is_parsed(value, expected):
    assert Destination(url="json://hook.example", rate_limit=value).rate_limit == expected


@pytest.mark.parametrize("value", [True, 5, "0 in 1s", "5 in 0", "5 in 2 days", "fast"])
def test_invalid_rate_limit_is_rejected(value):
    with pytest.raises(ValidationError, match="is not a rate limit"):
        Destination(url="json://hook.example", rate_limit=value)
