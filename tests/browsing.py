"""Pages in real Chromium. A console error or a request for anything but the page fails the test."""

import shutil
from contextlib import contextmanager

import pytest

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@contextmanager
def chromium():
    if not CHROMIUM:
        pytest.skip("no Chromium on the path")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@contextmanager
def opened(browser, path, address="", width=1200, **options):
    page, faults = browser.new_page(viewport={"width": width, "height": 800}, offline=True, **options), []
    page.set_default_timeout(10_000)
    page.on("console", lambda message: message.type in ("error", "warning") and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: request.url.startswith(path.as_uri()) or faults.append(request.url))
    page.goto(path.as_uri() + address)
    try:
        yield page
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    finally:
        page.close()
    assert not faults
