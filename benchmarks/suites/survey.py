"""A chunked survey with every default column, beside all that it is held against."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from harness.bench import Bench
from harness.figures import Figure
from harness.processes import ROOT, Side, job_in
from suites.shared import (
    CHUNK,
    NAMES,
    PYTHIA_70M,
    PYTHIA_160M,
    SMOLLM,
    chunked_survey,
    facts_of,
    forward_pass,
    gigabytes_beyond_weights,
    transformer_lens,
)

EARLIER_COMMIT = "b231148"
DECISIONS = {PYTHIA_70M: 8192, PYTHIA_160M: 4096, SMOLLM: 4096}
PEER_DECISIONS = {PYTHIA_70M: 512, PYTHIA_160M: 256}
TIMES_THE_PEER = {PYTHIA_70M: 12, PYTHIA_160M: 3.3}
PRODUCTS = {"size": 3072, "count": 4}


def survey(bench: Bench) -> Iterator[Figure]:
    """A survey beside the forward pass, the matrix-product limit, an earlier commit and TransformerLens."""
    for model, decisions in DECISIONS.items():
        # In either direction, the survey is next to the products, which take little time, and near the forward pass.
        sides = {
            "forward": forward_pass(bench, model, decisions // 2),
            "products": bench.resident("products.square", **PRODUCTS),
            "ours": chunked_survey(bench, model, decisions),
        }
        is_pythia = model in PEER_DECISIONS
        if is_pythia:
            sides["earlier"] = _earlier_survey(bench, model, decisions)
            sides["peer"] = transformer_lens(bench, model, "chunks", PEER_DECISIONS[model])
        measured = dict(zip(sides, bench.alternate(*sides.values())))

        name = NAMES[model]
        rate = measured["ours"].rate
        passes = measured["forward"].rate / rate
        share = 2 * facts_of(model)["multiplications"] * rate / measured["products"].rate
        memory = gigabytes_beyond_weights(measured["ours"], model)
        yield Figure(f"{name}: decisions a second", rate)
        yield Figure(f"{name}: time, in forward passes", passes, at_most=0.95)
        yield Figure(f"{name}: share of the matrix-product limit, in percent", 100 * share, at_least=65)
        if is_pythia:
            gain = rate / measured["earlier"].rate
            lead = rate / measured["peer"].rate
            yield Figure(f"{name}: speed, as a multiple of commit {EARLIER_COMMIT}'s", gain, at_least=1.25)
            yield Figure(f"{name}: speed, as a multiple of TransformerLens's", lead, at_least=TIMES_THE_PEER[model])
        yield Figure(f"{name}: peak memory beyond the weights, in GB", memory, at_most=1 if is_pythia else None)


def _earlier_survey(bench: Bench, model: str, decisions: int) -> Side:
    """The very same job, on the earlier code."""
    source, store = _earlier_maslov(bench)
    arguments = {"model": model, "files": bench.holdout, "store": store, "chunk": CHUNK, "limit": decisions}
    return job_in(sys.executable, {"PYTHONPATH": source}, "surveys.survey", **arguments)


@cache
def _earlier_maslov(bench: Bench) -> tuple[Path, Path]:
    """The folder of its code, and a store that it has built, since it cannot open today's."""
    folder = bench.scratch / EARLIER_COMMIT
    archive = folder.with_suffix(".zip")
    subprocess.run(["git", "archive", "--output", archive.resolve(), EARLIER_COMMIT, "src"], cwd=ROOT, check=True)
    shutil.unpack_archive(archive, folder)

    source = folder / "src"
    store = folder / "store"
    job_in(sys.executable, {"PYTHONPATH": source}, "stores.build", model=PYTHIA_70M, files=bench.train, out=store)()
    return source, store
