"""How a rule for a weighted relation makes its weight: the `+` in its head is the semiring's product."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import reduce
from operator import itemgetter
from typing import Any

from maslov.algebra.semirings import Semiring
from maslov.theory.datalog.syntax import (
    Atom,
    Comparison,
    Operation,
    Rule,
    RuleError,
    Term,
    Variable,
    is_positive_atom,
    names_in,
    terms_of,
)
from maslov.theory.datalog.terms import Getter, Scope


def with_weight_in_head(rule: Rule) -> Rule:
    """Rewrite `path(X, W) :- ..., W = A + B.` as `path(X, A + B) :- ... .`, so that the `+` is seen as a product."""
    weight = rule.head.terms[-1]
    if not _is_only_passed_on(rule, weight):
        return rule
    for literal in rule.body:
        if isinstance(literal, Comparison) and literal.sign == "=" and weight in literal.terms:
            left, right = literal.terms
            definition = right if left == weight else left
            head = replace(rule.head, terms=(*rule.head.terms[:-1], definition))
            body = tuple(other for other in rule.body if other is not literal)
            return Rule(head=head, body=body, line=rule.line)
    return rule


def weigher(
    rule: Rule, scope: Scope, semiring: Semiring[Any], weighted: Collection[str], recursive: Collection[str]
) -> Getter:
    """A function from a join's row to the weight of that derivation: the product of the summands in the head.

    `weighted` names the program's weighted relations, and `recursive` those of the rule's own stratum.
    """
    summands = list(_summands(rule.head.terms[-1]))
    carried: set[Term] = set()  # the variables that hold a weight from the body
    for literal in rule.body:
        if is_positive_atom(literal) and literal.relation in weighted:
            if literal.relation in recursive:
                _require_plain_factor(rule, literal, summands)
            if isinstance(literal.terms[-1], Variable):
                carried.add(literal.terms[-1])

    def factor(term: Term) -> Getter:
        """A weight from the body is in the semiring already. A plain number is lifted into it."""
        if term in carried:
            return itemgetter(scope.slots[term].position)
        number = scope.getter(term, "float")
        lift = semiring.lift
        return lambda row: lift(number(row))

    def product(left: Getter, right: Getter) -> Getter:
        times = semiring.times
        return lambda row: times(left(row), right(row))

    return reduce(product, map(factor, summands))


def _require_plain_factor(rule: Rule, atom: Atom, summands: list[Term]) -> None:
    """Each round passes on only what was added to a weight. That is right only if the rule just multiplies by it."""
    weight = atom.terms[-1]
    if weight not in summands or not _is_only_passed_on(rule, weight):
        raise RuleError(f"it must add the weight of {atom.relation} once to its own, and use it nowhere else")


def _is_only_passed_on(rule: Rule, term: Term) -> bool:
    """Whether the term is a variable that the rule mentions just twice: to bind it, and to use it."""
    if not isinstance(term, Variable):
        return False
    names = names_in(*terms_of((rule.head, *rule.body)), nested=True)
    return names.count(term.name) == 2


def _summands(term: Term) -> Iterator[Term]:
    """Those of `A + B - C` are `A`, `B` and `-C`."""
    if not isinstance(term, Operation) or term.name not in ("+", "-"):
        yield term
        return
    left, right = term.operands
    yield from _summands(left)
    if term.name == "+":
        yield from _summands(right)
    else:
        yield Operation("negate", (right,))
