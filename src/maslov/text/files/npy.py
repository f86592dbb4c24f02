"""Token ids that NumPy saved. A vector is one document, and a matrix has one in each row."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from tokenize import TokenError
from typing import Any

import numpy as np

from maslov.core.errors import InputError, first_line
from maslov.text.files.content import Ids, RawDocument
from maslov.text.files.streams import ByteStream

BLOCK_TOKENS = 1 << 16


@dataclass(frozen=True)
class _Array:
    shape: tuple[int, ...]
    is_by_column: bool  # whether a matrix is laid out in Fortran's order
    dtype: np.dtype[Any]


def read_npy(opened: ByteStream) -> Iterator[RawDocument]:
    name = opened.file.name
    array = _read_header(opened)
    if len(array.shape) == 1:
        yield RawDocument(name, Ids(_blocks(opened, array, array.shape[0])))
    elif math.prod(array.shape):
        for number, row in enumerate(_rows(opened, array), start=1):
            yield RawDocument(f"{name}:{number}", row)
    if opened.stream.read(1):
        raise InputError(f"{name} goes on after its array; save each array in a file of its own")


def _read_header(opened: ByteStream) -> _Array:
    name = opened.file.name
    npy = np.lib.format
    try:
        major_version, _ = npy.read_magic(opened.stream)
        read_header = npy.read_array_header_1_0 if major_version == 1 else npy.read_array_header_2_0
        array = _Array(*read_header(opened.stream))
    except InputError:
        raise
    except (SyntaxError, TokenError, TypeError, ValueError) as error:
        raise InputError(f"cannot read {name} as a NumPy array ({first_line(error)}); copy or save it again") from error

    if array.dtype.kind not in "iu":
        raise InputError(
            f"{name} is an array of {array.dtype}, not of token ids; "
            "save whole numbers, or save documents of several lengths as JSON Lines"
        )
    if len(array.shape) not in (1, 2) or min(array.shape) < 0:
        raise InputError(f"{name} has the shape {array.shape}; save ids as [tokens] or as [documents, tokens]")
    return array


def _rows(opened: ByteStream, array: _Array) -> Iterator[Ids]:
    rows, length = array.shape
    if not array.is_by_column:
        for _ in range(rows):
            yield Ids(_blocks(opened, array, length))
        return
    columns = np.concatenate(list(_blocks(opened, array, rows * length)))  # no row is whole before the file's end
    for row in columns.reshape(length, rows).T:
        yield Ids([row])


def _blocks(opened: ByteStream, array: _Array, tokens: int) -> Iterator[np.ndarray]:
    """The next so many ids, in blocks of [tokens]."""
    for start in range(0, tokens, BLOCK_TOKENS):
        size = min(BLOCK_TOKENS, tokens - start) * array.dtype.itemsize
        data = opened.stream.read(size)
        if len(data) < size:
            raise InputError(f"{opened.file.name} ends before its array does; copy or save it again")
        yield np.frombuffer(data, array.dtype)
