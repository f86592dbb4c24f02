"""Where the gradient for the estimates is taken: a part of the way from the clean run to the corrupt one.

The effect of a change is the change times the gradient *halfway* through it, far more nearly than the change times
the gradient at its start, where attention is often saturated. One run must serve for every source. So each block's
write is set that share of the way from its clean value to its corrupt one, and the share is about half of what one of
the larger sources moves the model by itself. Integrated gradients mend the same fault, but with a pass for each step.
"""

from maslov.core.backend import Array
from maslov.model.source import Source
from maslov.model.taps import WRITE_SITES, SiteTap, block_at, write_site
from maslov.patching.batches import Batch
from maslov.patching.splits import Seen, Split
from maslov.patching.stand_ins import Run

# Each was chosen by how well the estimates then matched real reruns, on a few tasks in three small models.
SHARES = {
    "neuron": 0.0,  # one neuron hardly moves the model
    "head": 0.1,  # a large head moves it about a fifth of the way
    "edge": 0.1,
    "block": 0.25,  # further on the gap can turn so sharply that the estimates overshoot tenfold
}


def clean_run_and_gradients(split: Split, batch: Batch, corrupt: Run | None) -> tuple[Run, dict[Source, Array]]:
    """The gradients are of the gap, with respect to each block's write: [texts, positions, width]."""
    engine = split.model.forward
    if corrupt is not None and SHARES[split.kind] > 0:
        clean = Run.of(split, batch, batch.clean.tokens)
        return clean, engine.write_gradients(batch.clean, batch.directions, part_way(split, clean, corrupt))

    seen = Seen(batch.start)  # the gradient is the clean run's own, so one pass serves for both
    gradients = engine.write_gradients(batch.clean, batch.directions, split.tap_for(seen), edited=())
    return Run(seen, batch.gaps(engine.final_norm(last_residual(batch, seen)))), gradients


def last_residual(batch: Batch, seen: Seen) -> Array:
    """At each text's decision, before the final norm: [texts, width]."""
    blocks = batch.model.sources.blocks
    return sum(batch.at_decisions(seen.values[block, write_site(block)]) for block in blocks)


def part_way(split: Split, clean: Run, corrupt: Run | None) -> SiteTap | None:
    """A tap that makes that run. Means belong to no run, so with them the gradient is that of the clean run."""
    if corrupt is None:
        return None
    share = SHARES[split.kind]

    def blend(site: str, layer: int, write: Array) -> None:
        place = (block_at(site, layer), site)
        write[:, clean.seen.start :] = (1 - share) * clean.seen.values[place] + share * corrupt.seen.values[place]

    return SiteTap(WRITE_SITES, blend)
