"""The steps of a join. Each takes a stream of rows, and lazily lengthens them or drops some.

These are the engine's inner loops. Each function here is called once, when a rule is planned, and returns the step
with all that it needs in local names, so that no row pays for a choice or for finding an attribute.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from maslov.theory.datalog.relations import Relation, Row, RowGetter
from maslov.theory.datalog.terms import Getter

Step = Callable[[Iterable[Row]], Iterable[Row]]


@dataclass(frozen=True)
class Lookup:
    """How to find the rows that match a join's row: `find(key_of(row))`."""

    key_of: RowGetter
    find: Callable[[Row], Collection[Row]]


def changes_of(relation: Relation) -> Step:
    """The first step of a recursive rule: the rows that the last round changed, with what it added to each weight."""

    def step(_start: Iterable[Row]) -> Iterable[Row]:
        if relation.weighted:
            return ((*row, change) for row, change in relation.changes.items())
        return relation.changes

    return step


def with_matches(lookup: Lookup) -> Step:
    """Each row, followed by each of its matches."""
    key_of = lookup.key_of
    find = lookup.find

    def step(rows: Iterable[Row]) -> Iterator[Row]:
        for row in rows:
            for match in find(key_of(row)):
                yield row + match

    return step


def with_weighted_matches(lookup: Lookup, relation: Relation, before_last_round: bool) -> Step:
    """Each row, followed by each of its matches and that match's weight, which may be as it was a round ago."""
    key_of = lookup.key_of
    find = lookup.find

    def step(rows: Iterable[Row]) -> Iterator[Row]:
        weights = relation.rows
        older_weights = relation.before if before_last_round else {}
        for row in rows:
            for match in find(key_of(row)):
                weight = older_weights.get(match, weights[match])
                if weight is not None:  # None says that the match was not there a round ago
                    yield (*row, *match, weight)

    return step


def with_value(get: Getter) -> Step:
    """Each row, followed by a value computed from it."""

    def step(rows: Iterable[Row]) -> Iterator[Row]:
        for row in rows:
            yield (*row, get(row))

    return step


def where_holds(compare: Callable[[Any, Any], bool], left: Getter, right: Getter) -> Step:
    """The rows that pass a comparison."""

    def step(rows: Iterable[Row]) -> Iterator[Row]:
        for row in rows:
            if compare(left(row), right(row)):
                yield row

    return step


def where_absent(lookup: Lookup) -> Step:
    """The rows that have no match."""
    key_of = lookup.key_of
    find = lookup.find

    def step(rows: Iterable[Row]) -> Iterator[Row]:
        for row in rows:
            if not find(key_of(row)):
                yield row

    return step
