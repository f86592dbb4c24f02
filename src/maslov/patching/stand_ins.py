"""What takes a source's place when it is patched: its activations on the corrupt prompt, or else its mean."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from maslov.interventions.fills import means_of_sums
from maslov.model.source import Source
from maslov.patching.batches import Batch
from maslov.patching.splits import ByBlock, Seen, Split


@dataclass(frozen=True, eq=False)
class Run:
    """An unedited pass over a batch's clean prompts, or over its corrupt ones."""

    seen: Seen
    gaps: np.ndarray  # [texts]

    @classmethod
    def of(cls, split: Split, batch: Batch, tokens: np.ndarray) -> "Run":
        seen = Seen(batch.start)
        finals = split.model.forward.finals(tokens, split.tap_for(seen), edited=())
        return cls(seen, batch.gaps(batch.at_decisions(finals[:, batch.start :])))


@dataclass(frozen=True, eq=False)
class StandIns:
    split: Split
    means: ByBlock | None  # each [sources, size]; None where the pairs have corrupt prompts

    def of(self, batch: Batch) -> tuple[ByBlock, Run | None]:
        """By block, [texts, positions from the batch's start, sources, size]. Also the corrupt run, if there is one."""
        if self.means is None:
            corrupt = Run.of(self.split, batch, batch.corrupt_tokens)
            return self.split.all_activations(corrupt.seen), corrupt
        texts, positions = batch.clean.tokens.shape
        repeated = self.split.model.backend.xp.broadcast_to
        return {block: repeated(mean, (texts, positions, *mean.shape)) for block, mean in self.means.items()}, None


def means_over(split: Split, texts: Iterable[np.ndarray]) -> ByBlock:
    """Each block's mean activations over every token of `texts`: [sources, size]."""
    model = split.model
    backend = model.backend

    def sums_over(ids: np.ndarray) -> tuple[int, dict[Source, np.ndarray]]:
        seen = Seen()
        model.forward.show(ids[None], split.tap_for(seen), split.blocks[-1].step)
        return len(ids), {block: backend.get(split.activations(seen, block)[0].sum(0)) for block in split.blocks}

    return means_of_sums(backend, backend.map(sums_over, texts))
