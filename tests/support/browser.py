"""A Chromium page for tests, with background networking disabled."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from testbed import programs

DESKTOP = {"width": 1200, "height": 800}
PHONE = {"width": 360, "height": 800}
_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def open_page(*, has_back_forward_cache=False):
    program = programs.find_program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program,
            args=_FLAGS,
            ignore_default_args=["--disable-back-forward-cache"] if has_back_forward_cache else [],
        )
        yield browser.new_page(viewport=DESKTOP)


def fits_viewport(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")
