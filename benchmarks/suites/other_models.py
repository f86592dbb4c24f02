"""Surveys of larger models of other families, without a store."""

from collections.abc import Iterator
from functools import cache

from harness.bench import Bench
from harness.figures import Figure
from harness.processes import command, job
from suites.shared import PYTHIA_70M, chunked_survey, comma_separated, forward_pass

GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"
DECISIONS = 2048
VERIFIED_IDS = list(range(0, 151_936, 1200))  # from all over Qwen's vocabulary


def qwen(bench: Bench) -> Iterator[Figure]:
    """A random checkpoint of Qwen2.5-0.5B's shape."""
    model = _random_qwen(bench)
    verified = command("verify", "--ids", comma_separated(VERIFIED_IDS), "--model", model, "--json")()
    what = "The largest difference from the logits of `transformers`"
    yield Figure(what, verified.result["max_error"], at_most=0.0001)
    loaded = job("models.load", model=model)()
    what = "Peak memory while loading, as a multiple of the weights"
    yield Figure(what, loaded.peak / loaded.result["weight_bytes"], at_most=1.3)
    yield Figure("A survey's time, in forward passes", _passes(bench, model), at_most=1.6)


def experts(bench: Bench) -> Iterator[Figure]:
    """A survey of a mixture of experts."""
    yield Figure("A survey of Granite's mixture of experts, in forward passes", _passes(bench, GRANITE), at_most=1.5)


def _passes(bench: Bench, model: str) -> float:
    forward, ours = bench.alternate(
        forward_pass(bench, model, DECISIONS // 2),
        chunked_survey(bench, model, DECISIONS, store="none"),
    )
    return forward.rate / ours.rate


@cache
def _random_qwen(bench: Bench) -> str:
    folder = bench.scratch / "qwen"
    job("random_qwen.write", tokenizer=PYTHIA_70M, out=folder)()
    return str(folder)
