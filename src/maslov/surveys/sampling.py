"""A sample of a corpus's decisions, in which every decision is as likely as any other.

A sample takes passages that lie evenly over the text. Intervals come from resampling passages, so they need many. A
small sample therefore takes only one *slice* of each of its passages, and so can take more passages.
"""

import numpy as np


def spread_sample(
    firsts: np.ndarray, sizes: np.ndarray, decisions: int, fewest_passages: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """About so many decisions, over about `fewest_passages` or more, if the text has them.

    `firsts` and `sizes` are [passages]: the first decision of each, and how many it has. The same two are returned for
    what is kept.
    """
    if len(sizes) == 0:
        return firsts, sizes
    rng = np.random.default_rng(seed)
    slices = _slices_a_passage(sizes, decisions, fewest_passages)
    wanted = int(np.clip(round(decisions * slices / sizes.mean()), 1, len(sizes)))
    kept = _evenly_drawn(len(sizes), wanted, rng)

    # Each of these is [wanted]. A passage that has fewer decisions than slices has some empty slices.
    drawn_slices = rng.integers(slices, size=wanted)
    starts = drawn_slices * sizes[kept] // slices
    stops = (drawn_slices + 1) * sizes[kept] // slices
    is_filled = stops > starts
    if not is_filled.any():
        return firsts[kept[:1]], np.ones(1, np.int64)
    return (firsts[kept] + starts)[is_filled], (stops - starts)[is_filled]


def _slices_a_passage(sizes: np.ndarray, decisions: int, fewest_passages: int) -> int:
    if fewest_passages == 1:
        return 1
    enough = round(fewest_passages * sizes.mean() / decisions)
    most_for_the_text = sizes.sum() // decisions  # with more, a slice of every passage would still be too few
    most_for_a_passage = round(sizes.mean())
    return int(max(1, min(enough, most_for_the_text, most_for_a_passage)))


def _evenly_drawn(passages: int, wanted: int, rng: np.random.Generator) -> np.ndarray:
    """[wanted], in order: one passage from each of `wanted` stretches of the text."""
    stretch_edges = np.arange(wanted + 1) * passages // wanted  # [wanted + 1]
    drawn = rng.integers(stretch_edges[:-1], stretch_edges[1:])  # [wanted]

    # Stretches may differ in length by one. Rotating all draws makes every passage as likely as any other.
    rotation = rng.integers(passages)
    return np.sort((drawn + rotation) % passages)
