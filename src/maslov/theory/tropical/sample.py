"""What the geometry needs of each decision in a sample.

Every decision's final residual is kept. The blocks' writes are far larger, so they are kept for only a random few of
each route: each decision draws a lot, and the lowest lots so far are held as the batches go by.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np

from maslov.core.backend import Array
from maslov.model.model import Model
from maslov.model.norm import FrozenNorm
from maslov.model.recorder import record
from maslov.readout.columns import Columns, concatenate_columns
from maslov.readout.reader import Reader
from maslov.retrieval.routes import Caps, Proposals
from maslov.retrieval.store import Store
from maslov.text.batch import Batch

ONLY_ROUTE = "all"  # of every decision, where there is no store
MEASURED_COLUMNS = ("token_id", "pr", "facet_distance")


@dataclass(frozen=True, eq=False)
class DrawnDecision:
    """One of the few decisions whose writes are kept."""

    number: int  # among the sample's decisions
    writes: np.ndarray  # [blocks, width], after the final norm, whose bias is one more row if it has one


@dataclass(frozen=True, eq=False)
class GeometrySample:
    finals: np.ndarray  # [decisions, width], after the final norm
    columns: Columns  # each [decisions]: MEASURED_COLUMNS, passage and route
    contexts: list[np.ndarray]  # for each decision, the tokens that it saw
    drawn: dict[str, list[DrawnDecision]]  # for each route that any decision took, lowest lot first

    def __len__(self) -> int:
        return len(self.finals)


@dataclass(frozen=True, eq=False)
class Reading:
    """What is taken from one recording. The recording's activations, which are most of its size, can then be freed."""

    columns: Columns  # each [decisions]
    finals: np.ndarray  # [decisions, width]
    writes: list[Array]  # for each block: [decisions, width], still on the device
    final_norm: FrozenNorm

    def normalised_writes(self, row: int) -> np.ndarray:
        """One decision's `DrawnDecision.writes`."""
        get = self.final_norm.norm.backend.get
        final_norm = self.final_norm.at(row).on_host()
        writes = final_norm.apply(np.array([get(write[row]) for write in self.writes]))
        bias = final_norm.norm.bias
        return writes if bias is None else np.vstack([writes, bias])


class Lottery:
    """Holds, for each route, the `per_route` decisions with the lowest lots among those entered so far."""

    def __init__(self, decision_count: int, per_route: int, seed: int) -> None:
        self._lots = np.random.default_rng(seed).random(decision_count)  # [decisions]
        self._per_route = per_route
        self._entered = 0
        self.drawn: dict[str, list[DrawnDecision]] = defaultdict(list)

    def enter(self, reading: Reading) -> None:
        """Readings must come in the order of their decisions."""
        routes = reading.columns["route"]
        first = self._entered
        for route in np.unique(routes).tolist():
            held = {decision.number: decision for decision in self.drawn[route]}
            newcomers = (first + np.flatnonzero(routes == route)).tolist()
            by_lot = sorted([*held, *newcomers], key=lambda number: self._lots[number])
            winners = by_lot[: self._per_route]
            for number in winners:
                if number not in held:
                    held[number] = DrawnDecision(number, reading.normalised_writes(number - first))
            self.drawn[route] = [held[number] for number in winners]
        self._entered += len(routes)


def read_sample(
    model: Model,
    reader: Reader,
    batches: Sequence[Batch],
    store: Store | None,
    caps: Caps,
    per_route: int,
    seed: int,
    advance: Callable[[int], object],
) -> GeometrySample:
    """Run the model on the batches. `advance` is told each time how many more decisions are done."""
    decision_count = sum(len(batch.contexts) for batch in batches)
    lottery = Lottery(decision_count, per_route, seed)
    read_batch = partial(_read_batch, model, reader, store, caps)

    columns = []
    finals = []
    with model.backend.computing():
        for reading in chain.from_iterable(model.backend.map(read_batch, batches)):
            lottery.enter(reading)
            columns.append(reading.columns)
            finals.append(reading.finals)
            advance(len(reading.finals))
    return GeometrySample(
        finals=np.concatenate(finals),
        columns=concatenate_columns(columns),
        contexts=_contexts(batches),
        drawn=dict(lottery.drawn),
    )


def _read_batch(model: Model, reader: Reader, store: Store | None, caps: Caps, batch: Batch) -> list[Reading]:
    readings = []
    for recording in record(model, batch.contexts):
        measured = reader.read(recording).columns
        columns = {name: measured[name] for name in MEASURED_COLUMNS}
        columns["passage"] = batch.columns["passage"][recording.decisions]
        if store is None:
            columns["route"] = np.full(len(recording), ONLY_ROUTE)
        else:
            proposals = Proposals(store, batch.contexts.only(recording.decisions), caps)
            columns["route"] = proposals.route(columns["token_id"])["route"]
        reading = Reading(
            columns=columns,
            finals=model.backend.get(recording.final),
            writes=recording.writes,
            final_norm=recording.final_norm,
        )
        readings.append(reading)
    return readings


def _contexts(batches: Sequence[Batch]) -> list[np.ndarray]:
    """For each decision, a view of the tokens up to its own."""
    contexts = []
    for batch in batches:
        for row, column in zip(batch.contexts.rows, batch.contexts.columns):
            contexts.append(batch.contexts.tokens[row, : column + 1])
    return contexts
