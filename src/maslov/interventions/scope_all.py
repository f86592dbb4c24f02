"""Edits at every position. The unedited pass is walked once, and each experiment branches off where it starts."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from maslov.core.backend import Array
from maslov.interventions.experiments import Experiments, stages
from maslov.model.kernel import Kernel, State
from maslov.model.taps import CIRCUIT_SITES, WRITE_SITES, SiteTap
from maslov.text.contexts import Contexts

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]


@dataclass(frozen=True, eq=False)
class Stage:
    """Arrays are [texts, positions, ...]. Where every decision is last, the last layer keeps that position alone."""

    blocks: range
    before: Array  # the residual
    activations: list[Array]  # for each block
    writes: list[Array]
    positions: np.ndarray


def walk(kernel: Kernel, contexts: Contexts) -> Iterator[Stage]:
    last_only = bool((contexts.columns == contexts.tokens.shape[1] - 1).all())
    state = kernel.embed(contexts.tokens)
    yield Stage(range(1), state.residual * 0, [state.residual], [state.residual], state.positions)
    seen: list[Array] = []
    tap = SiteTap((*CIRCUIT_SITES, *WRITE_SITES), lambda site, layer, value: seen.append(value))
    for blocks in stages(kernel.spec)[1:]:
        seen.clear()
        before, state = state.residual, kernel.advance(state, blocks.stop - 1, tap, last_only)
        yield Stage(blocks, before[:, -len(state.positions) :], seen[::2], seen[1::2], state.positions)


def finish(
    kernel: Kernel, stage: Stage, residual: Array, rows: np.ndarray, columns: np.ndarray, tap: SiteTap | None = None
) -> Array:
    """Go on from an edited `residual` after `stage`, to the last residuals at these places: [places, width]."""
    positions = stage.positions[: residual.shape[1]]
    from_end = columns - positions[-1] - 1
    state = State(residual, positions, stage.blocks.stop - 1)
    state = kernel.advance(state, tap=tap, last_only=bool((from_end == -1).all()))
    return state.residual[kernel.backend.put(rows), kernel.backend.put(from_end)]


def run(
    kernel: Kernel, contexts: Contexts, experiments: Experiments, positions: int, mapper: Mapper = map
) -> Iterable[tuple[np.ndarray, Array]]:
    """Batches of experiments' numbers and last residuals [rows, width]. A batch has about `positions` tokens."""
    used, which = np.unique(experiments.decisions, return_inverse=True)
    contexts = contexts.select(used)
    texts, columns, firsts = contexts.rows[which], contexts.columns[which], experiments.first_blocks()

    def branches() -> Iterator[tuple[Stage, np.ndarray]]:
        for stage in walk(kernel, contexts):
            starting = np.flatnonzero((firsts >= stage.blocks.start) & (firsts < stage.blocks.stop))
            starting = starting[np.argsort(-columns[starting], kind="stable")]  # like lengths together
            while len(starting):
                count = max(1, positions // (columns[starting[0]] + 1 - stage.positions[0]))
                yield stage, starting[:count]
                starting = starting[count:]
            if stage.blocks.stop > firsts.max():
                return

    def branch(job: tuple[Stage, np.ndarray]) -> tuple[np.ndarray, Array]:
        stage, rows = job
        some, needed = experiments[rows], slice(int(columns[rows].max()) + 1)
        residual = stage.before[kernel.backend.put(texts[rows]), needed]
        for block, activations, writes in zip(stage.blocks, stage.activations, stage.writes):
            residual += some.rewritten(kernel, block, activations[:, needed], writes[:, needed], texts[rows])
        return rows, finish(kernel, stage, residual, np.arange(len(rows)), columns[rows], some.tap(kernel))

    return mapper(branch, branches())
