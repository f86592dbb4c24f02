"""A prompt, from text or ids, checked against the model that will read it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from maslov.core.errors import InputError, argument
from maslov.text.chat import render_chat
from maslov.text.tokenizer import Tokenizer

PromptLike = str | Sequence[int] | np.ndarray

MOST_CHARACTERS_A_TOKEN = 256  # lets a hopeless prompt be refused before it is tokenised


@dataclass(frozen=True)
class Prompt:
    """The ids of a prompt, as the model will read them."""

    ids: np.ndarray  # [tokens], all that the model sees
    added: int  # leading special tokens, which have no position and make no decision


def read_prompt(tokenizer: Tokenizer, prompt: PromptLike, context: int, chat: bool = False) -> Prompt:
    """Tokenise text, or check ids, for a model that reads at most `context` tokens."""
    if len(prompt) == 0:
        raise InputError("the prompt is empty; give some text or ids")
    if isinstance(prompt, str) and len(prompt) > MOST_CHARACTERS_A_TOKEN * context:
        raise InputError(f"the prompt is far longer than the model's {context:,} tokens of context; shorten it")

    added = 0
    if not isinstance(prompt, str):
        if chat:
            raise InputError(
                f"{argument('chat', True)} wraps text, and ids are used as they are; give one or the other"
            )
        ids = prompt
    elif chat:
        ids = tokenizer.encode(render_chat(tokenizer, prompt))  # the template writes its own special tokens
    else:
        ids = tokenizer.encode(prompt, special_tokens=True)
        added = len(tokenizer.bos)

    if len(ids) <= added:
        raise InputError("the prompt has no tokens; give some text or ids")
    if len(ids) > context:
        raise InputError(
            f"the prompt has {len(ids):,} tokens and the model's context is {context:,}; shorten it, or use survey"
        )
    return Prompt(ids=tokenizer.checked(ids, "the prompt"), added=added)


def read_target(tokenizer: Tokenizer, text: str | int, name: str = "against") -> list[int]:
    """The ids of a token that the user named by its text or its id. There are several where the text splits.

    `name` is the Python argument that held `text`, which an error blames.
    """
    ids = tokenizer.encode_as_typed(text) if isinstance(text, str) else [text]
    if not ids:
        raise InputError(f'{argument(name)} is empty; give a token\'s text, such as " Paris"')
    return tokenizer.checked(ids, argument(name)).tolist()
