"""Sensitivity: how far the model's predictions move when one block alone is rounded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from maslov.interventions.rounding import round_weights
from maslov.interventions.trials import run_trials
from maslov.model.model import Model
from maslov.model.source import Source
from maslov.quantization.allocation import Widths, predicted_costs
from maslov.text.batch import Batch


@dataclass(frozen=True)
class Rounding:
    """One block at one width."""

    block: Source
    bits: int


class Sensitivity:
    """Each block's KL from the unrounded model, at the widths that have been measured so far."""

    def __init__(self, model: Model, batches: Sequence[Batch], first_width: int, progress: bool) -> None:
        """Measure every block at `first_width`."""
        self._model = model
        self._batches = batches
        self._first_width = first_width
        self._progress = progress
        # For each block and width, [decisions].
        self._kl: dict[Source, dict[int, np.ndarray]] = {block: {} for block in model.sources.sublayers}

        every_block = [Rounding(block, first_width) for block in model.sources.sublayers]
        self.plain_tokens = self.measure(every_block, "Rounding each block")  # [decisions]

    def measure(self, roundings: Sequence[Rounding], label: str) -> np.ndarray:
        """Try each rounding alone, and keep its KL. Returns the unrounded model's tokens, [decisions]."""
        edits = [round_weights(self._model, {rounding.block: rounding.bits}) for rounding in roundings]
        trials = run_trials(self._model, self._batches, edits, label, self._progress)
        for rounding, kl in zip(roundings, trials.kl[1:]):
            self._kl[rounding.block][rounding.bits] = kl
        return trials.tokens[0]

    def costs(self, decision_weights: np.ndarray | None) -> np.ndarray:
        """The predicted mean KL, [blocks, widths]. `decision_weights` is [decisions], or None if all count alike."""
        means = []
        for by_width in self._kl.values():
            means.append({bits: float(np.average(kl, weights=decision_weights)) for bits, kl in by_width.items()})
        return predicted_costs(means)

    def unmeasured_risks(self, plans: Sequence[Widths]) -> list[Rounding]:
        """The roundings that these plans choose below the first width, on a prediction alone.

        The prediction holds for small errors, and at fewer bits an error may stop being small.
        """
        risks = []
        for block, chosen in zip(self._kl, zip(*plans)):
            for bits in sorted(set(chosen)):
                if bits < self._first_width and bits not in self._kl[block]:
                    risks.append(Rounding(block, bits))
        return risks

    def mean_kl(self, block: Source, groups: Mapping[str, np.ndarray]) -> dict[int, dict[str, float | None]]:
        """For each width measured, a block's mean KL in each group. A group is a mask, [decisions]."""
        means = {}
        for bits, kl in sorted(self._kl[block].items()):
            means[bits] = {name: _mean_or_none(kl[mask]) for name, mask in groups.items()}
        return means


def _mean_or_none(values: np.ndarray) -> float | None:
    return float(values.mean()) if len(values) else None
