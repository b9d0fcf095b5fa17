"""The overview and the spend page with 300 watches, in a real browser."""

import pytest

from monitor.store.state import ledger
from tests.support import browser, edge_case_data
from tests.support.edge_case_data import NOW, EdgeCaseDataset

GENERATED_WATCH_COUNT = 297  # the dataset has three more


def create_dataset(directory):
    clients_by_watch = {
        f"brand-{index:03}": f"client-{index % 4}" for index in range(GENERATED_WATCH_COUNT)
    }
    sections = [f"[client.client-{index}]\nmonthly_usd = {10 + index}" for index in range(4)]
    sections += [
        f'[[watch]]\nname = "{watch}"\nquery = "{watch}"\nclient = "{client}"'
        for watch, client in clients_by_watch.items()
    ]
    dataset = EdgeCaseDataset(directory, extra_config="\n".join(sections)).populate_database()
    entries = [
        ledger.LedgerEntry(
            hour=NOW, watch=watch, client=client, purpose="new", settled=13_000, unconfirmed=0
        )
        for watch, client in clients_by_watch.items()
    ]
    with dataset.database.write() as tx:
        ledger.book_entries(tx, entries)
    return dataset


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    dataset = create_dataset(tmp_path_factory.mktemp("dataset"))
    with edge_case_data.run_server(dataset.create_app_state()) as address:
        yield address


@pytest.fixture(scope="module")
def page():
    with browser.open_page() as browser_page:
        yield browser_page


def test_overview_has_totals_first_and_numbered_pages(url, page):
    page.goto(f"{url}/?since=2025-12-01")
    assert "300" in page.inner_text("#watches")
    assert page.locator("#watches").bounding_box()["y"] < browser.DESKTOP["height"]
    backfill_command = page.locator("#health code", has_text="backfill").first
    assert not backfill_command.is_visible()
    page.get_by_text("What was not read").click()
    assert backfill_command.is_visible()

    pager = page.get_by_label("Pages")
    assert pager.inner_text().split() == ["1", "2", "…", "13"]
    pager.get_by_role("link", name="13").click()
    page.wait_for_url(f"{url}/?since=2025-12-01&page=13#watches")
    assert pager.locator("[aria-current]").inner_text() == "13"
    assert page.locator(".tile").count() == 300 - 12 * 24


@pytest.mark.parametrize(
    ("path", "selector"), [("/", ".tile h2"), ("/spend", "#by-watch tbody th")]
)
def test_watch_is_found_by_name_or_title(url, page, path, selector):
    page.goto(f"{url}{path}?since=30d&page=2")
    for name_search, expected_titles in [
        ("D-217", ["brand-217"]),
        ("notes", ["Acme <i>Notes</i>"]),
    ]:
        page.get_by_label("Watch name").fill(name_search)
        page.get_by_role("button", name="Find").click()
        page.wait_for_url(f"{url}{path}?since=30d&name={name_search}#watches")
        assert [
            text.strip() for text in page.locator(selector).all_inner_texts()
        ] == expected_titles


def test_spend_by_client_precedes_paginated_watches(url, page):
    page.goto(f"{url}/spend")
    assert page.locator("#by-client").bounding_box()["y"] < browser.DESKTOP["height"]
    assert page.locator("#by-watch tbody tr").count() == 30
    assert page.get_by_label("Pages").inner_text().split() == ["1", "2", "…", "10"]


def test_client_pages_list_only_its_own_budgets(url, page):
    for path in ("/spend", "/"):
        page.goto(f"{url}{path}?client=client-1")
        assert page.locator(".budget bdi").all_inner_texts() == ["client client-1"] * 2
        assert page.locator(".budget").count() == 2
    page.goto(f"{url}/spend?client=second")
    assert "no budget of its own" in page.inner_text("#budgets")
