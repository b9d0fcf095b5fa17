"""Selection of watches and spend by name and by client."""

from pathlib import Path

import pytest

from monitor.config.keys import Keys
from monitor.config.loader import build_settings
from monitor.errors import InputError
from monitor.store.archive import post_search
from monitor.times import ALL_TIME, DAY, HOUR, TimeRange
from monitor.views import post_volume
from monitor.views.spend_rows import rank_accounts_by_cost
from monitor.views.view_context import ViewContext
from monitor.views.watch_selections import (
    reject_previous_client_data,
    select_billed_watches,
    select_report_watches,
    select_watches,
)
from testbed.workloads import START
from tests.support.harness import ACME

GLOBEX = {"name": "globex", "accounts": ["ada"], "interval": "1m", "client": "second"}


@pytest.fixture
def reassigned_simulation(simulation):
    """A simulation in which the watch acme moved from the client "former" to "first"."""
    simulation.publish_posts([10, 400])
    simulation.publish_posts([20], "globex", "ada")
    simulation.start_daemon(ACME | {"client": "former"}, GLOBEX)
    simulation.run_until(300)
    simulation.start_daemon(ACME | {"client": "first"}, GLOBEX)
    simulation.run_until(600)
    return simulation


def run_selector(simulation, selector, names=None, client=None):
    with simulation.database.read() as connection:
        return selector(connection, simulation.settings, names, client)


def get_credits(simulation, watch_selection):
    with simulation.database.read() as connection:
        return watch_selection.get_total_spend(
            connection, ALL_TIME, simulation.settings.timezone
        ).credits


def get_watches_with_posts(simulation, watch_selection):
    matches = post_search.find_posts(
        simulation.database, post_search.PostFilter(watches=watch_selection.watch_filter)
    )
    return {match.watch for match in matches}


def test_client_selects_only_its_own_watches(reassigned_simulation):
    assert get_watches_with_posts(
        reassigned_simulation, run_selector(reassigned_simulation, select_watches, client="first")
    ) == {"acme"}
    assert get_watches_with_posts(
        reassigned_simulation, run_selector(reassigned_simulation, select_watches)
    ) == {"acme", "globex"}


@pytest.mark.parametrize("names", [None, ["acme"]])
def test_previous_client_keeps_its_spend(reassigned_simulation, names):
    watch_selection = run_selector(reassigned_simulation, select_billed_watches, names, "former")
    assert (
        get_credits(reassigned_simulation, watch_selection)
        == reassigned_simulation.get_spend("client")["former"].credits
        > 0
    )


def test_previous_client_has_no_ranked_accounts(reassigned_simulation):
    watch_selection = run_selector(reassigned_simulation, select_billed_watches, client="former")
    with reassigned_simulation.database.read() as connection:
        assert (
            rank_accounts_by_cost(
                connection, reassigned_simulation.settings, watch_selection, ALL_TIME, 5
            )
            == []
        )


def test_duplicate_watch_name_is_billed_once(reassigned_simulation):
    watch_selection = run_selector(
        reassigned_simulation, select_report_watches, ["acme", "globex", "acme"]
    )
    assert (
        get_credits(reassigned_simulation, watch_selection)
        == reassigned_simulation.provider.billed_credits
    )


@pytest.mark.parametrize(
    ("selector", "names", "client", "expected_message"),
    [
        (select_watches, None, "former", "no watch has the client 'former'"),
        (select_watches, None, "Acme Corp", "the clients are first, second"),
        (select_watches, None, "", "name is empty"),
        (select_watches, ["globex"], "first", "does not belong to"),
        (select_watches, ["acmee"], None, "did you mean 'acme'"),
        (select_billed_watches, None, "formr", "did you mean 'former'"),
        (select_billed_watches, ["globex"], "former", "does not belong to"),
        (select_report_watches, None, None, "a report needs --client"),
    ],
)
def test_invalid_selection_is_rejected(
    reassigned_simulation, selector, names, client, expected_message
):
    with pytest.raises(InputError, match=expected_message):
        run_selector(reassigned_simulation, selector, names, client)


@pytest.mark.parametrize("has_started", [False, True])
def test_reused_watch_name_excludes_previous_client_data(simulation, has_started):
    simulation.publish_posts([10])
    simulation.start_daemon(ACME | {"client": "former"})
    simulation.run_until(300)
    simulation.clock.time = START + 2 * HOUR
    reused = ACME | {"client": "first", "query": "initech"}
    if has_started:
        simulation.start_daemon(reused)
    settings = build_settings({"watch": [reused]}, Keys(Path(), {}))

    def validate_report(names, since, until=START + DAY):
        watch_selection = simulation.call_with_connection(
            select_report_watches, settings, names, "first"
        )
        simulation.call_with_connection(
            reject_previous_client_data, settings, watch_selection, TimeRange(since, until)
        )

    # The second period has only posts of the lookback, and the third starts within an hour.
    for period in [(START - DAY,), (START - DAY, START), (START + 5,)]:
        with pytest.raises(InputError, match="a watch of the client 'former'"):
            validate_report(None, *period)
    validate_report(None, START + HOUR)
    validate_report(["acme"], START - DAY)


def test_empty_selection_matches_no_posts(any_simulation):
    any_simulation.publish_posts([10])
    any_simulation.start_daemon()
    any_simulation.run_until(200)
    assert get_watches_with_posts(any_simulation, run_selector(any_simulation, select_watches)) == {
        "acme"
    }
    assert (
        get_watches_with_posts(
            any_simulation, run_selector(any_simulation, select_watches, names=[])
        )
        == set()
    )


def test_accounts_are_priced_at_the_provider_that_billed_them(reassigned_simulation):
    simulation = reassigned_simulation
    simulation.start_daemon(ACME, GLOBEX, provider={"name": "x"})
    watch_selection = run_selector(simulation, select_billed_watches, ["globex"])
    costs = simulation.call_with_connection(
        rank_accounts_by_cost, simulation.settings, watch_selection, ALL_TIME, 5
    )
    assert costs == [("ada", 1, 15)]


@pytest.mark.parametrize(("earlier_client", "expected_count"), [("first", 1), ("former", None)])
def test_change_is_not_measured_against_a_previous_client(
    simulation, earlier_client, expected_count
):
    simulation.publish_posts([10])
    simulation.start_daemon(ACME | {"client": earlier_client})
    simulation.run_until(600)
    simulation.start_daemon(ACME | {"client": "first", "query": "initech"})
    simulation.run_until(1500)
    context = ViewContext(simulation.database, simulation.settings, START + 1500)
    time_range = TimeRange(START + 600, START + 1200)
    assert post_volume.count_previous_posts(context, "acme", time_range) == expected_count
