"""Which files make up a corpus, and how the user said to read them."""

import os
from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from pathlib import Path

from maslov.core import defaults
from maslov.core.errors import InputError, argument, require_choice
from maslov.core.input_files import PathLike
from maslov.text.files.folders import Skipped, walk
from maslov.text.files.streams import InputFile, input_file, require_encoding, save_bytes

DEFAULT_FIELD = "text"


class TextFiles:
    """A corpus's files, and how to read them. Every function that takes `files` takes one of these too.

    Args:
        files: A file, a pipe or a folder, or a list of them. "-" is stdin.
        field: Where a row has its text, such as "body" or "meta.text". By default it is the first that the row has
            of "text", "messages" and "input_ids".
        encoding: The encoding of the files that are text, such as "cp1252". By default it is UTF-8.
        read_as: The form of the files that are text, whatever their names: "text", "json", "jsonl", "csv", "tsv" or
            "unquoted-tsv".

    Attributes:
        given: The files and folders that were named. Each has a `name` and a `path`.
        files: The files that will be read, in order, in the same form.
        skipped: What the folders hold besides. Each has a `path` and a `reason`.
        field: As given.
        encoding: As given.
        read_as: As given.

    Example:
        corpus = maslov.TextFiles("export.txt", field="body", read_as="tsv")
        store = maslov.Store.build(model, corpus)
    """

    def __init__(
        self,
        files: PathLike | Iterable[PathLike],
        *,
        field: str | None = None,
        encoding: str | None = None,
        read_as: str | None = None,
    ) -> None:
        require_encoding(encoding)
        if read_as is not None:
            require_choice("form", read_as, defaults.TEXT_FORMS)
        if field is not None and not isinstance(field, str):
            raise InputError(f"{argument('field')} cannot be {field!r:.40}; give a field's name")
        self.field = field
        self.encoding = encoding
        self.read_as = read_as
        self.files: list[InputFile] = []
        self.skipped: list[Skipped] = []

        paths = [files] if isinstance(files, str | os.PathLike) else files
        self.given = [input_file(path) for path in paths]
        if not self.given:
            raise InputError("no files were given; name at least one file or folder")
        for given in self.given:
            if given.path is not None and given.path.is_dir():
                self._add_folder(given.path)
            else:
                self.files.append(given)

    def __repr__(self) -> str:
        return f"<TextFiles: {len(self.files)} to read, {len(self.skipped)} skipped>"

    def _add_folder(self, folder: Path) -> None:
        found = list(walk(folder))
        skipped = [entry for entry in found if isinstance(entry, Skipped)]
        if not found:
            raise InputError(f"the folder {folder} holds no documents; check the path")
        if len(skipped) == len(found):
            first = skipped[0]
            raise InputError(
                f"the folder {folder} holds no documents, only the like of {first.path.name} ({first.reason}); "
                "check the path, or name the files themselves"
            )
        self.skipped += skipped
        self.files += [InputFile(str(entry), entry) for entry in found if isinstance(entry, Path)]


Files = PathLike | Iterable[PathLike] | TextFiles


def as_text_files(files: Files, field: str = DEFAULT_FIELD, encoding: str | None = None) -> TextFiles:
    """What a public function's `files`, `field` and `encoding` say together."""
    chosen_field = None if field == DEFAULT_FIELD else field
    if not isinstance(files, TextFiles):
        return TextFiles(files, field=chosen_field, encoding=encoding)
    if chosen_field is not None or encoding is not None:
        name = "field" if chosen_field is not None else "encoding"
        raise InputError(f"{argument(name)} was given beside a TextFiles; give it inside TextFiles(...)")
    return files


def with_pipes_saved(files: TextFiles, folder: Path) -> TextFiles:
    """The same corpus, for a job that reads it more than once. Each pipe is emptied into `folder`."""
    saved = copy(files)
    saved.files = []
    for file in files.files:
        if file.is_pipe:
            path = folder / f"pipe-{len(list(folder.iterdir()))}"
            save_bytes(file, path)
            file = replace(file, path=path)
        saved.files.append(file)
    return saved
