"""Warnings of arguments that were given and had no effect. `idle_rules.py` says which those are.

A warning comes once the call has succeeded, so that a refusal stays one line.
"""

import inspect
import logging
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from maslov.core.errors import argument
from maslov.core.idle_rules import EVERYWHERE, RULES, Values

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

GROUPS = ("sampling", "probes", "cluster")  # arguments of `survey` whose fields are arguments in their own right
NAMED_ARGUMENT = re.compile(r"\{(?P<name>\w+)(:(?P<value>\w+))?\}")

log = logging.getLogger("maslov")

# What maslov passes to its own functions is not the user's doing.
_inside_a_call: ContextVar[bool] = ContextVar("inside_a_call", default=False)


@contextmanager
def users_call() -> Iterator[bool]:
    """Marks a command or a public function as running, and tells whether it is the one that the user called."""
    is_outermost = not _inside_a_call.get()
    token = _inside_a_call.set(True)
    try:
        yield is_outermost
    finally:
        _inside_a_call.reset(token)


def warn_of_idle(command: str, values: Values, given: Collection[str]) -> None:
    """Log a line for each of the command's rules that applies. `given` names the arguments that the user chose."""
    unmentioned = set(given)
    for rule in RULES.get(command, []) + EVERYWHERE:
        idle = [name for name in rule.names if name in unmentioned]
        if idle and rule.when(values):
            unmentioned -= set(idle)
            log.warning("%s no effect %s.", _subject(idle), NAMED_ARGUMENT.sub(_spelled, rule.why))


def _subject(names: list[str]) -> str:
    *others, last = [argument(name) for name in names]
    if not others:
        return f"{last} has"
    return f"{', '.join(others)} and {last} have"


def _spelled(match: re.Match[str]) -> str:
    value = match["value"]
    if value is not None and value.isdigit():
        return argument(match["name"], int(value))
    return argument(match["name"], value)


def warns_of_idle(command: str) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]:
    """Decorates a public function, to which the rules of that command then apply."""

    def decorate(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        @wraps(function)
        def call(*args: Parameters.args, **keywords: Parameters.kwargs) -> Result:
            with users_call() as is_outermost:
                result = function(*args, **keywords)
            if is_outermost:
                bound = inspect.signature(function).bind(*args, **keywords)
                warn_of_idle(command, *_values_and_given(bound))
            return result

        return call

    return decorate


def _values_and_given(bound: inspect.BoundArguments) -> tuple[Values, list[str]]:
    """A program often passes a default on, so only an argument with another value counts as given."""
    bound.apply_defaults()
    values: dict[str, Any] = {}
    given = []
    for name, parameter in bound.signature.parameters.items():
        value = bound.arguments[name]
        if parameter.kind is parameter.VAR_KEYWORD or (name in GROUPS and value is not None):
            members = value if isinstance(value, dict) else vars(value)
            values.update(members)
            given += [member for member, setting in members.items() if setting]
        else:
            values[name] = value
            if not _is_default(value, parameter.default):
                given.append(name)
    return values, given


def _is_default(value: object, default: object) -> bool:
    return type(value) is type(default) and value == default  # types first, since an array compares elementwise
