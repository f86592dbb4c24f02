"""The probes that are no surveys. Each gives named figures, and none where the model cannot be put to it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from maslov.algebra import dequantize, hard_attention, log_attention, tropical_product
from maslov.checkpoints.verify import verify
from maslov.core.backend import Array
from maslov.core.errors import InputError
from maslov.core.intervals import Bootstrap, Estimate
from maslov.core.progress import progress_bar
from maslov.explanations.explain import explain
from maslov.model.model import Model
from maslov.model.taps import SiteTap
from maslov.retrieval.store import Store
from maslov.surveys.samples import sampled_chunks
from maslov.theory.claims.claim import exactly
from maslov.theory.tropical.attention import attention
from maslov.theory.tropical.chains import follow_chains
from maslov.theory.tropical.geometry import geometry
from maslov.theory.tropical.paths import paths

Figures = dict[str, Estimate]

CAPITAL = "The capital of France is"
ONE_WORD = (  # the paper gives no wording
    "What is the capital of France? Answer in one word.",
    "In one word, what is the capital of France?",
    "Name the capital of France. Reply with a single word.",
    "Answer with one word only: what is the capital of France?",
)
PATH_TOKENS, RANDOM_PATHS, SCORE_TOKENS, BETA, HOPS = 16, 7, 32, 64.0, 2
CHAIN_CONTEXT = 256  # tokens that hold a chain and its worked examples under any tokenizer


@dataclass(frozen=True, eq=False)
class Bench:
    """What every probe of one model is run on."""

    model: Model
    store: Store
    holdout: list[Path]
    field: str
    convention: str
    seed: int
    progress: bool

    def windows(self, count: int, length: int) -> list[np.ndarray]:
        batches = sampled_chunks(self.model, self.holdout, self.field, count * length, length, self.seed, 1, False)
        return [ids for batch in batches for ids in batch.contexts.tokens if len(ids) >= length]


def _mean(values: list[float] | np.ndarray, least: float = 0.0) -> Estimate:
    """Of independent values that are at most 1."""
    bootstrap = Bootstrap(np.arange(len(values)))
    return bootstrap.estimate(lambda count, total: total / count, np.asarray(values, float), bounds=(least, 1.0))


def prompts(bench: Bench, _: int) -> Figures:
    if not bench.model.tokenizer.definition:
        return {}

    def route(prompt: str, chat: bool = False) -> list[str | None]:
        """Of the next token, if that starts Paris."""
        last = explain(bench.model, prompt, store=bench.store, chat=chat, detail=False, progress=False)[-1]
        return [last.route] if len(word := last.token.strip()) > 2 and "Paris".startswith(word) else []

    try:
        asked = [found for text in ONE_WORD for found in route(text, chat=True)]
    except InputError:  # no chat template, or one that wants more than a question
        asked = [found for text in ONE_WORD for found in route(f"Q: {text}\nA:")]
    plain = route(CAPITAL)
    return {
        "capital_retrieved": exactly([found == "retrieved" for found in plain]),
        "capital_composed": exactly([found == "composed" for found in plain]),
        "one_word_composed": exactly([found == "composed" for found in asked]),
    }


def agreement(bench: Bench, _: int) -> Figures:
    try:
        found = verify(bench.model)
    except InputError:  # no transformers, or no checkpoint: the claim says what it needs
        return {}
    share = found.top1_agreement
    return {"top1_agreement": Estimate(share, share, share, found.positions)}


def scores(bench: Bench, _: int) -> Figures:
    """The second paper's identities, on every head's real scores and on standard normal values."""
    model, rng = bench.model, np.random.default_rng(bench.seed)
    tables: list[np.ndarray] = []  # each [queries, keys]

    def keep(site: str, layer: int, value: Array) -> None:
        tables.extend(model.backend.get(value[0]).astype(np.float64))

    for ids in bench.windows(1, SCORE_TOKENS):
        model.logits(ids, SiteTap(("scores",), keep))
    held: dict[str, list[bool]] = {"dequantized": [], "tropical_product": [], "log_attention": [], "best_path": []}
    for table in tables:
        values, choosing = rng.standard_normal(len(table)), np.isfinite(table).sum(1) > 1
        smooth, logs = dequantize(table, BETA), log_attention(table, values, BETA)
        product, pointers = tropical_product(table, values).values, table.argmax(1)
        tests = (
            abs(smooth.value - smooth.limit) <= smooth.bound + 1e-9,
            np.isclose(hard_attention(table, values), product - table.max(1)),
            abs(logs.value - logs.limit) <= logs.bound + 1e-9,
            table.max(1) + table.max(1)[pointers] >= tropical_product(table, table.max(1)).values - 1e-9,
        )
        for rows, test in zip(held.values(), tests):
            rows += test[choosing].tolist()
    return {name: exactly(rows) for name, rows in held.items()}


def hardness(bench: Bench, n: int) -> Figures:
    study = attention(
        bench.model,
        corpus=bench.holdout,
        betas=[np.inf],
        layers=False,
        hard_set=False,
        store="none",
        sample=n,
        chunk=64,
        seed=bench.seed,
        field=bench.field,
        progress=bench.progress,
    )
    return {"hard_agreement": study.sweep[0].by_route["all"].agreement}


def surface(bench: Bench, n: int) -> Figures:
    width = bench.model.spec.width
    found = geometry(
        bench.model,
        bench.holdout,
        store=bench.store,
        convention=bench.convention,
        sample=max(n, 3 * width // 2),
        per_route=32,
        polytope=False,
        seed=bench.seed,
        field=bench.field,
        progress=bench.progress,
    )
    figures = dict(found.correlations)
    if found.low_rank:
        fit = min(found.low_rank, key=lambda fit: abs(fit.rank - width / 8))
        figures |= {
            "kl_over_svd": fit.kl_over_svd,
            "kl_data_aware": fit.data_aware.kl,
            "kl_svd_with_mean": fit.svd_with_mean.kl,
        }
    if {"composed", "retrieved"} <= found.walls.keys():
        over, under = (found.walls[route].ranks[0] for route in ("composed", "retrieved"))
        figures["rank_by_route"] = Estimate(
            over.upper / under.upper, over.lower / under.upper, over.upper / under.lower, over.rows
        )
    return figures


def cut_paths(bench: Bench, n: int) -> Figures:
    found, windows, figures = [], bench.windows(n, PATH_TOKENS), {}
    with progress_bar("Cutting paths", len(windows), "windows", bench.progress) as bar:
        for seed, ids in enumerate(windows):
            found.append(
                paths(bench.model, ids, top=1, validate=True, random_paths=RANDOM_PATHS, seed=seed, progress=False)
            )
            bar.update()
    for search in ("max_plus", "beam"):
        best = [path for one in found for path in getattr(one, search)]
        cuts = [path.validation for path in best if path.validation and path.validation.distinct]
        figures[f"{search}_outdoes"] = _mean(
            [np.mean(np.sign(cut.drop - np.array(cut.random_drops)) + 1) / 2 for cut in cuts]
        )
        if shares := [path.share for path in best if path.share is not None]:
            figures[f"{search}_share"] = Estimate(float(np.median(shares)), None, None, len(shares))
    return figures


def chains(bench: Bench, n: int) -> Figures:
    if not bench.model.tokenizer.definition or bench.model.spec.context < CHAIN_CONTEXT:
        return {}
    figures = {}
    for prefix, written_out in (("", False), ("written_", True)):
        found = follow_chains(bench.model, HOPS, written_out, n, bench.seed)
        figures[f"{prefix}chain_accuracy"] = Bootstrap(np.arange(n)).share(found.correct)
        if found.above_chance:
            figures[f"{prefix}links_over_random"] = _mean(found.best - found.random, -1.0)
    return figures


STUDIES: dict[str, Callable[[Bench, int], Figures]] = {
    "prompts": prompts,
    "verify": agreement,
    "scores": scores,
    "attention": hardness,
    "geometry": surface,
    "paths": cut_paths,
    "chains": chains,
}
