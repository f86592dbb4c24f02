"""Pages in real Chromium. A console error or a request for anything but the page fails the test."""

import shutil
from contextlib import contextmanager

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


@contextmanager
def chromium():
    if not CHROMIUM:
        pytest.skip("no Chromium on the path")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@contextmanager
def opened(browser, path, address="", width=1200, **options):
    """The page, which on leaving must be free of faults and no wider than the window."""
    faults = []

    def check_message(message):
        if message.type in ("error", "warning"):
            faults.append(message.text)

    def check_request(request):
        if not request.url.startswith(path.as_uri()):
            faults.append(request.url)

    page = browser.new_page(viewport={"width": width, "height": 800}, offline=True, **options)
    page.set_default_timeout(10_000)
    page.on("console", check_message)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", check_request)
    page.goto(path.as_uri() + address)
    try:
        yield page
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    finally:
        page.close()
    assert not faults
