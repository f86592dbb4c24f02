"""JSON and JSON Lines, which are one form here: a file is a sequence of values, and a list of rows is its rows."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from maslov.core.errors import InputError, argument, first_line
from maslov.core.input_files import MOST_CHARACTERS
from maslov.text.conversation import is_message
from maslov.text.files.content import Ids, RawDocument
from maslov.text.files.forms import LONGEST_LITERAL, may_go_on
from maslov.text.files.rows import documents_of_row
from maslov.text.files.streams import BYTE_ORDER_MARK, TextStream

# Files that were joined with `cat` have a byte-order mark wherever one of them began.
NOT_BLANK = re.compile(rf"[^\s{BYTE_ORDER_MARK}]")
LIST_OF_NUMBERS = re.compile(r"\[\s*[-\d]")


def read_json(text: TextStream, field: str | None) -> Iterator[RawDocument]:
    scanner = _Scanner(text)
    listed_rows = 0
    while not scanner.is_at_end():
        line = scanner.line
        if scanner.is_at_list_of_rows():
            for row in _rows_of_list(scanner, field):
                listed_rows += 1
                yield from documents_of_row(row, field, f"{text.name}:{listed_rows}", f"{text.name} row {listed_rows}")
            continue

        row = scanner.value()
        is_only_row = line == 1 and scanner.is_at_end()
        for document in documents_of_row(row, field, f"{text.name}:{line}", f"{text.name} line {line}"):
            is_file_of_ids = is_only_row and isinstance(document.content, Ids)
            yield replace(document, name=text.name) if is_file_of_ids else document


def json_rows(text: TextStream) -> Iterator[tuple[str, Any]]:
    """Each row as it stands, with its place: such as "line 7", or in a list "row 7"."""
    scanner = _Scanner(text, may_be_prose=False)
    listed_rows = 0
    while not scanner.is_at_end():
        if scanner.is_at_list_of_rows():
            for row in scanner.items():
                listed_rows += 1
                yield f"row {listed_rows}", row
        else:
            yield f"line {scanner.line}", scanner.value()


def _rows_of_list(scanner: "_Scanner", field: str | None) -> Iterator[Any]:
    """A list's items are rows. But a list of messages is one conversation, unless a field of theirs was named."""
    items = scanner.items()
    first = list(islice(items, 1))
    if first and is_message(first[0]) and field not in first[0]:
        yield [*first, *items]
    else:
        yield from first
        yield from items


class _Scanner:
    """Parses one JSON value after another, holding little more of the file than the value at hand."""

    def __init__(self, text: TextStream, may_be_prose: bool = True) -> None:
        self.line = 1  # on which the next character lies
        self._may_be_prose = may_be_prose
        self._name = text.name
        self._blocks = text.blocks()
        self._decoder = json.JSONDecoder()
        self._buffer = ""
        self._position = 0  # in the buffer

    def next_character(self) -> str:
        """Moves over blank space, and gives what follows without taking it. That is "" at the end of the file."""
        while True:
            found = NOT_BLANK.search(self._buffer, self._position)
            self._move_to(found.start() if found else len(self._buffer))
            if found:
                return found.group()
            if not self._read_more():
                return ""

    def is_at_end(self) -> bool:
        return self.next_character() == ""

    def is_at_list_of_rows(self) -> bool:
        """A list of numbers is not one: it is a single document of ids."""
        if self.next_character() != "[":
            return False
        while not NOT_BLANK.search(self._buffer, self._position + 1) and self._read_more():
            pass
        return not LIST_OF_NUMBERS.match(self._buffer, self._position)

    def items(self) -> Iterator[Any]:
        """The items of the list that begins here."""
        self._take("[")
        if self.next_character() == "]":
            self._take("]")
            return
        while True:
            yield self.value()
            if self._take(",]") == "]":
                return

    def value(self) -> Any:
        """The whole value that begins here."""
        self.next_character()
        while True:
            try:
                value, end = self._decoder.raw_decode(self._buffer, self._position)
            except json.JSONDecodeError as error:
                if may_go_on(error) and self._read_more():
                    continue
                raise self._invalid(error.msg.removesuffix(" at"), is_at_end=may_go_on(error)) from error
            except RecursionError as error:
                raise InputError(f"{self._name} line {self.line} is nested too deeply to read; flatten it") from error
            except ValueError as error:  # a number with thousands of digits
                raise self._invalid(first_line(error)) from error

            may_be_part_of_number = isinstance(value, int | float) and end >= len(self._buffer) - LONGEST_LITERAL
            if not (may_be_part_of_number and self._read_more()):
                self._move_to(end)
                return value

    def _take(self, expected: str) -> str:
        character = self.next_character()
        if not character:
            raise self._invalid("it ends inside a list", is_at_end=True)
        if character not in expected:
            raise self._invalid(f"Expecting one of {expected!r}")
        self._move_to(self._position + 1)
        return character

    def _move_to(self, position: int) -> None:
        self.line += self._buffer.count("\n", self._position, position)
        self._position = position

    def _read_more(self) -> bool:
        """Whether there was more. It doubles what is unparsed, so that a long value is parsed only a few times."""
        unparsed = self._buffer[self._position :]
        if len(unparsed) > MOST_CHARACTERS:
            raise InputError(f"{self._name} line {self.line} is over the limit of {MOST_CHARACTERS:,} characters")
        blocks = []
        added = 0
        for block in self._blocks:
            blocks.append(block)
            added += len(block)
            if added >= len(unparsed) or len(unparsed) + added > MOST_CHARACTERS:
                break
        if not blocks:
            return False
        self._buffer = "".join([unparsed, *blocks])
        self._position = 0
        return True

    def _invalid(self, cause: str, is_at_end: bool = False) -> InputError:
        remedy = "mend it, fetch it again if it is cut off" if is_at_end else "mend or replace it"
        if self._may_be_prose:
            remedy += f", or give {argument('read_as', 'text')} if it is prose"
        return InputError(f"{self._name} line {self.line} is not valid JSON ({cause}); {remedy}")
