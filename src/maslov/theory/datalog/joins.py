"""A rule's body as a chain of lazy, indexed joins. Ordering its parts also proves the rule safe.

A row starts empty. Each atom appends its columns to it, each assignment or aggregate appends one value, and each
condition drops the rows that fail. A rule is safe if that binds every variable before it is needed.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import lru_cache

from maslov.theory.datalog import steps
from maslov.theory.datalog.relations import Relation, Row, picker
from maslov.theory.datalog.steps import Lookup, Step
from maslov.theory.datalog.syntax import (
    WILDCARD,
    Aggregate,
    Atom,
    Comparison,
    Literal,
    Operation,
    Program,
    RuleError,
    Term,
    Variable,
    is_positive_atom,
    names_in,
    subterms,
    terms_of,
)
from maslov.theory.datalog.terms import Scope, computed_as
from maslov.theory.datalog.values import COMPARISONS, aggregated

ANY = Variable(WILDCARD)
STAND_IN = "#"  # begins the name of a variable that the join makes up; no program can write one
REMEMBERED = 1 << 16  # results of one aggregate


class Join:
    """Calling it gives a row for each way to satisfy the body. `scope` says what stands where in a row.

    Args:
        program: Where the relations are declared.
        relations: The relations to read, by name. They may grow between calls.
        body: The literals to satisfy.
        results: The terms that the caller will compute from a row.
        floats: Those of them that it wants as floats.
        driver: The position in the body of the atom that reads only the last round's changes, if one does.
        given: Inside an aggregate, the variables from outside. A call then starts from a row of their values.
    """

    def __init__(
        self,
        program: Program,
        relations: Mapping[str, Relation],
        body: tuple[Literal, ...],
        results: list[Term],
        *,
        floats: Collection[Term] = (),
        driver: int | None = None,
        given: Scope | None = None,
    ) -> None:
        self.scope = Scope() if given is None else given
        self._program = program
        self._relations = relations
        self._floats = floats
        self._driver = driver
        self._steps: list[Step] = []

        # An aggregate takes these variables from the rule. Any other variable in it is its own.
        terms = [*results, *terms_of(body)]
        self._outer_names = set(names_in(*terms, *self.scope.slots))

        # What has no step yet. Planning empties these three.
        self._atoms = {position: atom for position, atom in enumerate(body) if is_positive_atom(atom)}
        self._conditions = [literal for literal in body if not is_positive_atom(literal)]
        aggregates = [term for term in subterms(*terms) if isinstance(term, Aggregate)]
        self._aggregates = list(dict.fromkeys(aggregates))

        if driver is not None:
            self._plan_driver(driver)
        while self._plan_next_step():
            pass
        self._require_safe(results)

    def __call__(self, start: Row = ()) -> Iterable[Row]:
        rows: Iterable[Row] = (start,)
        for step in self._steps:
            rows = step(rows)
        return rows

    # The order of the steps

    def _plan_next_step(self) -> bool:
        """Add the most selective step that can run, and say whether there was one.

        Filters come as early as they can, and arithmetic as late, so that a guard runs before a division.
        """
        ready = [condition for condition in self._conditions if self._can_test(condition)]
        without_arithmetic = [condition for condition in ready if not _has_arithmetic(condition)]
        best_atom = max(self._atoms, key=self._selectivity, default=None)

        if without_arithmetic:
            self._plan_condition(without_arithmetic[0])
        elif best_atom is not None and self._known_terms(self._atoms[best_atom]):
            self._plan_atom(best_atom)
        elif ready:
            self._plan_condition(ready[0])
        elif self._plan_assignment() or self._plan_aggregate():
            pass
        elif best_atom is not None:
            self._plan_atom(best_atom)  # nothing narrows it, so all its rows are read
        else:
            return False
        return True

    def _can_test(self, condition: Literal) -> bool:
        terms = list(condition.terms)
        if isinstance(condition, Atom):  # a negated atom may leave columns open
            terms = [term for term in terms if term != ANY]
        return all(self.scope.knows(term) for term in terms)

    def _known_terms(self, atom: Atom) -> int:
        return sum(self.scope.knows(term) for term in atom.terms)

    def _selectivity(self, position: int) -> tuple[bool, int]:
        """An atom that only tests a row is best, and after that the one with the most known terms."""
        atom = self._atoms[position]
        known = self._known_terms(atom)
        return known == len(atom.terms), known

    def _require_safe(self, results: list[Term]) -> None:
        knows_results = all(self.scope.knows(term) for term in results)
        if knows_results and not self._conditions and not self._aggregates:
            return
        needed = []
        for aggregate in self._aggregates:
            needed += self._inputs(aggregate)
        needed += [Variable(name) for name in names_in(*results, *terms_of(tuple(self._conditions)))]
        unbound = [variable for variable in needed if variable != ANY and not self.scope.knows(variable)]
        culprit = unbound[0] if unbound else ANY
        raise RuleError(f"it is unsafe, since nothing binds {culprit.name}; put that in a positive atom of the body")

    # Atoms

    def _plan_driver(self, position: int) -> None:
        atom = self._atoms.pop(position)
        self._steps.append(steps.changes_of(self._relations[atom.relation]))
        self._bind_columns(atom, matched=[])

    def _plan_atom(self, position: int) -> None:
        atom = self._atoms.pop(position)
        relation = self._relations[atom.relation]
        known = [column for column in range(self._key_width(atom)) if self.scope.knows(atom.terms[column])]
        lookup = self._lookup(atom, known)
        if relation.weighted:
            # Atoms after the driver see the weights of before the last round, so each derivation counts once.
            follows_driver = self._driver is not None and position > self._driver
            self._steps.append(steps.with_weighted_matches(lookup, relation, before_last_round=follows_driver))
        else:
            self._steps.append(steps.with_matches(lookup))
        self._bind_columns(atom, matched=known)

    def _bind_columns(self, atom: Atom, matched: list[int]) -> None:
        """Name the places that an atom appends to the row. Its lookup has already tested the `matched` columns."""
        for column, (term, kind) in enumerate(zip(atom.terms, self._kinds(atom))):
            if column in matched or term == ANY:
                self.scope.bind(None, kind)
            elif isinstance(term, Variable) and not self.scope.knows(term):
                self.scope.bind(term, kind)
            else:
                # As in `p(X, X + 4)`: the column gets a name, and is compared with the term once that is known.
                stand_in = Variable(f"{STAND_IN}{self.scope.width}")
                self.scope.bind(stand_in, kind)
                self._conditions.append(Comparison("=", (stand_in, term)))

    def _lookup(self, atom: Atom, columns: list[int]) -> Lookup:
        """Finds the relation's rows that agree with the atom's terms in `columns`."""
        relation = self._relations[atom.relation]
        kinds = self._kinds(atom)
        key_terms = [atom.terms[column] for column in columns]
        key_of = self.scope.tuple_getter(key_terms, [kinds[column] for column in columns])
        if not columns:
            return Lookup(key_of, find=lambda _key: relation.rows)
        if len(columns) == self._key_width(atom):  # the key is a whole row, so it needs no index
            return Lookup(key_of, find=lambda key: (key,) if key in relation.rows else ())
        index = relation.index(tuple(columns))
        return Lookup(key_of, find=lambda key: index.get(key, ()))

    def _key_width(self, atom: Atom) -> int:
        """How many columns can be looked up: all but a weight."""
        if self._relations[atom.relation].weighted:
            return len(atom.terms) - 1
        return len(atom.terms)

    def _kinds(self, atom: Atom) -> list[str]:
        return [computed_as(declared) for declared in self._program.relations[atom.relation].types]

    # Conditions and assignments

    def _plan_condition(self, condition: Literal) -> None:
        self._conditions.remove(condition)
        if isinstance(condition, Comparison):
            self._steps.append(self._comparison_step(condition))
        else:
            self._steps.append(self._negation_step(condition))

    def _comparison_step(self, comparison: Comparison) -> Step:
        left, right = comparison.terms
        kind = self.scope.kind(left, right)
        compare = COMPARISONS[comparison.sign]
        return steps.where_holds(compare, self.scope.getter(left, kind), self.scope.getter(right, kind))

    def _negation_step(self, atom: Atom) -> Step:
        if self._relations[atom.relation].weighted and atom.terms[-1] != ANY:
            raise RuleError(f"it negates one weight of {atom.relation}; write _ for the weight")
        columns = [column for column, term in enumerate(atom.terms) if term != ANY]
        return steps.where_absent(self._lookup(atom, columns))

    def _plan_assignment(self) -> bool:
        """Bind a variable by an equation whose other side is known, and say whether there was one."""
        for condition in self._conditions:
            if not isinstance(condition, Comparison) or condition.sign != "=":
                continue
            left, right = condition.terms
            for variable, term in ((left, right), (right, left)):
                if isinstance(variable, Variable) and variable != ANY and self.scope.knows(term):
                    self._conditions.remove(condition)
                    self._assign(variable, term)
                    return True
        return False

    def _assign(self, variable: Variable, term: Term) -> None:
        kind = self.scope.kind(term, default="float" if variable in self._floats else "number")
        self._steps.append(steps.with_value(self.scope.getter(term, kind)))
        self.scope.bind(variable, kind)

    # Aggregates

    def _plan_aggregate(self) -> bool:
        """Compute an aggregate whose inputs are all bound, and say whether there was one."""
        for aggregate in self._aggregates:
            if all(self.scope.knows(variable) for variable in self._inputs(aggregate)):
                self._aggregates.remove(aggregate)
                self._aggregate(aggregate)
                return True
        return False

    def _inputs(self, aggregate: Aggregate) -> list[Variable]:
        """The variables that an aggregate takes from the rule around it."""
        names = dict.fromkeys(names_in(aggregate, nested=True))
        return [Variable(name) for name in names if name in self._outer_names and name != WILDCARD]

    def _aggregate(self, aggregate: Aggregate) -> None:
        """An aggregate is joined like a relation from its inputs to its result, which a join of its own computes."""
        inputs = self._inputs(aggregate)
        given = Scope()
        for variable in inputs:
            given.bind(variable, self.scope.slots[variable].kind)
        inner = Join(self._program, self._relations, aggregate.body, results=[aggregate.target], given=given)

        kind = "float" if aggregate.name == "mean" else inner.scope.kind(aggregate.target)
        if kind == "symbol" and aggregate.name == "sum":
            raise RuleError("it sums symbols; sum numbers")
        inputs_of = picker([self.scope.slots[variable].position for variable in inputs])
        self._steps.append(steps.with_matches(Lookup(inputs_of, find=_aggregator(aggregate, inner, kind))))
        self.scope.bind(aggregate, kind)


def _aggregator(aggregate: Aggregate, inner: Join, kind: str) -> Callable[[Row], tuple[Row, ...]]:
    """A function from an aggregate's inputs to its result. It may remember, since earlier strata never change."""
    target_of = inner.scope.getter(aggregate.target, kind)
    # As in Soufflé: over one atom every fact counts, and over several every binding of the named variables.
    counts_bindings = sum(is_positive_atom(literal) for literal in aggregate.body) > 1
    binding_of = picker([slot.position for term, slot in inner.scope.slots.items() if not _is_stand_in(term)])

    @lru_cache(REMEMBERED)
    def result_for(inputs: Row) -> tuple[Row, ...]:
        rows = inner(inputs)
        if counts_bindings:
            rows = {binding_of(row): row for row in rows}.values()
        return aggregated(aggregate.name, kind, map(target_of, rows))

    return result_for


def _has_arithmetic(literal: Literal) -> bool:
    return any(isinstance(term, Operation) for term in literal.terms)


def _is_stand_in(term: Term) -> bool:
    return isinstance(term, Variable) and term.name.startswith(STAND_IN)
