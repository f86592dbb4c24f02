"""The sweeps over all the pairs. Each takes one batch at a time, and keeps only sums and gaps."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from maslov.core.backend import Array, is_accelerator, row_slices
from maslov.core.errors import InputError, argument
from maslov.core.progress import progress_bar
from maslov.interventions.runners import AnyRunner, runner_for
from maslov.model.model import Model
from maslov.model.recorder import FLOAT_BYTES
from maslov.patching.batches import Batch, batches_of
from maslov.patching.edge_estimates import estimate_edges
from maslov.patching.edge_patches import edge_edit
from maslov.patching.edges import Graph
from maslov.patching.estimates import Estimates, estimate_batch
from maslov.patching.pairs import TokenPair
from maslov.patching.patches import Patch, Patches
from maslov.patching.splits import ByBlock, SourceSplit, Split
from maslov.patching.stand_ins import StandIns, means_over

Change = TypeVar("Change")  # a patch of sources, or a set of edges

PASS_TOKENS = 512  # in one pass on a CPU; more would leave the cache, and gain nothing
ACCELERATOR_PASS_TOKENS = 4096
RERUNS_AT_ONCE = 256  # which bounds the final residuals that wait to be read
WIDTHS_A_LAYER = 14  # about what an estimate keeps of a token: writes, queries, keys, values, and their gradients
MOST_CELLS = 5_000_000  # sources times positions
MOST_EDGE_BYTES = 8 << 30  # for the senders' writes on one pair


class Study:
    """A model and some pairs. Use it inside `model.backend.computing()`."""

    def __init__(
        self, model: Model, pairs: list[TokenPair], mean_texts: list[np.ndarray] | None, progress: bool
    ) -> None:
        """With `mean_texts`, the means over those stand in for the corrupt prompts."""
        self.model = model
        self.pairs = pairs
        self.longest = max(len(pair.clean) for pair in pairs)
        self._mean_texts = mean_texts
        self._progress = progress
        self._stand_ins: dict[Split, StandIns] = {}

    # Estimates. Batches run side by side.

    def estimate(self, split: SourceSplit, is_searched: np.ndarray, by_position: bool) -> Estimates:
        estimates = Estimates(split.count, is_searched, self.longest if by_position else None)
        work = partial(estimate_batch, split, self._stand_ins_of(split))
        with progress_bar("Estimating", len(self.pairs), "pairs", self._progress) as bar:
            for found in self.model.backend.map(work, self._batches(split, has_backward_pass=True)):
                estimates.add(found)
                bar.update(len(found.batch))
        return estimates

    def estimate_edges(self, graph: Graph, is_searched: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sums over all the pairs, and over the searched ones: each [edges]."""
        stand_ins = self._stand_ins_of(graph.senders)

        def work(batch: Batch) -> tuple[Batch, np.ndarray]:
            return batch, estimate_edges(graph, stand_ins, batch)

        total = np.zeros(graph.count)
        searched = np.zeros(graph.count)
        with progress_bar("Estimating edges", len(self.pairs), "pairs", self._progress) as bar:
            for batch, by_text in self.model.backend.map(work, self._batches(graph.senders, has_backward_pass=True)):
                total += by_text.sum(axis=0, dtype=np.float64)
                searched += by_text[is_searched[batch.numbers]].sum(axis=0, dtype=np.float64)
                bar.update(len(batch))
        return total, searched

    def require_room_for_positions(self, split: SourceSplit) -> None:
        if split.count * self.longest > MOST_CELLS:
            raise InputError(
                f"{split.count:,} sources at {self.longest:,} positions are over the limit of {MOST_CELLS:,} effects; "
                f"shorten the prompts, or leave out {argument('by_position')}"
            )

    def require_room_for_edges(self, graph: Graph) -> None:
        needed = FLOAT_BYTES * self.longest * 2 * graph.senders.floats_a_token
        if needed > MOST_EDGE_BYTES:
            raise InputError(
                f"the edges of one prompt of {self.longest:,} tokens need {needed / 2**30:.0f} GiB, and the limit is "
                f"{MOST_EDGE_BYTES >> 30}; shorten the prompts, or leave out {argument('edges')}"
            )

    # Reruns. Batches run in turn, and the reruns of one batch side by side.

    def rerun(self, split: SourceSplit, patches: Sequence[Patch], label: str) -> np.ndarray:
        """Each pair's gap under each patch: [patches, pairs]."""

        def finals(runner: AnyRunner, batch: Batch, replacements: ByBlock, some: Sequence[Patch]) -> Array:
            return runner.run(Patches(split, batch, replacements, some)).reshape(len(some), len(batch), -1)

        return self._sweep(split, patches, finals, label)

    def rerun_edges(self, graph: Graph, edge_sets: Sequence[np.ndarray], label: str) -> np.ndarray:
        """Each pair's gap with each set of edges patched: [sets, pairs]."""

        def finals(runner: AnyRunner, batch: Batch, replacements: ByBlock, some: Sequence[np.ndarray]) -> Array:
            by_set = dict(runner.under_each([edge_edit(graph, replacements, edges) for edges in some]))
            return self.model.backend.xp.stack([by_set[number] for number in range(len(some))])

        return self._sweep(graph.senders, edge_sets, finals, label)

    def _sweep(
        self,
        split: Split,
        changes: Sequence[Change],
        finals: Callable[[AnyRunner, Batch, ByBlock, Sequence[Change]], Array],
        label: str,
    ) -> np.ndarray:
        """`finals` gives the final residuals under some of the changes: [changes, texts, width]."""
        gaps = np.empty((len(changes), len(self.pairs)))
        if not changes:
            return gaps
        stand_ins = self._stand_ins_of(split)
        with progress_bar(label, gaps.size, "reruns", self._progress) as bar:
            for batch in self._batches(split, has_backward_pass=False):
                replacements, _ = stand_ins.of(batch)
                runner = runner_for(self.model, batch.clean, self._pass_tokens, threads=True, start=batch.start)
                for part in row_slices(len(changes), RERUNS_AT_ONCE):
                    gaps[part, batch.numbers] = batch.gaps(finals(runner, batch, replacements, changes[part]))
                    bar.update(len(changes[part]) * len(batch))
        return gaps

    @property
    def _pass_tokens(self) -> int:
        return ACCELERATOR_PASS_TOKENS if is_accelerator(self.model.device) else PASS_TOKENS

    def _stand_ins_of(self, split: Split) -> StandIns:
        if split not in self._stand_ins:
            means = None if self._mean_texts is None else means_over(split, self._mean_texts)
            self._stand_ins[split] = StandIns(split, means)
        return self._stand_ins[split]

    def _batches(self, split: Split, has_backward_pass: bool) -> Iterable[Batch]:
        spec = self.model.spec
        floats = 2 * split.floats_a_token  # the clean run's activations, and their stand-ins
        if has_backward_pass:
            floats += WIDTHS_A_LAYER * spec.layers * spec.width
        fitting = self.model.backend.batch_bytes() // (FLOAT_BYTES * floats)
        return batches_of(self.model, self.pairs, min(fitting, self._pass_tokens))
