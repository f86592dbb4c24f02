"""A prompt, from text, messages or ids, checked against the model that will read it."""

import json
import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np

from maslov.core.errors import InputError, argument
from maslov.text.chat import render_chat
from maslov.text.conversation import Conversation, Messages, holds_messages
from maslov.text.tokenizer import Tokenizer

PromptLike = str | Sequence[int] | np.ndarray | Messages | Conversation

MOST_CHARACTERS_A_TOKEN = 256  # lets a hopeless prompt be refused before it is tokenised
IDS_SHOWN = 40  # in a warning

log = logging.getLogger("maslov")


@dataclass(frozen=True)
class Prompt:
    """The ids of a prompt, as the model will read them."""

    ids: np.ndarray  # [tokens], all that the model sees
    added: int  # leading special tokens, which have no position and make no decision
    is_chat: bool = False  # whether a chat template wrote them


def read_prompt(tokenizer: Tokenizer, prompt: PromptLike, context: int, chat: bool = False) -> Prompt:
    """The prompt of a decision that is to be studied, with a warning if it may not be the one that the user meant."""
    ids = prompt_ids(tokenizer, prompt, context, chat)
    if not isinstance(prompt, str):
        return Prompt(ids, added=0, is_chat=_as_conversation(prompt) is not None)

    _warn_of_json(prompt)
    if chat:
        return Prompt(ids, added=0, is_chat=True)  # the template writes its own special tokens
    _warn_of_added_end(tokenizer, ids)
    return Prompt(ids, added=len(tokenizer.bos))


def prompt_ids(tokenizer: Tokenizer, prompt: PromptLike, context: int, chat: bool = False) -> np.ndarray:
    """Tokenise text or messages, or check ids, for a model that reads at most `context` tokens. Gives [tokens]."""
    given = _as_conversation(prompt) or prompt
    added = 0
    ids: Sequence[Any] | np.ndarray
    if isinstance(given, Conversation):
        ids = tokenizer.encode(_short_enough(render_chat(tokenizer, given), context))
    elif len(given) == 0:
        raise InputError("the prompt is empty; give some text or ids")
    elif not isinstance(given, str):
        if chat:
            raise InputError(
                f"{argument('chat', True)} wraps text, and ids are used as they are; give one or the other"
            )
        ids = given
    elif chat:
        ids = tokenizer.encode(render_chat(tokenizer, _short_enough(given, context)))
    else:
        ids = tokenizer.encode(_short_enough(given, context), special_tokens=True)
        added = len(tokenizer.bos)

    if len(ids) <= added:
        raise InputError("the prompt has no tokens; give some text or ids")
    if len(ids) > context:
        raise InputError(
            f"the prompt has {len(ids):,} tokens and the model's context is {context:,}; shorten it, or use survey"
        )
    return tokenizer.checked(ids, "the prompt")


def _as_conversation(prompt: object) -> Conversation | None:
    if isinstance(prompt, Conversation):
        return prompt
    if isinstance(prompt, Mapping):
        return Conversation.of_row(prompt)
    if isinstance(prompt, list | tuple) and any(isinstance(item, Mapping) for item in prompt):
        return Conversation.of(prompt)
    if not hasattr(prompt, "__len__"):
        raise InputError(f"the prompt cannot be {prompt!r:.60}; give text, a list of messages, or ids")
    return None


def _short_enough(text: str, context: int) -> str:
    if len(text) > MOST_CHARACTERS_A_TOKEN * context:
        raise InputError(f"the prompt is far longer than the model's {context:,} tokens of context; shorten it")
    return text


def _warn_of_json(prompt: str) -> None:
    """JSON may be the very text to study, so it is read as such. More often it is a file of another kind."""
    value = None
    with suppress(RecursionError, ValueError):
        value, end = json.JSONDecoder().raw_decode(prompt.lstrip())
    if not value or not isinstance(value, dict | list):
        return
    rest = prompt.lstrip()[end:].strip()
    if rest and not rest.startswith(("{", "[")):  # prose that only begins like JSON
        return

    if holds_messages(value):
        remedy = f"To read it as a conversation, give it as {argument('messages')}."
    elif isinstance(value, list) and isinstance(value[0], int) and not rest:
        remedy = f"To read it as token ids, give it as {argument('ids')}."
    else:
        remedy = f"To read the documents in its rows, give its file to survey, with {argument('field')} if need be."
    log.warning("The prompt is JSON, and is read as plain text. %s", remedy)


def _warn_of_added_end(tokenizer: Tokenizer, ids: np.ndarray) -> None:
    if not tokenizer.eos:
        return
    own_ids = ids[: -len(tokenizer.eos)].tolist()
    shown = ",".join(map(str, own_ids)) if len(own_ids) <= IDS_SHOWN else "..."
    log.warning(
        "The tokenizer adds %s after the prompt, so the last decision is the one after that. To leave it off, "
        "save the tokenizer with add_eos_token=False, or give the prompt as ids (%s).",
        tokenizer.decode(tokenizer.eos),
        shown,
    )


def read_target(tokenizer: Tokenizer, text: str | int, name: str = "against") -> list[int]:
    """The ids of a token that the user named by its text or its id. There are several where the text splits.

    `name` is the Python argument that held `text`, which an error blames.
    """
    ids = tokenizer.encode_as_typed(text) if isinstance(text, str) else [text]
    if not ids:
        raise InputError(f'{argument(name)} is empty; give a token\'s text, such as " Paris"')
    return tokenizer.checked(ids, argument(name)).tolist()


def is_one_prompt(given: PromptLike | Sequence[PromptLike]) -> bool:
    """A list of ids or of messages is one prompt. A list of anything else is several."""
    if isinstance(given, str | Mapping | Conversation) or not hasattr(given, "__len__"):
        return True
    if getattr(given, "ndim", None) == 1:  # an array of ids
        return True
    return any(isinstance(item, Number | Mapping) for item in given)


def lacks_space(prompt: PromptLike, answer: object) -> bool:
    """Whether the answer would join the prompt's last word. "Mary" is another token than " Mary"."""
    if not isinstance(prompt, str) or not isinstance(answer, str):
        return False
    meeting = prompt[-1:] + answer[:1]
    return meeting.isascii() and meeting.isalpha()
