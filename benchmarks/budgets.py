"""Simulates months under a budget, and measures the error of a one-week forecast."""

import argparse
import random
from bisect import bisect_right
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

from sqlalchemy import select

from benchmarks import harness
from monitor.providers.price import CREDITS_PER_USD
from monitor.simulation.server import FakeServices
from monitor.spend import statement
from monitor.store import tables
from monitor.store.ingest import gaps
from monitor.times import DAY, HOUR, MONTH, TimeRange
from monitor.views.forecasting import compute_forecast, load_forecast_inputs
from testbed import workloads
from testbed.workloads import START

MARCH_SECONDS = 31 * DAY


def measure_viral_spike(seed):
    """Run 50 brands on the default budget. One gets 20,000 posts a day for five days."""
    rng = random.Random(seed)
    workload = workloads.build_keyword_workload(
        workloads.generate_skewed_rates(50, 10, rng), MARCH_SECONDS, rng, interval=300
    )
    name = workload.watches[1]["name"]
    spike_posts = [
        workloads.generate_post(created_at + 9 * DAY, "fan", [name], [], rng)
        for created_at in workloads.sample_arrival_times(20_000, 5 * DAY, rng)
    ]
    workload = replace(
        workload,
        posts=workload.posts + spike_posts,
        expected_matches=workload.expected_matches | {(name, post.id) for post in spike_posts},
    )
    with harness.create_simulation(workload, seed, budget={"monthly_usd": 25}) as simulation:
        simulation.run(MARCH_SECONDS - 1, min_report_interval=600)
        with simulation.database.read() as connection:
            gap_ranges = sorted(
                (gap.since, gap.until) for gap in gaps.list_watch_gaps(connection, name)
            )
        created_at_by_id = {post.id: post.created_at for post in workload.posts}
        missed = [
            pair
            for pair in workload.expected_matches - set(simulation.list_stored_matches())
            if created_at_by_id[pair[1]] < START + MARCH_SECONDS - 2 * HOUR
        ]
        missed_times = [created_at_by_id[post_id] for watch, post_id in missed if watch == name]
        outside_count = sum(
            not any(
                created_at < until
                for _, until in gap_ranges[: bisect_right(gap_ranges, (created_at, 2**40))]
            )
            for created_at in missed_times
        )
        return (
            f"viral: {_describe_spend(simulation)}; "
            f"the other watches missed {len(missed) - len(missed_times)}; "
            f"the viral one left {len(missed_times):,} posts unread, "
            f"{outside_count} of them outside its {len(gap_ranges)} gaps"
        )


def measure_small_budget(seed):
    """Run the accounts workload on $10 a month, with summaries by the real SDK and a fake model."""
    workload = workloads.build_workload("accounts", MARCH_SECONDS, seed)
    with (
        harness.create_simulation(
            workload, seed, budget={"monthly_usd": 10}, summary={}
        ) as simulation,
        FakeServices(simulation.provider) as server,
    ):
        simulation.credentials = {
            name: value
            for name, value in server.environment.items()
            if name.startswith("ANTHROPIC")
        }
        simulation.restart_daemon()
        simulation.run(MARCH_SECONDS - 1, min_report_interval=600)
        outcome = harness.score_outcome(
            workload,
            simulation.provider,
            simulation.list_stored_matches(),
            START + MARCH_SECONDS - 6 * HOUR,
        )
        with simulation.database.read() as connection:
            gap_count = len(gaps.list_watch_gaps(connection, "people"))
        return (
            f"ten dollars: {_describe_spend(simulation)}; "
            f"missed {outcome.missed_count} of {outcome.expected_count:,}; "
            f"{gap_count} gaps; mean delay {outcome.mean_delay / 60:.0f} min"
        )


def measure_forecast_error(name, seed):
    with harness.create_simulation(
        workloads.build_workload(name, 14 * DAY, seed), seed
    ) as simulation:
        simulation.run(7 * DAY, min_report_interval=DAY)
        credits_before = simulation.provider.billed_credits
        now = int(simulation.clock.time)
        inputs = load_forecast_inputs(simulation.settings, now)
        forecast_usd = (
            compute_forecast(simulation.settings, inputs, now).total_usd * 7 * DAY / MONTH
        )
        simulation.run(7 * DAY, min_report_interval=DAY)
        billed_usd = (simulation.provider.billed_credits - credits_before) / CREDITS_PER_USD
        error = forecast_usd / billed_usd - 1
        return f"forecast for {name}: ${forecast_usd:.2f}, billed ${billed_usd:.2f} ({error:+.1%})"


def _describe_spend(simulation):
    with simulation.database.read() as connection:
        daily_totals = statement.get_breakdown(
            connection, TimeRange(0, 2**32), ["day"], simulation.settings.timezone
        ).values()
        notice_counts = Counter(
            title.partition(":")[0] for title in connection.scalars(select(tables.notices.c.title))
        )
    total = sum(daily_totals, statement.SpendTotal())
    return (
        f"${total.usd:.2f} with ${total.model_usd:.2f} for the model, "
        f"at most ${max(day.usd for day in daily_totals):.2f} a day; notices {dict(notice_counts)}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=100)
    seed = parser.parse_args().seed
    with ProcessPoolExecutor() as pool:
        futures = [pool.submit(measure_viral_spike, seed), pool.submit(measure_small_budget, seed)]
        futures += [
            pool.submit(measure_forecast_error, name, seed)
            for name in ("topic", "accounts", "brands", "busy")
        ]
        for future in futures:
            print(future.result(), flush=True)


if __name__ == "__main__":
    main()
