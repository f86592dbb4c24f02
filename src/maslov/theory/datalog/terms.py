"""Terms, typed and turned into functions of a join's row."""

from collections.abc import Callable
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

from maslov.theory.datalog.relations import Row, picker
from maslov.theory.datalog.syntax import Aggregate, Constant, Operation, RuleError, Term, Variable
from maslov.theory.datalog.values import CONVERSIONS, OPERATORS, RANGE_CHECKS, fitted

Getter = Callable[[Row], Any]


def computed_as(declared: str) -> str:
    return "number" if declared == "unsigned" else declared


@dataclass
class Scope:
    """Where each bound variable, and each finished aggregate, stands in the row, and its type."""

    slots: dict[Term, tuple[int, str]] = field(default_factory=dict)
    width: int = 0

    def bind(self, term: Term | None, kind: str) -> None:
        """The row's next place. None leaves it unnamed."""
        if term is not None:
            self.slots[term] = (self.width, kind)
        self.width += 1

    def knows(self, term: Term) -> bool:
        if isinstance(term, Operation):
            return all(map(self.knows, term.operands))
        return isinstance(term, Constant) or term in self.slots

    def kind(self, *terms: Term) -> str | None:
        """The type that the terms share. None for whole constants, which are floats where a float is wanted."""
        kinds = {self._kind(term) for term in terms} - {None}
        if "symbol" in kinds and len(kinds) > 1:
            raise RuleError("it mixes symbols and numbers; convert one with to_string or to_number")
        return "float" if "float" in kinds else next(iter(kinds), None)

    def _kind(self, term: Term) -> str | None:
        if isinstance(term, Constant):
            return {str: "symbol", float: "float"}.get(type(term.value))
        if isinstance(term, Operation):
            return CONVERSIONS[term.name][0] if term.name in CONVERSIONS else self.kind(*term.operands)
        return self.slots[term][1]

    def getter(self, term: Term, wanted: str) -> Getter:
        """A number may stand where a float is wanted; no other type for another."""
        if isinstance(term, Constant):
            value = fitted(term.value, wanted)
            return lambda row: value
        kind = self.kind(term) or ("float" if wanted == "float" else "number")
        get = self._operation(term, kind) if isinstance(term, Operation) else itemgetter(self.slots[term][0])
        if (kind, wanted) == ("number", "float"):
            return lambda row: float(get(row))
        if kind != wanted:
            raise RuleError(f"it has a {kind} where a {wanted} belongs; convert it, or change the declaration")
        return get

    def _operation(self, term: Operation, kind: str) -> Getter:
        check = RANGE_CHECKS[kind]
        if term.name in CONVERSIONS:
            if len(term.operands) != 1:
                raise RuleError(f"{term.name} takes one operand")
            given = "symbol" if term.name == "strlen" else self.kind(*term.operands) or "number"
            convert, get = CONVERSIONS[term.name][1], self.getter(term.operands[0], given)
            return lambda row: check(convert(get(row)))
        if term.name not in OPERATORS[kind]:
            raise RuleError(f"{term.name} does not work on a {kind}; convert its operands")
        work, getters = OPERATORS[kind][term.name], [self.getter(operand, kind) for operand in term.operands]
        if len(getters) == 2:
            left, right = getters
            return lambda row: check(work(left(row), right(row)))
        return lambda row: check(work(*[get(row) for get in getters]))

    def tuple_getter(self, terms: list[Term], kinds: list[str]) -> Callable[[Row], Row]:
        getters = [self.getter(term, kind) for term, kind in zip(terms, kinds)]
        if all(isinstance(t, Variable | Aggregate) and self.slots[t][1] == kind for t, kind in zip(terms, kinds)):
            return picker([self.slots[term][0] for term in terms])
        return lambda row: tuple([get(row) for get in getters])
