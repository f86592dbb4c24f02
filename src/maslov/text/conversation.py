"""A conversation: the messages that a chat template turns into text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from maslov.core.errors import InputError
from maslov.core.json_files import parse_json

ASSISTANT = "assistant"

# The fields of a data set's row.
MESSAGE_FIELDS = ("messages", "conversations")  # the second is ShareGPT's
TOOLS = "tools"  # what the assistant may call

# Many public data sets follow ShareGPT, whose messages are {"from": "human", "value": "..."}.
SHAREGPT_ROLES = {"human": "user", "gpt": ASSISTANT}

Messages = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Conversation:
    messages: list[dict[str, Any]]  # each has a role, and content or calls of tools
    tools: list[Any] | None = None  # what the assistant may call, as the template wants them described
    place: str = "the conversation"  # what an error calls it

    @classmethod
    def of(cls, messages: Sequence[Any], tools: Any = None, place: str = "the conversation") -> "Conversation":
        """Checks what should be a list of messages."""
        if isinstance(tools, str):  # data sets keep them as JSON, since no two have the same fields
            tools = parse_json(tools, f"'tools' in {place}") if tools.strip() else None
        checked = [_checked(message, f"message {number} of {place}") for number, message in enumerate(messages, 1)]
        return cls(checked, tools or None, place)

    @classmethod
    def of_row(cls, row: Mapping[str, Any], place: str = "the conversation") -> "Conversation":
        """A data set's row, or else a single message."""
        messages = next((row[field] for field in MESSAGE_FIELDS if row.get(field)), [row])
        return cls.of(messages, row.get(TOOLS), place)

    @classmethod
    def of_user(cls, text: str) -> "Conversation":
        return cls([{"role": "user", "content": text}])

    @property
    def ends_with_reply(self) -> bool:
        return self.messages[-1]["role"] == ASSISTANT


def holds_messages(value: Any) -> bool:
    """Whether this is a message, a list of them, or a row that has such a list."""
    if isinstance(value, Mapping):
        return is_message(value) or any(holds_messages(value.get(field)) for field in MESSAGE_FIELDS)
    return isinstance(value, list) and any(is_message(item) for item in value)


def is_message(value: Any) -> bool:
    if not isinstance(value, Mapping):
        return False
    return ("role" in value and ("content" in value or "tool_calls" in value)) or {"from", "value"} <= value.keys()


def _checked(message: Any, place: str) -> dict[str, Any]:
    if not is_message(message):
        raise InputError(f'{place} is {message!r:.60}; write it as {{"role": "user", "content": "..."}}')
    if "role" not in message:
        speaker = message["from"]
        message = {"role": SHAREGPT_ROLES.get(str(speaker), speaker), "content": message["value"]}

    # In Parquet every message has every key that any message has, and a template may only ask if a key is there.
    present = {key: value for key, value in message.items() if value is not None}
    if not isinstance(present.get("role"), str):
        raise InputError(f"{place} has no role; give it one, such as user or assistant")
    if "tool_calls" in present:
        present.setdefault("content", "")
    if not isinstance(present.get("content"), str | list):
        raise InputError(f"{place} has no text as its content; give it some")
    return present
