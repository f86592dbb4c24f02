"""The one exception that maslov raises for a fault in what it was given, and the checks that raise it.

A message names an argument through `argument`, so that it reads `time_limit` in Python and --time-limit on the
command line.
"""

import math
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

Value = TypeVar("Value")

LONGEST_QUOTE = 200  # characters of another library's complaint
LARGEST_COUNT = (1 << 63) - 1

# Set while a command runs. It is no context variable, because the command's threads must see it too.
_flags: Mapping[str, str] | None = None


class InputError(ValueError):
    """A fault in the user's input. The message is one line: the cause, then the remedy."""


class NotInKernel(InputError):
    """A sound model, with a family or a setting that the native kernel lacks. The other engine may run it."""


@contextmanager
def kernel_needed_by(job: str, engine: str) -> Iterator[None]:
    """Within this, a model that the kernel lacks is refused without the advice to use the other engine.

    `engine` is the one that the user asked for.
    """
    if engine == "transformers":
        raise InputError(f"{job} needs the native engine; leave out {argument('engine')}")
    try:
        yield
    except NotInKernel as lack:
        cause, _, _ = str(lack).partition(";")  # "... is not supported by the native engine", without its remedy
        raise InputError(f"{cause}, which {job} needs; use a model that this engine runs") from None


@contextmanager
def arguments_as_flags(flags: Mapping[str, str] | None) -> Iterator[None]:
    """Within this, `argument` spells flags. One that `flags` lacks is the argument's own name, with dashes.

    With None it spells Python's arguments again.
    """
    global _flags
    outer = _flags
    _flags = flags
    try:
        yield
    finally:
        _flags = outer


def argument(name: str, value: str | float | None = None) -> str:
    """An argument, as the user would write it. `name` is its name in Python.

    | Call                       | In Python     | On the command line |
    |----------------------------|---------------|---------------------|
    | argument("time_limit")     | `time_limit`  | --time-limit        |
    | argument("mode", "mean")   | `mode='mean'` | --mode mean         |
    | argument("ablate", True)   | `ablate=True` | --ablate            |
    """
    if _flags is None:
        return f"`{name}`" if value is None else f"`{name}={value!r}`"
    flag = _flags.get(name, "--" + name.replace("_", "-"))
    if value is None or isinstance(value, bool):
        return flag
    return f"{flag} {value}"


def either_name(name: str, value: Value | None, alias: str, alias_value: Value | None) -> Value | None:
    """The value of an argument that has two names, of which at most one may be used."""
    if value is not None and alias_value is not None:
        raise InputError(f"{argument(alias)} is another name for {argument(name)}; give one or the other")
    return alias_value if value is None else value


def require_at_least(name: str, value: int | None, least: int) -> None:
    """`name` is an argument's name in Python. An argument that was not given passes.

    A count must also fit in an array's index. A seed is no count, and may have any size.
    """
    if value is None:
        return
    if value < least:
        raise InputError(f"{argument(name)} must be at least {least}, not {value}")
    if name != "seed" and LARGEST_COUNT < value < math.inf:
        raise InputError(f"{argument(name)} is too large; give at most 2^63 - 1")


def require_within(name: str, value: float, least: float, most: float) -> None:
    """`name` is an argument's name in Python."""
    if not least <= value <= most:
        raise InputError(f"{argument(name)} cannot be {value}; give {least:,} to {most:,}")


def require_choice(kind: str, value: object, choices: Collection[str]) -> None:
    """`kind` is a plain noun for what is chosen, such as "convention"."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"unknown {kind} {value!r}; choose from {', '.join(choices)}")


def require_seconds(time_limit: float) -> None:
    if not 0 < time_limit < math.inf:
        raise InputError(f"{argument('time_limit')} cannot be {time_limit}; give a number of seconds above 0")


def missing_extra(job: str, package: str, extra: str) -> InputError:
    return InputError(f"{job} needs {package}; in maslov's checkout, run: pip install '.[{extra}]'")


def first_line(error: BaseException) -> str:
    """Another library's complaint, short enough to quote."""
    lines = str(error).strip().splitlines()
    if not lines:
        return type(error).__name__
    return lines[0][:LONGEST_QUOTE]
