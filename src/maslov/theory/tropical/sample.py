"""What the geometry needs of each decision in a sample."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from maslov.model.model import Model
from maslov.model.recorder import record
from maslov.model.recording import Recording
from maslov.readout.columns import Columns, concatenate_columns
from maslov.readout.reader import Reader
from maslov.retrieval.routes import Caps, Proposals
from maslov.retrieval.store import Store
from maslov.text.batch import Batch


@dataclass(frozen=True, eq=False)
class GeometrySample:
    finals: np.ndarray  # [decisions, width], after the final norm
    columns: Columns  # token_id, pr, facet_distance, passage and route, which without a store is "all"
    contexts: list[np.ndarray]
    blocks: dict[int, np.ndarray]  # for some decisions, in order of lot: the writes as the unembedding sees them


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
    """Each decision draws a lot. The writes are kept for the `per_route` lowest lots of each route."""
    get, lots = model.backend.get, np.random.default_rng(seed).random(sum(len(batch.contexts) for batch in batches))

    def read(batch: Batch) -> list[tuple[Columns, Recording]]:
        parts = []
        for recording in record(model, batch.contexts):
            measured, which = reader.read(recording).columns, recording.decisions
            columns = {name: measured[name] for name in ("token_id", "pr", "facet_distance")}
            columns |= {"final": get(recording.final), "passage": batch.columns["passage"][which]}
            columns["route"] = np.full(len(columns["pr"]), "all")
            if store:
                proposals = Proposals(store, batch.contexts.only(which), caps)
                columns["route"] = proposals.route(columns["token_id"])["route"]
            parts.append(
                (columns, replace(recording, sublayers=[replace(one, activations=None) for one in recording.sublayers]))
            )
        return parts

    every: list[Columns] = []
    kept: dict[str, dict[int, np.ndarray]] = {}
    done = 0
    with model.backend.computing():
        for columns, recording in (part for parts in model.backend.map(read, batches) for part in parts):
            for route in set(columns["route"].tolist()):
                held, new = kept.get(route, {}), (done + np.flatnonzero(columns["route"] == route)).tolist()
                lowest = sorted([*held, *new], key=lambda decision: lots[decision])[:per_route]
                kept[route] = {i: held[i] if i in held else _blocks(model, recording, i - done) for i in lowest}
            every.append(columns)
            done += len(columns["pr"])
            advance(len(columns["pr"]))
    columns = concatenate_columns(every)
    texts = (batch.contexts for batch in batches)
    contexts = [some.tokens[row, : column + 1] for some in texts for row, column in zip(some.rows, some.columns)]
    return GeometrySample(
        columns.pop("final"), columns, contexts, {i: w for held in kept.values() for i, w in held.items()}
    )


def _blocks(model: Model, recording: Recording, row: int) -> np.ndarray:
    """[blocks, width], with the final norm's bias if it has one."""
    final_norm = recording.final_norm.at(row).on_host()
    writes = final_norm.apply(np.array([model.backend.get(write[row]) for write in recording.writes]))
    return writes if final_norm.norm.bias is None else np.vstack([writes, final_norm.norm.bias])
