"""Options that always come together. A command takes the whole group as one parameter."""

import inspect
from collections.abc import Callable, Collection
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import maslov
from maslov.cli import options

if TYPE_CHECKING:
    from maslov.surveys.arguments import Sampling

CommandFunction = Callable[..., None]
Decorator = Callable[[CommandFunction], CommandFunction]


def with_options(name: str, make_group: Callable[..., object], unused: Collection[str] = ()) -> Decorator:
    """Decorates a command. In the place of its parameter `name`, Typer sees the parameters of `make_group`.

    The help leaves out the `unused` ones. They are accepted, so that a script can give all commands the same options.
    """
    members = dict(inspect.signature(make_group).parameters)
    for member in unused:
        members[member] = members[member].replace(annotation=Annotated[str | None, Option(hidden=True)], default=None)

    def decorate(command: CommandFunction) -> CommandFunction:
        @wraps(command)
        def run(**arguments: Any) -> None:
            given = {member: arguments.pop(member) for member in members}
            used = {member: value for member, value in given.items() if member not in unused}
            arguments[name] = make_group(**used)
            command(**arguments)

        parameters: list[inspect.Parameter] = []
        for parameter in inspect.signature(command).parameters.values():
            parameters += members.values() if parameter.name == name else [parameter]
        keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
        run.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def _sampling(
    chunk: options.Chunk = None,
    window: options.Window = None,
    stride: options.Stride = 1,
    limit: options.Limit = None,
    sample: options.OptionalSample = None,
    passages: options.Passages = None,
    seed: options.SampleSeed = 0,
    replies: options.Replies = False,
) -> "Sampling":
    return maslov.Sampling(
        chunk=chunk,
        window=window,
        stride=stride,
        limit=limit,
        sample=sample,
        seed=seed,
        replies=replies,
        passages=passages,
    )


with_sampling_options = with_options("sampling", _sampling)
