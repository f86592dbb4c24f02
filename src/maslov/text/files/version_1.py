"""The files as version 1 of surveys and reproductions read them, so that one begun then can go on with its own rows.

That version read every file of a folder that was not hidden, and took all but a few suffixes for plain text.
"""

from collections.abc import Iterator
from copy import copy
from pathlib import Path

from maslov.text.files.folders import is_own_folder
from maslov.text.files.streams import InputFile
from maslov.text.files.text_files import TextFiles

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")


def as_version_1_read(files: TextFiles) -> TextFiles:
    old = copy(files)
    old.skipped = []
    old.files = []
    for given in files.given:
        if given.path is not None and given.path.is_dir():
            old.files += [_with_form(InputFile(str(path), path)) for path in _walk(given.path)]
        else:
            old.files.append(_with_form(given))
    return old


def _with_form(file: InputFile) -> InputFile:
    is_json = file.name.lower().removesuffix(".gz").endswith(JSON_SUFFIXES)
    return InputFile(file.name, file.path, form="json" if is_json else "text")


def _walk(folder: Path, ancestors: tuple[Path, ...] = ()) -> Iterator[Path]:
    real_folder = folder.resolve()
    if is_own_folder(folder) or real_folder in ancestors:
        return
    for path in sorted(folder.iterdir(), key=lambda path: path.name):
        if path.name.startswith(".") or path.name == "__pycache__":
            continue
        if path.is_dir():
            yield from _walk(path, (*ancestors, real_folder))
        else:
            yield path
