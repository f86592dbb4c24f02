"""The client's side of a survey on a Dask cluster. The workers' side is in `worker.py`.

Token ids go out and columns come back. The client reads the text, routes and writes, so workers
need the model and nothing else, and one that dies costs only the batches that it held.
"""

from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from maslov.core.cluster import PendingTask, ThreadCounter, connected
from maslov.core.threads import in_order
from maslov.model.model import Model
from maslov.readout.columns import Columns
from maslov.surveys import worker
from maslov.surveys.arguments import Cluster
from maslov.surveys.measuring_loop import MeasureBatches
from maslov.surveys.worker import Job, WorkerModel
from maslov.text.contexts import Contexts


@dataclass(frozen=True)
class Measuring:
    """Call it to measure batches."""

    measure: MeasureBatches
    batch_bytes: int  # the memory that a batch may take, on the device that has least

    def __call__(self, batches: Iterable[Contexts]) -> Generator[Columns, None, None]:
        return self.measure(batches)


def computing_device(model: Model, cluster: Cluster) -> str:
    if cluster.is_distributed and cluster.worker_device:
        return cluster.worker_device
    return model.device


@contextmanager
def measuring(model: Model, job: Job, cluster: Cluster, *other_models: Model) -> Iterator[Measuring]:
    """Yields what measures batches: on the cluster, which is started or joined, or else in this process."""
    if not cluster.is_distributed:
        yield Measuring(measuring_here(model, job, *other_models), model.backend.batch_bytes())
        return

    device = computing_device(model, cluster)
    worker_model = WorkerModel.of(model, device)
    job = replace(job, other_models=tuple(WorkerModel.of(other, device) for other in other_models))
    with connected(cluster.workers, cluster.scheduler) as client:
        batch_bytes = min(_load_on_every_worker(client, worker_model, job))

        def submit(contexts: Contexts) -> PendingTask:
            return PendingTask(client, worker.measure, worker_model, job, contexts)

        def measure(batches: Iterable[Contexts]) -> Generator[Columns, None, None]:
            return in_order(submit, batches, ThreadCounter(client).batches_to_keep_busy)

        yield Measuring(measure, batch_bytes)


def measuring_here(model: Model, job: Job, *other_models: Model) -> MeasureBatches:
    """A model whose weights are stored takes one batch at a time, and then all the models do."""
    slowest = next((one for one in other_models if one.weights == "stored"), model)
    return partial(slowest.backend.map, job.measurer(model, *other_models, *job.settings))


def _load_on_every_worker(client: Any, worker_model: WorkerModel, job: Job) -> list[int]:
    """Gives the memory that each has for a batch."""
    tasks = []
    for address in client.nthreads():
        task = PendingTask(
            client,
            worker.prepare,
            worker_model,
            job,
            workers=[address],
            allow_other_workers=True,  # or the task would wait for ever on a worker that has left
        )
        tasks.append(task)
    return [task.result() for task in tasks]
