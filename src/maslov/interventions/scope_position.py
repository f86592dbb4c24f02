"""Ablations at the deciding position alone. An experiment is one row, which reads the context's saved keys."""

from collections.abc import Iterator

import numpy as np

from maslov.core.backend import Array, Backend, row_slices
from maslov.interventions.experiments import Experiments, stages
from maslov.model.attention import Attention, KeyValueCache, Memory
from maslov.model.kernel import Kernel, State
from maslov.readout.recording import Recording
from maslov.text.contexts import Contexts

ROWS_A_POSITION = 4  # a row keeps no activations, so a batch holds more of them than of recorded positions


class _SavedKeys(Memory):
    """For a pass of shape [1, rows]: row i stands in for position columns[i] of text texts[i].

    Attention wants the same positions in every text, so each position gets as many slots as any text needs there.
    """

    def __init__(self, backend: Backend, cache: KeyValueCache, texts: np.ndarray, columns: np.ndarray) -> None:
        self._cache, self._texts = cache, slice(int(texts.min()), int(texts.max()) + 1)
        self.length = cache.length
        places = texts * (columns.max() + 1) + columns
        order = np.argsort(places, kind="stable")
        rank = np.empty_like(order)
        rank[order] = np.arange(len(order)) - np.searchsorted(places[order], places[order])
        needed = np.zeros(columns.max() + 1, np.int64)
        np.maximum.at(needed, columns, rank + 1)
        self._positions = np.repeat(np.arange(len(needed)), needed)  # [slots]
        places_of_rows = (texts - self._texts.start, (np.cumsum(needed) - needed)[columns] + rank)
        rows_of_slots = np.zeros((self._texts.stop - self._texts.start, len(self._positions)), np.int64)
        rows_of_slots[places_of_rows] = np.arange(len(texts))  # a spare slot runs row 0, and is thrown away
        self._rows, self._places = backend.put(rows_of_slots), tuple(map(backend.put, places_of_rows))

    def attend(self, attention: Attention, queries: Array, keys: Array, values: Array, positions: np.ndarray) -> Array:
        queries, keys, values = (part[0].swapaxes(0, 1)[self._rows].swapaxes(1, 2) for part in (queries, keys, values))
        saved = (part[attention.layer, self._texts] for part in (self._cache.keys, self._cache.values))
        return attention(queries, next(saved), next(saved), self._positions, (keys, values))[self._places][None]


def run(
    kernel: Kernel, contexts: Contexts, recording: Recording, experiments: Experiments, positions: int
) -> Iterator[tuple[np.ndarray, Array]]:
    """Batches of experiments' numbers and last residuals [rows, width]. The recording is of `contexts`, with keys."""
    by_decision = np.argsort(experiments.decisions, kind="stable")
    batches = -(-len(experiments) // (ROWS_A_POSITION * positions))
    for part in row_slices(len(experiments), -(-len(experiments) // max(1, batches))):
        rows = by_decision[part]
        rows = rows[np.argsort(experiments[rows].first_blocks(), kind="stable")]
        yield rows, _staircase(kernel, contexts, recording, experiments[rows])


def _staircase(kernel: Kernel, contexts: Contexts, recording: Recording, experiments: Experiments) -> Array:
    """One pass, which each experiment joins at its first edited block. They come in that order."""
    backend, firsts = kernel.backend, experiments.first_blocks()
    assert recording.cache is not None
    residuals = backend.empty(len(experiments), kernel.spec.width)
    unedited = recording.writes[0] * 0  # [decisions, width], before the stage
    for stage in stages(kernel.spec):
        running, joined = np.searchsorted(firsts, [stage.start, stage.stop]).tolist()
        if running:
            active = experiments[:running]
            texts, columns = contexts.rows[active.decisions], contexts.columns[active.decisions]
            memory = _SavedKeys(backend, recording.cache, texts, columns) if stage.start % 2 else Memory()
            state = State(residuals[None, :running], columns, stage.start - 1, memory=memory)
            residuals[:running] = kernel.advance(state, stage.stop - 1, active.tap(kernel)).residual[0]
        if joined > running:
            joining = experiments[running:joined]
            residuals[running:joined] = unedited[backend.put(joining.decisions)]
            for block in stage:
                residuals[running:joined] += rewritten(kernel, recording, joining, block)
        for block in stage:
            unedited += recording.writes[block]
    return residuals


def rewritten(
    kernel: Kernel, recording: Recording, experiments: Experiments, block: int, static: bool = False
) -> Array:
    """What `block` writes at the deciding position when only its own circuits change: [experiments, width]."""
    writes = recording.writes[block]
    activations = recording.activations[block - 1] if block else writes
    scales = recording.write_scales[block - 1][:, None] if static and block and recording.write_scales else None
    whole = experiments.rewritten(kernel, block, activations[:, None], writes[:, None], experiments.decisions, scales)
    return whole[:, 0]
