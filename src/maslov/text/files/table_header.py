"""Finding a table's header, which is the row that names the wanted column.

Finding it also tells which separator the file has, and how many rows of title stand above it.
"""

import io
import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from maslov.core.errors import InputError
from maslov.text.files.rows import DEFAULT_FIELDS, matching_name, no_such_field
from maslov.text.files.streams import TextStream
from maslov.text.files.table_cells import NO_SEPARATOR, Dialect, filled_rows, without_empty_end

SEPARATORS = ",\t;|"
SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)  # Excel's way to name the separator

FIRST_ROWS = 30  # that are searched for the header, and that tell what a column holds
FEWEST_ROWS_OF_A_TABLE = 3  # before a file that does not say so is suspected of being one
COLUMN_NAME = re.compile(r"([\w.#-]+( [\w.#-]+){0,2})?")


@dataclass(frozen=True)
class Header:
    dialect: Dialect
    rows_above: int  # that are not blank
    names: list[str]  # without the empty cells at its end
    column: str  # the name of the wanted one


def find_header(text: TextStream, field: str | None, form: str) -> Header | None:
    """The header with the most columns, under any separator, that names the field or else a default one."""
    is_quoted = form != "unquoted-tsv"
    headers = []
    for separator in _separators(text, form):
        rows = _first_rows(text, separator, is_quoted)
        for index, cells in enumerate(rows):
            names = without_empty_end(cells)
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
    if field is not None:
        return True
    if header.dialect.is_spaced or not _are_column_names(header.names):
        return False
    return header.rows_above == 0 or _has_rows_below(header, text)


def _has_rows_below(header: Header, text: TextStream) -> bool:
    """Whether the rows below a header all have its width. A text that only quotes a table goes on with prose."""
    rows = _whole_first_rows(text, header.dialect.separator)[header.rows_above + 1 :]
    width = len(header.names)
    return bool(rows) and all(len(cells) >= width >= len(without_empty_end(cells)) for cells in rows)


def looks_like_table(text: TextStream) -> bool:
    """Whether the first rows have the same number of cells, and the first of them could be names."""
    for separator in SEPARATORS:
        rows = _whole_first_rows(text, separator)
        widths = {len(cells) for cells in rows}
        if len(rows) >= FEWEST_ROWS_OF_A_TABLE and len(widths) == 1 and _are_column_names(rows[0]):
            return True
    return False


def no_header(text: TextStream, field: str | None, form: str) -> InputError:
    """Offers the names of the first row that is as wide as any."""
    candidates = []
    for separator in _separators(text, form):
        rows = _first_rows(text, separator, is_quoted=form != "unquoted-tsv")
        widths = [len(cells) for cells in rows]
        usual_width = max(widths, key=widths.count, default=0)
        candidates += [cells for cells in rows if len(cells) == usual_width and _filled_cells(cells) >= usual_width - 1]
    names = max(candidates, key=len, default=[])
    lack = no_such_field(text.name, field, [name.strip() for name in names if name.strip()])
    return InputError(f"{lack}, or make its first row a header")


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
    if index == 0:
        return True
    next_row_fits = index + 1 == len(rows) or len(rows[index + 1]) >= _filled_cells(cells)
    return next_row_fits and all(_may_be_title(above, len(cells)) for above in rows[:index])


def _may_be_title(cells: list[str], header_width: int) -> bool:
    if len(cells) >= header_width and _are_column_names(cells):  # a header itself, as pandas writes one for its index
        return False
    return _filled_cells(cells) <= max(1, header_width - 1)


def _first_rows(text: TextStream, separator: str, is_quoted: bool) -> list[list[str]]:
    rows = []
    with suppress(InputError):  # the separator may be the wrong one, and the head may end inside a row
        all_rows = filled_rows(io.StringIO(text.head), Dialect(separator, is_quoted), text.name, strict=False)
        for _, cells in islice(all_rows, FIRST_ROWS):
            rows.append(cells)
    return rows


def _whole_first_rows(text: TextStream, separator: str) -> list[list[str]]:
    """Without the last one where the file goes on, since the head may end inside it."""
    rows = _first_rows(text, separator, is_quoted=True)
    return rows if text.is_all_head else rows[:-1]


def _filled_cells(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())
