"""The one exception that maslov raises for a fault in what it was given."""

from collections.abc import Collection


class InputError(ValueError):
    """A fault in the user's input. The message is one line: the cause, then the remedy."""


def require_at_least(name: str, value: int | None, least: int) -> None:
    if value is not None and value < least:
        raise InputError(f"{name} must be at least {least}, not {value}")


def require_within(name: str, value: float, least: float, most: float) -> None:
    if not least <= value <= most:
        raise InputError(f"{name} cannot be {value}; give {least:,} to {most:,}")


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"unknown {name} {value!r}; choose from {', '.join(choices)}")


def require_seconds(time_limit: float) -> None:
    if not 0 < time_limit < float("inf"):
        raise InputError(f"--time-limit cannot be {time_limit}; give a number of seconds above 0")


def missing_extra(job: str, package: str, extra: str) -> InputError:
    return InputError(f"{job} needs {package}; in maslov's checkout, run: pip install '.[{extra}]'")


def first_line(error: BaseException) -> str:
    """Another library's complaint, short enough to quote."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:200]
