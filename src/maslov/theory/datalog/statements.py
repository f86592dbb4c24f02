"""A program's statements as they are written, and how lark makes them from the rules of grammar.lark."""

import math
import re
from dataclasses import dataclass
from itertools import chain, product
from typing import Any, cast

from lark import Token, Transformer, v_args

from maslov.theory.datalog.syntax import (
    Aggregate,
    Atom,
    Comparison,
    Constant,
    Fact,
    Literal,
    Operation,
    RuleError,
    Scalar,
    Term,
    Variable,
    terms_of,
)

MOST_NESTING = 64  # of brackets, and of operators
MOST_LITERALS = 64  # in a body
MOST_ALTERNATIVES = 64  # that a body's `;` multiply out to
LONGEST_NUMBER = 300  # characters; a longer one may not fit a float
AGGREGATE_EXTRA_DEPTH = 7  # an aggregate takes the evaluator several times the stack that an operator does

CONSTANT = re.compile(r'"(?:[^"\\]|\\.)*+"|[-0-9.]+')  # a string or a number
ESCAPE = re.compile(r"\\(.)")
ESCAPED = {'"': '"', "\\": "\\", "n": "\n", "t": "\t"}

Body = tuple[Literal, ...]
Alternatives = list[Body]  # a body with `;` in it, multiplied out


@dataclass(slots=True)  # not frozen, which would slow the making of a program's many facts
class FactStatement:
    """`edge(1, 2).`"""

    line: int
    relation: str
    values: Fact


@dataclass(frozen=True)
class RuleStatement:
    """`a(X), b(X) :- c(X); d(X).`"""

    line: int
    heads: tuple[Atom, ...]
    bodies: Alternatives


@dataclass(frozen=True)
class Attribute:
    """`weight:float`, within a declaration."""

    name: str
    type_name: str


@dataclass(frozen=True)
class DeclarationStatement:
    """`.decl a, b(x:number)`"""

    line: int
    relations: tuple[str, ...]
    attributes: tuple[Attribute, ...]


@dataclass(frozen=True)
class TypeStatement:
    """`.type Id <: number`, or `.type Id = A | B`"""

    line: int
    name: str
    bases: tuple[str, ...]


@dataclass(frozen=True)
class DirectiveStatement:
    """`.input a, b(delimiter=",")`, or the same with `.output`"""

    line: int
    is_input: bool
    relations: tuple[str, ...]
    parameters: dict[str, str]


@dataclass(frozen=True)
class WeightedStatement:
    """`// @weighted a, b`"""

    line: int
    relations: tuple[str, ...]


Statement = (
    FactStatement | RuleStatement | DeclarationStatement | TypeStatement | DirectiveStatement | WeightedStatement
)


