"""Relations while a program runs, with the indexes that its joins ask for."""

from collections.abc import Callable, Collection, Iterator
from operator import itemgetter
from typing import Any

Row = tuple[Any, ...]


def picker(columns: Collection[int]) -> Callable[[Row], Row]:
    """`itemgetter`, but always giving a tuple."""
    if len(columns) > 1:
        return itemgetter(*columns)
    start = next(iter(columns), 0)
    return itemgetter(slice(start, start + len(columns)))


class Relation:
    """A weighted relation keeps its last column apart, as the value of the others."""

    def __init__(self, weighted: bool) -> None:
        self.weighted = weighted
        self.rows: dict[Row, Any] = {}  # to the weight, or None
        self.changes: dict[Row, Any] = {}  # of the last round: the new rows, or what was added to each weight
        self.before: dict[Row, Any] = {}  # what those weights were; None for a new row
        self._indexes: dict[tuple[int, ...], tuple[Callable[[Row], Row], dict[Row, list[Row]]]] = {}

    def index(self, columns: tuple[int, ...]) -> dict[Row, list[Row]]:
        if columns not in self._indexes:
            self._indexes[columns] = (picker(columns), {})
            _file(*self._indexes[columns], self.rows)
        return self._indexes[columns][1]

    def add(self, rows: dict[Row, Any]) -> None:
        """None of `rows` may be there already."""
        self.rows.update(rows)
        for key, index in self._indexes.values():
            _file(key, index, rows)

    def __iter__(self) -> Iterator[Row]:
        return ((*row, weight) for row, weight in self.rows.items()) if self.weighted else iter(self.rows)


def _file(key: Callable[[Row], Row], index: dict[Row, list[Row]], rows: Collection[Row]) -> None:
    for place, row in zip(map(key, rows), rows):
        if place in index:
            index[place].append(row)
        else:
            index[place] = [row]
