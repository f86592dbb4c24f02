"""Make the README's picture: python docs/images/screenshot.py [STORE]. It needs the test extra and Chromium."""

import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

import maslov

PROMPT = "The Eiffel Tower was built of iron in 1889. The Eiffel Tower is in the capital of France, the city of"

trace = maslov.explain(maslov.load(), PROMPT, store=next(iter(sys.argv[1:]), None))
with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1240, "height": 700})
    page.set_content(trace.to_html())
    page.screenshot(path=Path(__file__).with_name("explorer.png"))
