"""The columns that a survey's probes add: flips, repair and write quantisation."""

from collections.abc import Callable, Iterable

import numpy as np

from maslov.core.backend import Array, row_slices
from maslov.interventions import scope_all
from maslov.interventions.experiments import Experiments, every, source_name, sources_of
from maslov.interventions.rounding import rounded
from maslov.model.kernel import Kernel
from maslov.readout.columns import DEPTHS
from maslov.readout.reader import Columns
from maslov.text.contexts import Contexts

Runner = Callable[[Experiments], Iterable[tuple[np.ndarray, Array]]]  # one of the scopes, on a batch of decisions


def greedy(kernel: Kernel, residuals: Array, rows_at_once: int) -> np.ndarray:
    final, _ = kernel.normalise(kernel.weights.norm, residuals)
    parts = [kernel.unembed(final[rows]).argmax(1) for rows in row_slices(len(final), rows_at_once)]
    return kernel.backend.get(kernel.backend.xp.concatenate(parts))


class Ablator:
    def __init__(self, kernel: Kernel, run: Runner, circuits: np.ndarray, rows_at_once: int) -> None:
        """`circuits` is [decisions, k], the top ones."""
        self._kernel, self._run, self._rows_at_once = kernel, run, rows_at_once
        self._top = sources_of(kernel.spec, circuits)  # [decisions, k, 2]

    def flips(self, measured: Columns, pivotalities: np.ndarray) -> Columns:
        count, available = pivotalities.shape
        slots = np.minimum(np.arange(max(DEPTHS)), np.minimum(DEPTHS, available)[:, None] - 1)  # [depths, most]
        sources = self._top[:, slots].reshape(count * len(DEPTHS), -1, 2)
        tokens = self._tokens(Experiments(np.repeat(np.arange(count), len(DEPTHS)), sources)).reshape(count, -1)
        columns = {f"flip_{k}": after != measured["token_id"] for k, after in zip(DEPTHS, tokens.T)}
        columns |= {f"pivotality_{k}": pivotalities[:, :k].sum(1) for k in DEPTHS}
        rescued = (columns["pivotality_1"] > measured["margin"]) & ~columns["flip_1"]
        return columns | {"ablated_token_id": tokens[:, 0], "rescued": rescued}

    def repair(self, measured: Columns, kinds: Iterable[str]) -> Columns:
        """Which later blocks or heads, ablated along with the top circuit, undo a rescue."""
        spec, rescued, columns = self._kernel.spec, measured["rescued"], {}
        names = np.fromiter((() if flag else None for flag in rescued), object)
        for kind in kinds:
            suspects = np.array(every(spec, kind))
            later = (suspects[:, 0] + 1) // 2 > (self._top[:, :1, 0] + 1) // 2  # [decisions, suspects]
            decisions, which = np.nonzero(later & rescued[:, None])
            tokens = self._tokens(Experiments(decisions, np.stack([self._top[decisions, 0], suspects[which]], 1)))
            undone = tokens != measured["token_id"][decisions]
            for decision, (block, unit) in zip(decisions[undone], suspects[which[undone]].tolist()):
                names[decision] += (source_name(spec, (block, unit)),)
            counts = np.bincount(decisions[undone], minlength=len(rescued))
            columns[f"undoing_{kind}s"] = np.ma.masked_array(counts, ~rescued)
        return columns | {"undoing_sources": names}

    def _tokens(self, experiments: Experiments) -> np.ndarray:
        if not len(experiments):
            return np.zeros(0, np.int64)
        return greedy(
            self._kernel, gathered(self._kernel, self._run(experiments), len(experiments)), self._rows_at_once
        )


def gathered(kernel: Kernel, batches: Iterable[tuple[np.ndarray, Array]], count: int) -> Array:
    """A scope's batches, as residuals [experiments, width] in the experiments' order."""
    residuals = kernel.backend.empty(count, kernel.spec.width)
    for rows, part in batches:
        residuals[kernel.backend.put(rows)] = part
    return residuals


def quant_flip_rate(kernel: Kernel, contexts: Contexts, tokens: np.ndarray, bits: int, rows_at_once: int) -> np.ndarray:
    """The edit is the same for every decision of a text, so one pass for each block serves them all."""
    backend, flips = kernel.backend, np.zeros(len(tokens))
    waiting: list[Array] = []  # several blocks' residuals share one product with the vocabulary
    blocks = 1 + 2 * kernel.spec.layers
    for stage in scope_all.walk(kernel, contexts):
        for edited in stage.blocks:
            residual = stage.before
            for block, write in zip(stage.blocks, stage.writes):
                residual = residual + (rounded(backend, write, bits) if block == edited else write)
            waiting.append(scope_all.finish(kernel, stage, residual, contexts.rows, contexts.columns))
            if len(waiting) * len(tokens) >= rows_at_once or edited == blocks - 1:
                after = greedy(kernel, backend.xp.concatenate(waiting), rows_at_once)
                flips += (after.reshape(-1, len(tokens)) != tokens).sum(0)
                waiting.clear()
    return flips / blocks
