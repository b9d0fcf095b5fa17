"""Each panel of the spend dashboard, evaluated by promtool and compared with the ledger."""

import json
import math
import subprocess
from collections import defaultdict

import pytest
import yaml

from monitor.metrics.exporter import MetricsExporter
from monitor.providers.price import CREDITS_PER_USD
from monitor.spend.money import Purpose, to_micros
from monitor.store.ingest import plan
from monitor.store.maintenance import operations
from monitor.store.state import providers
from monitor.times import DAY, HOUR, MINUTE, TimeRange
from testbed.programs import ROOT, find_program
from testbed.workloads import START
from tests.support.harness import SimulationHarness

DASHBOARD = json.loads((ROOT / "deploy/grafana/dashboards/spend.json").read_text())
SCRAPE_INTERVAL_SECONDS = 15 * MINUTE
ROUNDING_SCALE = 10**6  # values are compared to six decimal places
ACME = {"name": "acme", "query": "acme", "client": "a", "interval": "1m", "lookback": "0"}
GLOBEX = {"name": "globex", "query": "globex", "client": "g", "lookback": "0"}
BUDGET = {"monthly_usd": 1000, "daily_usd": 100}
RECORDING_START = START + DAY + 12 * HOUR  # the first scrape: noon on March 2
END_OFFSET = 31 * DAY  # seconds after RECORDING_START: noon on April 2


class Recording:
    """A daemon's scraped metrics. The values of each scrape repeat until the next one."""

    def __init__(self, simulation):
        self.simulation = simulation
        self.instance = "first"
        self.post_counts = {}  # by the timestamp of the read
        self.planned_costs = {}  # in micros per second, by scrape offset
        self._scrapes = {}

    def set_clock(self, offset):
        self.simulation.clock.time = RECORDING_START + offset

    def book_cost(self, watch, purpose, usd):
        ledger = self.simulation.ledger
        reservation = self.simulation.reserve_cost(
            to_micros(usd),
            {watch: 1} if watch else {},
            purpose,
            "" if purpose.is_model else "twitterapi",
        )
        with self.simulation.database.write() as tx:
            ledger.settle_reservation(tx, reservation, reservation.charges)

    def read_posts(self, count):
        simulation = self.simulation
        self.post_counts[simulation.clock.time] = count
        simulation.publish_posts([simulation.clock.time - START + n for n in range(count)])
        simulation.run(5 * MINUTE)

    def scrape_metrics(self, offset):
        self.set_clock(offset)
        simulation = self.simulation
        metrics = MetricsExporter(
            simulation.database, simulation.clock, lambda: simulation.settings, lambda: None
        )
        plans = simulation.call_with_connection(plan.get_watch_plans).values()
        self.planned_costs[offset] = sum(watch_plan.full_cost for watch_plan in plans)
        target = {"job": "tweetwatch", "instance": self.instance}
        self._scrapes[offset // SCRAPE_INTERVAL_SECONDS] = {
            sample.name + format_selector(sample.labels | target): sample.value
            for metric in metrics.collect()
            for sample in metric.samples
        }

    def build_input_series(self):
        """Return promtool series, where `5+0x2` is three samples and `_x2` is two missing ones."""
        scrape_indexes = sorted(self._scrapes)
        names = {name for scrape in self._scrapes.values() for name in scrape}
        values = defaultdict(list)
        for start, end in zip(
            scrape_indexes, [*scrape_indexes[1:], scrape_indexes[-1] + 1], strict=True
        ):
            for name in names:
                value = self._scrapes[start].get(name)
                run = f"_x{end - start}" if value is None else f"{value:f}+0x{end - start - 1}"
                values[name].append(run)
        return [{"series": name, "values": " ".join(runs)} for name, runs in values.items()]


def format_selector(labels):
    return "{" + ",".join(f'{name}="{value}"' for name, value in labels.items() if value) + "}"


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """A month with spend before the first scrape, a failover, late series and a rename."""
    with SimulationHarness(tmp_path_factory.mktemp("month")) as simulation:
        recording = Recording(simulation)
        simulation.start_daemon(ACME, budget=BUDGET)
        recording.book_cost("acme", Purpose.NEW, 40)
        recording.book_cost("acme", Purpose.RESEARCH, 3)
        simulation.run(2 * MINUTE)
        recording.scrape_metrics(0)

        recording.set_clock(12 * HOUR)
        recording.book_cost("acme", Purpose.MODEL, 2)
        recording.scrape_metrics(13 * HOUR)

        recording.set_clock(10 * DAY)
        simulation.start_daemon(ACME, GLOBEX, budget=BUDGET)
        recording.book_cost("globex", Purpose.BACKFILL, 5)
        recording.read_posts(7)
        recording.instance = "second"
        recording.scrape_metrics(10 * DAY + HOUR)

        recording.set_clock(END_OFFSET - DAY)
        recording.book_cost("globex", Purpose.NEW, 1)
        recording.scrape_metrics(END_OFFSET - DAY + HOUR)

        recording.set_clock(END_OFFSET - 40 * MINUTE)
        recording.book_cost("acme", Purpose.LABELS, 0.25)
        recording.book_cost("acme", Purpose.MODEL, 0.5)
        recording.book_cost("", Purpose.RESEARCH, 0.75)
        recording.read_posts(4)
        simulation.reserve_cost(to_micros(0.125), {"acme": 1}, Purpose.MODEL)
        with simulation.database.write() as tx:
            providers.BALANCE.write(tx, providers.Balance(credits=9 * CREDITS_PER_USD, hour=START))
        recording.scrape_metrics(END_OFFSET)

        operations.rename_watch(simulation.database, "acme", "apex")
        simulation.start_daemon(ACME | {"name": "apex"}, GLOBEX, budget=BUDGET)
        recording.scrape_metrics(END_OFFSET + SCRAPE_INTERVAL_SECONDS)
        recording.book_cost("apex", Purpose.BACKFILL, 6)
        recording.scrape_metrics(END_OFFSET + HOUR)
        yield recording


