"""One table of a report: labelled rows and columns of estimates."""

from dataclasses import dataclass

from maslov.core.intervals import Estimate

Cells = dict[str, Estimate]


@dataclass(frozen=True)
class ReportTable:
    title: str
    note: str  # how to read it
    rows: dict[str, Cells]
    shares: tuple[str, ...] = ()  # the columns that run from 0 to 1, or are differences of such

    @classmethod
    def of_shares(cls, title: str, note: str, rows: dict[str, Cells]) -> "ReportTable":
        return cls(title, note, rows, tuple(dict.fromkeys(column for cells in rows.values() for column in cells)))
