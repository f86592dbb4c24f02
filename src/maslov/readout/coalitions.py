"""All of one decision's coalition questions, within one time limit. `certify` and surveys share this."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from maslov.algebra import Contest, Flip, Support, flip_number, robust_support_number, support_number
from maslov.model.model import Model
from maslov.readout.decomposition import Activity, source_vectors
from maslov.readout.reader import Columns

SPARE = 0.1  # of the time limit, for the solver to stop in and the answer to be put together


@dataclass(frozen=True)
class Answers:
    flip: Flip
    sigma: Support
    robust: Support
    controls: dict[int, Support]  # sigma for other tokens, the runner-up first


def control_tokens(vocabulary: int, token: int, runner_up: int, count: int, seed: int) -> list[int]:
    """The random ones depend on the decision, so that a survey does not ask about the same token throughout."""
    drawn = np.random.default_rng([seed, token, runner_up]).choice(vocabulary, min(count + 2, vocabulary), False)
    return [runner_up, *[other for other in drawn.tolist() if other not in (token, runner_up)][:count]]


def solve(
    contest: Contest, controls: list[int], started: float, time_limit: float, step: Callable[[], object] = lambda: None
) -> Answers:
    """Time that one question leaves goes to those after it."""

    def share(part: float) -> float:
        step()
        return part * (started + (1 - SPARE) * time_limit - time.monotonic())

    flip = flip_number(contest)
    sigma = support_number(contest, share(0.35))
    others = {
        token: support_number(contest.for_token(token), share(1 / (len(controls) - i + 2)))
        for i, token in enumerate(controls)
    }
    return Answers(flip, sigma, robust_support_number(contest, share(1)), others)


def survey_columns(model: Model, activity: Activity, measured: Columns, level: str, limit: float, seed: int) -> Columns:
    rows, decisions = [], zip(measured["token_id"].tolist(), measured["runner_up_id"].tolist())
    for (token, runner_up), vectors in zip(decisions, source_vectors(model, activity, level)):
        contest = Contest.of_vectors(vectors, model.host_unembedding, token)
        found = solve(contest, control_tokens(contest.tokens, token, runner_up, 1, seed), time.monotonic(), limit)
        controls = list(found.controls.values())
        row: dict[str, object] = {"flip_number": found.flip.number, "reducibility": found.sigma.reducibility}
        supports = {"": found.sigma, "robust_": found.robust, "runner_up_": controls[0], "random_": controls[-1]}
        for prefix, support in supports.items():
            row |= {f"{prefix}sigma": support.upper, f"{prefix}sigma_low": support.lower}
        rows.append(row)
    return {name: np.array([row[name] for row in rows], object) for name in rows[0]}
