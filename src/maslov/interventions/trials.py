"""Altered models against the model itself, at every decision. Each branches from the plain pass where it starts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from maslov.core.backend import Array, is_accelerator, row_slices
from maslov.core.progress import progress_bar
from maslov.model.attention import Memory
from maslov.model.kernel import Kernel, State, require_finite
from maslov.model.model import Model
from maslov.retrieval.routes import ROUTES, Caps, Proposals
from maslov.retrieval.store import Store
from maslov.text.batch import Batch

ROWS_AT_ONCE = 128
HELD_BYTES = 400 << 20  # of trials' final residuals, which share the plain model's logits


class Trial(Protocol):
    @property
    def first(self) -> int:
        """The first sublayer that differs."""

    def advance(self, kernel: Kernel, state: State) -> State:
        """By one sublayer."""


def trial_positions(model: Model) -> int:
    """Large, since weights are rounded anew for each batch so that only one block is held twice."""
    return 8192 if is_accelerator(model.device) else 2048


@dataclass(frozen=True, eq=False)
class Trials:
    """Row 0 of `tokens`, `kl` and `loss` is the plain model; then comes one for each trial."""

    tokens: np.ndarray  # [1 + trials, decisions], greedy
    kl: np.ndarray  # the same shape: KL(plain || trial), in nats
    loss: np.ndarray  # the same shape: -log p of the text's next token; NaN where there is none


def run_trials(
    model: Model,
    batches: Sequence[Batch],
    trials: Sequence[Trial],
    label: str,
    progress: bool,
    watch: Callable[[Batch], Memory] | None = None,
) -> Trials:
    """`watch` gives a memory that sees each batch's plain pass."""
    kernel, parts = model.kernel, []
    total = sum(len(batch.contexts) for batch in batches) * sum(2 * kernel.spec.layers - one.first for one in trials)
    with kernel.backend.computing(), progress_bar(label, total, "block passes", progress) as bar:
        for batch in batches:
            at_once = HELD_BYTES // (4 * kernel.spec.width * len(batch.contexts))
            groups = [
                _run(kernel, batch, trials[some], watch(batch) if watch and not some.start else Memory(), bar)
                for some in row_slices(max(1, len(trials)), at_once)
            ]
            parts.append(np.concatenate([groups[0], *(group[:, 1:] for group in groups[1:])], 1))
    tokens, kl, loss = np.concatenate(parts, 2)
    require_finite(kl)
    return Trials(tokens.astype(np.int64), kl.clip(min=0), loss)


def route_masks(store: Store | None, batches: Sequence[Batch], tokens: np.ndarray, caps: Caps) -> dict[str, np.ndarray]:
    if store is None:
        return {}
    parts = np.split(tokens, np.cumsum([len(batch.contexts) for batch in batches]))
    routes = np.concatenate(
        [Proposals(store, b.contexts, caps).route(part)["route"] for b, part in zip(batches, parts)]
    )
    return {route: routes == route for route in ROUTES}


def _run(kernel: Kernel, batch: Batch, trials: Sequence[Trial], watcher: Memory, bar: Any) -> np.ndarray:
    """Tokens, KL and loss: [3, 1 + trials, decisions]."""
    backend, contexts, steps = kernel.backend, batch.contexts, len(kernel.weights.blocks)
    places = (backend.put(contexts.rows), backend.put(contexts.columns))

    def branches() -> Iterator[tuple[int, State]]:
        state = kernel.embed(contexts.tokens)
        for step in range(steps):
            yield from ((number, state) for number, trial in enumerate(trials, 1) if trial.first == step)
            state = replace(kernel.advance(replace(state, memory=watcher), step + 1), memory=state.memory)
        yield 0, state

    def finish(job: tuple[int, State]) -> tuple[int, Array]:
        number, state = job
        while state.step < steps:
            state = trials[number - 1].advance(kernel, state)
            bar.update(len(contexts))
        return number, kernel.normalise(kernel.weights.norm, state.residual[places])[0]

    finals = dict(backend.map(finish, branches()))
    following = batch.columns["next_id"]

    def compare(rows: slice) -> np.ndarray:
        return _compare(kernel, [finals[number][rows] for number in sorted(finals)], np.ma.getdata(following)[rows])

    measures = np.concatenate(list(backend.map(compare, row_slices(len(contexts), ROWS_AT_ONCE))), 2)
    measures[2][:, np.ma.getmaskarray(following)] = np.nan
    return measures


def _compare(kernel: Kernel, finals: list[Array], following: np.ndarray) -> np.ndarray:
    backend, xp = kernel.backend, kernel.backend.xp
    rows, targets = backend.put(np.arange(len(following))), backend.put(following)
    measures = []
    for number, final in enumerate(finals):
        logits = kernel.unembed(final)
        tokens, logits = logits.argmax(1), kernel.capped(logits)
        logits -= logits[rows, tokens][:, None]
        log_partition = xp.log(xp.exp(logits).sum(1))
        if number == 0:
            own_logits, own_partition = backend.copy(logits), log_partition
            probs = xp.exp(logits - log_partition[:, None])
        loss = log_partition - logits[rows, targets]
        logits -= own_logits
        kl = log_partition - own_partition - backend.dots(probs, logits)
        measures.append([backend.get(measure).astype(np.float64) for measure in (tokens, kl, loss)])
    return np.array(measures).swapaxes(0, 1)
