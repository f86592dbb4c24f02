"""Every source's effect, predicted from two or three forward passes and one backward pass.

    estimate = (stand-in - clean activations) . (the gap's gradient with respect to them), summed over positions
    direct   = the same at the last position, along the gap's direction under the frozen final norm

This is attribution patching. The estimate is right if the rest of the model answers the change in a linear way, and
part_way.py says at which run the gradient is taken. The direct part is no prediction, but a plain sum.
"""

from dataclasses import dataclass

import numpy as np

from maslov.core.backend import Array
from maslov.patching.batches import Batch
from maslov.patching.part_way import clean_run_and_gradients, last_residual
from maslov.patching.splits import SourceSplit
from maslov.patching.stand_ins import StandIns


@dataclass(frozen=True, eq=False)
class BatchEstimates:
    batch: Batch
    clean_gaps: np.ndarray  # [texts]
    corrupt_gaps: np.ndarray | None  # [texts]
    by_position: np.ndarray  # [texts, positions from the batch's start, sources]; 0 in the padding
    direct: np.ndarray  # [texts, sources]


def estimate_batch(split: SourceSplit, stand_ins: StandIns, batch: Batch) -> BatchEstimates:
    engine = split.model.forward
    backend = engine.backend
    replacements, corrupt = stand_ins.of(batch)
    clean, gradients = clean_run_and_gradients(split, batch, corrupt)

    _, frozen_norm = engine.final_norm.normalise_and_freeze(last_residual(batch, clean.seen))
    direct_directions = frozen_norm.pull_back(batch.directions)  # [texts, width]

    def dots(a: Array, b: Array) -> np.ndarray:
        return backend.get(backend.xp.einsum("...i,...i->...", a, b))  # quick even where a source is one number

    by_position = []
    direct = []
    for block in split.blocks:
        change = replacements.pop(block) - split.activations(clean.seen, block)  # [texts, positions, sources, size]
        scales = split.scales(clean.seen, block)
        by_position.append(dots(change, split.pull_back(block, gradients[block][:, batch.start :], scales)))

        last_scales = None if scales is None else batch.at_decisions(scales)
        direct.append(dots(batch.at_decisions(change), split.pull_back(block, direct_directions, last_scales)))

    return BatchEstimates(
        batch=batch,
        clean_gaps=clean.gaps,
        corrupt_gaps=None if corrupt is None else corrupt.gaps,
        by_position=np.concatenate(by_position, axis=-1),
        direct=np.concatenate(direct, axis=-1),
    )


class Estimates:
    """Sums over the pairs, gathered a batch at a time. Only the gaps are kept for each pair."""

    def __init__(self, source_count: int, is_searched: np.ndarray, longest: int | None) -> None:
        """`is_searched` is [pairs]. With `longest`, the most tokens of any prompt, positions are kept apart too."""
        self._is_searched = is_searched
        self.clean_gaps = np.zeros(len(is_searched))
        self.corrupt_gaps: np.ndarray | None = None  # [pairs], unless means stand in
        self.total = np.zeros(source_count)
        self.searched = np.zeros(source_count)  # over the pairs that the search for a subgraph may use
        self.direct = np.zeros(source_count)
        self.by_position = np.zeros((longest or 0, source_count))  # the prompts are aligned at their ends

    def add(self, found: BatchEstimates) -> None:
        batch = found.batch
        self.clean_gaps[batch.numbers] = found.clean_gaps
        if found.corrupt_gaps is not None:
            if self.corrupt_gaps is None:
                self.corrupt_gaps = np.zeros_like(self.clean_gaps)
            self.corrupt_gaps[batch.numbers] = found.corrupt_gaps

        by_text = found.by_position.sum(axis=1, dtype=np.float64)  # [texts, sources]
        self.total += by_text.sum(axis=0)
        self.searched += by_text[self._is_searched[batch.numbers]].sum(axis=0)
        self.direct += found.direct.sum(axis=0, dtype=np.float64)
        if len(self.by_position):
            for of_text, column in zip(found.by_position, batch.columns):
                self.by_position[-column - 1 :] += of_text[: column + 1]
