"""The documents in CSV and TSV files, as programs and spreadsheets save them."""

import logging
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from maslov.core.errors import InputError, argument
from maslov.text.conversation import TOOLS
from maslov.text.files.content import RawDocument
from maslov.text.files.rows import ATTENTION_MASK, DEFAULT_FIELDS, LIST_AS_TEXT, documents_of_row, parse_list
from maslov.text.files.streams import BYTE_ORDER_MARK, TextStream
from maslov.text.files.table_cells import filled_rows, without_empty_end
from maslov.text.files.table_header import FIRST_ROWS, Header, find_header, no_header

log = logging.getLogger("maslov")


def read_table(text: TextStream, field: str | None, form: str) -> Iterator[RawDocument]:
    header = find_header(text, field, form)
    if header is None:
        if text.head.strip():
            raise no_header(text, field, form)
        return

    rows = rows_below(header, text)
    first_rows = list(islice(rows, FIRST_ROWS))
    is_list_column = _holds_lists(header.column, [row[header.column] for _, row in first_rows])
    for line, row in chain(first_rows, rows):
        place = f"{text.name} line {line}"
        values = _with_lists_parsed(row, header.column, place) if is_list_column else row
        yield from documents_of_row(values, header.column, f"{text.name}:{line}", place)


def rows_below(header: Header, text: TextStream) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row of data by its columns' names, with the line on which it begins."""
    has_warned = False
    for line, cells in islice(filled_rows(text.lines(), header.dialect, text.name), header.rows_above + 1, None):
        if _repeats(header, cells):
            continue
        _check_width(header, cells, f"{text.name} line {line}")
        if not has_warned and _may_be_several_rows(header, cells):
            has_warned = True
            log.warning(
                "%s line %d opens a quote that takes in the rows below it. If its quotes are only text, give %s.",
                text.name,
                line,
                argument("read_as", "unquoted-tsv"),
            )
        yield line, dict(zip(header.names, cells))


def _may_be_several_rows(header: Header, cells: list[str]) -> bool:
    """Many programs write TSV without quoting. A text that then begins with a quote runs on to the next quote."""
    if header.dialect.separator != "\t" or len(header.names) == 1:
        return False
    lines = "\t".join(cells).split("\n")
    return len(lines) > 1 and all(line.count("\t") == len(header.names) - 1 for line in lines)


def _holds_lists(column: str, first_cells: list[str]) -> bool:
    """Whether a column has ids or messages, as JSON. Its name tells, or else its first cells do."""
    name = column.strip().casefold()
    if name in DEFAULT_FIELDS:
        return name != "text"
    filled = [cell for cell in first_cells if cell.strip() not in ("", "[]")]
    return bool(filled) and all(LIST_AS_TEXT.match(cell) for cell in filled)


def _repeats(header: Header, cells: list[str]) -> bool:
    """Files that were joined with `cat` have a header wherever one of them began."""
    if len(header.names) == 1:
        return False
    first, *others = without_empty_end(cells)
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
            parsed[name] = parse_list(row[name], f"{name!r} in {place}") if row[name].strip() else None
    return parsed
