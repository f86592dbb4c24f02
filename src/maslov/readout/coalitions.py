"""How few sources decide a token, and how few flip it, within one time limit. `certify` and surveys share this."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from maslov.algebra import Contest, Flip, Support, flip_number, robust_support_number, support_number
from maslov.core.lazy_rows import ALL, Indices, LazyRows, Rows
from maslov.model.model import Model
from maslov.model.recording import Recording
from maslov.readout.columns import Columns
from maslov.readout.decomposition import source_vectors

SPARE_TIME = 0.1  # of the time limit, for the solver to stop in and the answer to be put together
SIGMA_SHARE = 0.35  # of the time that is left, for the token's own support number


@dataclass(frozen=True)
class CoalitionNumbers:
    flip: Flip  # the fewest sources whose removal overturns the token
    sigma: Support  # the fewest whose sum alone decides it
    robust: Support  # the fewest that decide it whatever is taken from the others
    controls: dict[int, Support]  # sigma for other tokens, the runner-up first


def control_tokens(vocabulary: int, token: int, runner_up: int, count: int, seed: int) -> list[int]:
    """The runner-up, and `count` random tokens.

    The random ones depend on the decision, so that a survey does not ask about the same token throughout.
    """
    rng = np.random.default_rng([seed, token, runner_up])
    drawn = rng.choice(vocabulary, min(count + 2, vocabulary), replace=False).tolist()
    others = [other for other in drawn if other not in (token, runner_up)]
    return [runner_up, *others[:count]]


def find_coalitions(
    contest: Contest,
    controls: list[int],
    started: float,
    time_limit: float,
    on_answer: Callable[[], object] = lambda: None,
) -> CoalitionNumbers:
    """`started` is from `time.monotonic`. Time that one question leaves unused goes to those after it."""
    deadline = started + (1 - SPARE_TIME) * time_limit

    def seconds_left() -> float:
        return deadline - time.monotonic()

    flip = flip_number(contest)
    on_answer()
    sigma = support_number(contest, SIGMA_SHARE * seconds_left())
    on_answer()
    control_supports = {}
    for done, token in enumerate(controls):
        shares = len(controls) - done + 2  # the robust number, which comes last, gets two
        control_supports[token] = support_number(contest.for_token(token), seconds_left() / shares)
        on_answer()
    robust = robust_support_number(contest, seconds_left())
    return CoalitionNumbers(flip=flip, sigma=sigma, robust=robust, controls=control_supports)


class _WithBias(LazyRows):
    """The unembedding, with the logits' bias as one more column."""

    def __init__(self, rows: Rows, bias: np.ndarray) -> None:
        self._rows = rows  # [vocabulary, width]
        self._bias = bias  # [vocabulary]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self._rows), self._rows.shape[1] + 1

    def widen(self, rows: Indices, inputs: Indices = ALL) -> np.ndarray:
        return np.column_stack([self._rows[rows], self._bias[rows]])[:, inputs]


def support_columns(
    model: Model, recording: Recording, measured: Columns, level: str, time_limit: float, seed: int
) -> Columns:
    """The columns of `SupportColumns`, with `time_limit` seconds for each decision."""
    tokens = measured["token_id"].tolist()
    runners_up = measured["runner_up_id"].tolist()
    unembedding: Rows = model.host_unembedding
    has_logit_bias = model.unembedding.bias is not None
    if has_logit_bias:  # it becomes one more dimension, in which only the last source, `bias`, writes
        unembedding = _WithBias(unembedding, model.backend.get(model.unembedding.bias))
    rows = []
    for token, runner_up, vectors in zip(tokens, runners_up, source_vectors(model, recording, level)):
        if has_logit_bias:
            vectors = np.pad(vectors, ((0, 0), (0, 1)))
            vectors[-1, -1] = 1
        contest = Contest.of_vectors(vectors, unembedding, token)
        controls = control_tokens(contest.tokens, token, runner_up, 1, seed)
        found = find_coalitions(contest, controls, time.monotonic(), time_limit)
        supports = {
            "sigma": found.sigma,
            "robust_sigma": found.robust,
            "runner_up_sigma": found.controls[controls[0]],
            "random_sigma": found.controls[controls[-1]],
        }
        row: dict[str, object] = {"flip_number": found.flip.number, "reducibility": found.sigma.reducibility}
        for name, support in supports.items():
            row[name] = support.upper
            row[f"{name}_low"] = support.lower
        rows.append(row)
    return {name: np.array([row[name] for row in rows], object) for name in rows[0]}
