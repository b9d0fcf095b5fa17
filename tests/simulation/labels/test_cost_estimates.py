"""The cost of labelling in forecasts."""

import pytest

from monitor.times import DAY
from monitor.views.forecasting import ForecastInputs, compute_forecast

ABOUT = "Acme, the issue tracker"


@pytest.mark.parametrize(("posts_per_day", "max_ratio"), [(1000, 0.4), (20_000, 0.15)])
def test_forecast_includes_a_small_labelling_cost(simulation, posts_per_day, max_ratio):
    simulation.start_daemon(
        {"name": "acme", "query": "acme", "about": ABOUT}, summary={"enabled": False}
    )
    now = simulation.clock.time
    sources = [
        source.to_steady_rate(posts_per_day / DAY, now) for source in simulation.load_sources()
    ]
    (forecast,) = compute_forecast(simulation.settings, ForecastInputs(sources), now).watches
    assert 0 < forecast.labels_usd == forecast.model_usd < max_ratio * forecast.data_usd
