"""Types and arithmetic, as Soufflé has them. Where it would wrap around or give NaN, this refuses."""

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

from maslov.theory.datalog.syntax import RuleError, Scalar

BASE_TYPES = ("number", "unsigned", "float", "symbol")
LARGEST = (1 << 63) - 1
LONGEST_SYMBOL = 1 << 12  # characters that `cat` may make


def fitted(value: Scalar, kind: str) -> Scalar:
    """A constant as a value of the type `kind`."""
    if isinstance(value, str) != (kind == "symbol") or (isinstance(value, float) and kind != "float"):
        raise RuleError(f"{value!r:.40} is not of the type {kind}; change it, or the declaration")
    if isinstance(value, str):
        return value
    try:
        return finite(float(value)) if kind == "float" else natural(value) if kind == "unsigned" else whole(value)
    except ArithmeticError as error:
        raise RuleError(f"{value!r:.40} is out of range for the type {kind}; change it") from error


def whole(value: Any) -> int:
    if not -LARGEST - 1 <= value <= LARGEST:
        raise OverflowError("a number grew past 64 bits")
    return value


def natural(value: Any) -> int:
    if value < 0:
        raise OverflowError("an unsigned number fell below 0")
    return whole(value)


def finite(value: float) -> float:
    if not math.isfinite(value):
        raise OverflowError("a float grew past its range")
    return value


def _quotient(a: int, b: int) -> int:
    """Towards zero, as in C."""
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _whole_power(base: int, exponent: int) -> int:
    if exponent < 0:
        return int(base**exponent)
    return whole(math.inf) if abs(base) > 1 and exponent > 64 else base**exponent


def _joined(*parts: str) -> str:
    if sum(map(len, parts)) > LONGEST_SYMBOL:
        raise OverflowError(f"a symbol grew past {LONGEST_SYMBOL:,} characters")
    return "".join(parts)


_SHARED: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "negate": operator.neg,
    "min": min,
    "max": max,
}
# By the type of the operands, which is that of the result.
OPERATORS: dict[str, dict[str, Callable[..., Any]]] = {
    "number": _SHARED | {"/": _quotient, "%": lambda a, b: a - b * _quotient(a, b), "^": _whole_power},
    "float": _SHARED | {"/": operator.truediv, "^": math.pow},
    "symbol": {"min": min, "max": max, "cat": _joined},
}
# Each takes one operand of any type, but `strlen` a symbol.
CONVERSIONS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "to_float": ("float", float),
    "to_number": ("number", int),
    "to_string": ("symbol", lambda value: f"{value:f}" if isinstance(value, float) else str(value)),
    "strlen": ("number", lambda text: len(text.encode())),
}
RANGE_CHECKS: dict[str, Callable[[Any], Any]] = {"number": whole, "float": finite, "symbol": str}
COMPARISONS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def aggregated(name: str, kind: str, values: Iterable[Any]) -> tuple[tuple[Scalar], ...]:
    """One row, or none: an empty sum or count is 0, and an empty min, max or mean has no value."""
    found = list(values)
    if name in ("sum", "count"):
        return ((math.fsum(found) if kind == "float" else whole(sum(found)),),)
    if not found:
        return ()
    return ((math.fsum(found) / len(found) if name == "mean" else min(found) if name == "min" else max(found),),)
