"""What form a file has.

Its first bytes count for more than its name, since a pipe has no name and a part of a file may have any.
"""

import json
import re
from pathlib import PurePath

from maslov.core.errors import InputError
from maslov.text.files.streams import COMPRESSIONS, ByteStream, TextStream

FORM_NAMES = {
    "text": "text",
    "json": "JSON",
    "jsonl": "JSON Lines",
    "csv": "CSV",
    "tsv": "TSV",
    "unquoted-tsv": "TSV",
    "parquet": "Parquet",
    "arrow": "Arrow",
    "npy": "NumPy",
}

BINARY_BEGINNINGS = {
    b"PAR1\x15": "parquet",
    b"ARROW1\0\0": "arrow",
    b"\xff\xff\xff\xff": "arrow",  # as a stream, which is what `save_to_disk` writes
    b"\x93NUMPY": "npy",
}
BINARY_FORMS = set(BINARY_BEGINNINGS.values())

FORM_BY_SUFFIX = {
    ".txt": "text",
    ".text": "text",
    ".md": "text",
    ".json": "json",
    ".jsonl": "jsonl",
    ".jsonlines": "jsonl",
    ".ndjson": "jsonl",
    ".jl": "jsonl",
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".arrow": "arrow",
    ".feather": "arrow",
    ".npy": "npy",
}

COMPRESSION_BY_SUFFIX = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bz2", ".xz": "xz"}

UNPACK = "unpack it, and give the folder"
SAVE_AS_TEXT = "save it as plain text"
SAVE_AS_ROWS = "save its rows as CSV, JSON Lines or Parquet"
LEAVE_OUT = "leave it out"

# Formats that are not read: how each begins, what it is called, and what to do. The first that matches counts.
UNREAD_FORMATS = (
    (rb"version https://git-lfs", "a Git LFS pointer, and not the data", "run git lfs pull"),
    (rb"PK\x03\x04.*\bxl/", "an Excel workbook", "save its sheet as CSV"),
    (rb"PK\x03\x04.*\bword/", "a Word document", SAVE_AS_TEXT),
    (rb"PK\x03\x04.{26}mimetypeapplication/epub", "an EPUB book", SAVE_AS_TEXT),
    (rb"PK\x03\x04.{26}mimetypeapplication/vnd.oasis", "an OpenDocument file", "save it as plain text or CSV"),
    (rb"PK\x03\x04.*\x93NUMPY", "a NumPy .npz archive", "save its array with numpy.save"),
    (rb"PK\x03\x04.*/data\.pkl", "a PyTorch file", "save its ids with numpy.save"),
    (rb"PK(\x03\x04|\x05\x06)", "a zip archive", UNPACK),
    (rb".{257}ustar(\x0000|  \x00)", "a tar archive", UNPACK),
    (rb"7z\xbc\xaf", "a 7z archive", UNPACK),
    (rb"Rar!\x1a", "a RAR archive", UNPACK),
    (rb"\x04\x22\x4d\x18", "compressed with LZ4", "decompress it"),
    (rb"%PDF-", "a PDF document", "extract its text, as pdftotext does"),
    (rb"\{\\rtf1", "a Rich Text document", SAVE_AS_TEXT),
    (rb"\xd0\xcf\x11\xe0", "an old Word or Excel file", "save it as plain text or CSV"),
    (rb"SQLite format 3\x00", "an SQLite database", SAVE_AS_ROWS),
    (rb"\x89HDF", "an HDF5 file", SAVE_AS_ROWS),
    (rb"Obj\x01", "an Avro file", SAVE_AS_ROWS),
    (rb"\x80[\x02-\x05]", "a Python pickle, which could run code", SAVE_AS_ROWS),
    (rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", "an image", LEAVE_OUT),
    (rb"GGUF.\x00\x00\x00|.{4}\x00{4}\{\"", "a model's weights", LEAVE_OUT),
)

JSON_OBJECT = re.compile(r'\s*\{\s*"')
JSON_LIST = re.compile(r"\s*\[")
NEXT_LINE = re.compile(r"[ \t]*(\n|$)")
LONGEST_LITERAL = 16  # characters; JSON that is cut off this near its end may be a word or an escape that goes on


def form_by_name(name: str) -> str | None:
    """The form that a name such as part.jsonl.001.gz promises."""
    for suffix in reversed(PurePath(name.lower()).suffixes):
        is_part_number = suffix[1:].isdigit()
        if not is_part_number and suffix not in COMPRESSION_BY_SUFFIX:
            return FORM_BY_SUFFIX.get(suffix)
    return None


def binary_form(opened: ByteStream) -> str | None:
    """The form of a file that is not text, or None if it may be text. Other known formats are refused by name."""
    name = opened.file.name
    for beginning, form in BINARY_BEGINNINGS.items():
        if opened.head.startswith(beginning):
            return form

    for pattern, what, remedy in UNREAD_FORMATS:
        if re.match(pattern, opened.head, re.DOTALL):
            raise InputError(f"{name} is {what}; {remedy}")
    if any(pattern.match(opened.head) for pattern in COMPRESSIONS.values()):
        raise InputError(f"{name} is compressed twice; decompress it once")

    promised_form = form_by_name(name)
    if promised_form in BINARY_FORMS:
        return promised_form  # whose reader says what is wrong with it
    promised_compression = COMPRESSION_BY_SUFFIX.get(PurePath(name).suffix.lower())
    if promised_compression and opened.compression is None:
        raise InputError(f"{name} is named as {promised_compression} but is not; fetch it again, or rename it")
    return None


def looks_like_json(text: TextStream) -> bool:
    """Whether a text begins with a JSON object or list. Prose such as "[1] Introduction" does not."""
    head = text.head
    if JSON_OBJECT.match(head):
        return True
    opening = JSON_LIST.match(head)
    if not opening:
        return False
    try:
        _, end = json.JSONDecoder().raw_decode(head, opening.end() - 1)
    except json.JSONDecodeError as error:
        return not text.is_all_head and may_go_on(error)
    except (RecursionError, ValueError):  # JSON, but too deep or with too long a number
        return True
    return NEXT_LINE.match(head, end) is not None


def may_go_on(error: json.JSONDecodeError) -> bool:
    """Whether all that is wrong with some JSON may be that the rest of it has not been read."""
    return error.msg.startswith("Unterminated string") or error.pos >= len(error.doc) - LONGEST_LITERAL
