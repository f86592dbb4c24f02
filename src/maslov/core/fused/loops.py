"""The functions of layers.c and rows.c, for NumPy arrays. The first argument of each must pass `takes`."""

import numpy as np

from maslov.core.fused.library import call, floats, indices

GATE_TERMS = 7  # as in layers.c


def activate(x: np.ndarray, polynomial: tuple[float, ...]) -> None:
    """Replace x by x (1 + tanh(x P(x^2))) / 2."""
    assert x.flags.writeable
    coefficients = np.zeros(GATE_TERMS, np.float32)
    coefficients[: len(polynomial)] = polynomial
    call("activate", x, x.size, coefficients)


def normalise(
    x: np.ndarray, gain: np.ndarray, bias: np.ndarray | None, centres: bool, epsilon: float
) -> tuple[np.ndarray, np.ndarray]:
    """The norm of each row of [rows, width], and the rows' scales: [rows, 1]."""
    rows, width = x.shape
    normalised = np.empty_like(x)
    scales = np.empty((rows, 1), np.float32)
    own_bias = None if bias is None else floats(bias, width)
    call("normalise", normalised, scales, x, rows, width, floats(gain, width), own_bias, centres, float(epsilon))
    return normalised, scales


def rotate(x: np.ndarray, cos: np.ndarray, sin: np.ndarray) -> None:
    """In place, on [batch, positions, heads, head_width], which may be a view. The others are [positions, 1, pairs]."""
    _, positions, _, head_width = x.shape
    pairs = cos.shape[-1]
    assert x.flags.writeable and 2 * pairs <= head_width
    shape = np.array(x.shape, np.int64)
    strides = np.array(x.strides, np.int64) // x.itemsize
    call("rotate", x, shape, strides, floats(cos, positions * pairs), floats(sin, positions * pairs), pairs)


def causal_softmax(scores: np.ndarray, places: np.ndarray, window: int | None) -> None:
    """In place, on [batch, heads, queries, keys]. Query i sees the keys up to places[i], or `window` of them."""
    batch, heads, queries, keys = scores.shape
    assert scores.flags.writeable
    call("causal_softmax", scores, batch * heads, queries, keys, indices(places, queries, keys), window or keys)


def top(values: np.ndarray, k: int) -> np.ndarray:
    """The columns of each row's k largest values, largest first: [rows, width] gives [rows, k]."""
    rows, width = values.shape
    assert 1 <= k <= width
    columns = np.empty((rows, k), np.int64)
    call("top", columns, values, rows, width, k)
    return columns


def softmax_sums(logits: np.ndarray, best: np.ndarray) -> np.ndarray:
    """With d = logits - best, each row's sums of exp(d) and of d exp(d): [2, rows]."""
    rows, width = logits.shape
    sums = np.zeros((2, rows))
    call("softmax_sums", sums, logits, rows, width, floats(best, rows))
    return sums


def count_above(values: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """How many values of each row are above that row's mark: [rows]."""
    rows, width = values.shape
    counts = np.empty(rows, np.int64)
    call("count_above", counts, values, rows, width, floats(marks, rows))
    return counts


def within_reach(
    logits: np.ndarray, norms: np.ndarray, reach: np.ndarray, floors: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns where logits + reach[:, None] * norms >= floors[:, None], but at most `most` of a row."""
    rows, width = logits.shape
    tokens = np.empty((rows, most), np.int32)
    counts = np.empty(rows, np.int64)
    bounds = (floats(norms, width), floats(reach, rows), floats(floors, rows))
    call("within_reach", tokens, counts, logits, rows, width, *bounds, most)
    is_filled = np.arange(most) < counts[:, None]
    return np.repeat(np.arange(rows), counts), tokens[is_filled].astype(np.int64)


def multiply_rows(x: np.ndarray, table: np.ndarray, which: np.ndarray, out: np.ndarray) -> None:
    """Write x * table[which] into `out`, which may be some columns of a larger array. Both are [rows, width]."""
    rows, width = x.shape
    assert out.shape == x.shape and out.dtype == x.dtype and out.strides[1] == out.itemsize
    factors = floats(table, len(table) * width)
    stride = out.strides[0] // out.itemsize
    call("multiply_rows", out, stride, factors, indices(which, rows, len(table)), x, rows, width)


def participation_sums(values: np.ndarray) -> np.ndarray:
    """Each row's sums of its positive values, of their squares, of all its values, and of their squares: [4, rows]."""
    rows, width = values.shape
    sums = np.zeros((4, rows))
    call("participation_sums", sums, values, rows, width)
    return sums
