"""CSV and TSV, as programs and spreadsheets save them.

The header is the row that names the wanted column. Finding it also tells which separator the file has, and how many
rows of title stand above it.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from maslov.core.errors import InputError, argument
from maslov.core.input_files import MOST_CHARACTERS
from maslov.core.json_files import parse_json
from maslov.text.files.content import RawDocument
from maslov.text.files.rows import (
    ATTENTION_MASK,
    DEFAULT_FIELDS,
    TOOLS,
    documents_of_row,
    matching_name,
    no_such_field,
)
from maslov.text.files.streams import BYTE_ORDER_MARK, TextStream

SEPARATORS = ",\t;|"
NO_SEPARATOR = "\x1f"  # for a table of one column, where a comma is part of the text
SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)  # Excel's way to name the separator

FIRST_ROWS = 30  # that are searched for the header
FEWEST_ROWS_OF_A_TABLE = 3  # before a file that does not say so is suspected of being one
COLUMN_NAME = re.compile(r"([\w.#-]+( [\w.#-]+){0,2})?")

# A cell that holds ids or messages, as JSON.
LIST_CELL = re.compile(r"""\[\s*(\d+[\s,]+\d[\d\s,.]*\]$|\{\s*["'](role|from|content)["'])""")


@dataclass(frozen=True)
class Dialect:
    separator: str
    is_quoted: bool  # whether a cell may stand in quotes
    is_spaced: bool = False  # whether a space follows each separator, as in "id, text"


@dataclass(frozen=True)
class Header:
    dialect: Dialect
    rows_above: int  # that are not blank
    names: list[str]  # without the empty cells at its end
    column: str  # the name of the wanted one


def read_table(text: TextStream, field: str | None, form: str) -> Iterator[RawDocument]:
    header = find_header(text, field, form)
    if header is None:
        if text.head.strip():
            raise _no_header(text, field, form)
        return

    rows = _filled_rows(text.lines(), header.dialect, text.name)
    is_list_column = header.column.strip().casefold() in DEFAULT_FIELDS[1:]
    for number, (line, cells) in enumerate(islice(rows, header.rows_above + 1, None)):
        if _repeats(header, cells):
            continue
        place = f"{text.name} line {line}"
        _check_width(header, cells, place)
        row: dict[str, Any] = dict(zip(header.names, cells))
        if number == 0 and LIST_CELL.match(row[header.column]):
            is_list_column = True
        if is_list_column:
            row = _with_lists_parsed(row, header.column, place)
        yield from documents_of_row(row, header.column, f"{text.name}:{line}", place)


def find_header(text: TextStream, field: str | None, form: str) -> Header | None:
    """The header with the most columns, under any separator, that names the field or else a default one."""
    is_quoted = form != "unquoted-tsv"
    headers = []
    for separator in _separators(text, form):
        rows = _first_rows(text, separator, is_quoted)
        for index, cells in enumerate(rows):
            names = _without_empty_end(cells)
            is_spaced = len(names) > 1 and all(name.startswith(" ") for name in names[1:])
            if is_spaced:
                names = [name.lstrip(" ") for name in names]
            column = _wanted_column(names, field)
            if column is not None and _may_be_header(rows, index, separator):
                dialect = Dialect(separator, is_quoted, is_spaced)
                headers.append(Header(dialect, rows_above=index, names=names, column=column))
                break
    if not headers:
        return None

    header = max(headers, key=lambda header: len(header.names))
    if header.names.count(header.column) > 1:
        raise InputError(f"{text.name} has two columns named {header.column!r}; rename one")
    return header


def has_header(text: TextStream, field: str | None) -> bool:
    """Whether a file that may just as well be prose has a header that names the field."""
    header = find_header(text, field, "csv")
    if header is None:
        return False
    is_plain_first_row = header.rows_above == 0 and len(header.names) > 1
    return field is not None or (is_plain_first_row and _are_column_names(header.names))


def looks_like_table(text: TextStream) -> bool:
    """Whether the first rows have the same number of cells, and the first of them could be names."""
    for separator in SEPARATORS:
        rows = _first_rows(text, separator, is_quoted=True)
        if not text.is_all_head:
            rows = rows[:-1]  # the head may end inside it
        widths = {len(cells) for cells in rows}
        if len(rows) >= FEWEST_ROWS_OF_A_TABLE and len(widths) == 1 and _are_column_names(rows[0]):
            return True
    return False


def _are_column_names(cells: list[str]) -> bool:
    return len(cells) > 1 and all(cells[1:]) and all(COLUMN_NAME.fullmatch(cell) for cell in cells)


def _separators(text: TextStream, form: str) -> str:
    named = SEPARATOR_LINE.match(text.head)
    if named:
        return named[1]
    if form == "unquoted-tsv":
        return "\t"
    return SEPARATORS + NO_SEPARATOR


def _wanted_column(names: list[str], field: str | None) -> str | None:
    for wanted in DEFAULT_FIELDS if field is None else [field]:
        column = matching_name(names, wanted)
        if column is not None:
            return column
    return None


def _may_be_header(rows: list[list[str]], index: int, separator: str) -> bool:
    """A row of data may have a cell that says "text" too. But only titles stand above a header, and rows below it."""
    cells = rows[index]
    if len(cells) == 1 and separator in SEPARATORS and len(rows) > index + 1:
        return False  # nothing shows that this is the file's separator
    most_title_cells = max(1, len(cells) - 1)
    titles_above = all(_filled_cells(above) <= most_title_cells for above in rows[:index])
    row_below = index == 0 or all(len(below) >= _filled_cells(cells) for below in rows[index + 1 : index + 2])
    return titles_above and row_below


def _first_rows(text: TextStream, separator: str, is_quoted: bool) -> list[list[str]]:
    rows = []
    with suppress(InputError):  # the separator may be the wrong one, and the head may end inside a row
        all_rows = _filled_rows(io.StringIO(text.head), Dialect(separator, is_quoted), text.name, strict=False)
        for _, cells in islice(all_rows, FIRST_ROWS):
            rows.append(cells)
    return rows


def _filled_rows(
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


def _repeats(header: Header, cells: list[str]) -> bool:
    """Files that were joined with `cat` have a header wherever one of them began."""
    if len(header.names) == 1:
        return False
    first, *others = _without_empty_end(cells)
    return [first.removeprefix(BYTE_ORDER_MARK), *others] == header.names


def _check_width(header: Header, cells: list[str], place: str) -> None:
    width = len(header.names)
    if len(cells) < width or any(cell.strip() for cell in cells[width:]):
        raise InputError(
            f"{place} has {len(cells)} cells, and the header has {width}; "
            "put quotes around a text that holds the separator or a line break, or delete the row"
        )


def _with_lists_parsed(row: dict[str, Any], column: str, place: str) -> dict[str, Any]:
    parsed = {}
    for name in (column, ATTENTION_MASK, TOOLS):
        if name in row:
            parsed[name] = parse_json(row[name], f"{name!r} in {place}") if row[name].strip() else None
    return parsed


def _no_header(text: TextStream, field: str | None, form: str) -> InputError:
    """Offers the names of the first row that is as wide as any."""
    candidates = []
    for separator in _separators(text, form):
        rows = _first_rows(text, separator, is_quoted=form != "unquoted-tsv")
        widths = [len(cells) for cells in rows]
        usual_width = max(widths, key=widths.count, default=0)
        candidates += [cells for cells in rows if len(cells) == usual_width and _filled_cells(cells) >= usual_width - 1]
    names = max(candidates, key=_filled_cells, default=[])
    lack = no_such_field(text.name, field, [name.strip() for name in names if name.strip()])
    return InputError(f"{lack}, or make its first row a header")


def _without_empty_end(cells: list[str]) -> list[str]:
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return cells[:end]


def _filled_cells(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())