def get_settled_usd(total):
    return total.confirmed_usd + total.model_micros / to_micros(1)


def get_spend_by_label(simulation, label, time_range):
    """Return settled USD by `label`, under the names that the series had in `time_range`."""
    old_names = {"apex": "acme"} if time_range.end <= RECORDING_START + END_OFFSET else {}
    return {
        format_selector({label: old_names.get(name, name)}): get_settled_usd(total)
        for name, total in simulation.get_spend(label, time_range).items()
    }


def get_range_panel_values(recording, time_range):
    """Return the expected value of each series, by panel title and legend."""
    simulation = recording.simulation
    last_hour = simulation.get_spend(time_range=TimeRange(time_range.end - HOUR, time_range.end))
    credits = simulation.get_spend(time_range=time_range).confirmed_credits
    empty_credits = simulation.get_spend("purpose", time_range)["empty"].confirmed_credits
    post_count = sum(
        count
        for timestamp, count in recording.post_counts.items()
        if time_range.contains(timestamp)
    )
    return {
        ("Posts against model", "posts"): {"{}": last_hour.confirmed_usd},
        ("Posts against model", "model"): {"{}": last_hour.model_micros / to_micros(1)},
        ("Paid for empty searches", "empty"): {"{}": empty_credits / credits},
        ("Credits a new post", "paid"): {"{}": credits / post_count},
        ("By watch", "{{watch}}"): get_spend_by_label(simulation, "watch", time_range),
        ("By client", "{{client}}"): get_spend_by_label(simulation, "client", time_range),
        ("Hourly by provider", "{{provider}}"): {
            '{provider="twitterapi"}': last_hour.confirmed_usd
        },
        ("By provider", "{{provider}}"): {
            '{provider="twitterapi"}': simulation.get_spend("provider", time_range)[
                "twitterapi"
            ].confirmed_usd
        },
        ("By purpose", "{{purpose}}"): get_spend_by_label(simulation, "purpose", time_range),
    }


def get_instant_panel_values(recording):
    simulation = recording.simulation
    now = RECORDING_START + END_OFFSET
    today = simulation.get_spend(time_range=TimeRange(now - 12 * HOUR, now))
    april = TimeRange(START + 31 * DAY, START + 61 * DAY)
    this_month = simulation.get_spend(time_range=TimeRange(april.start, now))
    projected_remaining_usd = recording.planned_costs[END_OFFSET] * (april.end - now) / to_micros(1)
    return {
        ("Today", "spent"): {"{}": today.usd},
        ("Today", "budget"): {"{}": BUDGET["daily_usd"]},
        ("This month", "spent"): {"{}": this_month.usd},
        ("This month", "budget"): {"{}": BUDGET["monthly_usd"]},
        ("Projection", "projected"): {"{}": this_month.usd + projected_remaining_usd},
        ("At the provider", "balance"): {"{}": 9},
        ("At the provider", "unconfirmed {{kind}}"): {'{kind="model"}': 0.125},
        ("Credits a new post", "floor"): {
            "{}": simulation.settings.provider.price.credits_per_post
        },
    }


def build_queries(seconds):
    """Return the panel queries as Grafana sends them for a range of `seconds`."""
    return {
        (panel["title"], target["legendFormat"]): (
            target["expr"].replace("$watch", ".*").replace("$__range", f"{seconds}s")
        )
        for panel in DASHBOARD["panels"]
        for target in panel["targets"]
    }


def assert_panels(recording, directory, *, eval_offset, seconds, expected):
    cases = [
        {
            "expr": f"round({ROUNDING_SCALE} * ({build_queries(seconds)[panel]})) != 0",
            "eval_time": f"{eval_offset}s",
            "exp_samples": [
                {"labels": labels, "value": math.floor(ROUNDING_SCALE * value + 0.5)}
                for labels, value in series.items()
            ],
        }
        for panel, series in expected.items()
    ]
    test = {
        "interval": f"{SCRAPE_INTERVAL_SECONDS}s",
        "input_series": recording.build_input_series(),
        "promql_expr_test": cases,
    }
    file = directory / "panels.yml"
    file.write_text(yaml.dump({"evaluation_interval": "1h", "tests": [test]}))
    result = subprocess.run(
        [find_program("promtool"), "test", "rules", file], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("seconds", [HOUR, 30 * DAY], ids=["one hour", "30 days"])
def test_every_spend_panel_equals_the_ledger(recording, tmp_path, seconds):
    time_range = TimeRange(RECORDING_START + END_OFFSET - seconds, RECORDING_START + END_OFFSET)
    expected = get_range_panel_values(recording, time_range) | get_instant_panel_values(recording)
    assert expected.keys() == build_queries(seconds).keys()
    assert_panels(recording, tmp_path, eval_offset=END_OFFSET, seconds=seconds, expected=expected)


def test_spend_before_the_first_scrape_is_not_counted(recording, tmp_path):
    expected = get_range_panel_values(
        recording, TimeRange(RECORDING_START, RECORDING_START + END_OFFSET)
    )
    assert_panels(recording, tmp_path, eval_offset=END_OFFSET, seconds=90 * DAY, expected=expected)


def test_earlier_spend_of_a_renamed_watch_is_not_counted_again(recording, tmp_path):
    expected = {("By watch", "{{watch}}"): {'{watch="apex"}': 6}}
    assert_panels(
        recording, tmp_path, eval_offset=END_OFFSET + HOUR, seconds=HOUR, expected=expected
    )
