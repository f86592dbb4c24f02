"""The numbers that Scott's paper gives for particular models, by the name that each is known as."""

from maslov.theory.claims.claim import Band, within

CODER, INSTRUCT = "qwen2.5-coder-0.5b-instruct", "qwen2.5-0.5b-instruct"
LADDER = ("pythia-70m", "pythia-160m", "pythia-410m", "pythia-1b")
POINTS, FACTOR = 0.05, 1.25  # how far a share, and any other number, may lie from the published one


def on_qwen(coder: float, instruct: float) -> dict[str, float]:
    return {CODER: coder, INSTRUCT: instruct}


def on_either_qwen(least: float, most: float, points: float = 0.0, factor: float = 1.0) -> dict[str, Band]:
    """For a range that the paper gives for the two together."""
    return dict.fromkeys((CODER, INSTRUCT), Band(least / factor - points, most * factor + points))


def _table_1(*shares: float) -> dict[str, Band]:
    return within({name: share / 100 for name, share in zip((*LADDER, CODER, INSTRUCT), (*shares, shares[-1]))}, POINTS)


RETRIEVED = _table_1(35.6, 35.8, 36.8, 35.6, 26.4)
SELECTED = _table_1(56.6, 54.2, 51.6, 49.6, 60.8)
COMPOSED = _table_1(7.8, 10.0, 11.6, 14.8, 12.8)
PR = within(dict(zip(LADDER, (13, 27, 63, 35))), factor=FACTOR) | on_either_qwen(42, 49, factor=FACTOR)
MU = dict.fromkeys(LADDER[:2], Band(below=0.25)) | dict.fromkeys(LADDER[2:], Band(above=0.5))
BEFORE_MU: dict[str, Band | None] = dict.fromkeys(LADDER[:2])  # where it finds mu near 0 on every route
