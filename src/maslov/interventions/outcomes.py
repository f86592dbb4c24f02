"""What `ablate` returns, and how its outcomes are read from final residuals."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from maslov.core.backend import Array, row_slices
from maslov.core.result_page import ResultWithPage
from maslov.model.model import Model
from maslov.model.unembedding import require_finite

ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class Outcome:
    """What the model does under one intervention.

    The `static_` fields are the prediction from editing only the final sum, as if no later block reacted. They are
    None for a tap.
    """

    source: str  # what was edited; names are joined by + where several were edited together
    token_id: int  # the token that the edited model picks
    token: str
    flip: bool  # whether that is another than the original token
    margin: float  # of the new token over the new runner-up
    lead: float  # of the original token over the best other, which is negative after a flip
    margin_change: float  # `lead` less the original margin
    gap: float  # of `watched` over `against`: by default, the original token over the original runner-up
    static_token_id: int | None = None
    static_token: str | None = None
    static_flip: bool | None = None
    static_lead: float | None = None
    static_gap: float | None = None


@dataclass(frozen=True, repr=False)
class Ablation(ResultWithPage):
    """A prompt's last decision, and what each intervention made of it."""

    model: str
    ids: list[int]  # the prompt
    scope: str  # all or position
    mode: str  # zero, mean, patch or tap
    token_id: int  # the unedited model's token
    token: str
    runner_up_id: int
    runner_up: str
    margin: float
    against_id: int  # the second token of every `gap`
    against: str
    against_split: bool  # whether the text given was several tokens, of which this is the first
    gap: float  # of `watched` over `against`, in the unedited model
    results: list[Outcome]  # one for each intervention
    together: Outcome | None  # where several sources were named: all of them at once
    watched_id: int  # the first token of every `gap`
    watched: str
    prompt: str
    patch: str | None  # the prompt that activations were taken from
    engine: str = "native"  # or transformers
    level: str = "circuit"  # the finest parts that the model is split into: circuit, block or layer
    level_reason: str | None = None  # why it is no finer

    def __repr__(self) -> str:
        flips = sum(result.flip for result in self.results)
        return f"<Ablation of {self.token!r} by {self.model}: {flips} of {len(self.results)} flip it>"

    def to_frame(self) -> Any:
        """A pandas frame with one row for each of `results`."""
        import pandas as pd

        return pd.DataFrame([asdict(result) for result in self.results])

    def to_json(self) -> dict[str, Any]:
        """The fields, as plain dictionaries and lists."""
        return asdict(self)


@dataclass(frozen=True)
class FollowedTokens:
    """The tokens whose logits are followed from one intervention to the next."""

    original: int  # the unedited model's
    watched: int
    against: int

    @classmethod
    def choose(cls, original: int, runner_up: int, watched_ids: list[int], against_ids: list[int]) -> "FollowedTokens":
        """Of a text that the user named, the first id counts. The defaults are the model's token and its best rival."""
        watched = watched_ids[0] if watched_ids else original
        best_rival = runner_up if watched == original else original
        against = against_ids[0] if against_ids else best_rival
        return cls(original, watched, against)


@dataclass(frozen=True)
class Standing:
    """How the tokens stand under one final residual."""

    token: int
    runner_up: int
    margin: float
    lead: float  # of the original token over the best other
    gap: float
    followed: FollowedTokens


def standings(model: Model, finals: Array, watched_ids: list[int], against_ids: list[int]) -> Iterator[Standing]:
    """One for each row of [rows, width]. Row 0 is the unedited decision, which settles the tokens to follow."""
    backend = model.backend
    followed = None
    for part in row_slices(len(finals), ROWS_AT_ONCE):
        logits = model.forward.unembed(finals[part])  # [rows, vocabulary]
        rows = backend.arange(0, len(logits))
        tokens = logits.argmax(1)
        best = logits[rows, tokens]
        logits[rows, tokens] = -np.inf  # only until the runners-up are found
        runners_up = logits.argmax(1)
        second = logits[rows, runners_up]
        logits[rows, tokens] = best

        if followed is None:
            followed = FollowedTokens.choose(int(tokens[0]), int(runners_up[0]), watched_ids, against_ids)
        wanted = [best, second, logits[:, followed.original], logits[:, followed.watched], logits[:, followed.against]]
        values = backend.get(backend.xp.stack(wanted, 1))
        require_finite(values)

        for token, runner_up, row in zip(tokens.tolist(), runners_up.tolist(), values.tolist()):
            best_logit, second_logit, original_logit, watched_logit, against_logit = row
            best_other_logit = second_logit if token == followed.original else best_logit
            yield Standing(
                token=token,
                runner_up=runner_up,
                margin=best_logit - second_logit,
                lead=original_logit - best_other_logit,
                gap=watched_logit - against_logit,
                followed=followed,
            )


def outcome_of(model: Model, name: str, unedited: Standing, rerun: Standing, static: Standing | None) -> Outcome:
    label = model.tokenizer.label
    static_fields: dict[str, Any] = {}
    if static is not None:
        static_fields = {
            "static_token_id": static.token,
            "static_token": label(static.token),
            "static_flip": static.token != unedited.token,
            "static_lead": static.lead,
            "static_gap": static.gap,
        }
    return Outcome(
        source=name,
        token_id=rerun.token,
        token=label(rerun.token),
        flip=rerun.token != unedited.token,
        margin=rerun.margin,
        lead=rerun.lead,
        margin_change=rerun.lead - unedited.margin,
        gap=rerun.gap,
        **static_fields,
    )
