"""Reading the training texts in each form of file. A round's figure is that of its worst form."""

import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from harness.bench import Bench
from harness.figures import Figure
from harness.processes import job
from suites.shared import SMOLLM

MODEL = SMOLLM  # only its tokenizer and its chat template are used


def reading(bench: Bench) -> Iterator[Figure]:
    """Reading's share of `store build`, in every form of file."""
    shares = []
    for file in _forms(bench, copies=1):
        with tempfile.TemporaryDirectory(dir=bench.scratch) as folder:
            read, built = bench.alternate(
                job("reading.documents", file=file),
                job("stores.build", model=MODEL, files=file, out=Path(folder, "store")),
            )
        shares.append(read.seconds / built.seconds)
    what = f"Reading's share of the time of `store build`, in the worst of {len(shares)} forms of file"
    yield Figure(what, max(shares), at_most=0.5)


def reading_memory(bench: Bench) -> Iterator[Figure]:
    """The memory that reading ten times the file takes, in every form."""
    growths = []
    for small_file, large_file in zip(_forms(bench, copies=1), _forms(bench, copies=10)):
        small, large = bench.alternate(
            job("reading.ids", model=MODEL, file=small_file),
            job("reading.ids", model=MODEL, file=large_file),
        )
        growths.append(large.peak / small.peak)
    what = f"How many times the memory it takes to read ten times the file, in the worst of {len(growths)} forms"
    yield Figure(what, max(growths), at_most=1.5)


@cache
def _forms(bench: Bench, copies: int) -> list[Path]:
    folder = bench.scratch / f"forms-{copies}"
    job("corpora.every_form", model=MODEL, files=bench.train, copies=copies, out=folder)()
    return sorted(folder.iterdir())
