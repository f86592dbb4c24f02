"""Hands each file to the reader of its form, and keeps what the user should be told about the reading."""

import logging
from collections.abc import Iterator

from maslov.core.errors import argument
from maslov.text.files.content import RawDocument, Text
from maslov.text.files.forms import BINARY_FORMS, FORM_NAMES, binary_form, form_by_name, looks_like_json
from maslov.text.files.json_rows import read_json
from maslov.text.files.npy import read_npy
from maslov.text.files.streams import ByteStream, InputFile, TextStream, open_bytes
from maslov.text.files.table_header import has_header, looks_like_table
from maslov.text.files.tables import read_table
from maslov.text.files.text_files import TextFiles

log = logging.getLogger("maslov")


SKIPPED_SHOWN = 8


class FileReader:
    """Reads a corpus's files once, in order."""

    def __init__(self, files: TextFiles) -> None:
        self._files = files
        self._forms: list[str] = []  # of the files that have been opened
        self._rows_read_as_text: list[tuple[str, str]] = []  # each a file's name, and the form that its content has
        self._used_field = False
        self._unread_messages: str | None = None  # a field

    def documents(self) -> Iterator[RawDocument]:
        for file in self._files.files:
            with open_bytes(file) as opened:
                for document in self._documents_of(opened):
                    self._used_field |= document.is_from_field
                    self._unread_messages = self._unread_messages or document.unread_messages
                    yield document

    def report(self, documents: int, tokens: int) -> None:
        """Logs what was read, and warns of anything that may not have been read as the user meant."""
        opened = len(self._forms)
        listed = len(self._files.files)
        files = _counted(listed, "file") if opened == listed else f"{opened:,} of {listed:,} files"
        forms = ", ".join(dict.fromkeys(FORM_NAMES[form] for form in self._forms))
        log.info("Read %s (%s): %s, %s.", files, forms, _counted(documents, "document"), _counted(tokens, "token"))
        self._report_skipped()
        self._warn_of_rows_read_as_text()
        if self._unread_messages:
            option = argument("field", self._unread_messages)
            log.warning("Some rows have both a text and a conversation. The text was read; %s reads the other.", option)
        if opened == listed:
            self._warn_of_idle_arguments()

    def _documents_of(self, opened: ByteStream) -> Iterator[RawDocument]:
        field = self._files.field
        form = binary_form(opened)
        if form is None:
            yield from self._documents_of_text(opened.file, TextStream(opened, self._files.encoding))
            return

        self._forms.append(form)
        if form == "npy":
            yield from read_npy(opened)
        else:
            from maslov.text.files.arrow_rows import read_arrow_rows

            yield from read_arrow_rows(opened, field, form)

    def _documents_of_text(self, file: InputFile, text: TextStream) -> Iterator[RawDocument]:
        form = file.form or self._files.read_as or self._form_of(text)
        self._forms.append(form)
        if form == "text":
            yield RawDocument(file.name, Text(text.blocks()))
        elif form in ("json", "jsonl"):
            yield from read_json(text, self._files.field)
        else:
            yield from read_table(text, self._files.field, form)

    def _form_of(self, text: TextStream) -> str:
        """A name that promises rows is believed. One that promises text is too, unless a field was asked for."""
        field = self._files.field
        form_from_name = form_by_name(text.name)
        if form_from_name not in (None, "text"):
            return form_from_name

        form_from_content = _form_of_rows(text, field)
        if form_from_content and (form_from_name is None or field is not None):
            return form_from_content

        if form_from_content or looks_like_table(text):
            self._rows_read_as_text.append((text.name, form_from_content or "csv"))
        return "text"

    def _report_skipped(self) -> None:
        skipped = self._files.skipped
        if not skipped:
            return
        shown = ", ".join(f"{entry.path} ({entry.reason})" for entry in skipped[:SKIPPED_SHOWN])
        more = f", and {len(skipped) - SKIPPED_SHOWN:,} more" if len(skipped) > SKIPPED_SHOWN else ""
        log.warning("Skipped %s%s. To read such a file, name it.", shown, more)

    def _warn_of_rows_read_as_text(self) -> None:
        if not self._rows_read_as_text:
            return
        name, form = self._rows_read_as_text[0]
        others = len(self._rows_read_as_text) - 1
        log.warning(
            "%s looks like %s%s, but was read as one text. To read its rows, give %s.",
            name,
            FORM_NAMES[form],
            f", as do {others:,} more" if others else "",
            argument("read_as", form),
        )

    def _warn_of_idle_arguments(self) -> None:
        forms = set(self._forms)
        if self._files.field is not None and not self._used_field:
            log.warning("%s has no effect, since none of the files has rows with fields.", argument("field"))
        for name in ("encoding", "read_as"):
            if getattr(self._files, name) is not None and forms <= BINARY_FORMS:
                log.warning("%s has no effect, since none of the files is text.", argument(name))


def _form_of_rows(text: TextStream, field: str | None) -> str | None:
    """The form that a file's beginning shows, or None if it shows no rows."""
    if looks_like_json(text):
        return "json"
    if has_header(text, field):
        return "csv"
    return None


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
