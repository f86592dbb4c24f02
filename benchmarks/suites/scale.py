"""How a survey of Pythia-70M scales, with its length and with its workers."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

from harness.bench import Bench
from harness.figures import Figure
from harness.processes import job
from suites.shared import CHUNK, PYTHIA_70M, chunked_survey, store_for

DECISIONS = 10_000
REPORTED_ROWS = 1_000_000
DECISIONS_FOR_WORKERS = 32_768  # starting the cluster, and loading on its workers, are inside the time


def scale(bench: Bench) -> Iterator[Figure]:
    """A survey of ten times the tokens, and `report` on a million rows."""
    short, long, report = bench.alternate(
        chunked_survey(bench, PYTHIA_70M, DECISIONS, files=bench.train),
        chunked_survey(bench, PYTHIA_70M, 10 * DECISIONS, files=bench.train),
        job("surveys.report", folder=_long_survey(bench)),
    )
    what = "How many times as long a survey takes on ten times the tokens"
    yield Figure(what, long.seconds / short.seconds, at_most=11)
    yield Figure("How many times the memory it takes", long.peak / short.peak, at_most=1.1)
    what = f"The time of `report` on {REPORTED_ROWS:,} rows, as a share of surveying {10 * DECISIONS:,}"
    yield Figure(what, report.wall / long.seconds, at_most=0.1)


@cache
def _long_survey(bench: Bench) -> Path:
    source = bench.scratch / "survey-to-repeat"
    chunked_survey(bench, PYTHIA_70M, DECISIONS, files=bench.train, out=source)()
    out = bench.scratch / "survey-to-report"
    model = {"model": PYTHIA_70M, "store": store_for(bench, PYTHIA_70M)}
    job("long_survey.write", **model, source=source, files=[bench.train], rows=REPORTED_ROWS, chunk=CHUNK, out=out)()
    return out


def workers(bench: Bench) -> Iterator[Figure]:
    """A survey on two workers, beside one."""
    one, two = bench.alternate(
        chunked_survey(bench, PYTHIA_70M, DECISIONS_FOR_WORKERS, workers=1),
        chunked_survey(bench, PYTHIA_70M, DECISIONS_FOR_WORKERS, workers=2),
    )
    yield Figure("The speed of two one-thread workers, as a multiple of one's", two.rate / one.rate, at_least=1.7)
