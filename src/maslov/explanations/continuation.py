"""The model's own continuation of a prompt, reported a token at a time as it is written."""

import codecs
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from maslov.core.progress import progress_bar
from maslov.model.generation import continue_greedily
from maslov.model.model import Model
from maslov.model.taps import Tap
from maslov.retrieval.routes import Proposals
from maslov.text.contexts import Contexts
from maslov.text.prompts import Prompt


@dataclass(frozen=True)
class GeneratedToken:
    """One token that the model has just written.

    Attributes:
        token_id: The token.
        text: What it adds to the text. A character that is split over several tokens comes with the last of them.
        route: "retrieved", "selected" or "composed", or None without a store.
    """

    token_id: int
    text: str
    route: str | None


OnToken = Callable[[GeneratedToken], object]
Propose = Callable[[Contexts], Proposals | None]


def continuation_of(
    model: Model,
    prompt: Prompt,
    count: int,
    tap: Tap | None,
    on_token: OnToken | None,
    propose: Propose,
    progress: bool,
) -> list[int]:
    """Up to `count` greedy tokens. After a chat, the end of the model's turn stops it sooner."""
    stop_at = model.spec.end_ids if prompt.is_chat else ()
    decoder = codecs.getincrementaldecoder("utf-8")(errors="backslashreplace")
    tokens: list[int] = []
    with model.backend.computing(), progress_bar("Generating", count, "tokens", progress) as bar:
        for token in continue_greedily(model.forward, prompt.ids, count, stop_at, tap):
            if on_token is not None:
                contexts = Contexts.of_prompt(np.append(prompt.ids, tokens).astype(np.int64), prompt.added)
                proposals = propose(contexts.only(slice(-1, None)))
                route = None if proposals is None else proposals.route(np.array([token]))["route"][0]
                text = decoder.decode(model.tokenizer.spelling(token), final=len(tokens) + 1 == count)
                on_token(GeneratedToken(token, text, route))
            tokens.append(token)
            bar.update()
    return tokens
