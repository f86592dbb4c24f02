"""The options that say how a model is loaded. A new keyword of `maslov.load` is added here, for every command."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import maslov
from maslov.cli import options
from maslov.cli.option_groups import Decorator, with_options
from maslov.core.errors import kernel_needed_by

if TYPE_CHECKING:
    from maslov.model.model import Model
    from maslov.surveys.arguments import Cluster


@dataclass(frozen=True)
class Loading:
    """Each field is an option, and a keyword of `maslov.load`."""

    revision: options.Revision = None
    adapter: options.Adapter = None
    device: options.Device = "cpu"
    engine: options.Engine = "auto"
    weights: options.Weights = "auto"

    def load(self, model: str, plan: Path | None = None) -> "Model":
        if plan is None:
            return maslov.load(model, **self.keywords())
        precision_plan = maslov.PrecisionPlan.load(plan)  # before the slow loading of the model
        return precision_plan.apply(self.load_native(model, "a precision plan"))

    def load_native(self, model: str, job: str) -> "Model":
        """For a job that only the native engine can do."""
        with self.native_for(job) as native:
            return native.load(model)

    @contextmanager
    def native_for(self, job: str) -> Iterator["Loading"]:
        """These options with the native engine, which refuses a model by its config, before any weights are fetched."""
        with kernel_needed_by(job, self.engine):
            yield replace(self, engine="native")

    def keywords(self, *left_out: str) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name not in left_out}

    def beside(self, cluster: "Cluster") -> "Loading":
        """How this process loads the model. Where there are workers, only they need the device."""
        return replace(self, device="cpu") if cluster.is_distributed else self


DEFAULT_LOADING = Loading()


def with_loading_options(*unused: str) -> Decorator:
    """Decorates a command that has the parameter `loading`. Its help leaves out the `unused` options."""
    return with_options("loading", Loading, unused)
