"""A large set of heads that can go hard together: chosen on half of the passages, and scored on the others."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from maslov.core.intervals import Bootstrap
from maslov.interventions.edit import Edit
from maslov.interventions.trials import run_trials
from maslov.model.model import Model
from maslov.surveys.samples import held_out
from maslov.text.batch import Batch
from maslov.theory.tropical.fidelity import Fidelity, estimate_fidelity
from maslov.theory.tropical.heads import HeadWatcher
from maslov.theory.tropical.sharpened_attention import sharpen

FEWEST_DECISIONS = 100  # in each half; with fewer, a few tokens decide whether 95% are kept
SMALLEST_CHANGE = 1e-300  # so that a layer which is already hard divides by no zero


@dataclass(frozen=True)
class HardSet:
    """Heads that can all use hard attention at once, while the model keeps most of its tokens.

    Attributes:
        heads: Their names, least harmful first.
        among: How many heads the model has.
        target: The share of its tokens that the model had to keep.
        fitted_agreement: The share that it kept, on the passages that chose the set.
        held_out: How well it follows the real model on the other passages.
        random: The same for random sets of as many heads.
    """

    heads: list[str]
    among: int
    target: float
    fitted_agreement: float
    held_out: Fidelity
    random: list[Fidelity]


class Halves:
    """A sample's passages, dealt in turn to the half that chooses a set and to the half that scores it."""

    def __init__(self, batches: Sequence[Batch]) -> None:
        self._batches = batches
        self.is_fitting = ~held_out(passages_of(batches), every=2)  # [decisions]
        batch_ends = np.cumsum([len(batch.contexts) for batch in batches])
        self.is_fitting_by_batch = np.split(self.is_fitting, batch_ends[:-1])

    @property
    def are_large_enough(self) -> bool:
        return min(self.is_fitting.sum(), (~self.is_fitting).sum()) >= FEWEST_DECISIONS

    def fitting(self) -> list[Batch]:
        pairs = zip(self._batches, self.is_fitting_by_batch)
        return [batch.select(is_fitting) for batch, is_fitting in pairs if is_fitting.any()]

    def scoring(self) -> list[Batch]:
        pairs = zip(self._batches, self.is_fitting_by_batch)
        return [batch.select(~is_fitting) for batch, is_fitting in pairs if not is_fitting.all()]


def passages_of(batches: Sequence[Batch]) -> np.ndarray:
    """The passage of each decision: [decisions]."""
    return np.concatenate([batch.columns["passage"] for batch in batches])


def heads_by_harm(halves: Halves, hard_layer_kl: np.ndarray, watchers: Sequence[HeadWatcher]) -> np.ndarray:
    """The numbers of all the heads, least harmful first, as judged on the fitting half: [heads].

    Trying each head alone would take a pass for each. Instead, the KL that was measured with one whole layer hard,
    [layers, decisions], is shared among that layer's heads by how much going hard changes their writes.
    """
    by_batch = [watcher.write_changes(chosen) for watcher, chosen in zip(watchers, halves.is_fitting_by_batch)]
    changes = np.sum(by_batch, 0)  # [layers, heads]
    shares = changes / changes.sum(1, keepdims=True).clip(min=SMALLEST_CHANGE)
    layer_harms = hard_layer_kl[:, halves.is_fitting].mean(1)  # [layers]
    harms = layer_harms[:, None] * shares  # [layers, heads], which is the order in which heads are numbered
    return np.argsort(harms, axis=None, kind="stable")


def find_hard_set(
    model: Model, halves: Halves, order: np.ndarray, target: float, random_sets: int, seed: int, progress: bool
) -> HardSet:
    """Take heads from the start of `order` while `target` of the tokens are kept, and score them against chance."""
    size, fitted_agreement = _longest_prefix(model, halves.fitting(), order, target, progress)
    chosen = order[:size]

    head_sets = []
    if size > 0:
        rng = np.random.default_rng(seed)
        head_sets.append(chosen)
        for _ in range(random_sets):
            head_sets.append(rng.choice(order, size, replace=False))
    plain, *hardened = _fidelities(model, halves.scoring(), head_sets, progress)

    return HardSet(
        heads=model.sources.names(chosen),
        among=len(order),
        target=target,
        fitted_agreement=fitted_agreement,
        held_out=hardened[0] if size > 0 else plain,
        random=hardened[1:],
    )


def _longest_prefix(
    model: Model, batches: Sequence[Batch], order: np.ndarray, target: float, progress: bool
) -> tuple[int, float]:
    """How many heads of `order` keep `target` of the tokens where one more would not, and the share that they keep."""
    size = 0
    agreement_at_size = 1.0
    too_many = len(order) + 1
    while too_many - size > 1:
        # Cutting the range in three beats bisection, since the two trials share one plain pass.
        span = too_many - size
        counts = sorted({size + max(1, span // 3), size + 2 * span // 3})
        edits = [_harden(model, order[:count]) for count in counts]
        tokens = run_trials(model, batches, edits, f"Trying {counts[0]} hard heads or more", progress).tokens
        agreements = (tokens[1:] == tokens[0]).mean(1)  # [counts]
        for count, agreement in zip(counts, agreements.tolist()):
            if agreement < target:
                too_many = count
                break
            size = count
            agreement_at_size = agreement
    return size, agreement_at_size


def _fidelities(model: Model, batches: Sequence[Batch], head_sets: list[np.ndarray], progress: bool) -> list[Fidelity]:
    """The plain model's, and then one with each set of heads hard."""
    edits = [_harden(model, heads) for heads in head_sets]
    trials = run_trials(model, batches, edits, "Scoring them", progress)
    bootstrap = Bootstrap(passages_of(batches))
    plain_tokens = trials.tokens[0]
    return [estimate_fidelity(bootstrap, tokens == plain_tokens, kl) for tokens, kl in zip(trials.tokens, trials.kl)]


def _harden(model: Model, head_numbers: np.ndarray) -> Edit:
    return sharpen(model.backend, math.inf, model.sources.numbered(head_numbers))
