"""The forecast's range, and its agreement with the daemon's plan for adaptive watches."""

from statistics import mean

import pytest

from monitor.spend.money import MICROS_PER_USD
from monitor.store.ingest import plan
from monitor.store.ingest.sources import create_initial_sources
from monitor.times import DAY, HOUR, MONTH
from monitor.views import forecasting
from monitor.views.forecasting import ForecastInputs, compute_forecast
from testbed.workloads import START
from tests.support.harness import LARGE_BUDGET

ADAPTIVE = {"name": "people", "interval": "5m", "max_interval": "24h"}


def get_planned_idle_usd(simulation):
    simulation.restart_daemon()
    (watch_plan,) = simulation.call_with_connection(plan.get_watch_plans).values()
    return watch_plan.idle_cost * MONTH / MICROS_PER_USD


def test_range_contains_an_estimate_just_below_a_change_of_plan(simulation):
    simulation.start_daemon()
    settings = simulation.settings
    inputs = ForecastInputs(
        [source.to_steady_rate(2100 / DAY, START) for source in simulation.load_sources()]
    )
    at_min_volume, estimate, at_max_volume = (
        compute_forecast(settings, inputs, START, volume_multiplier=multiplier).total_usd
        for multiplier in (1 / 1.5, 1, 1.5)
    )
    assert estimate > max(at_min_volume, at_max_volume)
    min_usd, max_usd = forecasting.estimate_cost_range(settings, inputs, START, 1.5)
    assert min_usd < estimate <= max_usd


def test_adaptive_idle_cost_is_the_mean_of_the_daemons_plans(simulation):
    simulation.start_daemon(ADAPTIVE | {"accounts": ["silent"]})
    inputs = ForecastInputs(simulation.load_sources())
    forecast = compute_forecast(simulation.settings, inputs, START)
    planned_usd = []
    for offset in range(12 * HOUR, MONTH, DAY):
        simulation.clock.time = START + offset
        planned_usd.append(get_planned_idle_usd(simulation))
    assert forecast.idle_usd == pytest.approx(mean(planned_usd), rel=0.05)


def test_probed_rates_give_the_daemons_idle_cost_for_today(simulation):
    accounts = [f"account{index}" for index in range(120)]
    for account in accounts[::20]:
        simulation.publish_posts([-600, -1200, -1800], author=account)
    simulation.start_daemon(ADAPTIVE | {"accounts": accounts}, budget=LARGE_BUDGET)
    simulation.run_once()
    simulation.clock.time = now = START + HOUR
    planned_usd = get_planned_idle_usd(simulation)
    rates = {source.key: source.get_rate(now) for source in simulation.load_sources()}
    probed_sources = [
        source.to_steady_rate(rates[source.key], now)
        for source in create_initial_sources(simulation.settings, START)
    ]
    idle_usd = forecasting.estimate_current_idle_usd(
        simulation.settings, ForecastInputs(probed_sources), now
    )
    assert idle_usd == pytest.approx(planned_usd, rel=0.02)
