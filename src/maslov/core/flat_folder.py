"""The flat folder behind bundles, stores and corpora: a JSON manifest and one memory-mapped blob."""

import math
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from maslov.core.atomic_files import is_vacant, new_folder, write_json
from maslov.core.errors import InputError
from maslov.core.json_files import check_format, read_object, reading_fields
from maslov.core.version import __version__

MANIFEST, BLOB, TOKENIZER = "manifest.json", "arrays.bin", "tokenizer.json"
DTYPES = ("|u1", "<u4", "<i8", "<f4")
ALIGNMENT = 64


class FlatWriter:
    """Arrays go in whole with `add`, or grow side by side with `extend`."""

    def __init__(self, folder: Path, blob: IO[bytes]) -> None:
        self.folder = folder
        self.header: dict[str, Any] = {}
        self.entries: dict[str, dict[str, Any]] = {}
        self._blob = blob
        self._growing: dict[str, np.dtype[Any]] = {}

    def add(self, name: str, array: np.ndarray) -> None:
        self._begin(name, array.dtype, array.shape)
        self._blob.write(np.ascontiguousarray(array).data)

    def extend(self, name: str, values: Any, dtype: str) -> None:
        self._growing[name] = np.dtype(dtype)
        with (self.folder / name).open("ab") as spool:
            spool.write(np.ascontiguousarray(values, dtype).data)

    def gather(self) -> None:
        """Move the arrays that were growing into the blob."""
        for name, dtype in sorted(self._growing.items()):
            spool = self.folder / name
            self._begin(name, dtype, (spool.stat().st_size // dtype.itemsize,))
            with spool.open("rb") as stream:
                shutil.copyfileobj(stream, self._blob, 1 << 22)
            spool.unlink()
        self._growing.clear()

    def _begin(self, name: str, dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
        self._blob.write(bytes(-self._blob.tell() % ALIGNMENT))
        self.entries[name] = {"dtype": dtype.str, "shape": list(shape), "offset": self._blob.tell()}


@dataclass(frozen=True)
class FlatFormat:
    kind: str
    version: int

    def holds(self, path: Path) -> bool:
        """Whether `path` claims to be of this kind."""
        try:
            return read_object(path / MANIFEST).get("format") == f"maslov-{self.kind}"
        except InputError:
            return False

    def check_destination(self, path: Path) -> None:
        """An older folder of this kind may be replaced, unless someone has added to it."""
        if is_vacant(path):
            return
        if not self.holds(path) or {file.name for file in path.iterdir()} - {MANIFEST, BLOB, TOKENIZER}:
            raise InputError(f"{path} holds something other than a {self.kind}; choose a new or empty folder")

    @contextmanager
    def write(self, path: Path) -> Iterator[FlatWriter]:
        self.check_destination(path)
        with new_folder(path, replace=True) as draft:
            with (draft / BLOB).open("wb") as blob:
                writer = FlatWriter(draft, blob)
                yield writer
                writer.gather()
                size = blob.tell()
            stamp = {"format": f"maslov-{self.kind}", "format_version": self.version, "maslov": __version__}
            write_json(draft / MANIFEST, {**stamp, **writer.header, "bytes": size, "arrays": writer.entries})
            self.check_destination(path)

    def read(self, path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """The manifest, and read-only views of the arrays."""
        if not (path / MANIFEST).is_file():
            raise InputError(f"{path} is not a maslov {self.kind}: it has no {MANIFEST}; check the path")
        header = read_object(path / MANIFEST)
        check_format(header, self.kind, self.version, path)
        size = (path / BLOB).stat().st_size if (path / BLOB).is_file() else 0
        if not size or size != header.get("bytes"):
            raise InputError(
                f"the {self.kind} {path} is cut off or damaged: {BLOB} has {size} bytes, "
                f"not {header.get('bytes')}; copy or make it again"
            )
        blob = np.asarray(np.memmap(path / BLOB, np.uint8, "r"))
        with reading_fields(path):
            return header, {name: _view(blob, **entry) for name, entry in header["arrays"].items()}


def _view(blob: np.ndarray, dtype: str, shape: list[int], offset: int) -> np.ndarray:
    if dtype not in DTYPES:
        raise ValueError(f"an array of type {dtype!r}")
    end = offset + math.prod(shape) * np.dtype(dtype).itemsize
    if min(offset, *shape) < 0 or end > len(blob):
        raise ValueError(f"an array lies outside {BLOB}")
    return blob[offset:end].view(dtype).reshape(shape)
