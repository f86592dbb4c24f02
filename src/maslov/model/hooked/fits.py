"""Whether one tensor of the probe equals another, a multiple of it, or a sum of several. Each is [rows, size]."""

from collections.abc import Sequence

import numpy as np

from maslov.model.hooked.hooks import Tensor

# Errors that float32 explains, as shares of a row's length. A wrong structure misses by far more.
SUM_TOLERANCE = 1e-5
PRODUCT_TOLERANCE = 1e-4
SCALE_DIGITS = 7  # as many as float32 has
SHORTEST_ROW = 1e-30  # stands for the length of a row of zeros, in a division


def on_host(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().double().numpy()


def row_errors(found: Tensor, wanted: Tensor) -> np.ndarray:
    """How far each row is from the wanted one, as a share of that one's length: [rows]."""
    wanted_rows = on_host(wanted)
    return _lengths(on_host(found) - wanted_rows) / _lengths(wanted_rows).clip(min=SHORTEST_ROW)


def agree(found: Tensor, wanted: Tensor, tolerance: float = PRODUCT_TOLERANCE) -> bool:
    return found.shape == wanted.shape and bool((row_errors(found, wanted) <= tolerance).all())


def multiple_of(total: Tensor, part: Tensor) -> float | None:
    """The number s for which total = s * part, if there is one."""
    scales = fewest_terms(total, [part]) if total.shape == part.shape else None
    return scales[0] if scales else None


def fewest_terms(total: Tensor, candidates: Sequence[Tensor]) -> dict[int, float] | None:
    """Write `total` as a sum of multiples of some candidates: for the number of each one used, its scale.

    The candidates are dropped one by one, the last first, for as long as the rest still make the sum. So where one
    only repeats or adds up earlier ones, the earlier ones are kept. None where all of them together fall short.
    """
    if not candidates:
        return None
    # Rows count alike, though a first position's residual can be a thousand times as long as the others'.
    row_weights = 1 / _lengths(on_host(total)).clip(min=SHORTEST_ROW)[:, None]  # [rows, 1]
    flattened = [(on_host(tensor) * row_weights).ravel() for tensor in (*candidates, total)]
    tall = np.stack(flattened, 1)  # [rows * size, candidates + 1]
    tall[:, ~np.isfinite(tall).all(0)] = 0  # one that is not finite, such as a mask, would spoil the whole fit
    columns = np.asarray(np.linalg.qr(tall, mode="r"))  # the same inner products in far fewer rows
    target = columns[:, -1]

    def scales_of(used: list[int]) -> np.ndarray | None:
        scales = np.linalg.lstsq(columns[:, used], target)[0]
        error = np.linalg.norm(columns[:, used] @ scales - target)
        return scales if error <= SUM_TOLERANCE * np.linalg.norm(target) else None

    used = list(range(len(candidates)))
    scales = scales_of(used)
    if scales is None:
        return None
    for number in reversed(range(len(candidates))):
        others = [other for other in used if other != number]
        scales_without = scales_of(others)
        if scales_without is not None:
            used, scales = others, scales_without
    return {number: tidy_scale(scale) for number, scale in zip(used, scales.tolist())}


def tidy_scale(scale: float) -> float:
    """Without the noise of measuring it. Most scales are 1."""
    return 1.0 if abs(scale - 1) < PRODUCT_TOLERANCE else float(f"{scale:.{SCALE_DIGITS}g}")


def _lengths(rows: np.ndarray) -> np.ndarray:
    return np.linalg.norm(rows, axis=-1)
