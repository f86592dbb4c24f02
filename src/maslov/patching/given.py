"""From whatever the user gave to `patch`, to pairs: a file, some rows, or one prompt."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from maslov.core.errors import InputError, argument
from maslov.interventions.outcomes import FollowedTokens
from maslov.model.model import Model
from maslov.patching.pair_files import read_pairs
from maslov.patching.pairs import Pair
from maslov.text.conversation import is_message
from maslov.text.files.forms import form_by_name
from maslov.text.files.rows import matching_name
from maslov.text.files.streams import STDIN
from maslov.text.prompts import PromptLike, read_prompt, read_target

PairsLike = Any  # a path, a list of dictionaries, a pandas frame, or one prompt


@dataclass(frozen=True)
class OnePrompt:
    """For a caller who knows that it is a prompt, even if its text is the name of a file."""

    prompt: PromptLike


def pairs_given(
    model: Model,
    given: PairsLike,
    corrupt: PromptLike | None,
    token: str | int | None,
    against: str | int | None,
    chat: bool,
    encoding: str | None,
) -> Iterable[Pair]:
    if hasattr(given, "notna"):  # a pandas frame, or one row of it; there an empty cell is NaN
        given = given.astype(object).where(given.notna(), None)
        given = given.to_dict("records") if given.ndim == 2 else given.to_dict()
    if isinstance(given, Mapping) and matching_name(map(str, given), "clean"):
        given = [given]
    if not names_a_file(given) and not _are_rows(given):
        prompt = given.prompt if isinstance(given, OnePrompt) else given
        return [_pair_of_prompt(model, prompt, corrupt, token, against, chat)]

    for name, value in {"corrupt": corrupt, "token": token, "against": against}.items():
        if value is not None:
            raise InputError(f"{argument(name)} is for one prompt, and each pair has its own; leave it out")
    if names_a_file(given):
        return read_pairs(given, encoding)
    return (Pair.of_row(row, f"row {number}", f"row {number}") for number, row in enumerate(given, start=1))


def names_a_file(given: object) -> bool:
    """One word such as pairs.csv counts even if no file has that name, so that a typing slip is not studied."""
    if not isinstance(given, str):
        return isinstance(given, os.PathLike)
    is_like_a_name = len(given.split()) == 1 and form_by_name(given) is not None
    return given == STDIN or is_like_a_name or (os.path.exists(given) and not os.path.isdir(given))  # noqa: PTH110, PTH112


def _are_rows(given: object) -> bool:
    """A prompt may be a list too, of messages or of ids."""
    if not isinstance(given, list | tuple):
        return False
    return not given or not (is_message(given[0]) or isinstance(given[0], int | np.integer))


def _pair_of_prompt(
    model: Model,
    prompt: PromptLike,
    corrupt: PromptLike | None,
    token: str | int | None,
    against: str | int | None,
    chat: bool,
) -> Pair:
    """The tokens that were not named are chosen as `ablate` chooses them, unless a corrupt prompt has its own."""
    best, runner_up = _two_best_tokens(model, prompt, chat)
    token_ids = [] if token is None else read_target(model.tokenizer, token, "token")
    against_ids = [] if against is None else read_target(model.tokenizer, against, "against")
    followed = FollowedTokens.choose(best, runner_up, token_ids, against_ids)

    wrong = followed.against if against is None else against
    if against is None and corrupt is not None:
        wrong = next(one for one in _two_best_tokens(model, corrupt, chat) if one != followed.watched)
    answer = followed.watched if token is None else token
    return Pair(name="the prompt", clean=prompt, corrupt=corrupt, answer=answer, wrong=wrong)


def _two_best_tokens(model: Model, prompt: PromptLike, chat: bool) -> list[int]:
    ids = read_prompt(model.tokenizer, prompt, model.spec.context, chat).ids
    with model.backend.computing():
        final = model.forward.finals(ids[None], edited=())[:, -1]  # [1, width]
        logits = model.backend.get(model.forward.unembed(final))[0]  # [vocabulary]
    return np.argsort(-logits, kind="stable")[:2].tolist()
