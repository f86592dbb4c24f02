"""Terms, typed and turned into functions of a join's row.

Types are settled here, once for each rule, so the functions that run for every row never look at one.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

from maslov.theory.datalog.relations import Row, RowGetter, picker
from maslov.theory.datalog.syntax import Constant, Operation, RuleError, Term
from maslov.theory.datalog.values import CONVERSIONS, OPERATORS, RANGE_CHECKS, fitted

Getter = Callable[[Row], Any]


def computed_as(declared: str) -> str:
    """The type in which a column's values are computed. An unsigned one is checked only when it is stored."""
    return "number" if declared == "unsigned" else declared


@dataclass(frozen=True)
class Slot:
    """Where a value stands in a join's row, and its type."""

    position: int
    kind: str


@dataclass
class Scope:
    """The layout of a join's row: a slot for each bound variable, and for each finished aggregate."""

    slots: dict[Term, Slot] = field(default_factory=dict)
    width: int = 0  # of the row, with its unnamed places

    def bind(self, term: Term | None, kind: str) -> None:
        """Give the row's next place to a term. None leaves that place unnamed."""
        if term is not None:
            self.slots[term] = Slot(position=self.width, kind=kind)
        self.width += 1

    def knows(self, term: Term) -> bool:
        """Whether the term can be computed from the row."""
        if isinstance(term, Operation):
            return all(self.knows(operand) for operand in term.operands)
        return isinstance(term, Constant) or term in self.slots

    def kind(self, *terms: Term, default: str = "number") -> str:
        """The type that the terms share, where a number beside a float is a float.

        Terms made only of whole constants have no type of their own, and get `default`.
        """
        kind = self._shared_kind(*terms)
        return default if kind is None else kind

    def _shared_kind(self, *terms: Term) -> str | None:
        kinds = {self._own_kind(term) for term in terms} - {None}
        if "symbol" in kinds and len(kinds) > 1:
            raise RuleError("it mixes symbols and numbers; convert one with to_string or to_number")
        if "float" in kinds:
            return "float"
        return kinds.pop() if kinds else None

    def _own_kind(self, term: Term) -> str | None:
        if isinstance(term, Constant):
            if isinstance(term.value, str):
                return "symbol"
            return "float" if isinstance(term.value, float) else None
        if isinstance(term, Operation):
            if term.name in CONVERSIONS:
                return CONVERSIONS[term.name].result_kind
            return self._shared_kind(*term.operands)
        return self.slots[term].kind

    def getter(self, term: Term, wanted: str) -> Getter:
        """A function that computes a term as the type `wanted`. A number may stand for a float, and no other type."""
        if isinstance(term, Constant):
            value = fitted(term.value, wanted)
            return lambda row: value
        kind = self.kind(term, default="float" if wanted == "float" else "number")
        get = self._natural_getter(term, kind)
        if kind == "number" and wanted == "float":
            return lambda row: float(get(row))
        if kind != wanted:
            raise RuleError(f"it has a {kind} where a {wanted} belongs; convert it, or change the declaration")
        return get

    def tuple_getter(self, terms: list[Term], kinds: list[str]) -> RowGetter:
        """A function that computes several terms, each as its type in `kinds`."""
        if all(term in self.slots and self.slots[term].kind == kind for term, kind in zip(terms, kinds)):
            return picker([self.slots[term].position for term in terms])  # the usual case, with nothing to compute
        getters = [self.getter(term, kind) for term, kind in zip(terms, kinds)]
        return lambda row: tuple([get(row) for get in getters])  # a list is quicker to make than a generator

    def _natural_getter(self, term: Term, kind: str) -> Getter:
        """A function that computes a term, other than a constant, as its own type."""
        if not isinstance(term, Operation):
            return itemgetter(self.slots[term].position)
        if term.name in CONVERSIONS:
            return self._conversion_getter(term)
        return self._operator_getter(term, kind)

    def _conversion_getter(self, term: Operation) -> Getter:
        if len(term.operands) != 1:
            raise RuleError(f"{term.name} takes one operand")
        (operand,) = term.operands
        conversion = CONVERSIONS[term.name]
        operand_kind = conversion.operand_kind
        if operand_kind is None:
            operand_kind = self.kind(operand)
        get = self.getter(operand, operand_kind)
        convert = conversion.convert
        check = RANGE_CHECKS[conversion.result_kind]
        return lambda row: check(convert(get(row)))

    def _operator_getter(self, term: Operation, kind: str) -> Getter:
        if term.name not in OPERATORS[kind]:
            raise RuleError(f"{term.name} does not work on a {kind}; convert its operands")
        operate = OPERATORS[kind][term.name]
        check = RANGE_CHECKS[kind]
        getters = [self.getter(operand, kind) for operand in term.operands]
        if len(getters) == 2:  # the usual case, which needs no list for each row
            left, right = getters
            return lambda row: check(operate(left(row), right(row)))
        return lambda row: check(operate(*[get(row) for get in getters]))
