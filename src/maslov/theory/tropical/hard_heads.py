"""A large set of heads that can go hard together: chosen on half of the passages, and scored on the others."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from maslov.core.intervals import Bootstrap, Estimate
from maslov.interventions.trials import run_trials
from maslov.model.model import Model
from maslov.text.batch import Batch
from maslov.theory.tropical.sharpened_attention import sharpen

LEAST_DECISIONS = 100  # in each half; with fewer, a few tokens decide whether 95% are kept


@dataclass(frozen=True)
class Fidelity:
    agreement: Estimate
    kl: Estimate


@dataclass(frozen=True)
class HardSet:
    heads: list[str]  # least harmful first
    among: int
    target: float
    fitted_agreement: float  # on the passages that chose them
    held_out: Fidelity
    random: list[Fidelity]  # sets of the same size, on the held-out passages


def head_order(layer_kl: np.ndarray, write_changes: np.ndarray) -> np.ndarray:
    """Trying each head alone takes a pass a head. Instead each layer's measured KL, [layers], is shared
    among its heads by how much going hard changes their writes, [layers, heads]."""
    shares = write_changes / write_changes.sum(1, keepdims=True).clip(min=1e-300)
    return np.argsort(layer_kl[:, None] * shares, axis=None, kind="stable")


def hard_set(
    model: Model,
    fitting: Sequence[Batch],
    held_out: Sequence[Batch],
    order: np.ndarray,
    target: float,
    random_sets: int,
    seed: int,
    progress: bool,
) -> HardSet:
    """Bisects for a prefix of `order` that keeps `target` of the tokens, where one more head would not."""
    size, too_many, fitted = 0, len(order) + 1, 1.0
    while too_many - size > 1:
        sizes = sorted({size + max(1, (too_many - size) * third // 3) for third in (1, 2)})  # two share a plain pass
        tried = [sharpen(model.backend, np.inf, model.sources.numbered(order[:count])) for count in sizes]
        tokens = run_trials(model, fitting, tried, f"Trying {sizes[0]} hard heads or more", progress).tokens
        for count, agreement in zip(sizes, (tokens[1:] == tokens[0]).mean(1).tolist()):
            if agreement < target:
                too_many = count
                break
            size, fitted = count, agreement
    rng = np.random.default_rng(seed)
    sets = [order[:size], *(rng.choice(order, size, replace=False) for _ in range(random_sets))] if size else []
    found = run_trials(
        model,
        held_out,
        [sharpen(model.backend, np.inf, model.sources.numbered(heads)) for heads in sets],
        "Scoring them",
        progress,
    )
    bootstrap = Bootstrap(np.concatenate([batch.columns["passage"] for batch in held_out]))
    own, *random = (
        Fidelity(bootstrap.share(found.tokens[row] == found.tokens[0]), bootstrap.mean(found.kl[row], least=0.0))
        for row in range(bool(sets), len(sets) + 1)
    )
    names = model.sources.names(order[:size])
    return HardSet(names, len(order), target, fitted, own, random)
