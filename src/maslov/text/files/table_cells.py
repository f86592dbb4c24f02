"""The lines of a CSV or TSV file as rows of cells."""

import csv
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from maslov.core.errors import InputError, argument
from maslov.core.input_files import MOST_CHARACTERS

NO_SEPARATOR = "\x1f"  # for a table of one column, where a comma is part of the text


@dataclass(frozen=True)
class Dialect:
    separator: str
    is_quoted: bool  # whether a cell may stand in quotes
    is_spaced: bool = False  # whether a space follows each separator, as in "id, text"


def filled_rows(
    lines: Iterable[str], dialect: Dialect, name: str, strict: bool = True
) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not blank, each with the line on which it begins."""
    csv.field_size_limit(max(csv.field_size_limit(), MOST_CHARACTERS))  # one cell may be a whole book
    reader = csv.reader(
        lines,
        delimiter=dialect.separator,
        quotechar='"' if dialect.is_quoted else None,
        skipinitialspace=dialect.is_spaced,
        strict=strict,
    )
    line = 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        remedy = "mend the row, or fetch the file again if it is cut off"
        if dialect.separator in ("\t", NO_SEPARATOR):
            remedy = f"mend the row, or give {argument('read_as', 'unquoted-tsv')} if its quotes are part of the text"
        raise InputError(f"{name} line {line} has a quote that does not close its cell ({error}); {remedy}") from error


def without_empty_end(cells: list[str]) -> list[str]:
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return cells[:end]
