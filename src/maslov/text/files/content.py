"""What a file gives: documents that are text, token ids or conversations."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from maslov.text.conversation import Conversation


@dataclass(frozen=True)
class Text:
    """A text, in blocks. Those of a long one come straight from its file, so take them before the next document."""

    blocks: Iterable[str]


@dataclass(frozen=True)
class Ids:
    """Token ids that are yet to be checked, in blocks like a text's. Each block is [tokens]."""

    blocks: Iterable[list[Any] | np.ndarray]


Content = Text | Ids | Conversation

EMPTY = Text(blocks=())


@dataclass(frozen=True)
class RawDocument:
    """A document as its file has it, before it is tokenised."""

    name: str  # the file, and for a row its line or number
    content: Content
    is_from_field: bool = False  # whether it was one field of its row
    unread_messages: str | None = None  # a field of its row that has a conversation, and that was passed over
