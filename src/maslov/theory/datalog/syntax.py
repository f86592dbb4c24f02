"""A parsed program, and the ways to walk its rules."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypeGuard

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
    """Arithmetic or a function call, such as `X + 1` or `cat(A, B)`."""

    name: str  # an operator's sign, "negate", or a function
    operands: tuple["Term", ...]
    depth: int = 1  # how deeply it is nested inside, which the parser limits


@dataclass(frozen=True)
class Aggregate:
    """A term such as `sum W : { edge(_, W) }`, whose target is `W`."""

    name: str  # count, sum, mean, min or max
    target: "Term"
    body: tuple["Literal", ...]
    depth: int = 1  # as for an operation


Term = Variable | Constant | Operation | Aggregate


@dataclass(frozen=True)
class Atom:
    """A relation applied to terms, such as `edge(X, Y)` or `!edge(X, _)`."""

    relation: str
    terms: tuple[Term, ...]
    negated: bool = False


@dataclass(frozen=True)
class Comparison:
    """A test such as `X < 3`. One with `=` also binds a variable that nothing else does."""

    sign: str
    terms: tuple[Term, Term]


Literal = Atom | Comparison


@dataclass(frozen=True)
class Rule:
    """`head :- body.` A rule written with several heads, or with `;`, becomes several of these."""

    head: Atom
    body: tuple[Literal, ...]
    line: int


@dataclass(frozen=True)
class Declaration:
    """The columns of a relation, from its `.decl`."""

    attributes: tuple[str, ...]
    types: tuple[str, ...]  # number, unsigned, float or symbol, once aliases are resolved
    line: int


@dataclass(frozen=True)
class Directive:
    """An `.input` or an `.output`, for one relation."""

    relation: str
    parameters: dict[str, str]
    line: int


@dataclass
class Program:
    """A Datalog program whose relations are all declared, and whose facts fit their declarations.

    Attributes:
        name: What messages call the program, such as its path.
        relations: Each relation's declaration, by its name.
        facts: The facts written in the program, by their relation's name.
        rules: The rules, in the order written.
        inputs: The `.input` directives.
        outputs: The `.output` directives.
        weighted: The relations marked with `// @weighted`, whose last column is a weight in the semiring.
    """

    name: str
    relations: dict[str, Declaration] = field(default_factory=dict)
    facts: dict[str, list[Fact]] = field(default_factory=dict)
    rules: list[Rule] = field(default_factory=list)
    inputs: list[Directive] = field(default_factory=list)
    outputs: list[Directive] = field(default_factory=list)
    weighted: set[str] = field(default_factory=set)

    def fault(self, line: int, message: str) -> InputError:
        """Make the error for a fault at one line of the program.

        Args:
            line: The line's number, from 1.
            message: The cause, then the remedy.

        Returns:
            An error that names the program and the line, for the caller to raise.

        Example:
            raise program.fault(rule.line, "this rule is unsafe; bind its variables")
        """
        return InputError(f"{self.name} line {line}: {message}")


class RuleError(Exception):
    """A fault inside one rule. Whoever knows the rule adds its name and line."""


@dataclass(frozen=True)
class AtomUse:
    """One place where a rule mentions a relation."""

    atom: Atom
    in_aggregate: bool


def is_positive_atom(literal: Literal) -> TypeGuard[Atom]:
    return isinstance(literal, Atom) and not literal.negated


def subterms(*terms: Term) -> Iterator[Term]:
    """The terms and their operands at any depth, but nothing inside an aggregate."""
    for term in terms:
        yield term
        if isinstance(term, Operation):
            yield from subterms(*term.operands)


def names_in(*terms: Term, nested: bool = False) -> list[str]:
    """The names of the terms' variables, with repeats. With `nested`, those inside aggregates too."""
    names = []
    for term in subterms(*terms):
        if isinstance(term, Variable):
            names.append(term.name)
        elif nested and isinstance(term, Aggregate):
            names += names_in(term.target, *terms_of(term.body), nested=True)
    return names


def terms_of(literals: tuple[Literal, ...]) -> list[Term]:
    """The literals' outermost terms, in order."""
    return [term for literal in literals for term in literal.terms]


def atoms_in(literals: tuple[Literal, ...], *terms: Term) -> Iterator[AtomUse]:
    """Every atom of the literals and the terms, with those inside aggregates."""
    for literal in literals:
        if isinstance(literal, Atom):
            yield AtomUse(literal, in_aggregate=False)
    for term in subterms(*terms_of(literals), *terms):
        if isinstance(term, Aggregate):
            for use in atoms_in(term.body, term.target):
                yield AtomUse(use.atom, in_aggregate=True)
