"""Where the gradient for the estimates is taken: a part of the way from the clean run to the corrupt one.

The effect of a change is the change times the gradient *halfway* through it, far more nearly than the change times
the gradient at its start, where attention is often saturated. One run must serve for every source. So each block's
write is set that share of the way from its clean value to its corrupt one, and the share is about half of what one of
the larger sources moves the model by itself. Integrated gradients mend the same fault, but with a pass for each step.
"""

from maslov.core.backend import Array
from maslov.model.taps import WRITE_SITES, SiteTap, block_at
from maslov.patching.stand_ins import Run

# Each was chosen by how well the estimates then matched real reruns, on a few tasks in three small models.
SHARES = {
    "neuron": 0.0,  # one neuron hardly moves the model
    "head": 0.1,  # a large head moves it about a fifth of the way
    "edge": 0.1,
    "block": 0.25,  # further on the gap can turn so sharply that the estimates overshoot tenfold
}


def part_way(kind: str, clean: Run, corrupt: Run | None) -> SiteTap | None:
    """A tap that makes that run. Means belong to no run, so with them the gradient is that of the clean run."""
    share = SHARES[kind]
    if corrupt is None or not share:
        return None

    def blend(site: str, layer: int, write: Array) -> None:
        place = (block_at(site, layer), site)
        write[:, clean.seen.start :] = (1 - share) * clean.seen.values[place] + share * corrupt.seen.values[place]

    return SiteTap(WRITE_SITES, blend)
