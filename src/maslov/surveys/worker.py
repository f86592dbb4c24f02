"""What runs on a Dask worker: it loads the model once, and measures each batch that it is sent."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from maslov.checkpoints.load import load
from maslov.core.errors import InputError
from maslov.model.model import Model
from maslov.readout.columns import Columns
from maslov.text.contexts import Contexts

_loading = threading.Lock()  # a worker may have several threads, and only one should load the model

MeasureBatch = Callable[[Contexts], Columns]


@dataclass(frozen=True)
class Job:
    """What is measured. A worker makes its measurer as `measurer(model, *settings)`."""

    measurer: Callable[..., MeasureBatch]
    settings: tuple[Hashable, ...] = ()


@dataclass(frozen=True)
class WorkerModel:
    """Where a worker finds the client's model, and how it knows that it has the same one."""

    location: str  # a hub id or an absolute path
    revision: str | None
    fingerprint: str
    device: str
    load_options: tuple[tuple[str, Any], ...]  # further keywords of `load`, as pairs, which can be hashed

    @classmethod
    def of(cls, model: Model, device: str) -> "WorkerModel":
        provenance = model.provenance
        if provenance.location is None:
            raise InputError(
                "workers cannot reach a live model; save it, or write it with maslov.convert, and load that"
            )
        # A bundle records the commit of the checkpoint that it was made from, but has no revisions of its own.
        is_checkpoint = provenance.location == provenance.checkpoint
        revision = provenance.commit if is_checkpoint else None
        return cls(
            location=provenance.location,
            revision=revision,
            fingerprint=model.fingerprint,
            device=device,
            load_options=tuple(model.load_options.items()),
        )


def prepare(wanted: WorkerModel, job: Job) -> None:
    """Loads the model before the first batch, to show that this worker can."""
    _measurer(wanted, job)


def measure(wanted: WorkerModel, job: Job, contexts: Contexts) -> Columns:
    """Measures one batch. A worker that joined late loads the model here."""
    return _measurer(wanted, job)(contexts)


def _measurer(wanted: WorkerModel, job: Job) -> MeasureBatch:
    from distributed import get_worker

    try:
        with _loading:
            return _cached_measurer(wanted, job)
    except InputError as error:
        # The error's own remedy, after its last semicolon, was not written for a worker.
        before_remedy, _, _ = str(error).rpartition(";")
        cause = before_remedy or str(error)
        remedy = "every worker needs the same model under the same hub id or path, and the device"
        raise InputError(f"the worker {get_worker().address} cannot load the model: {cause}; {remedy}") from None


@lru_cache(maxsize=1)
def _cached_measurer(wanted: WorkerModel, job: Job) -> MeasureBatch:
    return job.measurer(_cached_model(wanted), *job.settings)


@lru_cache(maxsize=1)
def _cached_model(wanted: WorkerModel) -> Model:
    """The model has a cache of its own, so that it outlasts one job."""
    model = load(wanted.location, revision=wanted.revision, device=wanted.device, **dict(wanted.load_options))
    if model.fingerprint != wanted.fingerprint:
        raise InputError(f"its {wanted.location} has other weights than the client's")
    return model
