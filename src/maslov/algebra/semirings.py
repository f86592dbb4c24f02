"""Commutative semirings. `plus` chooses among alternatives, and `times` joins the parts of one."""

import math
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any, Generic, TypeVar

from maslov.core.errors import InputError, require_choice

Value = TypeVar("Value")


@dataclass(frozen=True, repr=False)
class Semiring(Generic[Value]):
    name: str
    zero: Value
    one: Value
    plus: Callable[[Value, Value], Value]
    times: Callable[[Value, Value], Value]
    lift: Callable[[float], Value]  # what a weight written as a number stands for
    temperature: float | None = None  # where `plus` is a soft maximum; 0 for the maximum itself

    def __repr__(self) -> str:
        return f"<Semiring {self.name}{f' at temperature {self.temperature:g}' if self.temperature else ''}>"

    def sum(self, values: Iterable[Value]) -> Value:
        return reduce(self.plus, values, self.zero)

    def product(self, values: Iterable[Value]) -> Value:
        return reduce(self.times, values, self.one)


BOOLEAN = Semiring[bool]("boolean", False, True, operator.or_, operator.and_, lambda weight: True)
COUNTING = Semiring[int]("count", 0, 1, operator.add, operator.mul, lambda weight: 1)
REAL = Semiring[float]("real", 0.0, 1.0, operator.add, operator.mul, float)
MAX_PLUS = Semiring[float]("max", -math.inf, 0.0, max, operator.add, float, temperature=0.0)
MIN_PLUS = Semiring[float]("min", math.inf, 0.0, min, operator.add, float)


def log_semiring(temperature: float = 1.0) -> Semiring[float]:
    """a plus b is T log(exp(a / T) + exp(b / T)). At temperature 0 that is max-plus."""
    if not 0 <= temperature < math.inf:
        raise InputError(f"the temperature cannot be {temperature}; give a number from 0 up")
    if temperature == 0:
        return MAX_PLUS

    def plus(a: float, b: float) -> float:
        low, high = (a, b) if a < b else (b, a)
        return high if low == -math.inf else high + temperature * math.log1p(math.exp((low - high) / temperature))

    return Semiring("log", -math.inf, 0.0, plus, operator.add, float, temperature)


def semiring_named(name: str, temperature: float | None = None) -> Semiring[Any]:
    """`max`, `log`, `min`, `boolean`, `count` or `real`."""
    rings: list[Semiring[Any]] = [MAX_PLUS, MIN_PLUS, BOOLEAN, COUNTING, REAL]
    fixed = {ring.name: ring for ring in rings}
    require_choice("semiring", name, ["log", *fixed])
    if name == "log":
        return log_semiring(1.0 if temperature is None else temperature)
    if temperature is not None:
        raise InputError(f"the {name} semiring has no temperature; use --semiring log, or leave out --temperature")
    return fixed[name]
