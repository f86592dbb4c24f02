"""Make the README's picture: python docs/images/screenshot.py. It needs the test extra and Chromium."""

import os
import shutil
import tempfile
from pathlib import Path
from urllib.parse import urlencode

from playwright.sync_api import sync_playwright

import maslov

HERE = Path(__file__).resolve().parent
PROMPT = "Long John Silver had a parrot. Everyone on the ship was afraid of Long John"
STATE = {"prompt": PROMPT, "generate": 8, "edits": "L3.H3*0"}

model = maslov.load("EleutherAI/pythia-70m")
with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
    os.chdir(folder)  # so that the page shows a short name for the store
    maslov.Store.build(model, HERE.parents[1] / "examples/texts/train.txt", out="store")
    with maslov.serve(model, store="store", port=0) as server:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1180, "height": 1110})
        page.goto(f"{server.address}#{urlencode(STATE)}")
        page.wait_for_selector("#effects td")
        page.wait_for_selector("#notice", state="hidden")
        page.screenshot(path=HERE / "explorer.png")
