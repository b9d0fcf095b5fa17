"""The pages, in a real browser."""

from urllib.parse import quote

import pytest

from tests.support import browser, edge_case_data
from tests.support.edge_case_data import EdgeCaseDataset


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return EdgeCaseDataset(tmp_path_factory.mktemp("dataset")).populate_database()


@pytest.fixture(scope="module")
def url(dataset):
    with edge_case_data.run_server(dataset.create_app_state()) as address:
        yield address


@pytest.fixture(scope="module")
def page():
    with browser.open_page() as browser_page:
        yield browser_page


def test_every_page_renders_safely_at_each_viewport(dataset, url, page):
    expected = {
        "/": [
            "1 problem",
            "Happening now",
            "the budget allowed only samples",
            edge_case_data.MARKUP,
        ],
        "/watches/acme": ["Acme <i>Notes</i>", "Not read in full", edge_case_data.MARKUP],
        f"/watches/{quote(edge_case_data.SPECIAL_CHARACTER_NAME)}": [
            "1 account",
            "No post is stored for this period",
        ],
        "/posts": [edge_case_data.MARKUP, "Read all of it"],
        "/posts?q=nothing+at+all": ["No stored post matches"],
        f"/posts/{dataset.long_post.id}": ["The end"],
        "/summaries": [f"Markup {edge_case_data.MARKUP}"],
        "/incidents": ["208 posts in 1h", "ongoing"],
        "/incidents?client=second": ["There was no incident"],
        "/incidents/1": ["208 posts", "How it began", "acme is down, report 0"],
        "/spend": ["First & <b>Sons</b>", "By purpose", "$2.34 of $2.50"],
        "/api": ["/api/v1/posts"],
    }
    requested_urls = set()
    console_messages = []
    page.on("request", lambda request: requested_urls.add(request.url))
    page.on("console", lambda message: console_messages.append(message.text))
    for path, phrases in expected.items():
        page.goto(url + path)
        text = page.inner_text("main")
        assert [phrase for phrase in phrases if phrase not in text] == [], path
        assert "\u202e" not in text
        assert page.locator("script, main img, a[href^=javascript]").count() == 0
        for size in (browser.PHONE, browser.DESKTOP):
            page.set_viewport_size(size)
            assert browser.fits_viewport(page), path
    assert [address for address in requested_urls if not address.startswith(url)] == []
    assert console_messages == []


def test_bar_links_to_its_posts(url, page):
    page.goto(url)
    page.get_by_role("link", name="Last month").click()
    page.locator(".tile", has_text="Acme").click()
    bar = page.locator(".chart .column", has_text="10 Mar 2026")
    bar.hover()
    assert bar.locator(".value-label").is_visible()
    assert bar.text_content().strip() == "10 Mar 2026: 208 posts, 208 negative"
    bar.locator(".area").click()
    assert page.inner_text("#count") == "208 posts"
    page.get_by_role("link", name="Older").click()
    assert "report 177" in page.locator(".post").first.inner_text()


def test_keyboard_search_is_stored_in_url(url, page):
    page.goto(f"{url}/posts")
    for key in ["Tab", "Enter", "Tab"]:  # uses the skip link
        page.keyboard.press(key)
    page.keyboard.type('"number 3" tip')
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert page.url == f"{url}/posts?q=%22number+3%22+tip#content"
    assert page.inner_text("#count") == "1 post"

    page.get_by_text("Filters").click()
    page.get_by_label("Sentiment").select_option("negative")
    page.get_by_role("button", name="Search").click()
    assert "+tip&sentiment=negative" in page.url
    assert page.inner_text("#count") == "0 posts"


def test_thread_renders_quotes_links_and_bidirectional_text(dataset, url, page):
    page.goto(f"{url}/posts")
    arabic = page.locator(".text", has_text=edge_case_data.ARABIC)
    assert arabic.evaluate("text => getComputedStyle(text).direction") == "rtl"
    page.get_by_role("link", name="Thread").click()
    root, reply = page.locator(".post").all()
    assert root.locator(".text").first.inner_text() == "acme: read example.com/the/story first"
    assert root.locator(".text a").get_attribute("href") == "https://www.example.com/the/story"
    assert "שלום" in root.locator("blockquote").inner_text()
    assert root.get_by_role("link", name="Picture").is_visible()
    assert f"Replying to @{dataset.root_post.author}" in reply.inner_text()


def test_incident_page_lists_summaries_in_order(url, page):
    page.goto(f"{url}/watches/acme?month=2026-03")
    page.get_by_role("link", name="208 posts in 1h").click()
    assert page.locator("#summaries strong").all_inner_texts() == ["It is down", "Still down"]


def test_period_form_accepts_same_day_and_keeps_values_after_error(url, page):
    page.goto(f"{url}/watches/acme")
    page.locator(".periods summary").click()
    page.get_by_label("From").fill("2026-03-11")
    page.get_by_label("Until").fill("2026-03-10")
    page.get_by_role("button", name="Show").click()
    assert "must be before" in page.get_by_role("alert").inner_text()
    assert page.get_by_label("Until").input_value() == "2026-03-10"
    page.get_by_label("From").fill("2026-03-10")
    page.get_by_role("button", name="Show").click()
    assert page.locator(".figures dd").first.inner_text() == "208"


@pytest.mark.parametrize("name", ["incidents", "summaries", "spend"])
def test_overview_links_keep_filter(url, page, name):
    page.goto(f"{url}/?month=2026-03&watch=acme&client=first")
    page.get_by_role("link", name=f"All {name}").click()
    assert page.url == f"{url}/{name}?month=2026-03&watch=acme&client=first"


def test_color_scheme_follows_system_preference(url, page):
    page.goto(url)
    backgrounds = []
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.append(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert backgrounds == ["rgb(17, 21, 28)", "rgb(246, 247, 249)"]
