"""A decision's columns. The same names serve Python, JSON and Parquet; docs/measures.md defines them."""

from dataclasses import dataclass

DEPTHS = (1, 2, 3, 5)  # how many top circuits a survey ablates together


@dataclass(frozen=True, kw_only=True)
class Row:
    document: int
    position: int
    context_length: int
    next_id: int | None
    token_id: int
    token: str
    runner_up_id: int

    logit: float
    prob: float
    margin: float
    normalised_margin: float
    facet_distance: float
    facet_id: int
    coherence: float
    pr: float
    pr_signed: float
    mu: int
    top_source: str
    top_dla: float
    top_pivotality: float
    top_supports: bool
    reconstruction_error: float
    block_pr: float
    blocks_to_flip: int | None

    # Null without a store.
    route: str | None = None
    store_token_id: int | None = None
    candidates: int | None = None
    rule: str | None = None
    rule_rank: int | None = None
    rules_fired: tuple[str, ...] | None = None
    any_rule_top1: bool | None = None
    floor_covered: bool | None = None
    frequency_covered: bool | None = None


@dataclass(frozen=True)
class AblationColumns:
    flip_1: bool
    flip_2: bool
    flip_3: bool
    flip_5: bool
    pivotality_1: float
    pivotality_2: float
    pivotality_3: float
    pivotality_5: float
    ablated_token_id: int
    rescued: bool


@dataclass(frozen=True)
class RepairColumns:
    """Null unless `rescued`, and for a probe that was not asked for."""

    undoing_blocks: int | None
    undoing_heads: int | None
    undoing_sources: tuple[str, ...] | None


@dataclass(frozen=True)
class QuantColumns:
    quant_flip_rate: float


@dataclass(frozen=True)
class SupportColumns:
    """A sigma is the size of the smallest set found, or null; its `_low` is a lower bound."""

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
