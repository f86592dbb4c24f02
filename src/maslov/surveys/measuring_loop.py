"""The main loop of every job that has shards: batches go out to be measured, and come back a shard at a time."""

from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import closing
from itertools import chain, tee
from typing import Any, Protocol, TypeVar

from maslov.readout.columns import Columns
from maslov.text.contexts import Contexts

# Measures each batch, here or on a cluster. It may read ahead, and it answers in order.
MeasureBatches = Callable[[Iterable[Contexts]], Generator[Columns, None, None]]


class HasContexts(Protocol):
    @property
    def contexts(self) -> Contexts: ...


AnyBatch = TypeVar("AnyBatch", bound=HasContexts)


def measured_shards(
    sizes: Mapping[int, int], batches_of: Callable[[int], Iterable[AnyBatch]], measure: MeasureBatches, bar: Any
) -> Generator[tuple[int, list[tuple[AnyBatch, Columns]]], None, None]:
    """Each shard, with its batches and their columns. `sizes` says how many decisions each shard has."""
    # `measure` reads ahead, across shards, so that no core waits. `tee` holds each batch until its answer comes.
    to_send, awaited = tee(chain.from_iterable(map(batches_of, sizes)))
    with closing(measure(batch.contexts for batch in to_send)) as answers:
        for shard, decisions_left in sizes.items():
            answered = []
            while decisions_left:
                columns = next(answers)
                batch = next(awaited)
                answered.append((batch, columns))
                decisions_left -= len(batch.contexts)
                bar.update(len(batch.contexts))
            yield shard, answered
