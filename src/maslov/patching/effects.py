"""From estimates to the rows of a result: rerun the largest, and give each row its name and its interval."""

from collections.abc import Collection, Sequence
from dataclasses import asdict
from typing import TypedDict

import numpy as np

from maslov.core.intervals import Bootstrap
from maslov.patching.edges import Graph
from maslov.patching.estimates import Estimates
from maslov.patching.options import PatchOptions
from maslov.patching.patches import Patch
from maslov.patching.results import EdgeEffect, PositionEffect, SourceEffect
from maslov.patching.search import largest_first
from maslov.patching.splits import SourceSplit
from maslov.patching.study import Study

LISTED = 1000  # of the positions and the edges, unless more are confirmed


class Confirmed(TypedDict):
    """The fields of a row that only a rerun can fill."""

    effect: float | None
    low: float | None
    high: float | None


UNCONFIRMED = Confirmed(effect=None, low=None, high=None)


class SourceEffects:
    """Of heads, blocks or neurons."""

    def __init__(self, study: Study, split: SourceSplit, estimates: Estimates, options: PatchOptions) -> None:
        self.split = split
        self.estimates = estimates
        self.names = [source.name for source in split.sources]
        self._study = study
        self._options = options
        self._n = len(study.pairs)
        self._changes: dict[int, np.ndarray] = {}  # [pairs], of the gap, for each source that has been rerun

        # Blocks, and the heads of one prompt, are cheap to rerun, and their estimates are the least sure.
        is_cheap = options.level == "block" or (options.level == "head" and self._n == 1)
        reruns_all = options.confirm is None and is_cheap
        self.confirm_count = split.count if reruns_all else options.confirm_count

    def changes(self, numbers: Sequence[int]) -> np.ndarray:
        """Of each pair's gap, with each of these sources patched alone: [numbers, pairs]. None is rerun twice."""
        new = [number for number in numbers if number not in self._changes]
        gaps = self._study.rerun(self.split, [Patch(np.array([number])) for number in new], "Confirming")
        self._changes.update(zip(new, gaps - self.estimates.clean_gaps))
        return np.array([self._changes[number] for number in numbers])

    def sources(self, also_confirmed: Collection[str]) -> list[SourceEffect]:
        """A row for every source, in the model's order."""
        estimates = self.estimates
        chosen = largest_first(estimates.total)[: self.confirm_count].tolist()
        chosen = sorted({*chosen, *map(self.names.index, also_confirmed)})
        confirmed = _confirmed(chosen, self.changes(chosen))

        rows = []
        for number, name in enumerate(self.names):
            by_position = (estimates.by_position[:, number] / self._n).tolist() if self._options.by_position else None
            row = SourceEffect(
                source=name,
                estimate=float(estimates.total[number] / self._n),
                direct=float(estimates.direct[number] / self._n),
                by_position=by_position,
                **confirmed.get(number, UNCONFIRMED),
            )
            rows.append(row)
        return rows

    def positions(self) -> list[PositionEffect]:
        """Rows for the largest *cells*. A cell is one source at one position."""
        cells = self.estimates.by_position.ravel() / self._n  # [positions * sources]
        confirm_count = self._options.confirm_count
        listed = largest_first(cells)[: max(LISTED, confirm_count)]
        listed = listed[cells[listed] != 0].tolist()  # before the prompts differ, nothing can have an effect

        chosen = listed[:confirm_count]
        patches = []
        for cell in chosen:
            position, source = divmod(cell, self.split.count)
            patches.append(Patch(np.array([source]), before_end=self._study.longest - 1 - position))
        gaps = self._study.rerun(self.split, patches, "Confirming positions")  # [chosen, pairs]
        confirmed = _confirmed(chosen, gaps - self.estimates.clean_gaps)

        rows = []
        for cell in listed:
            position, source = divmod(cell, self.split.count)
            rerun = confirmed.get(cell, UNCONFIRMED)
            rows.append(PositionEffect(self.names[source], position, float(cells[cell]), **rerun))
        return rows


class EdgeEffects:
    """Making one reruns the edges of largest estimate."""

    def __init__(self, study: Study, graph: Graph, estimates: np.ndarray, clean_gaps: np.ndarray, count: int) -> None:
        """`estimates` is [edges], of means over the pairs, and `clean_gaps` is [pairs]."""
        self._graph = graph
        self._estimates = estimates
        self.listed = largest_first(estimates)[: max(LISTED, count)]
        chosen = self.listed[:count].tolist()
        gaps = study.rerun_edges(graph, [np.array([edge]) for edge in chosen], "Confirming edges")
        self._confirmed = _confirmed(chosen, gaps - clean_gaps)

    def rows(self, edges: np.ndarray) -> list[EdgeEffect]:
        """For the edges of these numbers, the largest estimate first."""
        rows = []
        for edge in edges[largest_first(self._estimates[edges])].tolist():
            name = asdict(self._graph.name(edge))
            rerun = self._confirmed.get(edge, UNCONFIRMED)
            rows.append(EdgeEffect(**name, estimate=float(self._estimates[edge]), **rerun))
        return rows


def shared_tokens(study: Study) -> list[str | None]:
    """At each position, the token that every clean prompt has there, if there is one."""
    tokens = []
    for before_end in reversed(range(study.longest)):
        found = {int(pair.clean[-1 - before_end]) if len(pair.clean) > before_end else None for pair in study.pairs}
        token = found.pop() if len(found) == 1 else None
        tokens.append(None if token is None else study.model.tokenizer.label(token))
    return tokens


def example_tokens(study: Study) -> list[str]:
    """Those of the first clean prompt that has every position."""
    longest = max((pair.clean for pair in study.pairs), key=len)
    return [study.model.tokenizer.label(token) for token in longest.tolist()]


def _confirmed(numbers: Sequence[int], changes: np.ndarray) -> dict[int, Confirmed]:
    """`changes` is [numbers, pairs], of the gap."""
    if not numbers:
        return {}
    bootstrap = Bootstrap(np.arange(changes.shape[1]))
    confirmed = {}
    for number, of_pairs in zip(numbers, changes):
        mean = bootstrap.mean(of_pairs)
        confirmed[number] = Confirmed(effect=mean.value, low=mean.low, high=mean.high)
    return confirmed
