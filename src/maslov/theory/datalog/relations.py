"""Relations while a program runs, with the indexes that its joins ask for."""

from collections.abc import Callable, Collection, Iterator, Sequence
from operator import itemgetter
from typing import Any

Row = tuple[Any, ...]
RowGetter = Callable[[Row], Row]


def picker(columns: Sequence[int]) -> RowGetter:
    """A function that takes some columns of a row, as a tuple. It is an `itemgetter`, which runs no Python code."""
    if len(columns) > 1:
        return itemgetter(*columns)
    # With one index, `itemgetter` would give the bare value. A slice gives a tuple.
    if len(columns) == 1:
        return itemgetter(slice(columns[0], columns[0] + 1))
    return itemgetter(slice(0, 0))


class Relation:
    """A set of rows. Iterating over it gives them all.

    A weighted relation keeps its last column apart, as the weight of the other columns.

    Attributes:
        weighted: Whether the last column is a weight.
        rows: Each row, without that column, and its weight. In a plain relation every weight is None.
        changes: What the last round changed: the new rows, or what it added to each row's weight.
        before: What those weights were before that round. It is None for a row that was new.
    """

    def __init__(self, weighted: bool) -> None:
        self.weighted = weighted
        self.rows: dict[Row, Any] = {}
        self.changes: dict[Row, Any] = {}
        self.before: dict[Row, Any] = {}
        self._indexes: dict[tuple[int, ...], _Index] = {}

    def index(self, columns: tuple[int, ...]) -> dict[Row, list[Row]]:
        """Group the rows by some of their columns. The grouping is kept up to date as rows are added.

        Args:
            columns: The columns' numbers, from 0.

        Returns:
            For each tuple of values in those columns, the rows that have it.

        Example:
            edges_from_a = evaluation.computed["edge"].index((0,))[("a",)]
        """
        if columns not in self._indexes:
            self._indexes[columns] = _Index(columns)
            self._indexes[columns].add(self.rows)
        return self._indexes[columns].groups

    def add(self, rows: dict[Row, Any]) -> None:
        """Add rows to the relation and to its indexes. It returns nothing.

        Args:
            rows: Each new row and its weight, which is None in a plain relation. None of them may be there already.

        Example:
            relation.add({("a", "b"): None})
        """
        self.rows.update(rows)
        for index in self._indexes.values():
            index.add(rows)

    def __iter__(self) -> Iterator[Row]:
        if self.weighted:
            return ((*row, weight) for row, weight in self.rows.items())
        return iter(self.rows)


class _Index:
    """A relation's rows, grouped by their values in some columns."""

    def __init__(self, columns: tuple[int, ...]) -> None:
        self.groups: dict[Row, list[Row]] = {}
        self._key_of = picker(columns)

    def add(self, rows: Collection[Row]) -> None:
        groups = self.groups
        for key, row in zip(map(self._key_of, rows), rows):
            if key in groups:  # `setdefault` would make a list for every row
                groups[key].append(row)
            else:
                groups[key] = [row]
