"""The tropical view, on Pythia-160M. A pass here is maslov's own, over the same tokens."""

from collections.abc import Iterator

from harness.bench import Bench
from harness.figures import Figure
from harness.processes import job
from suites.shared import GB, PYTHIA_70M, PYTHIA_160M, chunked_survey, gigabytes_beyond_weights, ids_of, store_for

MODEL = PYTHIA_160M
FRONT_MATTER = 1000  # tokens, which are skipped
ATTENTION_TOKENS = 128
PATH_TOKENS = 64
TOKENS_FOR_MEMORY = 256
PRODUCT_SIZE = 2000
SURVEYED = 4096  # decisions, whose rate is scaled up
SCALED_TO = 50_000


def tropical(bench: Bench) -> Iterator[Figure]:
    """`attention`, `paths` and the max-plus product."""
    text = ids_of(bench.holdout, MODEL)[FRONT_MATTER:]
    yield from _attention(bench, text[:ATTENTION_TOKENS])
    yield from _paths(bench, text[:PATH_TOKENS])
    product = job("max_plus.product", size=PRODUCT_SIZE)()
    what = f"Peak memory of a max-plus product of {PRODUCT_SIZE:,} by {PRODUCT_SIZE:,}, in GB"
    yield Figure(what, product.peak / GB, at_most=0.5)


def _attention(bench: Bench, ids: list[int]) -> Iterator[Figure]:
    one_pass, all_layers, each_layer = bench.alternate(
        bench.resident("prompts.logits", model=MODEL, ids=ids),
        bench.resident("prompts.attention", model=MODEL, ids=ids, each_layer=False),
        bench.resident("prompts.attention", model=MODEL, ids=ids, each_layer=True),
    )
    a_pass_for_each_beta = one_pass.seconds * all_layers.result["betas"]
    what = "Passes of the model that `attention` takes for each β"
    yield Figure(what, all_layers.seconds / a_pass_for_each_beta, at_most=1.3)
    more_for_a_layer = (each_layer.seconds - all_layers.seconds) / each_layer.result["layers"]
    yield Figure(
        "Passes more for each layer that it sharpens alone", more_for_a_layer / a_pass_for_each_beta, at_most=1
    )


def _paths(bench: Bench, ids: list[int]) -> Iterator[Figure]:
    one_pass, searched = bench.alternate(
        bench.resident("prompts.logits", model=MODEL, ids=ids),
        bench.resident("prompts.paths", model=MODEL, ids=ids),
    )
    yield Figure(f"Passes that `paths` takes on {len(ids)} tokens", searched.seconds / one_pass.seconds, at_most=10)
    short, long = bench.alternate(
        job("prompts.memory_of_paths", model=PYTHIA_70M, tokens=TOKENS_FOR_MEMORY),
        job("prompts.memory_of_paths", model=PYTHIA_70M, tokens=2 * TOKENS_FOR_MEMORY),
    )
    what = "How many times the memory `paths` takes on twice the tokens, on Pythia-70M"
    yield Figure(what, long.result["bytes"] / short.result["bytes"], at_most=4)


def geometry(bench: Bench) -> Iterator[Figure]:
    """`geometry`, beside a survey."""
    studied, surveyed = bench.alternate(
        job("surveys.geometry", model=MODEL, files=bench.holdout, store=store_for(bench, MODEL)),
        chunked_survey(bench, MODEL, SURVEYED),
    )
    what = f"The time of `geometry`, as a share of surveying {SCALED_TO:,} decisions"
    yield Figure(what, studied.seconds / (SCALED_TO / surveyed.rate), at_most=1)
    yield Figure("Its peak memory beyond the weights, in GB", gigabytes_beyond_weights(studied, MODEL), at_most=2)
