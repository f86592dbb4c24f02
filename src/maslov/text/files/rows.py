"""The document in a row, whichever form of file the row came from."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from maslov.core.errors import InputError, argument
from maslov.core.input_files import within_limit
from maslov.core.json_files import parse_json
from maslov.text.conversation import MESSAGE_FIELDS, TOOLS, Conversation, is_message
from maslov.text.files.content import EMPTY, Content, Ids, RawDocument, Text
from maslov.text.files.streams import BYTE_ORDER_MARK

FIELDRUN_FIELD = "holdout_ids"  # it is read even where another field was named, since fieldrun's files have no other
LIST_FIELDS = (*MESSAGE_FIELDS, "input_ids", FIELDRUN_FIELD)
DEFAULT_FIELDS = ("text", *LIST_FIELDS)  # where a document is sought if none is named

ATTENTION_MASK = "attention_mask"  # beside a row's ids, it has 0 for each that is only padding

EACH = "*"  # in a field's path, every item of a list

# A string that holds ids or messages, as JSON.
LIST_AS_TEXT = re.compile(r"""\[\s*(\d[\d\s,.]*\]$|\{\s*["'](role|from|content)["'])""")
PYTHON_NOTATION = re.compile(r"\[\s*\{\s*'")

FIELDS_SHOWN = 12  # in the message for a field that a row lacks
DEEPEST_SHOWN = 4


def documents_of_row(row: Any, field: str | None, name: str, place: str) -> Iterator[RawDocument]:
    """Usually one document. `name` is what it is called, and `place` is what an error calls the row."""
    if row is None or row == {}:
        yield RawDocument(name, EMPTY)
    elif not isinstance(row, dict):
        yield RawDocument(name, _content(row, {}, None, place))
    else:
        path = _default_field(row, place) if field is None or FIELDRUN_FIELD in row else field
        is_one_document = EACH not in path
        try:
            values = list(_values_at(row, path))
        except KeyError:
            raise no_such_field(place, path, _choices(row)) from None
        unread_messages = _messages_beside(row, path) if field is None else None
        for number, (value, parent) in enumerate(values, start=1):
            yield RawDocument(
                name=name if is_one_document else f"{name}.{number}",
                content=_content(value, parent, path, place),
                is_from_field=True,
                unread_messages=unread_messages,
            )


def parse_list(text: str, place: str) -> Any:
    """Ids or messages that a string holds."""
    if PYTHON_NOTATION.match(text):  # as pandas saves a column of lists
        raise InputError(f"{place} is in Python's notation, not JSON; save the table as JSON Lines or Parquet")
    return parse_json(text, place)


def matching_name(names: Iterable[str], wanted: str) -> str | None:
    """The name that is `wanted`, or else the only one that differs from it just in case and surrounding spaces."""
    if wanted in names:
        return wanted
    alike = [name for name in names if name.strip().casefold() == wanted.strip().casefold()]
    return alike[0] if len(alike) == 1 else None


def first_step(names: Iterable[str], path: str) -> tuple[str, str | None] | None:
    """The name with which a dotted path begins, and the rest of the path. A name may itself hold dots."""
    steps = path.split(".")
    for count in range(len(steps), 0, -1):
        name = matching_name(names, ".".join(steps[:count]))
        if name is not None:
            return name, ".".join(steps[count:]) or None
    return None


def no_such_field(place: str, field: str | None, choices: list[str]) -> InputError:
    lack = f"{place} has no field {field or DEFAULT_FIELDS[0]!r}"
    if not choices:
        return InputError(f"{lack}, nor any other with text, ids or messages; check the file")
    return InputError(f"{lack}; choose one of {choices[:FIELDS_SHOWN]!r:.200} with {argument('field')}")


def _default_field(row: dict[str, Any], place: str) -> str:
    present = [name for field in DEFAULT_FIELDS if (name := matching_name(row, field)) is not None]
    if not present:
        raise no_such_field(place, None, _choices(row))
    # In a table whose rows are of several kinds, each row has a null under the other kinds' fields.
    filled = [name for name in present if row[name] is not None]
    return (filled or present)[0]


def _messages_beside(row: dict[str, Any], chosen: str) -> str | None:
    return next((field for field in MESSAGE_FIELDS if field != chosen and _is_messages(row.get(field))), None)


def _values_at(holder: Any, path: str) -> Iterator[tuple[Any, Any]]:
    """Each value that a dotted path reaches, with the object or list that holds it. Raises KeyError if none."""
    if holder is None:
        yield None, None
        return

    step, _, rest = path.partition(".")
    if isinstance(holder, dict) and (found := first_step(holder, path)):
        reached = [holder[found[0]]]
        rest = found[1] or ""
    elif isinstance(holder, dict) and step == EACH:
        reached = list(holder.values())
    elif isinstance(holder, list) and step == EACH:
        reached = holder
    elif isinstance(holder, list) and step.isascii() and step.isdigit() and int(step[:18]) < len(holder):
        reached = [holder[int(step)]]
    else:
        raise KeyError(path)

    for value in reached:
        if rest:
            yield from _values_at(value, rest)
        else:
            yield value, holder


def _content(value: Any, parent: Any, path: str | None, place: str) -> Content:
    """A null is an empty document."""
    beside = parent if isinstance(parent, dict) else {}
    if isinstance(value, str) and path in LIST_FIELDS and LIST_AS_TEXT.match(value):
        value = parse_list(value, f"{path!r} in {place}")
    if isinstance(value, str):
        return Text([clean_text(value, place)])
    if value is None or value == []:
        return EMPTY
    if _is_ids(value):
        return Ids([_without_padding(value, beside.get(ATTENTION_MASK), place)])
    if _is_messages(value):
        return Conversation.of(value, beside.get(TOOLS), place)

    kind = type(value).__name__
    if path is None:
        raise InputError(f'{place} holds {kind}, not text, ids or messages; write each row as {{"text": "..."}}')
    inner = list(islice(_readable_paths(value, path, DEEPEST_SHOWN), 1))
    remedy = f"give {argument('field', inner[0])}" if inner else f"choose another {argument('field')}"
    raise InputError(f"{place}: {path!r} holds {kind}, not text, ids or messages; {remedy}")


def clean_text(text: str, place: str) -> str:
    """As in a text file, a byte-order mark is dropped and a Windows line end is read as a line feed."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"{place} holds half of a surrogate pair, which is no text; mend the row") from error
    return within_limit(text, place).removeprefix(BYTE_ORDER_MARK).replace("\r\n", "\n")


def _is_ids(value: Any) -> bool:
    """Whether it is meant as ids. The tokenizer checks each of them."""
    return isinstance(value, list) and bool(value) and isinstance(value[0], int | float)


def _is_messages(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and is_message(value[0])


def _without_padding(ids: list[Any], mask: Any, place: str) -> list[Any]:
    if mask is None:
        return ids
    if not isinstance(mask, list) or len(mask) != len(ids):
        raise InputError(f"{place} has an {ATTENTION_MASK} that is not as long as its ids; mend the row")
    return [token for token, is_real in zip(ids, mask) if is_real]


def _choices(row: Any) -> list[str]:
    return list(islice(_readable_paths(row, "", DEEPEST_SHOWN), FIELDS_SHOWN))


def _readable_paths(value: Any, path: str, depth: int) -> Iterator[str]:
    """The paths in `value` that hold a document, so that an error's advice is sure to work."""
    prefix = f"{path}." if path else ""
    if isinstance(value, str) or _is_ids(value) or _is_messages(value):
        yield path
    elif depth == 0 or not isinstance(value, list | dict) or not value:
        return
    elif isinstance(value, list):
        yield from _readable_paths(value[0], prefix + EACH, depth - 1)
    elif all(name.isdigit() for name in value):  # a column, as pandas writes one
        yield from _readable_paths(next(iter(value.values())), prefix + EACH, depth - 1)
    else:
        for name, inner in value.items():
            yield from _readable_paths(inner, prefix + name, depth - 1)
