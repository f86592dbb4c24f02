"""How long a user waits for a first explanation. Both sides are timed from launch to exit."""

import tempfile
from collections.abc import Iterator
from functools import cache

from harness.bench import Bench
from harness.figures import Figure
from harness.processes import command, job_in
from suites.shared import NAMES, PROMPT, PYTHIA_70M, PYTHIA_160M, store_for


def first_explain(bench: Bench) -> Iterator[Figure]:
    """The first `explain` on the default model, when maslov's cache is empty."""
    _fetch()
    empty_cache = tempfile.mkdtemp(dir=bench.scratch)
    first, storeless = bench.alternate(
        command("explain", PROMPT, variables={"MASLOV_CACHE": empty_cache}),
        command("explain", PROMPT, "--store", "none"),
    )
    what = "The time of the first `explain` on the default model, as a multiple of one with `--store none`"
    yield Figure(what, first.wall / storeless.wall, at_most=2)


def launch(bench: Bench) -> Iterator[Figure]:
    """From launch to an explanation, beside TransformerLens."""
    for model in (PYTHIA_70M, PYTHIA_160M):
        _fetch("--model", model)
        ours, theirs = bench.alternate(
            command("explain", PROMPT, "--model", model, "--store", store_for(bench, model)),
            job_in(bench.peer_python, {}, "transformer_lens_peer.explain", model=model, prompt=PROMPT),
        )
        what = f"{NAMES[model]}: time from launch to an explanation, as a share of TransformerLens's"
        yield Figure(what, ours.wall / theirs.wall, at_most=0.25)


@cache
def _fetch(*options: str) -> None:
    """So that neither side pays for downloading the model, or for the first reading of its file."""
    command("explain", PROMPT, "--store", "none", *options)()
