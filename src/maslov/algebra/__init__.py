"""Semirings, incidence calculus and coalitions of sources. Nothing here knows a model."""

from maslov.algebra.coalitions import Bound, Flip, coalition_bound, flip_number, isolated_bound
from maslov.algebra.contest import Contest
from maslov.algebra.geometric import GEOMETRIC, Vectors
from maslov.algebra.incidence import Frame, Incidence, Worlds, participation_ratio, product_of_experts
from maslov.algebra.semirings import (
    BOOLEAN,
    COUNTING,
    MAX_PLUS,
    MIN_PLUS,
    REAL,
    Semiring,
    log_semiring,
    semiring_named,
)
from maslov.algebra.support import Support, robust_support_number, support_number

__all__ = [
    "BOOLEAN",
    "COUNTING",
    "GEOMETRIC",
    "MAX_PLUS",
    "MIN_PLUS",
    "REAL",
    "Bound",
    "Contest",
    "Flip",
    "Frame",
    "Incidence",
    "Semiring",
    "Support",
    "Vectors",
    "Worlds",
    "coalition_bound",
    "flip_number",
    "isolated_bound",
    "log_semiring",
    "participation_ratio",
    "product_of_experts",
    "robust_support_number",
    "semiring_named",
    "support_number",
]
