"""The bytes of one GGUF file, as its settings and its tensors.

A file holds its magic, a version, two counts, the settings, a table of the tensors, and then the tensors' bytes. The
`gguf` package has a reader too, but it takes seconds over a large vocabulary, and believes whatever a header claims.
"""

import math
import mmap
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from maslov.checkpoints.gguf.names import MAGIC
from maslov.checkpoints.gguf.packed import PackedTensor
from maslov.core.errors import InputError

VERSIONS = (2, 3)  # which differ only in that the later may be big-endian
GIT_LFS_POINTER = b"version https://git-lfs"

# Limits that no real file comes near, and that keep a damaged one from taking time or memory.
MOST_SETTINGS = 1 << 14
MOST_TENSORS = 1 << 16
MOST_ITEMS = 1 << 23  # in all the arrays together
MOST_STRINGS = 1 << 21  # in all the arrays together
MOST_HEADER_BYTES = 1 << 28
MOST_DIMENSIONS = 4

# The formats of the values that have a fixed size, as both `struct` and NumPy write them.
NUMBER_FORMATS: dict[int, str] = {
    gguf.GGUFValueType.UINT8: "<B",
    gguf.GGUFValueType.INT8: "<b",
    gguf.GGUFValueType.UINT16: "<H",
    gguf.GGUFValueType.INT16: "<h",
    gguf.GGUFValueType.UINT32: "<I",
    gguf.GGUFValueType.INT32: "<i",
    gguf.GGUFValueType.UINT64: "<Q",
    gguf.GGUFValueType.INT64: "<q",
    gguf.GGUFValueType.FLOAT32: "<f",
    gguf.GGUFValueType.FLOAT64: "<d",
    gguf.GGUFValueType.BOOL: "<?",
}
LENGTH = struct.Struct("<Q")  # stands before a string's bytes


@dataclass(frozen=True, eq=False)
class GgufFile:
    path: Path
    settings: dict[str, Any]  # each is a number, a bool, a string, or a list of those
    tensors: dict[str, PackedTensor]


@dataclass(frozen=True)
class _Entry:
    """A row of the table of tensors."""

    name: str
    shape: tuple[int, ...]
    type: gguf.GGMLQuantizationType
    offset: int  # from the start of the first tensor


def damaged(path: Path, cause: str) -> InputError:
    return InputError(f"{path} is damaged ({cause}); fetch or make it again")


def read_file(path: Path) -> GgufFile:
    """Read a file's header, and check it against the file's size. The tensors are mapped, and not read."""
    content = _map(path)
    cursor = _Cursor(path, content)
    cursor.take(len(MAGIC))
    _check_version(path, cursor.number("<I"))
    tensor_count = cursor.count("tensors", MOST_TENSORS)
    setting_count = cursor.count("settings", MOST_SETTINGS)

    settings: dict[str, Any] = {}
    for _ in range(setting_count):
        (key,) = cursor.strings(1)
        if key in settings:
            raise damaged(path, f"it has {key!r:.80} twice")
        settings[key] = cursor.value(cursor.number("<I"))
    entries = [cursor.entry() for _ in range(tensor_count)]

    alignment = settings.get("general.alignment", gguf.GGUF_DEFAULT_ALIGNMENT)
    if type(alignment) is not int or alignment < 1 or alignment.bit_count() != 1:
        raise damaged(path, f"its alignment is {alignment!r:.40}")
    tensors = _map_tensors(path, content, entries, header_size=cursor.position, alignment=alignment)
    return GgufFile(path, settings, tensors)


def _map(path: Path) -> mmap.mmap:
    try:
        with path.open("rb") as stream:
            start = stream.read(len(GIT_LFS_POINTER))
            if start == GIT_LFS_POINTER:
                raise InputError(f"{path} is a Git LFS pointer, not the model; run: git lfs pull")
            if not start.startswith(MAGIC):
                raise InputError(f"{path} is not a GGUF file, since it does not begin with GGUF; fetch it again")
            return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}; check the path") from error


def _check_version(path: Path, version: int) -> None:
    if version in VERSIONS:
        return
    if int.from_bytes(version.to_bytes(4, "little"), "big") in VERSIONS:
        raise InputError(f"{path} is big-endian, which is not supported; convert it with gguf-convert-endian")
    raise InputError(f"{path} has GGUF version {version}, and maslov reads 2 and 3; convert the model again")


