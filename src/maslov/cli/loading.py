"""The options that say how a model is loaded. A new keyword of `maslov.load` is added here, for every command."""

import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import maslov
from maslov.cli import options

if TYPE_CHECKING:
    from maslov.model.model import Model

CommandFunction = Callable[..., None]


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
        return precision_plan.apply(self.load(model))

    def keywords(self, *left_out: str) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name not in left_out}

    def on(self, device: str) -> "Loading":
        return replace(self, device=device)


DEFAULT_LOADING = Loading()


def with_loading_options(*unused: str) -> Callable[[CommandFunction], CommandFunction]:
    """Decorates a command. Typer sees each field of `Loading` in the place of the command's parameter `loading`.

    The help leaves out the `unused` ones. They are accepted, so that a script can give all commands the same options.
    """
    fields = dict(inspect.signature(Loading).parameters)
    for name in unused:
        fields[name] = fields[name].replace(annotation=Annotated[str | None, Option(hidden=True)], default=None)

    def decorate(command: CommandFunction) -> CommandFunction:
        @wraps(command)
        def run(**arguments: Any) -> None:
            given = {name: arguments.pop(name) for name in fields}
            loading = Loading(**{name: value for name, value in given.items() if name not in unused})
            command(loading=loading, **arguments)

        parameters: list[inspect.Parameter] = []
        for name, parameter in inspect.signature(command).parameters.items():
            parameters += fields.values() if name == "loading" else [parameter]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate
