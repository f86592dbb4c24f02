"""The documents in users' files, one at a time: text, JSON Lines, Parquet and JSON ids, gzipped or not."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from maslov.core.errors import InputError, argument, first_line
from maslov.core.flat_folder import BLOB, MANIFEST
from maslov.core.input_files import MOST_CHARACTERS, PathLike, open_text, read_text, within_limit
from maslov.core.json_files import parse_json

Files = PathLike | Iterable[PathLike]

# A Parquet file is read a little at a time, since one row may be a whole book.
PARQUET_BUFFER_BYTES = 1 << 20
PARQUET_BATCH_ROWS = 64

FIELDS_SHOWN = 12  # in the message for a field that a row lacks
ID_FILE_ADVICE = 'a .json file holds token ids, as a list or as {"holdout_ids": [...]}; name JSON Lines .jsonl'
BYTE_ORDER_MARK = "\ufeff"


@dataclass(frozen=True)
class RawDocument:
    """A document as its file has it, before it is tokenised."""

    name: str  # the file, and for a row its line
    content: str | list[Any]  # text, or ids that are yet to be checked


def list_files(files: Files) -> list[Path]:
    """The files in the order given, with each folder replaced by its files in sorted order."""
    if isinstance(files, str | os.PathLike):
        files = [files]
    paths = [Path(file) for file in files]
    if not paths:
        raise InputError("no files were given; name at least one file or folder")

    found: list[Path] = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist; check the path")
        inside = list(_walk(path)) if path.is_dir() else [path]
        if not inside:
            raise InputError(f"the folder {path} holds no documents; check the path")
        found.extend(inside)
    return found


def _walk(folder: Path, ancestors: tuple[Path, ...] = ()) -> Iterator[Path]:
    """The files under a folder, without hidden files, maslov's own output, and links back up the tree."""
    real_folder = folder.resolve()
    if _is_own_output(folder) or real_folder in ancestors:
        return
    for path in sorted(folder.iterdir(), key=lambda path: path.name):
        if path.name.startswith(".") or path.name == "__pycache__":
            continue
        if path.is_dir():
            yield from _walk(path, (*ancestors, real_folder))
        else:
            yield path


def _is_own_output(folder: Path) -> bool:
    """Whether maslov wrote this folder. Users keep stores and surveys among their texts."""
    is_flat_folder = (folder / MANIFEST).exists() and (folder / BLOB).exists()
    is_survey = (folder / "run.json").exists() and (folder / "decisions").is_dir()
    is_reproduction = (folder / "reproduction.json").exists()
    return is_flat_folder or is_survey or is_reproduction


def read_raw_documents(paths: list[Path], field: str) -> Iterator[RawDocument]:
    """The documents in each file, which is read as its suffix says. `field` names the text in files that have rows."""
    for path in paths:
        unzipped_name = path.name.lower().removesuffix(".gz")
        suffix = Path(unzipped_name).suffix
        if suffix in (".jsonl", ".ndjson"):
            yield from _read_json_lines(path, field)
        elif suffix in (".parquet", ".pq"):
            yield from _read_parquet(path, field)
        elif suffix == ".json":
            yield _read_token_ids(path)
        else:
            yield RawDocument(str(path), read_text(path))


def _read_token_ids(path: Path) -> RawDocument:
    text = read_text(path)
    try:
        value = parse_json(text, path)
    except InputError as error:
        # The likeliest cause is JSON Lines under the wrong suffix, so the usual remedy gives way to that one.
        cause, _, _ = str(error).rpartition(";")
        raise InputError(f"{cause}; {ID_FILE_ADVICE}") from error
    ids = value.get("holdout_ids") if isinstance(value, dict) else value
    if not isinstance(ids, list):
        raise InputError(f"{path} holds no token ids; {ID_FILE_ADVICE}")
    return RawDocument(str(path), ids)


def _read_json_lines(path: Path, field: str) -> Iterator[RawDocument]:
    with open_text(path) as stream:
        for number in count(1):
            line = stream.readline(MOST_CHARACTERS + 1)  # bounded, since a file may have no line ends
            if not line:
                return
            place = f"{path} line {number}"
            if within_limit(line, place).isspace():
                continue
            row = parse_json(line.strip(), place)
            if not isinstance(row, dict):
                raise InputError(f'{place} is not a JSON object; write each row as {{"{field}": "..."}}')
            key = _find_field(list(row), field, place)
            yield RawDocument(f"{path}:{number}", _row_text(row[key], field, place))


def _read_parquet(path: Path, field: str) -> Iterator[RawDocument]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path, buffer_size=PARQUET_BUFFER_BYTES, pre_buffer=False) as file:
            column = _find_field(file.schema_arrow.names, field, path)
            number = 0
            for batch in file.iter_batches(batch_size=PARQUET_BATCH_ROWS, columns=[column]):
                for value in batch.column(0).to_pylist():
                    number += 1
                    yield RawDocument(f"{path}:{number}", _row_text(value, field, f"{path} row {number}"))
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError(f"cannot read {path} as Parquet ({first_line(error)}); save it again") from error


def _find_field(names: list[str], field: str, place: object) -> str:
    """The name that is `field`, or else the only one that differs from it just in case and surrounding spaces."""
    if field in names:
        return field
    alike = [name for name in names if name.strip().casefold() == field.casefold()]
    if len(alike) != 1:
        shown = names[:FIELDS_SHOWN]
        raise InputError(f"{place} has no field {field!r}; choose one of {shown!r:.200} with {argument('field')}")
    return alike[0]


def _row_text(value: object, field: str, place: str) -> str:
    """The text of one row. A null is an empty document."""
    if value is None:
        return ""
    if not isinstance(value, str):
        kind = type(value).__name__
        raise InputError(f"{place}: {field!r} holds {kind}, not text; choose another {argument('field')}")
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"{place} holds half of a surrogate pair, which is no text; mend the row") from error
    text = within_limit(value, place)
    # As in a text file, the mark is dropped and a Windows line end is read as a line feed.
    return text.removeprefix(BYTE_ORDER_MARK).replace("\r\n", "\n")
