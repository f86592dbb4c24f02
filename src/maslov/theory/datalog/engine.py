"""Semi-naive evaluation, stratum by stratum, over any semiring."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import filterfalse, islice
from typing import Any

from maslov.algebra.semirings import MAX_PLUS, Semiring
from maslov.core import defaults
from maslov.core.errors import InputError, first_line, require_at_least
from maslov.theory.datalog import syntax as s
from maslov.theory.datalog.joins import Join
from maslov.theory.datalog.relations import Relation, Row
from maslov.theory.datalog.strata import stratify
from maslov.theory.datalog.terms import Getter, computed_as
from maslov.theory.datalog.values import natural
from maslov.theory.datalog.weights import weigher, with_weight_in_head

BATCH = 1 << 14  # derivations between two looks at the limit
LARGEST_WEIGHT = 1e308


@dataclass(frozen=True)
class _Plan:
    rule: s.Rule
    join: Join
    head: Callable[[Row], Row]
    weight: Getter | None


def run(
    program: s.Program,
    semiring: Semiring[Any] = MAX_PLUS,
    facts: Mapping[str, Iterable[Row]] | None = None,
    *,
    max_facts: int = defaults.MOST_FACTS,
    max_rounds: int = defaults.MOST_ROUNDS,
) -> dict[str, Relation]:
    """Every relation at the least fixpoint. `facts`, by default the program's own, must fit their declarations."""
    require_at_least("max_facts", max_facts, 1)
    require_at_least("max_rounds", max_rounds, 1)
    return _Engine(program, semiring, max_facts, max_rounds).run(program.facts if facts is None else facts)


