"""A prompt, from text or ids, checked against the model that will read it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from maslov.core.errors import InputError
from maslov.text.chat import render_chat
from maslov.text.tokenizer import Tokenizer

PromptLike = str | Sequence[int] | np.ndarray

MOST_CHARACTERS_A_TOKEN = 256  # lets a hopeless prompt be refused before it is tokenised


@dataclass(frozen=True)
class Prompt:
    ids: np.ndarray  # [tokens], all that the model sees
    added: int  # leading special tokens, which have no position and make no decision


def read_prompt(tokenizer: Tokenizer, prompt: PromptLike, context: int, chat: bool = False) -> Prompt:
    if len(prompt) == 0:
        raise InputError("the prompt is empty; give some text or ids")
    added = 0
    if isinstance(prompt, str):
        if len(prompt) > MOST_CHARACTERS_A_TOKEN * context:
            raise InputError(f"the prompt is far longer than the model's {context:,} tokens of context; shorten it")
        if chat:  # the template writes its own special tokens
            prompt = tokenizer.encode(render_chat(tokenizer, prompt))
        else:
            prompt, added = tokenizer.encode(prompt, special_tokens=True), len(tokenizer.bos)
    elif chat:
        raise InputError("--chat wraps text, and ids are used as they are; give one or the other")
    if len(prompt) <= added:
        raise InputError("the prompt has no tokens; give some text or ids")
    if len(prompt) > context:
        raise InputError(
            f"the prompt has {len(prompt):,} tokens and the model's context is {context:,}; shorten it, or use survey"
        )
    return Prompt(tokenizer.checked(prompt, "the prompt"), added)


def read_target(tokenizer: Tokenizer, against: str | int) -> list[int]:
    """The ids of a token to compare with: more than one where its text splits."""
    ids = tokenizer.encode_as_typed(against) if isinstance(against, str) else [against]
    if not ids:
        raise InputError('--against is empty; give a token\'s text, such as " Paris"')
    return tokenizer.checked(ids, "--against").tolist()
