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
    """A saved page, which on leaving must be free of faults and no wider than the window."""
    with visited(browser, path.as_uri(), path.as_uri() + address, width, offline=True, **options) as page:
        yield page


@contextmanager
def visited(browser, home, address, width=1200, refusals=False, **options):
    """The same for any page. It may ask only for what begins with `home`.

    A browser logs each request that fails, and with `refusals` that is no fault.
    """
    faults = []

    def check_message(message):
        is_refusal = message.text.startswith("Failed to load resource")
        if message.type in ("error", "warning") and not (refusals and is_refusal):
            faults.append(message.text)

    def check_request(request):
        if not request.url.startswith((home, f"blob:{home}")):
            faults.append(request.url)

    context = browser.new_context(viewport={"width": width, "height": 800}, **options)
    context.set_default_timeout(20_000)
    context.on("console", check_message)
    context.on("weberror", lambda error: faults.append(error.error))
    context.on("request", check_request)
    page = context.new_page()
    page.goto(address)
    try:
        yield page
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    finally:
        context.close()
    assert not faults
