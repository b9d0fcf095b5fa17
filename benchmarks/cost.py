"""Compares the cost and missed posts of tweetwatch and three common pollers, on simulated time."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from benchmarks import harness
from benchmarks.pollers import POLLERS
from monitor.config.settings import Watch
from monitor.providers.clock import ProviderClock
from monitor.providers.price import CREDITS_PER_USD
from monitor.providers.registry import SPECS, create_provider
from monitor.query.syntax import MAX_QUERY_BYTES, format_account_term
from monitor.simulation.clock import SimulatedClock
from monitor.simulation.providers import FAKE_PROVIDERS
from monitor.simulation.providers.base import KEY, TYPICAL_FAULTS
from monitor.times import DAY, HOUR, MONTH
from testbed import workloads
from testbed.workloads import START

UNLIMITED_CREDITS = 10**12


def compute_limit_credits(workload, seconds, price):
    """Return the cost of each post and author once, plus the empty requests that are unavoidable.

    That is one request per interval for each 512 bytes of watched terms. Where empty requests are
    free and repeats are not, a post is billed once for each watch that it matches.
    """
    post_count = len(workload.expected_matches if price.is_billed_per_match else workload.posts)
    author_count = len({post.author for post in workload.posts})
    watches = [Watch.model_validate(watch) for watch in workload.watches]
    request_rate = max(
        sum(_count_query_bytes(watch) / MAX_QUERY_BYTES / watch.interval for watch in watches),
        1 / min(watch.interval for watch in watches),
    )
    return (
        price.credits_per_post * post_count
        + price.credits_per_author * author_count
        + price.get_mean_minimum_credits(request_rate) * request_rate * seconds
    )


def _count_query_bytes(watch):
    terms = [watch.query] if watch.query else map(format_account_term, watch.accounts)
    return sum(len(f"{term} OR ".encode()) for term in terms)


def compare_pollers(name, provider_name, days, seed, include_baselines):
    seconds = int(days * DAY)
    due_before = START + seconds - 2 * HOUR
    workload = workloads.build_workload(name, seconds, seed)
    price = SPECS[provider_name].price
    limit_credits = compute_limit_credits(workload, seconds, price)
    outcomes = {}
    for poller in POLLERS if include_baselines else ():
        clock = SimulatedClock(START)
        provider = FAKE_PROVIDERS[provider_name](workload.posts, clock.now, TYPICAL_FAULTS, seed)
        provider.funded_credits = UNLIMITED_CREDITS
        client = create_provider(
            provider_name,
            "http://provider.invalid",
            KEY,
            price,
            ProviderClock(clock),
            provider.create_transport(),
        )
        stored_matches = poller.run(workload, client, clock, seconds)
        outcomes[poller.name] = harness.score_outcome(
            workload, provider, stored_matches, due_before
        )
    with harness.create_simulation(workload, seed, provider_name) as simulation:
        simulation.run(seconds, min_report_interval=HOUR)
        result = harness.score_outcome(
            workload, simulation.provider, simulation.list_stored_matches(), due_before
        )
    outcomes["tweetwatch"] = result

    def format_cost(credits):
        usd = credits / CREDITS_PER_USD * MONTH / seconds
        return f"${usd:7.2f} a month  {credits / limit_credits:6.2f} times the limit"

    lines = [f"\n{name} at {provider_name}: {result.expected_count:,} posts due"]
    for poller, outcome in outcomes.items():
        errors = f"missed {outcome.missed_count:6,}  misattributed {outcome.misattributed_count}"
        delay = f"delay {outcome.mean_delay:4.0f} s, at worst {outcome.worst_delay:5.0f} s"
        rate = f"{outcome.request_count / seconds:.2f} requests a second"
        lines.append(f"  {poller:12}{format_cost(outcome.credits)}  {errors}  {delay}  {rate}")
    lines.append(f"  {'the limit':12}{format_cost(limit_credits)}")
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(workloads.WORKLOADS))
    parser.add_argument("--days", type=float, default=7)
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--baselines", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--processes", type=int)
    parser.add_argument("--provider", choices=SPECS, default="xquik")
    arguments = parser.parse_args()
    compare_on_workload = partial(
        compare_pollers,
        provider_name=arguments.provider,
        days=arguments.days,
        seed=arguments.seed,
        include_baselines=arguments.baselines,
    )
    with ProcessPoolExecutor(arguments.processes) as pool:
        for table in pool.map(compare_on_workload, arguments.workloads):
            print(table, flush=True)


if __name__ == "__main__":
    main()