@v_args(inline=True)
class StatementBuilder(Transformer[Token, Any]):
    """Has a method for each rule of the grammar, which gets that rule's parts.

    Lark calls them while it parses, so no tree is built.
    """

    # Statements

    def start(self, *statements: Statement) -> tuple[Statement, ...]:
        return statements

    def fact(self, token: Token) -> FactStatement:
        relation, _, rest = token.partition("(")
        constants = CONSTANT.findall(rest.removesuffix(")."))
        return FactStatement(token.line or 0, relation, tuple(map(_scalar, constants)))

    def rule(self, heads: tuple[Atom, ...], bodies: Alternatives | None = None) -> RuleStatement:
        first_word = cast(Token, heads[0].relation)  # `atom` keeps the token, which is a string that knows its line
        if bodies is None:
            bodies = [()]
        return RuleStatement(line=_line(first_word), heads=heads, bodies=bodies)

    def heads(self, *atoms: Atom) -> tuple[Atom, ...]:
        return atoms

    def declaration(self, names: tuple[Token, ...], *attributes: Attribute) -> DeclarationStatement:
        return DeclarationStatement(line=_line(names[0]), relations=tuple(map(str, names)), attributes=attributes)

    def attribute(self, name: Token, type_name: Token) -> Attribute:
        return Attribute(name=str(name), type_name=str(type_name))

    def alias(self, name: Token, *bases: Token) -> TypeStatement:
        return TypeStatement(line=_line(name), name=str(name), bases=tuple(map(str, bases)))

    def directive(self, keyword: Token, names: tuple[Token, ...], *parameters: tuple[str, str]) -> DirectiveStatement:
        return DirectiveStatement(
            line=_line(keyword),
            is_input=keyword == ".input",
            relations=tuple(map(str, names)),
            parameters=dict(parameters),
        )

    def parameter(self, name: Token, value: Token) -> tuple[str, str]:
        text = _scalar(value) if value.type == "STRING" else value
        return str(name), str(text)

    def marker(self, comment: Token) -> WeightedStatement:
        _, _, names = comment.partition("@weighted")
        return WeightedStatement(line=_line(comment), relations=tuple(names.replace(",", " ").split()))

    def names(self, *names: Token) -> tuple[Token, ...]:
        return names

    # Bodies

    def disjunction(self, *parts: Alternatives) -> Alternatives:
        _require_few_alternatives(sum(map(len, parts)))
        return list(chain.from_iterable(parts))

    def conjunction(self, *parts: Literal | Alternatives) -> Alternatives:
        """`a, (b; c)` is multiplied out to `a, b` and `a, c`. Its size is checked first, since that can explode."""
        choices = [_as_alternatives(part) for part in parts]
        _require_few_alternatives(math.prod(map(len, choices)))
        longest_body = sum(max(map(len, alternatives)) for alternatives in choices)
        if longest_body > MOST_LITERALS:
            raise RuleError(f"this body has over {MOST_LITERALS} parts; split it")
        return [tuple(chain.from_iterable(chosen)) for chosen in product(*choices)]

    def atom(self, name: Token, *terms: Term) -> Atom:
        return Atom(name, terms)

    def negation(self, atom: Atom) -> Atom:
        return Atom(atom.relation, atom.terms, negated=True)

    def comparison(self, left: Term, sign: str, right: Term) -> Comparison:
        return Comparison(sign, (left, right))

    def relation(self, sign: Token) -> str:
        return str(sign)

    def truth(self) -> Comparison:
        return Comparison("=", (Constant(0), Constant(0)))

    def falsity(self) -> Comparison:
        return Comparison("!=", (Constant(0), Constant(0)))

    # Terms

    def binary(self, left: Term, sign: Token, right: Term) -> Term:
        return self.call(str(sign), left, right)

    def minus(self, _sign: Token, term: Term) -> Term:
        if isinstance(term, Constant) and not isinstance(term.value, str):
            return Constant(-term.value)
        return self.call("negate", term)

    def call(self, name: str, *operands: Term) -> Term:
        return Operation(name, operands, depth=_depth_around(*operands))

    def function(self, name: Token) -> str:
        return str(name)

    def variable(self, name: Token) -> Term:
        return Variable(str(name))

    def number(self, text: Token) -> Term:
        return Constant(_scalar(str(text)))

    def string(self, text: Token) -> Term:
        return Constant(_scalar(str(text)))

    # Aggregates

    def aggregate(self, name: str, target: Term, body: Body) -> Term:
        depth = AGGREGATE_EXTRA_DEPTH + _depth_around(target, *terms_of(body))
        return Aggregate(name=name, target=target, body=body, depth=depth)

    def count(self, body: Body) -> Term:
        return self.aggregate("count", Constant(1), body)

    def extreme(self, name: Token) -> str:
        return str(name)

    def total(self, name: Token) -> str:
        return str(name)

    def scope(self, inside: Atom | Alternatives) -> Body:
        bodies = _as_alternatives(inside)
        if len(bodies) > 1:
            raise RuleError("an aggregate cannot hold `;`; give the alternatives a relation of their own")
        return bodies[0]


def _line(token: Token) -> int:
    return token.line or 0


def _scalar(text: str) -> Scalar:
    """The value of a quoted string or of a number."""
    if text[0] == '"':
        inside = text[1:-1]
        if "\\" not in inside:
            return inside
        return ESCAPE.sub(lambda escape: ESCAPED[escape[1]], inside)
    if len(text) > LONGEST_NUMBER:
        raise RuleError("this number is too long; shorten it")
    return float(text) if "." in text else int(text)


def _depth_around(*terms: Term) -> int:
    """The depth of a term that holds these. It is limited, because terms are evaluated by recursion."""
    depths = [term.depth for term in terms if isinstance(term, Operation | Aggregate)]
    depth = 1 + max(depths, default=0)
    if depth > MOST_NESTING:
        raise RuleError(f"this expression is over {MOST_NESTING} operators deep; split it")
    return depth


def _as_alternatives(part: Literal | Alternatives) -> Alternatives:
    return part if isinstance(part, list) else [(part,)]


def _require_few_alternatives(count: int) -> None:
    if count > MOST_ALTERNATIVES:
        raise RuleError(f"this rule has over {MOST_ALTERNATIVES} alternatives; split it")
