"""Saved pages: an explorer of Pythia-160M, and reports."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

from harness.bench import Bench
from harness.figures import Figure
from harness.processes import command, job
from suites.shared import MB, PYTHIA_70M, PYTHIA_160M, chunked_survey, comma_separated, ids_of, store_for

FRONT_MATTER = 4000  # tokens, which are skipped
TOKENS = 1000
REPORTED_ROWS = 1024


def pages(bench: Bench) -> Iterator[Figure]:
    """The size and the speed of a saved explorer, and the size of a report."""
    page = bench.scratch / "explorer.html"
    ids = ids_of(bench.holdout, PYTHIA_160M)[FRONT_MATTER : FRONT_MATTER + TOKENS]
    store = store_for(bench, PYTHIA_160M)
    explain = ("explain", "--ids", comma_separated(ids), "--model", PYTHIA_160M, "--store", store, "--json")
    with_page, without = bench.alternate(command(*explain, "--html", page), command(*explain))
    clicks = job("clicks.saved_page", file=page)()
    yield Figure(f"The size of an explorer page of {TOKENS:,} tokens, in MB", page.stat().st_size / MB, at_most=5)
    yield Figure("The time to make it, as a multiple of `explain --json`", with_page.wall / without.wall, at_most=2)
    yield Figure("Its slowest click, in milliseconds", clicks.result["milliseconds"], at_most=100)

    growth = _bytes_of_report(bench, 10 * REPORTED_ROWS) / _bytes_of_report(bench, REPORTED_ROWS)
    yield Figure("How many times as large a report's page is for ten times the rows", growth, at_most=1.1)


def _bytes_of_report(bench: Bench, rows: int) -> int:
    page = bench.scratch / "report.html"
    command("report", _survey(bench, rows), "--html", page)()
    return page.stat().st_size


@cache
def _survey(bench: Bench, rows: int) -> Path:
    folder = bench.scratch / f"survey-of-{rows}"
    chunked_survey(bench, PYTHIA_70M, rows, out=folder)()
    return folder
