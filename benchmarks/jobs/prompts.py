"""Jobs that run a model on one prompt. Each is timed on a model that is already warm."""

import math
import tracemalloc
from functools import cache

import maslov
from jobs.timing import Answer, timed

BETAS = (2, 4, 8, math.inf)
WARMING_TOKENS = 8

_load = cache(maslov.load)


@cache
def _open_store(path: str) -> maslov.Store:
    return maslov.Store.load(path)


def logits(model: str, ids: list[int]) -> Answer:
    """maslov's own forward pass."""
    loaded = _load(model)
    loaded.logits(ids)
    _, seconds = timed(loaded.logits, ids)
    return {"seconds": seconds}


def explain(model: str, prompt: str, store: str, generate: int) -> Answer:
    """The caller warms it up, as it does the server that this is compared with."""
    _, seconds = timed(maslov.explain, _load(model), prompt, store=_open_store(store), generate=generate)
    return {"seconds": seconds}


def sweep(model: str, windows: list[list[int]], scope: str) -> Answer:
    """Every head in turn on each window, with the static prediction beside it."""
    loaded = _load(model)

    def run(prompts: list[list[int]]) -> None:
        for ids in prompts:
            maslov.ablate(loaded, ids, each="head", scope=scope, progress=False)

    run([windows[0][:WARMING_TOKENS]])
    _, seconds = timed(run, windows)
    return {"n": len(windows), "seconds": seconds}


def attention(model: str, ids: list[int], each_layer: bool) -> Answer:
    loaded = _load(model)
    options = {"betas": BETAS, "store": "none", "progress": False}
    maslov.attention(loaded, ids[:WARMING_TOKENS], layers=False, **options)
    _, seconds = timed(maslov.attention, loaded, ids, layers=each_layer, **options)
    return {"seconds": seconds, "betas": len(BETAS), "layers": loaded.spec.layers}


def paths(model: str, ids: list[int]) -> Answer:
    loaded = _load(model)
    maslov.paths(loaded, ids[:WARMING_TOKENS], progress=False)
    _, seconds = timed(maslov.paths, loaded, ids, progress=False)
    return {"seconds": seconds}


def memory_of_paths(model: str, tokens: int) -> Answer:
    """The most bytes that NumPy and Python hold at once, apart from the weights. It needs a new process."""
    loaded = _load(model)
    search = maslov.paths  # imported before the count begins
    tracemalloc.start()
    search(loaded, list(range(100, 100 + tokens)), progress=False)
    _, most = tracemalloc.get_traced_memory()
    return {"bytes": most}
