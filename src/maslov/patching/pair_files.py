"""Pairs from a file of JSON Lines, JSON, CSV or TSV, which may be compressed."""

from collections.abc import Iterator

from maslov.core.errors import InputError
from maslov.core.input_files import PathLike
from maslov.patching.pairs import FIELDS, Pair
from maslov.text.files.forms import FORM_NAMES, binary_form, form_by_name, looks_like_json
from maslov.text.files.json_rows import json_rows
from maslov.text.files.streams import TextStream, input_file, open_bytes, require_encoding
from maslov.text.files.table_header import find_header
from maslov.text.files.tables import rows_below


def read_pairs(path: PathLike, encoding: str | None) -> Iterator[Pair]:
    require_encoding(encoding)
    with open_bytes(input_file(path)) as opened:
        form = binary_form(opened)
        if form is not None:
            raise InputError(f"{opened.file.name} is {FORM_NAMES[form]}; save the pairs as JSON Lines or CSV")
        text = TextStream(opened, encoding)
        is_json = form_by_name(text.name) in ("json", "jsonl") or looks_like_json(text)
        for name, row in json_rows(text) if is_json else _table_rows(text):
            yield Pair.of_row(row, name, f"{text.name} {name}")


def _table_rows(text: TextStream) -> Iterator[tuple[str, dict[str, str]]]:
    header = find_header(text, "clean", "csv")
    if header is None:
        raise InputError(
            f"{text.name} has no column named 'clean'; give it a header with {', '.join(FIELDS)}, "
            "or give one prompt as text"
        )
    for line, row in rows_below(header, text):
        yield f"line {line}", row
