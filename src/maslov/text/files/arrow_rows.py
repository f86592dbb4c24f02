"""Parquet and Arrow files. Only the columns that are needed are turned into Python values."""

import os
from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from maslov.core.errors import InputError, first_line
from maslov.text.conversation import TOOLS
from maslov.text.files.content import RawDocument
from maslov.text.files.rows import ATTENTION_MASK, DEFAULT_FIELDS, documents_of_row, first_step
from maslov.text.files.streams import ByteStream, seekable

# A file is read a little at a time, since one row may be a whole book.
BUFFER_BYTES = 1 << 20
BATCH_ROWS = 64


def read_arrow_rows(opened: ByteStream, field: str | None, form: str) -> Iterator[RawDocument]:
    """`form` is "parquet" or "arrow"."""
    name = opened.file.name
    with seekable(opened) as stream:
        for number, row in enumerate(_rows(stream, field, form, name), start=1):
            yield from documents_of_row(row, field, f"{name}:{number}", f"{name} row {number}")


def _rows(stream: IO[bytes], field: str | None, form: str, name: str) -> Iterator[dict[str, Any]]:
    try:
        batches = _parquet_batches(stream, field) if form == "parquet" else _arrow_batches(stream, field)
        for batch in batches:
            for start in range(0, len(batch), BATCH_ROWS):
                yield from batch.slice(start, BATCH_ROWS).to_pylist()
    except (pa.ArrowException, OSError, OverflowError, ValueError) as error:
        raise InputError(
            f"cannot read {name} as {form.title()} ({first_line(error)}); copy or save it again"
        ) from error


def _parquet_batches(stream: IO[bytes], field: str | None) -> Iterator[Any]:
    with pq.ParquetFile(stream, buffer_size=BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True) as file:
        columns = _needed_columns(file.schema_arrow.names, field)
        # One row group at a time, since the library keeps what it has read until a call is over.
        for group in range(file.num_row_groups):
            yield from file.iter_batches(BATCH_ROWS, row_groups=[group], columns=columns, use_threads=False)


def _arrow_batches(stream: IO[bytes], field: str | None) -> Iterator[Any]:
    """Arrow has two layouts: a file with an index at its end, and a stream of batches."""
    has_index = stream.read(len(b"ARROW1")) == b"ARROW1"
    stream.seek(0)
    batches: Iterator[Any]
    if has_index:
        file = pa.ipc.open_file(stream)
        batches = (file.get_batch(number) for number in range(file.num_record_batches))
    else:
        batches = _streamed_batches(stream)

    for batch in batches:
        batch.validate(full=True)  # Arrow trusts a file's offsets, so a damaged one could crash the process
        yield batch.select(_needed_columns(batch.schema.names, field))


def _streamed_batches(stream: IO[bytes]) -> Iterator[Any]:
    """Files that were joined with `cat` hold one stream after another."""
    size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    while stream.tell() < size:
        yield from pa.ipc.open_stream(stream)


def _needed_columns(names: list[str], field: str | None) -> list[str]:
    """If the field is not there, all of them, so that the error can say which would do."""
    steps = [first_step(names, path) for path in (DEFAULT_FIELDS if field is None else [field])]
    wanted = [step[0] for step in steps if step is not None]
    if not wanted:
        return names
    return [name for name in names if name in (*wanted, ATTENTION_MASK, TOOLS)]
