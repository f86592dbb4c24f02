"""What runs on a Dask worker: it loads the model once, and measures each batch that it is sent."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from maslov.checkpoints.load import load
from maslov.core.cards import own_device
from maslov.core.errors import InputError
from maslov.interventions.rounding import rounded_model
from maslov.model.model import Model
from maslov.readout.columns import Columns
from maslov.text.contexts import Contexts

_loading = threading.Lock()  # a worker may have several threads, and only one should load the model

MeasureBatch = Callable[[Contexts], Columns]


@dataclass(frozen=True)
class WorkerModel:
    """Where a worker finds the client's model, and how it knows that it has the same one."""

    location: str  # a hub id or an absolute path
    revision: str | None
    fingerprint: str
    device: str
    load_options: tuple[tuple[str, Any], ...]  # further keywords of `load`, as pairs, which can be hashed
    widths: tuple[int, ...] | None = None  # of a precision plan, which is applied to what was loaded

    @classmethod
    def of(cls, model: Model, device: str) -> "WorkerModel":
        rounding = model.provenance.rounding
        provenance = model.provenance if rounding is None else rounding.original
        if provenance.location is None:
            raise InputError(
                "workers cannot reach a live model; save it, or write it with maslov.convert, and load that"
            )
        return cls(
            location=provenance.location,
            revision=provenance.revision,
            fingerprint=model.fingerprint,
            device=device,
            load_options=tuple((model.load_options | {"adapter": provenance.adapter}).items()),
            widths=None if rounding is None else rounding.widths,
        )

    def load(self) -> Model:
        device = own_device(self.device)
        model = load(self.location, revision=self.revision, device=device, **dict(self.load_options))
        if self.widths is not None:
            model = rounded_model(model, self.widths, model.name)
        if model.fingerprint != self.fingerprint:
            raise InputError(f"its {self.location} has other weights than the client's")
        return model


@dataclass(frozen=True)
class Job:
    """What is measured. A worker makes its measurer as `measurer(model, *other_models, *settings)`."""

    measurer: Callable[..., MeasureBatch]
    settings: tuple[Hashable, ...] = ()
    other_models: tuple[WorkerModel, ...] = ()


def prepare(wanted: WorkerModel, job: Job) -> int:
    """Loads the model before the first batch, to show that this worker can. It gives the memory left for a batch."""
    _measurer(wanted, job)
    return _cached_model(wanted).backend.batch_bytes()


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
    other_models = [other.load() for other in job.other_models]
    return job.measurer(_cached_model(wanted), *other_models, *job.settings)


@lru_cache(maxsize=1)
def _cached_model(wanted: WorkerModel) -> Model:
    """The model has a cache of its own, so that it outlasts one job."""
    return wanted.load()
