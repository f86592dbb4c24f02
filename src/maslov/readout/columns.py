"""A decision's columns. The same names serve Python, JSON and Parquet.

To add one:

1. Declare it in `Row`. A column that only an option adds gets a class of its own, like those at the end.
2. Return an array of that name from competition.py if it needs only the logits, and otherwise from reader.py.
3. Compute it the slow way in tests/brute.py, and define it in docs/measures.md.

It then appears in `explain` and in new surveys. `Survey.to_frame` gives it as null for rows that were written before.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

DEPTHS = (1, 2, 3, 5)  # how many top circuits a survey ablates together

Columns = dict[str, np.ndarray]  # each [decisions]; a masked value, or None in an object array, is null


@dataclass(frozen=True, kw_only=True)
class Row:
    """One decision: the token t that the model picks after a context, against its runner-up v."""

    document: int  # counted from 0, in reading order
    position: int  # of the context's last token, in its document
    context_length: int
    next_id: int | None  # the text's own next token, where there is one
    token_id: int  # t
    token: str
    runner_up_id: int  # v

    logit: float
    prob: float
    entropy: float | None = None  # of the model's distribution, in nats
    next_logprob: float | None = None  # the log-probability of the text's own next token
    next_rank: int | None = None  # its rank, from 1
    margin: float  # t's logit less v's
    normalised_margin: float  # how far the final residual is from a tie with v
    facet_distance: float  # how far it is from the nearest tie with any token
    facet_id: int  # that token
    coherence: float  # the cosine of t's and v's rows of the unembedding
    # The next seven are null unless the model's level is `circuit`.
    pr: float | None = None  # the participation ratio: over about how many heads and neurons t's logit is spread
    pr_signed: float | None = None  # the same, with those that work against t too
    mu: int | None = None  # how many of the 12 top heads and neurons would pick t on their own
    top_source: str | None = None  # the head or neuron that adds most to t's logit
    top_dla: float | None = None  # what it adds
    top_pivotality: float | None = None  # what it adds to the margin
    top_supports: bool | None = None  # whether it would pick t on its own
    reconstruction_error: float  # how far the blocks' attributions sum from the logit
    block_pr: float  # the participation ratio of the blocks that add to the margin
    blocks_to_flip: int | None  # the fewest blocks that carry more than the margin

    # Null unless it is asked for.
    context_needed: int | None = None  # the fewest last tokens, of those tried, after which the model still picks t

    # Null without a store.
    route: str | None = None  # retrieved, selected or composed
    store_token_id: int | None = None  # the store's own prediction
    candidates: int | None = None  # how many tokens the store proposes
    rule: str | None = None  # the first rule that proposes t
    rule_rank: int | None = None  # t's place in that rule's list, from 1
    rules_fired: tuple[str, ...] | None = None  # the rules that propose anything
    any_rule_top1: bool | None = None  # whether t heads any rule's list
    floor_covered: bool | None = None  # a control: t is a recent token, or one of the commonest
    frequency_covered: bool | None = None  # a control: t is among as many of the commonest as there are candidates

    # Null without a store that has an index.
    match_length: int | None = None  # of the context's longest end that the corpus has with a token after it
    match_count: int | None = None  # how often it has
    match_token_id: int | None = None  # the commonest token after it
    match_prob: float | None = None  # the share of those times that t comes next
    recited_length: int | None = None  # the longest end of the context and t together that the corpus has

    copied_length: int | None = None  # the same, in the context itself


@dataclass(frozen=True)
class AblationColumns:
    """`flip_k` is whether the token changes without its k top circuits, and `pivotality_k` their part of the margin."""

    flip_1: bool
    flip_2: bool
    flip_3: bool
    flip_5: bool
    pivotality_1: float
    pivotality_2: float
    pivotality_3: float
    pivotality_5: float
    ablated_token_id: int  # the token without the first of them
    rescued: bool  # the first carries more than the margin, and yet the token stays


@dataclass(frozen=True)
class RepairColumns:
    """What undoes a rescue. Null unless `rescued`, and for a probe that was not asked for."""

    undoing_blocks: int | None
    undoing_heads: int | None
    undoing_sources: tuple[str, ...] | None


@dataclass(frozen=True)
class QuantColumns:
    quant_flip_rate: float  # the share of blocks that flip the token when their write alone is rounded


@dataclass(frozen=True)
class SupportColumns:
    """A sigma is the size of the smallest deciding set of sources found, or null. Its `_low` is a lower bound."""

    flip_number: int
    reducibility: str
    sigma: int | None
    sigma_low: int
    robust_sigma: int | None
    robust_sigma_low: int
    runner_up_sigma: int | None
    runner_up_sigma_low: int
    random_sigma: int | None
    random_sigma_low: int


@dataclass(frozen=True)
class TapColumns:
    tap_attribution: float  # what the tap's own edits of writes and of the residual add to t's logit


def activation_column(source: str) -> str:
    """The column in which a survey keeps the activation of a head or neuron that it watches."""
    return f"{source}_activation"


def attribution_column(source: str) -> str:
    return f"{source}_attribution"


def concatenate_columns(parts: Sequence[Columns]) -> Columns:
    """The decisions of all the parts, end to end."""
    joined = {}
    for name, first in parts[0].items():
        concatenate = np.ma.concatenate if isinstance(first, np.ma.MaskedArray) else np.concatenate
        joined[name] = concatenate([part[name] for part in parts])
    return joined


def safe_ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """0 where there is nothing to divide by, so that no column is ever NaN. All three are [decisions]."""
    return np.divide(numerator, denominator, out=np.zeros(len(numerator)), where=denominator > 0)
