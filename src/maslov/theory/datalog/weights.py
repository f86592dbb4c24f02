"""How a rule for a weighted relation makes its weight: the `+` in its head is the semiring's product."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import reduce
from operator import itemgetter
from typing import Any

from maslov.algebra.semirings import Semiring
from maslov.theory.datalog import syntax as s
from maslov.theory.datalog.relations import Row
from maslov.theory.datalog.terms import Getter, Scope


def with_weight_in_head(rule: s.Rule) -> s.Rule:
    """`path(X, W) :- ..., W = A + B.` as `path(X, A + B) :- ... .`"""
    weight = rule.head.terms[-1]
    if isinstance(weight, s.Variable) and _uses(rule, weight) == 2:
        for literal in rule.body:
            if isinstance(literal, s.Comparison) and literal.sign == "=" and weight in literal.terms:
                head = replace(rule.head, terms=(*rule.head.terms[:-1], literal.terms[literal.terms[0] == weight]))
                return s.Rule(head, tuple(part for part in rule.body if part is not literal), rule.line)
    return rule


def _uses(rule: s.Rule, variable: s.Variable) -> int:
    return s.names_in(*s.terms_of((rule.head, *rule.body)), nested=True).count(variable.name)


def _summands(term: s.Term) -> Iterator[s.Term]:
    if isinstance(term, s.Operation) and term.name in "+-":
        left, right = term.operands
        yield from _summands(left)
        yield from _summands(right) if term.name == "+" else [s.Operation("negate", (right,))]
    else:
        yield term


def weigher(
    rule: s.Rule, scope: Scope, ring: Semiring[Any], weighted: Collection[str], recursive: Collection[str]
) -> Getter:
    """The weight of one derivation. Weights from the body stay as they are, and plain numbers are lifted."""
    summands = list(_summands(rule.head.terms[-1]))
    carriers = [a for a in rule.body if isinstance(a, s.Atom) and not a.negated and a.relation in weighted]
    for atom in carriers:
        weight = atom.terms[-1]
        # Each round passes on only what was added to a weight, which is right only for a plain factor.
        plain = isinstance(weight, s.Variable) and weight in summands and _uses(rule, weight) == 2
        if atom.relation in recursive and not plain:
            raise s.RuleError(f"it must add the weight of {atom.relation} once to its own, and use it nowhere else")
    carried = {atom.terms[-1] for atom in carriers if isinstance(atom.terms[-1], s.Variable)}

    def factor(term: s.Term) -> Callable[[Row], Any]:
        if term in carried:
            return itemgetter(scope.slots[term][0])
        number, lift = scope.getter(term, "float"), ring.lift
        return lambda row: lift(number(row))

    def times(left: Getter, right: Getter) -> Getter:
        multiply = ring.times
        return lambda row: multiply(left(row), right(row))

    return reduce(times, map(factor, summands))
