"""Pairs of prompts, and their tokens. A pair that cannot be used as it stands gets a remark, which names it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np

from maslov.core.errors import InputError
from maslov.model.model import Model
from maslov.patching.results import Remark
from maslov.text.files.rows import matching_name
from maslov.text.prompts import PromptLike, lacks_space, prompt_ids
from maslov.text.tokenizer import Tokenizer

FIELDS = ("clean", "corrupt", "answer", "wrong")
MOST_PAIRS = 100_000


@dataclass(frozen=True)
class Pair:
    """One example of a behaviour, as the user gave it."""

    name: str  # such as "line 7"
    clean: PromptLike
    corrupt: PromptLike | None
    answer: str | int
    wrong: str | int
    is_from_row: bool = False  # where a number may have been meant as text

    @classmethod
    def of_row(cls, row: object, name: str, place: str) -> "Pair":
        """`place` is what an error calls the row."""
        if not isinstance(row, Mapping):
            raise InputError(f"{place} is no pair; give each one the fields {', '.join(FIELDS)}")
        values = {field: _value_of(row, field) for field in FIELDS}
        for field in ("clean", "answer", "wrong"):
            if values[field] is None:
                raise InputError(f"{place} has no {field!r}; give each pair the fields {', '.join(FIELDS)}")
        if values["corrupt"] is None:
            _refuse_misnamed_corrupt(row, place)
        return cls(name, **values, is_from_row=True)


def _refuse_misnamed_corrupt(row: Mapping[Any, Any], place: str) -> None:
    """Or means would stand in, and the user's corrupt prompts would go unread."""
    for key in map(str, row):
        is_known = key.strip().casefold() in FIELDS
        is_misspelt = get_close_matches(key.casefold(), ["corrupt"], cutoff=0.8)  # "correct" scores 0.71
        if not is_known and ("corrupt" in key.casefold() or is_misspelt):
            raise InputError(f"{place} has {key!r:.40} but no 'corrupt'; rename that field, or remove it")


def _value_of(row: Mapping[Any, Any], field: str) -> Any:
    """None for a field that is missing or empty."""
    name = matching_name([name for name in row if isinstance(name, str)], field)
    value = None if name is None else row[name]
    return None if isinstance(value, str) and not value else value


@dataclass(frozen=True, eq=False)
class TokenPair:
    """One example, as the model will read it."""

    name: str
    clean: np.ndarray  # [tokens]
    corrupt: np.ndarray | None  # [tokens]; None where means stand in
    answer: int
    wrong: int

    @property
    def first_difference(self) -> int:
        """No patch can change an earlier position than this."""
        if self.corrupt is None:
            return 0
        differing = np.flatnonzero(self.clean != self.corrupt)
        return int(differing[0]) if len(differing) else len(self.clean) - 1


def tokenised(model: Model, pairs: Iterable[Pair], chat: bool) -> tuple[list[TokenPair], list[Remark]]:
    """The pairs that can be patched, and remarks on any that were changed, left out or look like a slip."""
    usable: list[TokenPair] = []
    remarks: list[Remark] = []
    first = None
    for count, pair in enumerate(pairs, start=1):
        if count > MOST_PAIRS:
            raise InputError(f"there are more than {MOST_PAIRS:,} pairs; give a sample of them")
        first = first or pair
        if (pair.corrupt is None) != (first.corrupt is None):
            raise InputError(
                f"only one of {first.name} and {pair.name} has a corrupt prompt; give every pair one, or none"
            )
        try:
            tokens = _tokens_of(model, pair, chat, remarks)
        except InputError as error:
            raise InputError(f"in {pair.name}, {error}") from None
        if tokens is not None:
            usable.append(tokens)

    if not usable and remarks:
        cause = next(remark for remark in remarks if remark.left_out)
        raise InputError(f"no pair can be patched: in {cause.pair}, {cause.text}; mend that, and any like it")
    if not usable:
        raise InputError(f"there are no pairs; give at least one, with the fields {', '.join(FIELDS)}")
    return usable, remarks


def _tokens_of(model: Model, pair: Pair, chat: bool, remarks: list[Remark]) -> TokenPair | None:
    """None if the pair must be left out. Whatever there is to say of it is added to `remarks`."""
    tokenizer = model.tokenizer

    def remark(kind: str, text: str, left_out: bool = False) -> None:
        remarks.append(Remark(pair=pair.name, kind=kind, text=text, left_out=left_out))

    clean = prompt_ids(tokenizer, pair.clean, model.spec.context, chat)
    corrupt = None if pair.corrupt is None else prompt_ids(tokenizer, pair.corrupt, model.spec.context, chat)
    if corrupt is not None and len(corrupt) != len(clean):
        lengths = f"the clean prompt has {len(clean)} tokens and the corrupt one has {len(corrupt)}"
        remark("lengths_differ", f"{lengths}, so their positions do not match", left_out=True)
        return None

    answer = _target_ids(tokenizer, pair.answer, "answer")
    wrong = _target_ids(tokenizer, pair.wrong, "wrong")
    shared = _shared_length(answer, wrong)
    if shared == min(len(answer), len(wrong)):
        remark("same_answers", "no token tells the answer from the wrong one", left_out=True)
        return None
    if len(clean) + shared > model.spec.context:
        raise InputError(f"the prompt and its answer exceed the model's context of {model.spec.context:,}; shorten it")

    if len(answer) > 1 or len(wrong) > 1:
        compared = f"{tokenizer.label(answer[shared])!r} is compared with {tokenizer.label(wrong[shared])!r}"
        opening = f", after {tokenizer.decode(answer[:shared])!r} is added to the prompts" if shared else ""
        split = pair.answer if len(answer) > 1 else pair.wrong
        remark("several_tokens", f"{split!r:.40} is several tokens, so {compared}{opening}")
    if corrupt is not None and np.array_equal(clean, corrupt):
        remark("same_prompts", "the two prompts are the same, so no patch changes anything")
    if not chat and lacks_space(pair.clean, pair.answer):
        remark("spacing", f"the answer {pair.answer!r:.40} has no leading space, so it goes on the last word")
    if not chat and isinstance(pair.clean, str) and pair.clean.endswith(" "):
        remark("spacing", "the prompt ends in a space, which most tokenizers expect at the start of the answer")

    if isinstance(pair.clean, str) and pair.is_from_row and not isinstance(pair.answer, str):
        token = tokenizer.label(answer[0])
        remark("id_answer", f"the answer {pair.answer} is a number and not text, so it is the id of {token!r}")

    def extended(prompt: np.ndarray) -> np.ndarray:
        return np.concatenate([prompt, answer[:shared]]).astype(np.int64)

    corrupt = None if corrupt is None else extended(corrupt)
    return TokenPair(pair.name, extended(clean), corrupt, answer[shared], wrong[shared])


def _target_ids(tokenizer: Tokenizer, target: object, field: str) -> list[int]:
    """Text is tokenised, and a whole number is an id."""
    ids = tokenizer.encode_as_typed(target) if isinstance(target, str) else [target]
    if not ids:
        raise InputError(f'{field!r} has no tokens; give a token\'s text, such as " Paris"')
    return tokenizer.checked(ids, repr(field)).tolist()


def _shared_length(first: list[int], second: list[int]) -> int:
    """How many tokens both begin with."""
    length = 0
    while length < min(len(first), len(second)) and first[length] == second[length]:
        length += 1
    return length
