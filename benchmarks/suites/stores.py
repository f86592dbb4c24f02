"""Building a store and looking things up in it."""

import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from harness.bench import Bench
from harness.figures import Figure
from harness.processes import job
from suites.shared import GB, PYTHIA_70M

TOKENS = 22_000_000


def store_build(bench: Bench) -> Iterator[Figure]:
    """`store build`, beside only tokenising the text."""
    with tempfile.TemporaryDirectory(dir=bench.scratch) as folder:
        built, tokenised = bench.alternate(
            job("stores.build", model=PYTHIA_70M, files=bench.train, out=Path(folder, "store")),
            job("stores.tokenise", model=PYTHIA_70M, files=bench.train),
        )
    what = "The time of `store build`, as a multiple of only tokenising the text"
    yield Figure(what, built.seconds / tokenised.seconds, at_most=2)


def large_store(bench: Bench) -> Iterator[Figure]:
    """A store of 22 million tokens of the installed packages' source code, beside a tenth of it."""
    corpus = {"model": PYTHIA_70M, "files": _source_code(bench)}
    with tempfile.TemporaryDirectory(dir=bench.scratch) as folder:
        small, large = bench.alternate(
            job("stores.build", **corpus, tokens=TOKENS // 10, out=Path(folder, "small")),
            job("stores.build", **corpus, tokens=TOKENS, out=Path(folder, "large")),
        )
        in_small, in_large = bench.alternate(
            job("look_ups.routes", store=Path(folder, "small")),
            job("look_ups.routes", store=Path(folder, "large")),
        )
    if large.result["n"] < TOKENS:
        raise RuntimeError("the installed packages hold too little source code; install maslov's test extra")

    what = f"How many times as long `store build` takes on {TOKENS:,} tokens as on a tenth of them"
    yield Figure(what, large.seconds / small.seconds, at_most=13)
    what = "How many times as long a look-up takes in that larger store"
    yield Figure(what, in_large.seconds / in_small.seconds, at_most=2)
    yield Figure("Peak memory while building it, in GB", large.peak / GB, at_most=2)
    yield Figure("Seconds to open it", in_large.result["opening"], at_most=0.2)


@cache
def _source_code(bench: Bench) -> Path:
    folder = bench.scratch / "source-code"
    job("corpora.source_code", out=folder)()
    return folder
