"""Commutative semirings. `plus` chooses among alternatives, and `times` joins the parts of one."""

import math
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any, Generic, TypeVar

from maslov.core.errors import InputError, argument, require_choice

Value = TypeVar("Value")


@dataclass(frozen=True, repr=False)
class Semiring(Generic[Value]):
    """A way to weigh derivations: two commutative operations, of which `times` distributes over `plus`.

    Attributes:
        name: What messages and results call it.
        zero: The weight of having no alternative. `plus` with it changes nothing.
        one: The weight of an alternative with no parts. `times` with it changes nothing.
        plus: Combines the weights of two alternatives.
        times: Combines the weights of two parts of one alternative.
        lift: Gives the value that a weight written as a number stands for.
        temperature: Where `plus` is a soft maximum, its temperature, and 0 for the maximum itself. Otherwise None.

    Example:
        >>> widest = Semiring("widest", zero=-np.inf, one=np.inf, plus=max, times=min, lift=float)
        >>> widest.plus(widest.times(5, 2), widest.times(3, 4))
        3
    """

    name: str
    zero: Value
    one: Value
    plus: Callable[[Value, Value], Value]
    times: Callable[[Value, Value], Value]
    lift: Callable[[float], Value]
    temperature: float | None = None

    def __repr__(self) -> str:
        if self.temperature:
            return f"<Semiring {self.name} at temperature {self.temperature:g}>"
        return f"<Semiring {self.name}>"

    def sum(self, values: Iterable[Value]) -> Value:
        """Combine any number of alternatives with `plus`.

        Args:
            values: The alternatives' weights.

        Returns:
            Their sum in this semiring, which is `zero` if there are none.

        Example:
            >>> MAX_PLUS.sum([1.0, 4.0, 2.0])
            4.0
        """
        return reduce(self.plus, values, self.zero)

    def product(self, values: Iterable[Value]) -> Value:
        """Combine any number of parts with `times`.

        Args:
            values: The parts' weights.

        Returns:
            Their product in this semiring, which is `one` if there are none.

        Example:
            >>> MAX_PLUS.product([1.0, 4.0, 2.0])
            7.0
        """
        return reduce(self.times, values, self.one)


# Whether there is a derivation, and how many there are. Neither looks at the weights.
BOOLEAN = Semiring[bool]("boolean", zero=False, one=True, plus=operator.or_, times=operator.and_, lift=lambda _: True)
COUNTING = Semiring[int]("count", zero=0, one=1, plus=operator.add, times=operator.mul, lift=lambda _: 1)

# Ordinary arithmetic, as for probabilities.
REAL = Semiring[float]("real", zero=0.0, one=1.0, plus=operator.add, times=operator.mul, lift=float)

# The tropical semirings: the weight of the heaviest derivation, and of the lightest.
MAX_PLUS = Semiring[float]("max", zero=-math.inf, one=0.0, plus=max, times=operator.add, lift=float, temperature=0.0)
MIN_PLUS = Semiring[float]("min", zero=math.inf, one=0.0, plus=min, times=operator.add, lift=float)


def log_semiring(temperature: float = 1.0) -> Semiring[float]:
    """Make the semiring in which a plus b is T log(exp(a / T) + exp(b / T)), and a times b is a + b.

    Args:
        temperature: T, from 0 up.

    Returns:
        The log semiring at that temperature. At 0 that is `MAX_PLUS`.

    Example:
        >>> round(log_semiring(1).plus(0, 0), 3)
        0.693
        >>> log_semiring(0)
        <Semiring max>
    """
    if not 0 <= temperature < math.inf:
        raise InputError(f"the temperature cannot be {temperature}; give a number from 0 up")
    if temperature == 0:
        return MAX_PLUS

    def plus(a: float, b: float) -> float:
        low, high = (a, b) if a < b else (b, a)
        if low == -math.inf:
            return high
        # With the larger one factored out, the exponential cannot overflow.
        return high + temperature * math.log1p(math.exp((low - high) / temperature))

    return Semiring("log", zero=-math.inf, one=0.0, plus=plus, times=operator.add, lift=float, temperature=temperature)


def semiring_named(name: str, temperature: float | None = None) -> Semiring[Any]:
    """Look up a built-in semiring.

    Args:
        name: One of "max", "log", "min", "boolean", "count" and "real".
        temperature: The log semiring's temperature, by default 1. The others take none.

    Returns:
        The semiring.

    Example:
        >>> semiring_named("log", temperature=2)
        <Semiring log at temperature 2>
    """
    fixed: list[Semiring[Any]] = [MAX_PLUS, MIN_PLUS, BOOLEAN, COUNTING, REAL]
    by_name = {semiring.name: semiring for semiring in fixed}
    require_choice("semiring", name, ["log", *by_name])
    if name == "log":
        return log_semiring(1.0 if temperature is None else temperature)
    if temperature is not None:
        remedy = f"use {argument('semiring', 'log')}, or leave out {argument('temperature')}"
        raise InputError(f"the {name} semiring has no temperature; {remedy}")
    return by_name[name]
