"""Types and arithmetic, as Soufflé has them. Where it would wrap around or give NaN, this refuses.

Throughout the engine, a `kind` is the name of one of the base types.
"""

import math
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from maslov.theory.datalog.syntax import RuleError, Scalar

BASE_TYPES = ("number", "unsigned", "float", "symbol")
BITS = 64  # of a number
SMALLEST = -(1 << (BITS - 1))
LARGEST = (1 << (BITS - 1)) - 1
LONGEST_SYMBOL = 1 << 12  # characters that `cat` may make
NUMBER_OVERFLOW = f"a number grew past {BITS} bits"


def fitted(value: Scalar, kind: str) -> Scalar:
    """A constant as a value of the type `kind`. A whole number fits a float, but a float fits no whole type."""
    if isinstance(value, str):
        if kind != "symbol":
            raise _wrong_type(value, kind)
        return value
    if kind == "symbol" or (isinstance(value, float) and kind != "float"):
        raise _wrong_type(value, kind)
    try:
        if kind == "float":
            return finite(float(value))
        if kind == "unsigned":
            return natural(value)
        return whole(value)
    except ArithmeticError as error:
        raise RuleError(f"{value!r:.40} is out of range for the type {kind}; change it") from error


def _wrong_type(value: Scalar, kind: str) -> RuleError:
    return RuleError(f"{value!r:.40} is not of the type {kind}; change it, or the declaration")


def whole(value: Any) -> int:
    """The value itself, if it is in the range of the type `number`."""
    if not SMALLEST <= value <= LARGEST:
        raise OverflowError(NUMBER_OVERFLOW)
    return value


def natural(value: Any) -> int:
    """The value itself, if it is in the range of the type `unsigned`."""
    if value < 0:
        raise OverflowError("an unsigned number fell below 0")
    return whole(value)


def finite(value: float) -> float:
    """The value itself, if it is in the range of the type `float`."""
    if not math.isfinite(value):
        raise OverflowError("a float grew past its range")
    return value


def _quotient(dividend: int, divisor: int) -> int:
    """Rounded towards zero, as in C. Python's `//` rounds down."""
    size = abs(dividend) // abs(divisor)
    return size if (dividend < 0) == (divisor < 0) else -size


def _remainder(dividend: int, divisor: int) -> int:
    """It has the dividend's sign, as in C."""
    return dividend - divisor * _quotient(dividend, divisor)


def _whole_power(base: int, exponent: int) -> int:
    if exponent < 0:
        return int(base**exponent)
    if abs(base) > 1 and exponent > BITS:  # refused before it is computed, which could take all the memory
        raise OverflowError(NUMBER_OVERFLOW)
    return base**exponent


def _concatenated(*parts: str) -> str:
    if sum(map(len, parts)) > LONGEST_SYMBOL:
        raise OverflowError(f"a symbol grew past {LONGEST_SYMBOL:,} characters")
    return "".join(parts)


def _as_symbol(value: Scalar) -> str:
    """A float gets six decimals, as in Soufflé."""
    return f"{value:f}" if isinstance(value, float) else str(value)


def _length_in_bytes(symbol: str) -> int:
    return len(symbol.encode())


_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "negate": operator.neg,
    "min": min,
    "max": max,
}

# By the type of the operands, which is also that of the result.
OPERATORS: dict[str, dict[str, Callable[..., Any]]] = {
    "number": _ARITHMETIC | {"/": _quotient, "%": _remainder, "^": _whole_power},
    "float": _ARITHMETIC | {"/": operator.truediv, "^": math.pow},
    "symbol": {"min": min, "max": max, "cat": _concatenated},
}


@dataclass(frozen=True)
class Conversion:
    """A function of one operand, whose result has a type of its own."""

    convert: Callable[[Any], Any]
    result_kind: str
    operand_kind: str | None = None  # None where it takes any


CONVERSIONS = {
    "to_float": Conversion(float, result_kind="float"),
    "to_number": Conversion(int, result_kind="number"),
    "to_string": Conversion(_as_symbol, result_kind="symbol"),
    "strlen": Conversion(_length_in_bytes, result_kind="number", operand_kind="symbol"),
}

# Each passes the result of an operation on, unless it is out of its type's range. A symbol never is.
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
    """An aggregate's result, as a relation of one row or none.

    An empty sum or count is 0, and an empty min, max or mean has no value. A count is a sum of ones.
    """
    found = list(values)
    result: Scalar
    if name in ("sum", "count"):
        result = math.fsum(found) if kind == "float" else whole(sum(found))
    elif not found:
        return ()
    elif name == "mean":
        result = math.fsum(found) / len(found)
    elif name == "min":
        result = min(found)
    else:
        result = max(found)
    row = (result,)
    return (row,)
