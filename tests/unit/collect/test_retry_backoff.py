"""The delay between retries of a failed request."""

from monitor.backoff import Backoff


def test_backoff_doubles_up_to_max_seconds():
    delays = [
        Backoff(initial_seconds=5, max_seconds=30).get_delay(failures)
        for failures in (1, 2, 3, 4, 10**6)
    ]
    assert delays == [5, 10, 20, 30, 30]