def _map_tensors(
    path: Path, content: mmap.mmap, entries: list[_Entry], header_size: int, alignment: int
) -> dict[str, PackedTensor]:
    """As in llama.cpp, each tensor must begin where the one before it ends. That catches most damage to the table."""
    sizes = [_size(path, entry) for entry in entries]  # in bytes
    expected_offset = 0
    for entry, size in zip(entries, sizes):
        if entry.offset != expected_offset:
            raise damaged(path, f"the tensor {entry.name!r:.80} is not where those before it end")
        expected_offset = _round_up(entry.offset + size, alignment)

    first_byte = _round_up(header_size, alignment)
    needed = first_byte + entries[-1].offset + sizes[-1] if entries else 0
    if needed > len(content):
        raise InputError(f"{path} is cut off: it has {len(content):,} of its {needed:,} bytes; fetch it again")

    tensors = {}
    for entry, size in zip(entries, sizes):
        if entry.name in tensors:
            raise damaged(path, f"it has the tensor {entry.name!r:.80} twice")
        data = np.frombuffer(content, np.uint8, count=size, offset=first_byte + entry.offset)
        rows = math.prod(entry.shape[:-1])
        tensors[entry.name] = PackedTensor(entry.name, path, entry.type, entry.shape, data.reshape(rows, -1))
    return tensors


def _size(path: Path, entry: _Entry) -> int:
    block_weights, block_bytes = gguf.GGML_QUANT_SIZES[entry.type]
    if 0 in entry.shape or entry.shape[-1] % block_weights != 0:
        raise damaged(path, f"the tensor {entry.name!r:.80} cannot be {entry.type.name} of shape {entry.shape}")
    return math.prod(entry.shape) // block_weights * block_bytes


def _round_up(size: int, alignment: int) -> int:
    return size + -size % alignment


class _Cursor:
    """A place in a header. Every count and length is checked before anything of that size is made."""

    def __init__(self, path: Path, content: mmap.mmap) -> None:
        self.position = 0
        self._path = path
        self._content = content
        self._end = min(len(content), MOST_HEADER_BYTES)
        self._items_left = MOST_ITEMS
        self._strings_left = MOST_STRINGS

    def take(self, size: int) -> bytes:
        start = self.position
        self.position += size
        if self.position > self._end:
            raise self._past_the_end()
        return self._content[start : self.position]

    def number(self, number_format: str) -> Any:
        (number,) = struct.unpack(number_format, self.take(struct.calcsize(number_format)))
        return number

    def count(self, things: str, most: int, number_format: str = "<Q") -> int:
        count = self.number(number_format)
        if count > most:
            raise damaged(self._path, f"it claims {count:,} {things}")
        return count

    def strings(self, count: int) -> list[str]:
        """Nearly all of a header is strings, so this loop does not go through `take`."""
        content = self._content
        position = self.position
        strings = []
        try:
            for _ in range(count):
                start = position + LENGTH.size
                position = start + LENGTH.unpack_from(content, position)[0]
                if position > self._end:
                    raise self._past_the_end()
                strings.append(content[start:position].decode())
        except struct.error as error:
            raise self._past_the_end() from error
        except UnicodeDecodeError as error:
            raise damaged(self._path, "its header has a text that is not UTF-8") from error
        self.position = position
        return strings

    def value(self, value_type: int) -> Any:
        if value_type == gguf.GGUFValueType.STRING:
            return self.strings(1)[0]
        if value_type == gguf.GGUFValueType.ARRAY:
            return self._array(item_type=self.number("<I"))
        number = self.number(self._format_of(value_type))
        if value_type == gguf.GGUFValueType.FLOAT32:
            return float(str(np.float32(number)))  # the 1e-05 that was meant, and not 9.999999747e-06
        return number

    def entry(self) -> _Entry:
        (name,) = self.strings(1)
        dimensions = self.count("dimensions in a tensor", MOST_DIMENSIONS, "<I")
        sizes = [self.number("<Q") for _ in range(dimensions)]
        type_number = self.number("<I")
        offset = self.number("<Q")
        if type_number not in gguf.GGML_QUANT_SIZES:
            raise InputError(
                f"{self._path} is damaged, or stores {name!r:.80} in a type ({type_number}) that the gguf package "
                "does not know; upgrade that package, or use another file"
            )
        return _Entry(name, tuple(reversed(sizes)) or (1,), gguf.GGMLQuantizationType(type_number), offset)

    def _array(self, item_type: int) -> list[Any]:
        count = self.count("items in an array", self._items_left)
        self._items_left -= count
        if item_type == gguf.GGUFValueType.STRING:
            self._strings_left -= count
            if self._strings_left < 0:
                raise damaged(self._path, f"it claims {count:,} texts in an array")
            return self.strings(count)
        dtype = np.dtype(self._format_of(item_type))
        return np.frombuffer(self.take(count * dtype.itemsize), dtype).tolist()

    def _format_of(self, value_type: int) -> str:
        if value_type not in NUMBER_FORMATS:
            raise damaged(self._path, f"its header has a value of type {value_type}")
        return NUMBER_FORMATS[value_type]

    def _past_the_end(self) -> InputError:
        return InputError(f"{self._path} is cut off or damaged within its header; fetch it again")
