"""The documents in users' files, one at a time: text, JSON Lines, Parquet and JSON ids, gzipped or not."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from maslov.core.errors import InputError, first_line
from maslov.core.flat_folder import MANIFEST
from maslov.core.input_files import MOST_CHARACTERS, PathLike, open_text, read_text, within_limit
from maslov.core.json_files import parse_json

Files = PathLike | Iterable[PathLike]


@dataclass(frozen=True)
class RawDocument:
    name: str  # the file, and for a row its line
    content: str | list[Any]  # text, or ids that are yet to be checked


def list_files(files: Files) -> list[Path]:
    """In the order given, and a folder's in sorted order."""
    paths = [Path(files)] if isinstance(files, str | os.PathLike) else [Path(file) for file in files]
    if not paths:
        raise InputError("no files were given; name at least one file or folder")
    found: list[Path] = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist; check the path")
        inside = list(_walk(path)) if path.is_dir() else [path]
        if not inside:
            raise InputError(f"the folder {path} holds no documents; check the path")
        found += inside
    return found


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Skips hidden files, links back up the tree, and maslov's own output, which may sit among the texts."""
    own_output = (folder / MANIFEST).exists() and (folder / "arrays.bin").exists()
    is_survey = (folder / "run.json").exists() and (folder / "decisions").is_dir()
    if own_output or is_survey or (folder / "reproduction.json").exists():
        return
    if folder.resolve() in above:
        return
    for path in sorted(folder.iterdir(), key=lambda path: path.name):
        if path.name.startswith(".") or path.name == "__pycache__":
            continue
        yield from _walk(path, (*above, folder.resolve())) if path.is_dir() else [path]


def read_raw_documents(paths: list[Path], field: str) -> Iterator[RawDocument]:
    for path in paths:
        suffix = Path(path.name.lower().removesuffix(".gz")).suffix
        if suffix in (".jsonl", ".ndjson"):
            yield from _json_lines(path, field)
        elif suffix in (".parquet", ".pq"):
            yield from _parquet_rows(path, field)
        elif suffix == ".json":
            yield _token_ids(path)
        else:
            yield RawDocument(str(path), read_text(path))


def _token_ids(path: Path) -> RawDocument:
    shapes = 'a .json file holds token ids, as a list or as {"holdout_ids": [...]}; name JSON Lines .jsonl'
    text = read_text(path)
    try:
        value = parse_json(text, path)
    except InputError as error:
        raise InputError(f"{str(error).rpartition(';')[0]}; {shapes}") from error
    ids = value.get("holdout_ids") if isinstance(value, dict) else value
    if not isinstance(ids, list):
        raise InputError(f"{path} holds no token ids; {shapes}")
    return RawDocument(str(path), ids)


def _json_lines(path: Path, field: str) -> Iterator[RawDocument]:
    with open_text(path) as stream:
        for number in count(1):
            line, where = stream.readline(MOST_CHARACTERS + 1), f"{path} line {number}"
            if not line:
                return
            if within_limit(line, where).isspace():
                continue
            row = parse_json(line.strip(), where)
            if not isinstance(row, dict):
                raise InputError(f'{where} is not a JSON object; write each row as {{"{field}": "..."}}')
            yield _row(f"{path}:{number}", where, row[_field_among(list(row), field, where)], field)


def _parquet_rows(path: Path, field: str) -> Iterator[RawDocument]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            column = _field_among(file.schema_arrow.names, field, path)
            batches = file.iter_batches(batch_size=64, columns=[column])
            values = (value for batch in batches for value in batch.column(0).to_pylist())
            for number, value in enumerate(values, 1):
                yield _row(f"{path}:{number}", f"{path} row {number}", value, field)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError(f"cannot read {path} as Parquet ({first_line(error)}); save it again") from error


def _field_among(names: list[str], field: str, where: object) -> str:
    if field in names:
        return field
    alike = [name for name in names if name.strip().casefold() == field.casefold()]
    if len(alike) != 1:
        raise InputError(f"{where} has no field {field!r}; choose one of {names[:12]!r:.200} with --field")
    return alike[0]


def _row(name: str, where: str, value: object, field: str) -> RawDocument:
    if value is None:
        return RawDocument(name, "")
    if not isinstance(value, str):
        raise InputError(f"{where}: {field!r} holds {type(value).__name__}, not text; choose another --field")
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"{where} holds half of a surrogate pair, which is no text; mend the row") from error
    # Line ends inside a row are read as they are in a text file.
    return RawDocument(name, within_limit(value, where).removeprefix("\ufeff").replace("\r\n", "\n"))
