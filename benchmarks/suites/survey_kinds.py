"""The other kinds of survey: with options, through the other engine, and of windows."""

from collections.abc import Iterator

from harness.bench import Bench
from harness.figures import Figure
from harness.processes import Measured, job
from suites.shared import (
    CHUNK,
    NAMES,
    PYTHIA_70M,
    PYTHIA_160M,
    WINDOW,
    chunked_survey,
    forward_pass,
    gigabytes_beyond_weights,
    store_for,
    transformer_lens,
)

DECISIONS = {PYTHIA_70M: 4096, PYTHIA_160M: 2048}
DECISIONS_WITH_NEED = 1024
DECISIONS_THROUGH_TRANSFORMERS = 4096
WINDOWS = {PYTHIA_70M: 320, PYTHIA_160M: 160}
PEER_WINDOWS = {PYTHIA_70M: 64, PYTHIA_160M: 32}
TIMES_THE_PEER = {PYTHIA_70M: 1.3, PYTHIA_160M: 1.05}


def options(bench: Bench) -> Iterator[Figure]:
    """`--ablate`, `--need`, `--engine transformers` and `recite`, beside the forward pass."""
    model = PYTHIA_70M
    ablating, forward, reciting, needing = bench.alternate(
        chunked_survey(bench, model, DECISIONS[model], ablate=True),
        forward_pass(bench, model, DECISIONS[model] // 2),
        job("surveys.recite", model=model, files=bench.holdout, chunk=CHUNK, limit=DECISIONS[model]),
        chunked_survey(bench, model, DECISIONS_WITH_NEED, store="none", need=True),
    )
    yield from _ablation_figures(model, ablating, forward)
    what = f"{NAMES[model]}: time of a survey with `--need`, in forward passes"
    yield Figure(what, forward.rate / needing.rate, at_most=15)
    yield Figure(f"{NAMES[model]}: time of `recite`, in forward passes", forward.rate / reciting.rate, at_most=1.25)

    model = PYTHIA_160M
    ablating, forward, hooked = bench.alternate(
        chunked_survey(bench, model, DECISIONS[model], ablate=True),
        forward_pass(bench, model, DECISIONS[model] // 2),
        chunked_survey(bench, model, DECISIONS_THROUGH_TRANSFORMERS, store="none", loading={"engine": "transformers"}),
    )
    yield from _ablation_figures(model, ablating, forward)
    what = f"{NAMES[model]}: time of a survey with `--engine transformers`, in forward passes"
    yield Figure(what, forward.rate / hooked.rate, at_most=1.6)


def _ablation_figures(model: str, ablating: Measured, forward: Measured) -> Iterator[Figure]:
    what = f"{NAMES[model]}: time of a survey with `--ablate`, in forward passes"
    yield Figure(what, forward.rate / ablating.rate, at_most=5.5)
    what = f"{NAMES[model]}: that survey's peak memory beyond the weights, in GB"
    yield Figure(what, gigabytes_beyond_weights(ablating, model), at_most=2)


def windows(bench: Bench) -> Iterator[Figure]:
    """A survey of windows, beside TransformerLens."""
    for model, count in WINDOWS.items():
        store = store_for(bench, model)
        ours, theirs = bench.alternate(
            job("surveys.survey", model=model, files=bench.holdout, store=store, window=WINDOW, limit=count),
            transformer_lens(bench, model, "windows", PEER_WINDOWS[model]),
        )
        what = f"{NAMES[model]}: speed of a survey of windows, as a multiple of TransformerLens's"
        yield Figure(what, ours.rate / theirs.rate, at_least=TIMES_THE_PEER[model])
