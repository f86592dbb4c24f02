"""Semi-naive evaluation, stratum by stratum, over any semiring.

A stratum is computed in rounds. After the first, a rule joins only what the last round changed with all that is
known, so no derivation is made twice. The stratum is done when a round changes nothing.
"""

from collections.abc import Iterable, Mapping
from itertools import filterfalse, islice
from typing import Any

from maslov.algebra.semirings import MAX_PLUS, Semiring
from maslov.core import defaults
from maslov.core.errors import InputError, argument, first_line, require_at_least
from maslov.theory.datalog.plans import Planner, RulePlan, StratumPlan
from maslov.theory.datalog.relations import Relation, Row
from maslov.theory.datalog.syntax import Program

BATCH = 1 << 14  # derivations between two looks at the limit
LARGEST_WEIGHT = 1e308

Findings = dict[Row, Any]  # one round's rows for one relation, each with its summed weight, or None in a plain one


def run(
    program: Program,
    semiring: Semiring[Any] = MAX_PLUS,
    facts: Mapping[str, Iterable[Row]] | None = None,
    *,
    max_facts: int = defaults.MOST_FACTS,
    max_rounds: int = defaults.MOST_ROUNDS,
) -> dict[str, Relation]:
    """Compute every relation of a program, at the least fixpoint.

    Args:
        program: The parsed program.
        semiring: What the weighted relations' weights are summed and multiplied in.
        facts: The rows to start from, which must fit their declarations. By default they are the program's own.
        max_facts: The most facts that the rules may derive in all.
        max_rounds: The most rounds of recursion in one stratum.

    Returns:
        The relations, by name.
    """
    require_at_least("max_facts", max_facts, 1)
    require_at_least("max_rounds", max_rounds, 1)
    engine = _Engine(program, semiring, max_facts=max_facts, max_rounds=max_rounds)
    # All is planned first, so that a bad rule is refused before any work.
    for stratum in Planner(program, engine.relations, semiring).plan_strata():
        engine.saturate(stratum, program.facts if facts is None else facts)
    return engine.relations


class _Engine:
    """A program's relations as they grow, and the limits on that growth."""

    def __init__(self, program: Program, semiring: Semiring[Any], max_facts: int, max_rounds: int) -> None:
        self.relations = {name: Relation(weighted=name in program.weighted) for name in program.relations}
        self._program = program
        self._semiring = semiring
        self._max_facts = max_facts
        self._max_rounds = max_rounds
        self._derived = 0

    def saturate(self, stratum: StratumPlan, facts: Mapping[str, Iterable[Row]]) -> None:
        """Run a stratum's rules until its relations stop changing."""
        findings = {name: self._given(name, facts.get(name, ())) for name in stratum.relations}
        plans = stratum.initial
        changed: list[str] = []
        for _ in range(self._max_rounds + 1):
            # No relation is touched until every plan has run, so that they all see the same state.
            for plan in plans:
                self._derive(plan, findings.setdefault(plan.rule.head.relation, {}))
            self._forget_changes(changed)
            changed = [name for name, found in findings.items() if self._merge(name, found)]
            findings = {}
            plans = [plan for name in changed for plan in stratum.driven_by[name]]
            if not plans:
                self._forget_changes(changed)
                return
        raise self._divergence(changed[0], f"still changes after {self._max_rounds:,} rounds", limit="max_rounds")

    def _given(self, name: str, facts: Iterable[Row]) -> Findings:
        """A relation's facts, each once. Those that differ only in their weight are alternatives, and are summed."""
        distinct: Findings = dict.fromkeys(facts)
        if name not in self._program.weighted:
            return distinct
        semiring = self._semiring
        found: Findings = {}
        for fact in distinct:
            row = fact[:-1]
            found[row] = semiring.plus(found.get(row, semiring.zero), semiring.lift(fact[-1]))
        return found

    def _derive(self, plan: RulePlan, found: Findings) -> None:
        """Add what one plan derives to `found`.

        Derivations are taken in batches, so that `map` and `filterfalse` loop over them without running Python code.
        """
        name = plan.rule.head.relation
        is_known = self.relations[name].rows.__contains__
        plus = self._semiring.plus
        derivations = iter(plan.join())
        try:
            while batch := list(islice(derivations, BATCH)):
                count_before = len(found)
                rows = map(plan.head_of, batch)
                if plan.weight_of is None:
                    found.update(dict.fromkeys(filterfalse(is_known, rows)))
                else:
                    for row, weight in zip(rows, map(plan.weight_of, batch)):
                        found[row] = plus(found[row], weight) if row in found else weight
                self._derived += len(found) - count_before
                if self._derived > self._max_facts:
                    symptom = f"takes the program past {self._max_facts:,} derived facts"
                    raise self._divergence(name, symptom, limit="max_facts")
        except InputError:  # it is a ValueError too, but needs no more words
            raise
        except (ArithmeticError, ValueError) as error:
            cause = "it divides by zero" if isinstance(error, ZeroDivisionError) else first_line(error)
            message = f"the rule for {name} failed ({cause}); guard it, and check that its recursion ends"
            raise self._program.fault(plan.rule.line, message) from None

    def _merge(self, name: str, found: Findings) -> bool:
        """Put a round's findings into their relation, and say whether that changed it."""
        relation = self.relations[name]
        if not relation.weighted:
            relation.add(found)
            relation.changes = found
            return bool(found)

        semiring = self._semiring
        new_rows: Findings = {}
        for row, change in found.items():
            old = relation.rows.get(row)
            total = change if old is None else semiring.plus(old, change)
            if total == (semiring.zero if old is None else old):
                continue  # the change is absorbed, which is how a cycle comes to an end
            if isinstance(total, (int, float)) and not abs(total) < LARGEST_WEIGHT:  # written so that NaN fails too
                raise self._divergence(name, "has a weight past 1e308")
            if old is None:
                new_rows[row] = total
            else:
                relation.rows[row] = total
            relation.changes[row] = change
            relation.before[row] = old
        relation.add(new_rows)
        return bool(relation.changes)

    def _forget_changes(self, names: list[str]) -> None:
        for name in names:
            self.relations[name].changes = {}
            self.relations[name].before = {}

    def _divergence(self, name: str, symptom: str, limit: str | None = None) -> InputError:
        """The error for a relation that keeps growing. `limit` is the argument of `run` that would allow more."""
        remedy = "bound its rules"
        if name in self._program.weighted:
            remedy = f"look for a cycle that the {self._semiring.name} semiring cannot sum"
        if limit is not None:
            remedy += f", or raise {argument(limit)}"
        return InputError(f"{self._program.name} does not converge within its limits: {name} {symptom}; {remedy}")
