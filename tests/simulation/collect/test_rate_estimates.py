"""Post rates estimated from the first polls."""

import random

import pytest

from monitor.times import DAY, HOUR
from monitor.views.forecasting import ForecastInputs, compute_forecast
from tests.support.harness import ACME, get_sorted_ids


def draw_offsets(count, since, until, seed=1):
    rng = random.Random(seed)
    return sorted(rng.uniform(since, until) for _ in range(count))


@pytest.mark.parametrize("is_lookback_read", [False, True])
def test_forecast_after_one_pass_is_within_a_quarter(simulation, is_lookback_read):
    posts = simulation.publish_posts(draw_offsets(100, -HOUR, 0))
    simulation.start_daemon(ACME | {"interval": "5m"})
    if is_lookback_read:
        simulation.run_once()
    else:
        simulation.run_due_polls()
    assert (simulation.get_post_ids() == get_sorted_ids(posts)) is is_lookback_read
    (forecast,) = compute_forecast(
        simulation.settings, ForecastInputs(simulation.load_sources()), simulation.clock.time
    ).watches
    assert forecast.posts_per_day == pytest.approx(
        100 * DAY / HOUR, rel=0.03 if is_lookback_read else 0.25
    )
