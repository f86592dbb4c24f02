"""The index of a very large store, whose corpus is stitched from short stretches of the training texts."""

import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from harness.bench import Bench
from harness.figures import Figure
from harness.processes import Side, job
from suites.shared import CHUNK, GB, PYTHIA_70M, chunked_survey, ids_of, store_for

MODEL = PYTHIA_70M  # the fastest model, beside which the match columns cost the most
TOKENS = 200_000_000
MATCHED_TOKENS = 8192
DECISIONS = 8192


def matches(bench: Bench) -> Iterator[Figure]:
    """Matches in 200 million tokens: their cost in a survey, and their speed beside infini-gram."""
    store = _large_store(bench)
    ids = ids_of(bench.holdout, MODEL)[:MATCHED_TOKENS]
    ours, theirs = bench.alternate(
        job("look_ups.matches", store=store, ids=ids),
        job("look_ups.infini_gram", store=store, ids=ids),
    )
    survey = {"model": MODEL, "files": bench.holdout, "store": store, "chunk": CHUNK, "limit": DECISIONS}
    with_matches, without = bench.alternate(
        chunked_survey(bench, MODEL, DECISIONS, store=store),
        job("look_ups.survey_without_matches", **survey),
    )
    what = f"A survey's time with matches in {TOKENS:,} tokens, as a multiple of one without the match columns"
    yield Figure(what, with_matches.seconds / without.seconds, at_most=1.1)
    what = "The speed of matching a text, as a multiple of asking infini-gram's `infgram_prob` at each token"
    yield Figure(what, ours.rate / theirs.rate, at_least=3)


def large_index(bench: Bench) -> Iterator[Figure]:
    """Building a store of 200 million tokens, beside a tenth of it."""
    with tempfile.TemporaryDirectory(dir=bench.scratch) as folder:
        small, large = bench.alternate(
            _build(bench, TOKENS // 10, Path(folder, "small")),
            _build(bench, TOKENS, Path(folder, "large")),
        )
        size = job("stores.index_size", store=Path(folder, "large"))()
    what = f"How many times as long a store of {TOKENS:,} tokens takes to build as one of a tenth of them"
    yield Figure(what, large.seconds / small.seconds, at_most=12)
    yield Figure("Peak memory while building it, in GB", large.peak / GB, at_most=4)
    yield Figure("Bytes of index for each token", size.result["bytes_a_token"], at_most=7)


def _build(bench: Bench, tokens: int, out: Path) -> Side:
    return job("stores.build", model=MODEL, files=_corpus(bench), tokens=tokens, out=out)


@cache
def _corpus(bench: Bench) -> Path:
    folder = bench.scratch / "stitched"
    job("corpora.stitched", store=store_for(bench, MODEL), tokens=TOKENS, out=folder)()
    return folder


@cache
def _large_store(bench: Bench) -> Path:
    path = bench.scratch / "stitched-store"
    _build(bench, TOKENS, path)()
    return path
