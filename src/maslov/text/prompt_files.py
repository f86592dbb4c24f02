"""A prompt that is kept in a file, as text or as a conversation."""

import json
from typing import Any

from maslov.core.errors import InputError
from maslov.core.input_files import PathLike
from maslov.core.json_files import parse_json
from maslov.text.conversation import Conversation, holds_messages
from maslov.text.files.forms import FORM_NAMES, binary_form
from maslov.text.files.streams import TextStream, input_file, open_bytes, require_encoding

LONGEST_PROMPT = 1 << 25  # characters

MESSAGES_EXAMPLE = '[{"role": "user", "content": "..."}]'


def read_prompt_text(path: PathLike, encoding: str | None) -> str:
    """All the text of a file, which may be compressed. "-" is stdin."""
    require_encoding(encoding)
    file = input_file(path)
    with open_bytes(file) as opened:
        form = binary_form(opened)
        if form is not None:
            raise InputError(f"{file.name} is {FORM_NAMES[form]}, not one prompt; give it to survey")
        return TextStream(opened, encoding).whole(LONGEST_PROMPT)


def read_conversation(path: PathLike, encoding: str | None) -> Conversation:
    """The one conversation that a file must hold."""
    text = read_prompt_text(path, encoding)
    conversation = conversation_in(text, str(path))
    if conversation is not None:
        return conversation
    if _json_lines(text) is None:
        parse_json(text, path)  # which says what is wrong, if it is the JSON itself
    raise InputError(f"{path} is not one conversation; write it as {MESSAGES_EXAMPLE}, or give many of them to survey")


def conversation_in(text: str, place: str) -> Conversation | None:
    """The conversation that some JSON is: a list of messages, an object that has one, or a message on each line."""
    try:
        value = json.loads(text)
    except (RecursionError, ValueError):
        value = _json_lines(text)

    if not holds_messages(value):
        return None
    if isinstance(value, dict):
        return Conversation.of_row(value, place)
    return Conversation.of(value, place=place)


def _json_lines(text: str) -> list[Any] | None:
    try:
        return [json.loads(line) for line in text.split("\n") if line.strip()]
    except (RecursionError, ValueError):
        return None
