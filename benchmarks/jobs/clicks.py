"""The slowest of 20 clicks on an explorer's tokens, in Chromium."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from jobs.timing import Answer

UNTIL_LAID_OUT = """() => {
  const tokens = [...document.querySelectorAll("[data-at]")].filter((_, place) => place % 50 === 7);
  return tokens.map((token) => {
    const start = performance.now();
    token.click();
    document.body.getBoundingClientRect();
    return performance.now() - start;
  });
}"""

UNTIL_DRAWN = """async () => {
  const times = [];
  for (const token of [...document.querySelectorAll("#text [data-at]")].filter((_, place) => place % 13 === 0)) {
    const start = performance.now();
    token.click();
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    times.push(performance.now() - start);
  }
  return times;
}"""


@contextmanager
def _opened(address: str) -> Iterator[Page]:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(address)
        yield page


def saved_page(file: str) -> Answer:
    """On a page of 1,000 tokens, each until the page is laid out again."""
    with _opened(Path(file).resolve().as_uri()) as page:
        return {"milliseconds": max(page.evaluate(UNTIL_LAID_OUT))}


def live_page(address: str, ids: list[int]) -> Answer:
    """On a text of 256 tokens, each until the next frame is drawn."""
    with _opened(f"{address}#ids={','.join(map(str, ids))}&at=0") as page:
        page.wait_for_selector("#lens:not(.stale) td", timeout=120_000)
        page.wait_for_timeout(1000)
        return {"milliseconds": max(page.evaluate(UNTIL_DRAWN))}
