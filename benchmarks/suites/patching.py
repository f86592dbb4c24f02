"""`patch` on indirect-object pairs in gpt2. A pass here is `transformers` on the clean prompts."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from harness.bench import Bench
from harness.figures import Figure
from harness.processes import Side, job

MODEL = "gpt2"
PAIRS = 64
TOKENS = 14  # of every prompt
PEER_PATCHES = 3  # which are timed, and scaled up


def estimates(bench: Bench) -> Iterator[Figure]:
    """The estimates of `patch`, beside a pass over the prompts."""
    heads, one_pass, neurons, edges = bench.alternate(
        _patch(bench, PAIRS, confirm=0),
        bench.resident("forward.clean_prompts", model=MODEL, pairs=_pairs(bench, PAIRS)),
        _patch(bench, PAIRS, confirm=0, level="neuron"),
        _patch(bench, PAIRS, confirm=0, edges=True),
    )
    for_heads = heads.seconds / one_pass.seconds
    for_neurons = neurons.seconds / one_pass.seconds
    yield Figure("Estimating every head, in passes over the clean prompts", for_heads, at_most=8)
    yield Figure("Estimating every neuron", for_neurons, at_most=8)
    yield Figure("Both, one after the other", for_heads + for_neurons, at_most=8)
    yield Figure("Estimating every head and every edge", edges.seconds / one_pass.seconds, at_most=15)


def patch(bench: Bench) -> Iterator[Figure]:
    """The default `patch`, beside TransformerLens."""
    ours, theirs, by_position = bench.alternate(
        _patch(bench, PAIRS),
        bench.peer("transformer_lens_peer.patch", model=MODEL, pairs=_pairs(bench, PAIRS), patches=PEER_PATCHES),
        _patch(bench, PAIRS, by_position=True),
    )
    yield Figure(f"Seconds for the default `patch`, on {PAIRS} pairs", ours.seconds)
    what = "Its speed, as a multiple of TransformerLens patching every head"
    yield Figure(what, theirs.result["every_head"] / ours.seconds, at_least=5)
    yield Figure("The same by position", theirs.result["by_position"] / by_position.seconds, at_least=30)


def patch_memory(bench: Bench) -> Iterator[Figure]:
    """The memory that `patch` takes on four times the pairs."""
    few, many = bench.alternate(_patch(bench, PAIRS, confirm=1), _patch(bench, 4 * PAIRS, confirm=1))
    yield Figure("How many times the memory `patch` takes on four times the pairs", many.peak / few.peak, at_most=1.1)


def _patch(bench: Bench, count: int, **options: Any) -> Side:
    return job("patching.patch", model=MODEL, pairs=_pairs(bench, count), **options)


@cache
def _pairs(bench: Bench, count: int) -> Path:
    path = bench.scratch / f"pairs-{count}.jsonl"
    job("patching.write_pairs", model=MODEL, count=count, tokens=TOKENS, out=path)()
    return path