class _Engine:
    def __init__(self, program: s.Program, ring: Semiring[Any], max_facts: int, max_rounds: int) -> None:
        self.program, self.ring, self.max_facts, self.max_rounds = program, ring, max_facts, max_rounds
        self.relations = {name: Relation(name in program.weighted) for name in program.relations}
        self.derived = 0

    def run(self, facts: Mapping[str, Iterable[Row]]) -> dict[str, Relation]:
        rules: dict[str, list[s.Rule]] = {name: [] for name in self.relations}
        for rule in self.program.rules:
            rules[rule.head.relation].append(with_weight_in_head(rule) if self._weighs(rule) else rule)
        # All is planned first, so that a bad rule is refused before any work.
        strata = [self._planned(names, [r for name in names for r in rules[name]]) for names in stratify(self.program)]
        for names, first, later in strata:
            self._saturate(names, first, later, facts)
        return self.relations

    def _weighs(self, rule: s.Rule) -> bool:
        return rule.head.relation in self.program.weighted

    @contextmanager
    def _blaming(self, rule: s.Rule) -> Iterator[None]:
        try:
            yield
        except s.RuleError as error:
            raise self.program.fault(rule.line, f"the rule for {rule.head.relation} is refused: {error}") from None

    def _planned(self, names: list[str], rules: list[s.Rule]) -> tuple[list[str], list[_Plan], dict[str, list[_Plan]]]:
        """The rules that need nothing of this stratum; and, by the relation whose changes drive them, the others."""
        first: list[_Plan] = []
        later: dict[str, list[_Plan]] = {name: [] for name in names}
        for rule in rules:
            drivers = [(i, a) for i, a in enumerate(rule.body) if isinstance(a, s.Atom) and a.relation in later]
            with self._blaming(rule):
                for place, atom in drivers:
                    later[atom.relation].append(self._plan(rule, place, later))
                if not drivers:
                    first.append(self._plan(rule, None, later))
        return names, first, later

    def _plan(self, rule: s.Rule, driver: int | None, stratum: Mapping[str, Any]) -> _Plan:
        program, terms = self.program, list(rule.head.terms)
        declared = program.relations[rule.head.relation].types[: len(terms) - self._weighs(rule)]
        floats = [term for term, kind in zip(terms, declared) if kind == "float"]
        join = Join(program, self.relations, rule.body, terms, floats, driver)
        head = join.scope.tuple_getter(terms[: len(declared)], [computed_as(kind) for kind in declared])
        if "unsigned" in declared:
            head = _checking_signs(head, declared)
        weight = weigher(rule, join.scope, self.ring, program.weighted, stratum) if self._weighs(rule) else None
        return _Plan(rule, join, head, weight)

    def _saturate(
        self, names: list[str], plans: list[_Plan], later: dict[str, list[_Plan]], facts: Mapping[str, Iterable[Row]]
    ) -> None:
        found = {name: self._given(name, facts.get(name, ())) for name in names}
        changed: list[str] = []
        for _ in range(self.max_rounds + 1):
            for plan in plans:
                self._fire(plan, found.setdefault(plan.rule.head.relation, {}))
            for name in changed:
                self.relations[name].changes, self.relations[name].before = {}, {}
            changed = [name for name, rows in found.items() if self._merge(name, rows)]
            plans, found = [plan for name in changed for plan in later[name]], {}
            if not plans:
                for name in changed:
                    self.relations[name].changes, self.relations[name].before = {}, {}
                return
        raise self._endless(changed[0], f"still changes after {self.max_rounds:,} rounds", "--max-rounds")

    def _given(self, name: str, facts: Iterable[Row]) -> dict[Row, Any]:
        distinct: dict[Row, Any] = dict.fromkeys(facts)
        if name not in self.program.weighted:
            return distinct
        ring, rows = self.ring, dict[Row, Any]()
        for fact in distinct:
            rows[fact[:-1]] = ring.plus(rows.get(fact[:-1], ring.zero), ring.lift(fact[-1]))
        return rows

    def _fire(self, plan: _Plan, found: dict[Row, Any]) -> None:
        name, head, weight, plus = plan.rule.head.relation, plan.head, plan.weight, self.ring.plus
        rows, is_known = iter(plan.join()), self.relations[name].rows.__contains__
        try:
            while batch := list(islice(rows, BATCH)):
                before = len(found)
                if weight is None:
                    found.update(dict.fromkeys(filterfalse(is_known, map(head, batch))))
                else:
                    for key, value in zip(map(head, batch), map(weight, batch)):
                        found[key] = plus(found[key], value) if key in found else value
                self.derived += len(found) - before
                if self.derived > self.max_facts:
                    raise self._endless(name, f"takes the program past {self.max_facts:,} derived facts", "--max-facts")
        except InputError:
            raise
        except (ArithmeticError, ValueError) as error:
            cause = "it divides by zero" if isinstance(error, ZeroDivisionError) else first_line(error)
            message = f"the rule for {name} failed ({cause}); guard it, and check that its recursion ends"
            raise self.program.fault(plan.rule.line, message) from None

    def _merge(self, name: str, found: dict[Row, Any]) -> bool:
        """Whether the relation changed."""
        relation, ring = self.relations[name], self.ring
        if not relation.weighted:
            relation.add(found)
            relation.changes = found
            return bool(found)
        new: dict[Row, Any] = {}
        for key, change in found.items():
            old = relation.rows.get(key)
            total = change if old is None else ring.plus(old, change)
            if total == (ring.zero if old is None else old):
                continue
            if isinstance(total, int | float) and not abs(total) < LARGEST_WEIGHT:
                raise self._endless(name, "has a weight past 1e308", None)
            (new if old is None else relation.rows)[key] = total
            relation.changes[key], relation.before[key] = change, old
        relation.add(new)
        return bool(relation.changes)

    def _endless(self, name: str, what: str, flag: str | None) -> InputError:
        weighted = name in self.program.weighted
        remedy = f"look for a cycle that the {self.ring.name} semiring cannot sum" if weighted else "bound its rules"
        cause = f"{self.program.name} does not converge within its limits: {name} {what}"
        return InputError(f"{cause}; {remedy}{f', or raise {flag}' if flag else ''}")


def _checking_signs(head: Callable[[Row], Row], kinds: tuple[str, ...]) -> Callable[[Row], Row]:
    return lambda row: tuple(natural(value) if kind == "unsigned" else value for value, kind in zip(head(row), kinds))
