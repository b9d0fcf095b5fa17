"""The `report` command."""

import re

import pytest
from typer.testing import CliRunner

from monitor.cli.main import app
from monitor.config.loader import load_config
from monitor.errors import InputError
from monitor.store.pipeline import summary_store
from monitor.store.pipeline.summary_store import Summary, SummaryContent
from monitor.times import parse_month
from monitor.views import html_report
from monitor.views.view_context import ViewContext
from monitor.views.watch_selections import WatchSelection
from tests.support import edge_case_data
from tests.support.edge_case_data import EdgeCaseDataset

MARCH = ("--client", "first", "--month", "2026-03")


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return EdgeCaseDataset(tmp_path_factory.mktemp("dataset")).populate_database()


@pytest.fixture
def run_report(dataset, tmp_path, monkeypatch):
    """A function that runs `report` in an empty directory and returns the output path."""
    monkeypatch.chdir(tmp_path)

    def run_command(*options):
        arguments = ["report", "-c", str(dataset.config_path), *options]
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        return tmp_path / re.fullmatch(r"Wrote (.*)\.\n", result.stderr)[1]

    return run_command


def test_month_is_compared_only_with_covered_previous_month(run_report):
    assert "11.3×<small>from 20 before" in run_report(*MARCH).read_text()
    assert "<dt>Change" not in run_report("--client", "first", "--month", "2026-01").read_text()


def test_incident_shows_totals_for_its_full_duration(run_report):
    page = run_report(*MARCH).read_text()
    assert "208 posts in 1h" in page
    assert "13 posts" not in page


def test_summary_is_listed_in_the_month_it_covers(run_report):
    page = run_report(*MARCH).read_text()
    assert "The end of March" in page  # written in April
    assert "The end of February" not in page  # written in March


def test_incident_summary_precedes_larger_summaries(tmp_path):
    dataset = EdgeCaseDataset(tmp_path).populate_database()
    with dataset.database.write() as tx:
        for day in range(1, 7):
            content = SummaryContent(f"Digest {day}")
            created_at = edge_case_data.to_timestamp(3, day, 12)
            summary = Summary("acme", created_at, 1000 + day, 80, "simulated", content)
            summary_store.insert_summary(tx, summary)
    context = dataset.create_app_state().create_view_context()
    page = html_report.render_report(
        context,
        WatchSelection(("acme",)),
        parse_month("2026-03", context.zone),
        include_spend=False,
    )
    headlines = re.findall(r'dir="auto"><strong>(.*?)</strong>', page)
    assert headlines == ["It is down", "Digest 3", "Digest 4", "Digest 5", "Digest 6"]


def test_top_posts_are_deduplicated(run_report):
    page = run_report(*MARCH).read_text()
    assert page.count("acme tip number") == 1
    assert page.count("Win a free acme licence") == 1
    assert len(re.findall(r"\d followers", page)) == page.count('class="entry post"')


def test_orphaned_watch_is_omitted_from_months_without_posts(tmp_path):
    dataset = EdgeCaseDataset(tmp_path).populate_database()
    dataset.config_path.write_text(
        dataset.config_path.read_text().replace(edge_case_data.SPECIAL_CHARACTER_NAME, "renamed")
    )
    context = ViewContext(
        dataset.database, load_config(dataset.config_path).settings, edge_case_data.NOW
    )
    watch_selection = WatchSelection(
        watches=("acme", edge_case_data.SPECIAL_CHARACTER_NAME), client="first"
    )
    for month, section_count in [("2026-02", 1), ("2026-03", 2)]:
        time_range = parse_month(month, context.zone)
        assert (
            len(
                html_report.build_report(
                    context, watch_selection, time_range, include_spend=False
                ).sections
            )
            == section_count
        )


@pytest.mark.parametrize("since", ["1970-01-01", "60y"])
def test_very_early_start_includes_every_post(run_report, since):
    assert "208 posts in 1h" in run_report("-w", "acme", "--since", since).read_text()


def test_spend_is_shown_only_on_request(run_report):
    assert "$" not in run_report(*MARCH).read_text()
    assert "$" not in run_report(*MARCH, "--no-spend", "--force").read_text()
    assert "$2.34" in run_report(*MARCH, "--spend", "--force").read_text()


def test_existing_report_is_not_overwritten_without_force(run_report):
    march = run_report(*MARCH)
    week = run_report("--watch", "acme", "--until", "2026-03-09")
    assert march.name == "report-first-2026-03.html"
    assert week.name == "report-acme-2026-03-02-to-2026-03-08.html"
    march.write_text("edited")
    with pytest.raises(InputError, match="--force"):
        run_report(*MARCH)
    assert march.read_text() == "edited"


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ((), "--client"),
        (("-w", "acme", "--month", "2099-01"), "not begun"),
        (("-w", "acme", "--month", "1969-12"), "not between 1970 and 2106"),
        ((*MARCH, "-o", "r.pdf"), "r.html. For a PDF"),
        ((*MARCH, "-o", "missing/r.html"), "missing does not exist"),
    ],
)
def test_invalid_options_write_no_file(run_report, tmp_path, options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        run_report(*options)
    assert list(tmp_path.iterdir()) == []


def test_refresh_updates_like_counts(cli):
    cli.write_config()
    cli.publish_posts([-3000], "acme is popular", likes=9)
    [post] = cli.publish_posts([-2000], "acme is fine")
    cli.run("run", "--once")
    post.likes = 700
    billed_before = cli.provider.billed_credits
    cli.run("report", "--refresh", "-o", "report.html")
    page = (cli.directory / "report.html").read_text()
    assert page.index("700 likes") < page.index("9 likes")
    assert cli.run_json("spend")["credits"] == cli.provider.billed_credits == billed_before + 30
