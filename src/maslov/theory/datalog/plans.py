"""Each rule as functions that are ready to run, grouped by stratum and by what sets them off."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from maslov.algebra.semirings import Semiring
from maslov.theory.datalog.joins import Join
from maslov.theory.datalog.relations import Relation, Row, RowGetter
from maslov.theory.datalog.strata import stratify
from maslov.theory.datalog.syntax import Atom, Program, Rule, RuleError
from maslov.theory.datalog.terms import Getter, computed_as
from maslov.theory.datalog.values import natural
from maslov.theory.datalog.weights import weigher, with_weight_in_head


@dataclass(frozen=True)
class RulePlan:
    """One way to run a rule. A recursive rule has a plan for each atom that reads its own stratum."""

    rule: Rule
    join: Join  # gives a row for each derivation
    head_of: RowGetter  # from such a row, the derived fact without its weight
    weight_of: Getter | None  # from such a row, its weight; None for a plain relation


@dataclass(frozen=True)
class StratumPlan:
    """Relations that depend on each other, and the plans that derive them."""

    relations: list[str]
    initial: list[RulePlan]  # they read nothing of this stratum, so they run once
    driven_by: dict[str, list[RulePlan]]  # for each relation, the plans to run after a round that changed it


class Planner:
    """Plans a program's rules to read `relations`, which the engine fills later."""

    def __init__(self, program: Program, relations: Mapping[str, Relation], semiring: Semiring[Any]) -> None:
        self._program = program
        self._relations = relations
        self._semiring = semiring
        self._rules_for: dict[str, list[Rule]] = {name: [] for name in program.relations}
        for rule in program.rules:
            name = rule.head.relation
            self._rules_for[name].append(with_weight_in_head(rule) if name in program.weighted else rule)

    def plan_strata(self) -> list[StratumPlan]:
        """The strata, in the order in which they can be computed."""
        return [self._plan_stratum(names) for names in stratify(self._program)]

    def _plan_stratum(self, names: list[str]) -> StratumPlan:
        stratum = StratumPlan(relations=names, initial=[], driven_by={name: [] for name in names})
        for name in names:
            for rule in self._rules_for[name]:
                try:
                    self._add_rule(stratum, rule)
                except RuleError as error:
                    raise self._program.fault(rule.line, f"the rule for {name} is refused: {error}") from None
        return stratum

    def _add_rule(self, stratum: StratumPlan, rule: Rule) -> None:
        is_recursive = False
        for position, literal in enumerate(rule.body):
            if isinstance(literal, Atom) and literal.relation in stratum.driven_by:
                stratum.driven_by[literal.relation].append(self._plan_rule(stratum, rule, driver=position))
                is_recursive = True
        if not is_recursive:
            stratum.initial.append(self._plan_rule(stratum, rule, driver=None))

    def _plan_rule(self, stratum: StratumPlan, rule: Rule, driver: int | None) -> RulePlan:
        """`driver` is the position in the body of the atom that reads only the last round's changes."""
        program = self._program
        is_weighted = rule.head.relation in program.weighted
        terms = list(rule.head.terms)
        kinds = program.relations[rule.head.relation].types
        if is_weighted:  # the weight is computed apart, in the semiring
            terms = terms[:-1]
            kinds = kinds[:-1]

        floats = [term for term, kind in zip(terms, kinds) if kind == "float"]
        join = Join(program, self._relations, rule.body, results=list(rule.head.terms), floats=floats, driver=driver)
        head_of = join.scope.tuple_getter(terms, [computed_as(kind) for kind in kinds])
        if "unsigned" in kinds:
            head_of = _with_sign_checks(head_of, kinds)
        weight_of = None
        if is_weighted:
            weight_of = weigher(rule, join.scope, self._semiring, program.weighted, recursive=stratum.driven_by)
        return RulePlan(rule=rule, join=join, head_of=head_of, weight_of=weight_of)


def _with_sign_checks(head_of: RowGetter, kinds: tuple[str, ...]) -> RowGetter:
    unsigned_columns = [column for column, kind in enumerate(kinds) if kind == "unsigned"]

    def checked_head_of(row: Row) -> Row:
        fact = head_of(row)
        for column in unsigned_columns:
            natural(fact[column])
        return fact

    return checked_head_of
