"""The flat folder behind bundles, stores and corpora: a JSON manifest and one memory-mapped blob.

The blob holds every array's bytes, end to end. The manifest says where each lies, and also carries a header, whose
fields belong to the kind of folder.
"""

import math
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np

from maslov.core.atomic_files import contents, is_vacant, new_folder, write_json
from maslov.core.errors import InputError
from maslov.core.json_files import Count, check_format, read_object, reading_fields, require_header, typed
from maslov.core.lazy_rows import Rows, pieces_of
from maslov.core.version import __version__

MANIFEST = "manifest.json"
BLOB = "arrays.bin"
TOKENIZER = "tokenizer.json"

DTYPES = ("|u1", "<u4", "<i8", "<f4")  # all that a reader accepts
ALIGNMENT = 64  # every array starts at a multiple of this many bytes
COPY_BYTES = 1 << 22  # moved at a time from a growing array's file into the blob


class ArrayEntry(msgspec.Struct):
    """Where one array lies in the blob."""

    dtype: str
    shape: list[Count]
    offset: Count  # in bytes


class BlobIndex(msgspec.Struct):
    """The part of a manifest that describes the blob."""

    bytes: Count
    arrays: dict[str, ArrayEntry]


class FlatWriter:
    """Fills a flat folder. Arrays go in whole with `add`, or grow side by side with `extend`.

    Whatever the caller puts in `header` is written into the manifest.
    """

    def __init__(self, folder: Path, blob: IO[bytes]) -> None:
        self.folder = folder
        self.header: dict[str, Any] = {}
        self._blob = blob
        self._entries: dict[str, ArrayEntry] = {}
        self._growing: dict[str, np.dtype[Any]] = {}

    def add(self, name: str, array: Rows) -> None:
        """Write a whole array into the blob."""
        self._start_array(name, array.dtype, array.shape)
        for piece in pieces_of(array):
            self._blob.write(piece.data)

    def extend(self, name: str, values: Any, dtype: str) -> None:
        """Append to a one-dimensional array. It grows in a file of its own until `finish`."""
        self._growing[name] = np.dtype(dtype)
        with (self.folder / name).open("ab") as spool:
            spool.write(np.ascontiguousarray(values, dtype).data)

    def finish(self) -> BlobIndex:
        """Move the arrays that were growing into the blob, and say where every array lies."""
        for name, dtype in sorted(self._growing.items()):
            spool = self.folder / name
            length = spool.stat().st_size // dtype.itemsize
            self._start_array(name, dtype, (length,))
            with spool.open("rb") as stream:
                shutil.copyfileobj(stream, self._blob, COPY_BYTES)
            spool.unlink()
        self._growing.clear()
        return BlobIndex(bytes=self._blob.tell(), arrays=self._entries)

    def _start_array(self, name: str, dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
        padding = -self._blob.tell() % ALIGNMENT
        self._blob.write(bytes(padding))
        self._entries[name] = ArrayEntry(dtype=dtype.str, shape=list(shape), offset=self._blob.tell())


@dataclass(frozen=True)
class FlatFormat:
    """One kind of flat folder, such as "bundle", and the version of it that is written."""

    kind: str
    version: int
    subfolders: Mapping[str, str] = field(default_factory=dict)  # that it may have, with a pattern for their files

    def holds(self, path: Path) -> bool:
        """Whether `path` claims to be of this kind."""
        try:
            manifest = read_object(path / MANIFEST)
        except InputError:
            return False
        return manifest.get("format") == f"maslov-{self.kind}"

    def check_destination(self, path: Path) -> None:
        """Refuse a `path` that is in use. An older folder of this kind may be replaced, unless someone added to it."""
        if is_vacant(path):
            return
        if not self.holds(path) or self._has_other_files(path):
            raise InputError(f"{path} holds something other than a {self.kind}; choose a new or empty folder")

    def _has_other_files(self, folder: Path) -> bool:
        for path in contents(folder):
            if path.name in self.subfolders and path.is_dir():
                if not all(re.fullmatch(self.subfolders[path.name], file.name) for file in contents(path)):
                    return True
            elif path.name not in (MANIFEST, BLOB, TOKENIZER):
                return True
        return False

    @contextmanager
    def write(self, path: Path) -> Iterator[FlatWriter]:
        """A writer, whose folder becomes `path` if the block ends without an error."""
        self.check_destination(path)
        with new_folder(path, replace=True) as draft:
            with (draft / BLOB).open("wb") as blob:
                writer = FlatWriter(draft, blob)
                yield writer
                index = writer.finish()
            stamp = {"format": f"maslov-{self.kind}", "format_version": self.version, "maslov": __version__}
            write_json(draft / MANIFEST, stamp | writer.header | msgspec.to_builtins(index))
            self.check_destination(path)  # again, since writing may have taken hours

    def read(self, path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """The whole manifest, and read-only views of the arrays by name."""
        require_header(path, MANIFEST, self.kind)
        manifest = read_object(path / MANIFEST)
        check_format(manifest, self.kind, self.version, path)
        index = typed(manifest, BlobIndex, path)
        blob = self._map_blob(path, index.bytes)
        with reading_fields(path):
            arrays = {name: _view(blob, entry) for name, entry in index.arrays.items()}
        return manifest, arrays

    def _map_blob(self, path: Path, expected_size: int) -> np.ndarray:
        """The blob's bytes, [bytes], which are read from the disk only when they are used."""
        file = path / BLOB
        size = file.stat().st_size if file.is_file() else 0
        if size == 0 or size != expected_size:
            raise InputError(
                f"the {self.kind} {path} is cut off or damaged: {BLOB} has {size} bytes, "
                f"not {expected_size}; copy or make it again"
            )
        return np.asarray(np.memmap(file, np.uint8, mode="r"))


def _view(blob: np.ndarray, entry: ArrayEntry) -> np.ndarray:
    if entry.dtype not in DTYPES:
        raise ValueError(f"an array of type {entry.dtype!r}")
    end = entry.offset + math.prod(entry.shape) * np.dtype(entry.dtype).itemsize
    if end > len(blob):
        raise ValueError(f"an array lies outside {BLOB}")
    return blob[entry.offset : end].view(entry.dtype).reshape(entry.shape)
