"""The report, in a real browser."""

from typer.testing import CliRunner

from monitor.cli.main import app
from tests.support import browser, edge_case_data
from tests.support.edge_case_data import EdgeCaseDataset


def test_report_renders_as_self_contained_page(tmp_path):
    path = tmp_path / "report.html"
    dataset = EdgeCaseDataset(tmp_path).populate_database()
    arguments = ["report", "-c", str(dataset.config_path), "-o", str(path), "--client", "first"]
    period = ["--since", "2026-03-01", "--until", "2026-04-04"]
    CliRunner().invoke(app, [*arguments, *period], catch_exceptions=False)
    requested_urls = set()
    with browser.open_page() as page:
        page.on("request", lambda request: requested_urls.add(request.url))
        page.goto(path.as_uri())
        assert page.title() == "First & <b>Sons</b> on X"
        assert page.locator("h2").all_inner_texts()[:4] == [
            "Share of voice",
            "Sentiment",
            "Incidents",
            "Acme <i>Notes</i>",
        ]
        assert "9 Mar" in page.locator(".chart text").all_text_contents()
        text = page.inner_text("body")
        page.set_viewport_size(browser.PHONE)
        assert browser.fits_viewport(page)
        page.emulate_media(media="print", color_scheme="dark")
        assert page.evaluate("getComputedStyle(document.body).color") == "rgb(26, 34, 48)"
    assert requested_urls == {path.as_uri()}
    assert edge_case_data.MARKUP in text
    assert "1d of this period was not read in full" in text
    assert "globex" not in path.read_text()
