"""Semirings, tropical algebra, incidence calculus and coalitions of sources. Nothing here knows a model.

The examples in this package's docstrings assume `import numpy as np` and `from maslov.algebra import *`.
"""

from maslov.algebra.coalitions import Bound, Flip, coalition_bound, flip_number, isolated_bound
from maslov.algebra.contest import Contest
from maslov.algebra.dequantization import Approach, dequantize, hard_attention, log_attention, soft_attention
from maslov.algebra.geometric import GEOMETRIC, Vectors
from maslov.algebra.hull import Hull, hull_vertices
from maslov.algebra.incidence import Frame, participation_ratio, product_of_experts
from maslov.algebra.paths import BestPaths, Closure, Walks
from maslov.algebra.polynomials import Cell, TropicalPolynomial
from maslov.algebra.ranks import RankBounds, Spectrum, rank_bounds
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
from maslov.algebra.treewidth import treewidth_bounds
from maslov.algebra.tropical import Product, bellman_ford, closure, tropical_power, tropical_product
from maslov.algebra.worlds import Incidence, Worlds

__all__ = [
    "BOOLEAN",
    "COUNTING",
    "GEOMETRIC",
    "MAX_PLUS",
    "MIN_PLUS",
    "REAL",
    "Approach",
    "BestPaths",
    "Bound",
    "Cell",
    "Closure",
    "Contest",
    "Flip",
    "Frame",
    "Hull",
    "Incidence",
    "Product",
    "RankBounds",
    "Semiring",
    "Spectrum",
    "Support",
    "TropicalPolynomial",
    "Vectors",
    "Walks",
    "Worlds",
    "bellman_ford",
    "closure",
    "coalition_bound",
    "dequantize",
    "flip_number",
    "hard_attention",
    "hull_vertices",
    "isolated_bound",
    "log_attention",
    "log_semiring",
    "participation_ratio",
    "product_of_experts",
    "rank_bounds",
    "robust_support_number",
    "semiring_named",
    "soft_attention",
    "support_number",
    "treewidth_bounds",
    "tropical_power",
    "tropical_product",
]
