"""A parsed program."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from maslov.core.errors import InputError

Scalar = int | float | str
Fact = tuple[Scalar, ...]
WILDCARD = "_"


@dataclass(frozen=True)
class Variable:
    name: str


@dataclass(frozen=True)
class Constant:
    value: Scalar


@dataclass(frozen=True)
class Operation:
    name: str  # an operator's sign, "negate", or a function
    operands: tuple["Term", ...]
    depth: int = 1


@dataclass(frozen=True)
class Aggregate:
    name: str
    target: "Term"
    body: tuple["Literal", ...]
    depth: int = 1


Term = Variable | Constant | Operation | Aggregate


@dataclass(frozen=True)
class Atom:
    relation: str
    terms: tuple[Term, ...]
    negated: bool = False


@dataclass(frozen=True)
class Comparison:
    sign: str
    terms: tuple[Term, Term]


Literal = Atom | Comparison


@dataclass(frozen=True)
class Rule:
    head: Atom
    body: tuple[Literal, ...]
    line: int


@dataclass(frozen=True)
class Declaration:
    attributes: tuple[str, ...]
    types: tuple[str, ...]  # number, unsigned, float or symbol, once aliases are resolved
    line: int


@dataclass(frozen=True)
class Directive:
    relation: str
    parameters: dict[str, str]
    line: int


@dataclass
class Program:
    name: str  # for messages
    relations: dict[str, Declaration] = field(default_factory=dict)
    facts: dict[str, list[Fact]] = field(default_factory=dict)
    rules: list[Rule] = field(default_factory=list)
    inputs: list[Directive] = field(default_factory=list)
    outputs: list[Directive] = field(default_factory=list)
    weighted: set[str] = field(default_factory=set)

    def fault(self, line: int, message: str) -> InputError:
        return InputError(f"{self.name} line {line}: {message}")


class RuleError(Exception):
    """A fault inside one rule. Whoever knows the rule adds its name and line."""


def subterms(term: Term) -> Iterator[Term]:
    """The term and its operands at any depth, but nothing inside an aggregate."""
    yield term
    if isinstance(term, Operation):
        for operand in term.operands:
            yield from subterms(operand)


def names_in(*terms: Term, nested: bool = False) -> list[str]:
    """The variables, with repeats. With `nested`, those inside aggregates too."""
    names = []
    for part in (part for term in terms for part in subterms(term)):
        if isinstance(part, Variable):
            names.append(part.name)
        elif nested and isinstance(part, Aggregate):
            names += names_in(part.target, *terms_of(part.body), nested=True)
    return names


def terms_of(literals: tuple[Literal, ...]) -> list[Term]:
    return [term for literal in literals for term in literal.terms]


def atoms_in(literals: tuple[Literal, ...], *terms: Term) -> Iterator[tuple[Atom, bool]]:
    """Every atom of the literals and terms, and whether it is inside an aggregate."""
    yield from ((literal, False) for literal in literals if isinstance(literal, Atom))
    for part in (part for term in (*terms_of(literals), *terms) for part in subterms(term)):
        if isinstance(part, Aggregate):
            yield from ((atom, True) for atom, _ in atoms_in(part.body, part.target))
