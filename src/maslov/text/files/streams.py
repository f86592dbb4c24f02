"""A file or a pipe as a stream of bytes or of text, decompressed, with its beginning at hand.

A pipe can be read only once. So the beginning, which tells what a file is, is kept and then given out again.
"""

import bz2
import gzip
import io
import lzma
import os
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from maslov.core.errors import InputError, argument, first_line
from maslov.core.input_files import MOST_CHARACTERS, PathLike, within_limit

STDIN = "-"
HEAD = 1 << 16  # bytes or characters at the beginning of a file
BLOCK = 1 << 18  # bytes or characters that are read at a time
BYTE_ORDER_MARK = "\ufeff"

# How a file begins under each compression.
COMPRESSIONS = {
    "gzip": re.compile(rb"\x1f\x8b"),
    "zstd": re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),  # the second is a frame that pzstd puts first
    "bz2": re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)"),
    "xz": re.compile(rb"\xfd7zXZ\x00"),
}

# Text has at most a stray NUL. In UTF-16 even Russian or Chinese has more than this, for its spaces and line ends.
MOST_NUL_SHARE = 0.01


@dataclass(frozen=True)
class InputFile:
    name: str  # as messages and documents call it
    path: Path | None  # None for stdin
    form: str | None = None  # of its text, where that is settled before it is opened

    @property
    def is_pipe(self) -> bool:
        return self.path is None or not self.path.is_file()


def input_file(given: PathLike) -> InputFile:
    """What the user named, which must exist."""
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"{given!r:.40} is not the path of a file; save the text, and give its path")
    path = Path(given)
    if str(path) == STDIN:
        return InputFile("stdin", path=None)
    if not os.path.exists(path):  # noqa: PTH110, since Path raises where a long text is given in place of a path
        raise InputError(f"{path!s:.300} does not exist; check the path")
    return InputFile(str(path), path)


@dataclass(frozen=True)
class ByteStream:
    file: InputFile
    compression: str | None  # what was undone
    head: bytes  # the first HEAD bytes, or all of a shorter file
    stream: IO[bytes]  # from the very beginning, so it gives `head` again


@contextmanager
def open_bytes(file: InputFile) -> Iterator[ByteStream]:
    """Opens a file, and undoes any compression. Every failure to read it is an InputError."""
    with ExitStack() as stack:
        opened = _with_head(file, _open(file, stack), compression=None)
        for compression, beginning in COMPRESSIONS.items():
            if beginning.match(opened.head):
                decompressed = stack.enter_context(_decompressed(opened.stream, compression))
                opened = _with_head(file, decompressed, compression)
                break
        yield opened


def save_bytes(file: InputFile, path: Path) -> None:
    """Copies a file or a pipe as it is. It stays compressed, as its name may promise."""
    with ExitStack() as stack, path.open("wb") as copy:
        shutil.copyfileobj(_open(file, stack), copy, BLOCK)


def _open(file: InputFile, stack: ExitStack) -> IO[bytes]:
    if file.path is None:
        return sys.stdin.buffer
    try:
        return stack.enter_context(file.path.open("rb"))
    except OSError as error:
        raise InputError(f"cannot read {file.name}: {error.strerror}; check the path") from error


def _decompressed(stream: IO[bytes], compression: str) -> Any:
    if compression == "gzip":
        return gzip.open(stream)
    if compression == "bz2":
        return bz2.open(stream)
    if compression == "xz":
        return lzma.open(stream)

    import pyarrow as pa

    return pa.CompressedInputStream(stream, compression)


def _with_head(file: InputFile, source: IO[bytes], compression: str | None) -> ByteStream:
    replayed = _Replayed(file.name, source, compression)
    return ByteStream(file, compression, head=replayed.head, stream=io.BufferedReader(replayed, BLOCK))


class _Replayed(io.RawIOBase):
    """Reads its source's head at once, and gives it out again before the rest."""

    def __init__(self, name: str, source: IO[bytes], compression: str | None) -> None:
        self._name = name
        self._source = source
        self._compression = compression
        self.head = self._read_source(HEAD)
        self._head_left = io.BytesIO(self.head)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head_left.read(len(buffer)) or self._read_source(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def _read_source(self, size: int) -> bytes:
        try:
            return self._source.read(size)
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            form = f" as {self._compression}" if self._compression else ""
            raise InputError(f"cannot read {self._name}{form} ({first_line(error)}); copy or fetch it again") from error


@contextmanager
def seekable(opened: ByteStream) -> Iterator[IO[bytes]]:
    """The same bytes in a file that can be read in any order. A pipe or a compressed file is copied to disk first."""
    path = opened.file.path
    if path is not None and path.is_file() and opened.compression is None:
        with path.open("rb") as stream:
            yield stream
        return
    with tempfile.TemporaryFile(prefix="maslov-") as copy:
        shutil.copyfileobj(opened.stream, copy, BLOCK)
        copy.seek(0)
        yield copy


class TextStream:
    """A file as text, without its byte-order mark, and with every kind of line end as a line feed.

    Attributes:
        name: What messages call the file.
        head: Its first HEAD characters, or all of a shorter file.
        is_all_head: Whether there is no more than that.
    """

    def __init__(self, opened: ByteStream, encoding: str | None) -> None:
        self.name = opened.file.name
        self._encoding = encoding
        self._stream = io.TextIOWrapper(opened.stream, encoding or "utf-8")
        with self._decoding():
            head = self._stream.read(HEAD)
        self.is_all_head = len(head) < HEAD
        self.head = head.removeprefix(BYTE_ORDER_MARK)

        nuls = self.head.count("\0")
        if nuls > max(1, MOST_NUL_SHARE * len(self.head)):
            raise InputError(
                f"{self.name} is full of NUL bytes, so it is not {encoding or 'UTF-8'} text; if it is UTF-16, "
                f"give {argument('encoding', 'utf-16-le')} or {argument('encoding', 'utf-16-be')}"
            )

    def blocks(self) -> Iterator[str]:
        """All of the text, in blocks of no particular length."""
        block = self.head
        while block:
            yield block
            with self._decoding():
                block = self._stream.read(BLOCK)

    def lines(self) -> Iterator[str]:
        """All of the text, in lines that keep their line ends."""
        with self._decoding():
            yield from io.StringIO(self.head + self._next_line())
            while line := self._next_line():
                yield line

    def whole(self, most: int) -> str:
        """All of the text. One of over `most` characters is refused without being read to its end."""
        text = ""
        for block in self.blocks():
            text += block
            within_limit(text, self.name, most)
        return text

    def _next_line(self) -> str:
        line = self._stream.readline(MOST_CHARACTERS + 1)  # bounded, since a file may have no line ends
        return within_limit(line, f"a line of {self.name}")

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError as error:
            raise InputError(
                f"{self.name} is not {self._encoding or 'UTF-8'} text; save it again as UTF-8, "
                f"or name its encoding, as in {argument('encoding', 'cp1252')} or {argument('encoding', 'utf-16')}"
            ) from error


def require_encoding(encoding: str | None) -> None:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding or "utf-8")
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"unknown encoding {encoding!r:.40}; give one such as utf-16, cp1252 or latin-1") from error
