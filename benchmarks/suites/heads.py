"""Ablating every head in turn, on windows of 64 tokens."""

from collections.abc import Iterator

from harness.bench import Bench
from harness.figures import Figure
from harness.processes import Side
from suites.shared import NAMES, PYTHIA_70M, PYTHIA_160M, WINDOW, ids_of, transformer_lens

WINDOWS = {PYTHIA_70M: 8, PYTHIA_160M: 1}
MORE_IN_SCOPE_POSITION = 8  # times the windows, since it is so much quicker
TIMES_THE_PEER = {PYTHIA_70M: 1.7, PYTHIA_160M: 1.2}


def heads(bench: Bench) -> Iterator[Figure]:
    """Ablating every head, beside TransformerLens."""
    for model, windows in WINDOWS.items():
        whole, theirs, narrow = bench.alternate(
            _sweep(bench, model, windows, "all"),
            transformer_lens(bench, model, "sweep", windows),
            _sweep(bench, model, MORE_IN_SCOPE_POSITION * windows, "position"),
        )
        what = f"{NAMES[model]}: speed of ablating every head, as a multiple of TransformerLens's"
        yield Figure(what, whole.rate / theirs.rate, at_least=TIMES_THE_PEER[model])
        what = f"{NAMES[model]}: the same in scope `position`, which asks a narrower question"
        yield Figure(what, narrow.rate / theirs.rate, at_least=10)


def _sweep(bench: Bench, model: str, count: int, scope: str) -> Side:
    ids = ids_of(bench.holdout, model)
    windows = [ids[start : start + WINDOW] for start in range(count)]
    return bench.resident("prompts.sweep", model=model, windows=windows, scope=scope)
