"""Browser history, with and without the back-forward cache."""

import pytest

from tests.support import browser, edge_case_data
from tests.support.edge_case_data import EdgeCaseDataset


@pytest.mark.parametrize("has_back_forward_cache", [False, True])
def test_form_matches_results_after_back(tmp_path, has_back_forward_cache):
    app_state = EdgeCaseDataset(tmp_path).populate_database().create_app_state()
    with (
        edge_case_data.run_server(app_state) as url,
        browser.open_page(has_back_forward_cache=has_back_forward_cache) as page,
    ):
        page.goto(f"{url}/posts?q=tip&sentiment=positive")
        page.get_by_label("Text").fill("down")
        page.get_by_label("Sentiment").select_option("negative")
        page.get_by_label("Hide muted").check()
        page.get_by_role("button", name="Search").click()
        assert page.inner_text("#count") == "208 posts"
        page.go_back(wait_until="commit")
        assert page.inner_text("#count") == "8 posts"
        form_values = page.evaluate("Object.fromEntries(new FormData(document.forms[0]))")
        nonempty_values = {name: value for name, value in form_values.items() if value}
        assert nonempty_values == {"q": "tip", "sentiment": "positive"}
