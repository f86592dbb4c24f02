"""One table of a report: labelled rows and columns of estimates."""

from dataclasses import dataclass

from maslov.core.intervals import Estimate

Cells = dict[str, Estimate]  # one row of a table, by column


@dataclass(frozen=True)
class ReportTable:
    """A table in which every figure has a 95% interval.

    Attributes:
        title: What the table shows.
        note: How to read it.
        rows: The figures, as `rows[row][column]`. A row may lack some of the columns.
        shares: The columns that run from 0 to 1, or are differences of such. They are shown as percentages.
    """

    title: str
    note: str
    rows: dict[str, Cells]
    shares: tuple[str, ...] = ()

    @classmethod
    def of_shares(cls, title: str, note: str, rows: dict[str, Cells]) -> "ReportTable":
        """Make a table in which every column is a share.

        Args:
            title: What the table shows.
            note: How to read it.
            rows: The figures, by row and then by column.

        Returns:
            The table, with all of its columns in `shares`.

        Example:
            >>> ReportTable.of_shares("Flips", "At k = 1.", {"all": {"flip_1": Estimate(0.3, 0.2, 0.4, 100)}})
        """
        columns = [column for cells in rows.values() for column in cells]
        return cls(title, note, rows, shares=tuple(dict.fromkeys(columns)))
