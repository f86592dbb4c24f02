"""The numbers that Scott's paper gives for particular models, as bands by the name that each model is known as.

Another text and another store move every number a little, so each band leaves room around the published one.
"""

from collections.abc import Mapping

from maslov.theory.claims.claim import Band

PYTHIA_70M = "pythia-70m"
PYTHIA_160M = "pythia-160m"
PYTHIA_410M = "pythia-410m"
PYTHIA_1B = "pythia-1b"
QWEN_CODER = "qwen2.5-coder-0.5b-instruct"
QWEN_INSTRUCT = "qwen2.5-0.5b-instruct"

POINTS = 0.05  # how far a share may lie from the published one
FACTOR = 1.25  # by how much any other number may be larger or smaller


def around(values: Mapping[str, float], points: float = 0.0, factor: float = 1.0) -> dict[str, Band]:
    """A band around each model's published number."""
    return {model: _widened(value, value, points, factor) for model, value in values.items()}


def on_each_qwen(coder: float, instruct: float, points: float = 0.0, factor: float = 1.0) -> dict[str, Band]:
    """For a number that the paper gives for each of the two Qwen models."""
    return around({QWEN_CODER: coder, QWEN_INSTRUCT: instruct}, points, factor)


def on_either_qwen(least: float, most: float, points: float = 0.0, factor: float = 1.0) -> dict[str, Band]:
    """For a range that the paper gives for the two together."""
    band = _widened(least, most, points, factor)
    return {QWEN_CODER: band, QWEN_INSTRUCT: band}


def _widened(least: float, most: float, points: float, factor: float) -> Band:
    return Band(above=least / factor - points, below=most * factor + points)


# The percentage of decisions on each route. The paper has one row for both Qwen models.
TABLE_1 = {
    PYTHIA_70M: {"retrieved": 35.6, "selected": 56.6, "composed": 7.8},
    PYTHIA_160M: {"retrieved": 35.8, "selected": 54.2, "composed": 10.0},
    PYTHIA_410M: {"retrieved": 36.8, "selected": 51.6, "composed": 11.6},
    PYTHIA_1B: {"retrieved": 35.6, "selected": 49.6, "composed": 14.8},
    QWEN_CODER: {"retrieved": 26.4, "selected": 60.8, "composed": 12.8},
    QWEN_INSTRUCT: {"retrieved": 26.4, "selected": 60.8, "composed": 12.8},
}


def in_table_1(route: str) -> dict[str, Band]:
    """A band around each model's share of `route`."""
    shares = {model: percentages[route] / 100 for model, percentages in TABLE_1.items()}
    return around(shares, points=POINTS)


_PR_ON_PYTHIA = {PYTHIA_70M: 13, PYTHIA_160M: 27, PYTHIA_410M: 63, PYTHIA_1B: 35}
PR = around(_PR_ON_PYTHIA, factor=FACTOR) | on_either_qwen(42, 49, factor=FACTOR)

MU = {
    PYTHIA_70M: Band(below=0.25),
    PYTHIA_160M: Band(below=0.25),
    PYTHIA_410M: Band(above=0.5),
    PYTHIA_1B: Band(above=0.5),
}

# On these the paper finds mu near 0 on every route, and so claims no gap between routes.
TOO_SMALL_FOR_MU: dict[str, Band | None] = {PYTHIA_70M: None, PYTHIA_160M: None}
