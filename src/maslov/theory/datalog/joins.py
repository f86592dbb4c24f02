"""A rule's body as a chain of lazy, indexed joins. Ordering its parts also proves the rule safe."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from maslov.theory.datalog import syntax as s
from maslov.theory.datalog.relations import Relation, Row, picker
from maslov.theory.datalog.terms import Scope, computed_as
from maslov.theory.datalog.values import COMPARISONS, aggregated

Step = Callable[[Iterable[Row]], Iterable[Row]]
ANY = s.Variable(s.WILDCARD)
REMEMBERED = 1 << 16  # results of one aggregate


class Join:
    """Calling it gives a row for each way to satisfy the body. `scope` says what stands where in a row."""

    def __init__(
        self,
        program: s.Program,
        relations: Mapping[str, Relation],
        body: tuple[s.Literal, ...],
        results: list[s.Term],  # what the caller will compute from a row
        floats: Collection[s.Term] = (),  # those of them that it wants as floats
        driver: int | None = None,  # the atom that reads only the last round's changes
        given: Scope | None = None,  # inside an aggregate, the variables from outside
    ) -> None:
        self._program, self._relations, self._driver, self._floats = program, relations, driver, floats
        self.scope, self._steps = given or Scope(), list[Step]()
        terms = [*results, *s.terms_of(body)]
        self._shared = {*s.names_in(*terms), *(term.name for term in self.scope.slots if isinstance(term, s.Variable))}
        self._aggregates = list(dict.fromkeys(p for t in terms for p in s.subterms(t) if isinstance(p, s.Aggregate)))
        self._atoms = {i: part for i, part in enumerate(body) if isinstance(part, s.Atom) and not part.negated}
        self._conditions = [part for i, part in enumerate(body) if i not in self._atoms]
        if driver is not None:
            self._scan(driver)
        while self._advance():
            pass
        self._require_bound([*results, *s.terms_of(tuple(self._conditions))], results)

    def __call__(self, start: Row = ()) -> Iterable[Row]:
        rows: Iterable[Row] = (start,)
        for step in self._steps:
            rows = step(rows)
        return rows

    def _advance(self) -> bool:
        """Filters come as early as they can, and arithmetic as late, so that a guard runs before a division."""
        scope = self.scope
        ready = [c for c in self._conditions if all(scope.knows(t) or _is_open(c, t) for t in c.terms)]
        plain = [c for c in ready if not any(isinstance(term, s.Operation) for term in c.terms)]
        keyed = {i: sum(map(scope.knows, atom.terms)) for i, atom in self._atoms.items()}
        best = max(keyed, key=lambda i: (keyed[i] == len(self._atoms[i].terms), keyed[i]), default=None)
        if plain:
            self._filter(plain[0])
        elif best is not None and keyed[best]:
            self._scan(best)
        elif ready:
            self._filter(ready[0])
        elif not (self._assign() or self._aggregate()):
            if best is None:
                return False
            self._scan(best)
        return True

    def _require_bound(self, terms: list[s.Term], results: list[s.Term]) -> None:
        inner = [name for aggregate in self._aggregates for name in self._inputs(aggregate)]
        unbound = [name for name in (*inner, *s.names_in(*terms)) if s.Variable(name) not in self.scope.slots]
        if self._conditions or self._aggregates or not all(map(self.scope.knows, results)):
            name = next((name for name in unbound if name != s.WILDCARD), s.WILDCARD)
            raise s.RuleError(f"it is unsafe, since nothing binds {name}; put that in a positive atom of the body")

    def _kinds(self, atom: s.Atom) -> list[str]:
        return [computed_as(kind) for kind in self._program.relations[atom.relation].types]

    def _lookup(self, atom: s.Atom, columns: list[int]) -> tuple[Callable[[Row], Row], Callable[[Row], Iterable[Row]]]:
        """A row's key, and the relation's rows under a key."""
        relation, kinds = self._relations[atom.relation], self._kinds(atom)
        key = self.scope.tuple_getter([atom.terms[i] for i in columns], [kinds[i] for i in columns])
        if not columns:
            return key, lambda _: relation.rows
        if len(columns) == len(kinds) - relation.weighted:
            return key, lambda found: (found,) if found in relation.rows else ()
        index = relation.index(tuple(columns))
        return key, lambda found: index.get(found, ())

    def _scan(self, number: int) -> None:
        atom, scope = self._atoms.pop(number), self.scope
        relation, driving = self._relations[atom.relation], number == self._driver
        known = [i for i, term in enumerate(atom.terms[: len(atom.terms) - relation.weighted]) if scope.knows(term)]
        columns = [] if driving else known
        key, find = self._lookup(atom, columns)
        if driving:
            self._steps.append(lambda _: _changes(relation))
        elif relation.weighted:
            # Atoms after the driver see the weights of before the last round, so each derivation counts once.
            earlier = self._driver is not None and number > self._driver
            self._steps.append(lambda rows: _with_weights(rows, key, find, relation, earlier))
        else:
            self._steps.append(lambda rows: (row + found for row in rows for found in find(key(row))))
        for i, (term, kind) in enumerate(zip(atom.terms, self._kinds(atom))):
            if i in columns or term == ANY:
                scope.bind(None, kind)
            elif isinstance(term, s.Variable) and not scope.knows(term):
                scope.bind(term, kind)
            else:
                stand_in = s.Variable(f"#{scope.width}")
                scope.bind(stand_in, kind)
                self._conditions.append(s.Comparison("=", (stand_in, term)))

    def _filter(self, condition: s.Literal) -> None:
        self._conditions.remove(condition)
        if isinstance(condition, s.Comparison):
            kind = self.scope.kind(*condition.terms) or "number"
            holds, (left, right) = COMPARISONS[condition.sign], (self.scope.getter(t, kind) for t in condition.terms)
            self._steps.append(lambda rows: (row for row in rows if holds(left(row), right(row))))
            return
        if self._relations[condition.relation].weighted and condition.terms[-1] != ANY:
            raise s.RuleError(f"it negates one weight of {condition.relation}; write _ for the weight")
        key, find = self._lookup(condition, [i for i, term in enumerate(condition.terms) if term != ANY])
        self._steps.append(lambda rows: (row for row in rows if not find(key(row))))

    def _assign(self) -> bool:
        for condition in self._conditions:
            if isinstance(condition, s.Comparison) and condition.sign == "=":
                for variable, term in (condition.terms, condition.terms[::-1]):
                    if isinstance(variable, s.Variable) and variable != ANY and self.scope.knows(term):
                        self._conditions.remove(condition)
                        self._append(variable, term)
                        return True
        return False

    def _append(self, variable: s.Variable, term: s.Term) -> None:
        kind = self.scope.kind(term) or ("float" if variable in self._floats else "number")
        get = self.scope.getter(term, kind)
        self._steps.append(lambda rows: ((*row, get(row)) for row in rows))
        self.scope.bind(variable, kind)

    def _inputs(self, aggregate: s.Aggregate) -> list[str]:
        names = dict.fromkeys(s.names_in(aggregate, nested=True))
        return [name for name in names if name in self._shared and name != s.WILDCARD]

    def _aggregate(self) -> bool:
        scope = self.scope
        ready = (a for a in self._aggregates if all(s.Variable(name) in scope.slots for name in self._inputs(a)))
        if (aggregate := next(ready, None)) is None:
            return False
        self._aggregates.remove(aggregate)
        inputs, given = [scope.slots[s.Variable(name)] for name in self._inputs(aggregate)], Scope()
        for name, (_, kind) in zip(self._inputs(aggregate), inputs):
            given.bind(s.Variable(name), kind)
        inner = Join(self._program, self._relations, aggregate.body, [aggregate.target], given=given)
        kind = "float" if aggregate.name == "mean" else inner.scope.kind(aggregate.target) or "number"
        if kind == "symbol" and aggregate.name == "sum":
            raise s.RuleError("it sums symbols; sum numbers")
        value, key = inner.scope.getter(aggregate.target, kind), picker([slot for slot, _ in inputs])
        # As in Soufflé: over one atom every fact counts, and over several every binding of the named variables.
        several = sum(isinstance(part, s.Atom) and not part.negated for part in aggregate.body) > 1
        named = picker([slot for term, (slot, _) in inner.scope.slots.items() if getattr(term, "name", "")[0] != "#"])

        @lru_cache(REMEMBERED)
        def result(start: Row) -> tuple[Row, ...]:
            rows = {named(row): row for row in inner(start)}.values() if several else inner(start)
            return aggregated(aggregate.name, kind, map(value, rows))

        self._steps.append(lambda rows: (row + found for row in rows for found in result(key(row))))
        scope.bind(aggregate, kind)
        return True


def _is_open(condition: s.Literal, term: s.Term) -> bool:
    return isinstance(condition, s.Atom) and term == ANY


def _changes(relation: Relation) -> Iterable[Row]:
    return ((*row, change) for row, change in relation.changes.items()) if relation.weighted else relation.changes


def _with_weights(
    rows: Iterable[Row], key: Callable[[Row], Row], find: Callable[[Row], Iterable[Row]], of: Relation, earlier: bool
) -> Iterator[Row]:
    weights: dict[Row, Any] = of.rows
    replaced = of.before if earlier else {}
    for row in rows:
        for found in find(key(row)):
            if (weight := replaced.get(found, weights[found])) is not None:
                yield (*row, *found, weight)
