"""The steps of `patch`, in turn: estimate, seek the subgraph, confirm, and put it all under the sources' names."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import TypedDict

import numpy as np

from maslov.core import defaults
from maslov.core.errors import InputError, argument
from maslov.core.intervals import Bootstrap
from maslov.patching.edges import Graph
from maslov.patching.patches import Patch
from maslov.patching.results import CurvePoint, EdgeEffect, Patching, PositionEffect, Remark, SourceEffect, Subgraph
from maslov.patching.splits import split_at
from maslov.patching.study import Study
from maslov.patching.subgraph import Found, Search, largest_first, searched_pairs

LISTED = 1000  # of the positions and the edges, unless more are confirmed
MOST_CELLS = 5_000_000  # sources times positions


@dataclass(frozen=True)
class Wishes:
    """The arguments of `patch` that have these names."""

    level: str
    by_position: bool
    confirm: int | None
    edges: bool
    faithfulness: float
    seed: int


class Confirmed(TypedDict):
    effect: float | None
    low: float | None
    high: float | None


UNCONFIRMED = Confirmed(effect=None, low=None, high=None)


class Findings:
    """Making one estimates every source. `gather` does the rest."""

    def __init__(self, study: Study, wishes: Wishes) -> None:
        self._study = study
        self._wishes = wishes
        self._split = split_at(study.model, wishes.level)
        self._names = [source.name for source in self._split.sources]
        self._graph = Graph(study.model) if wishes.edges else None
        self._require_room()

        self._n = len(study.pairs)
        self._confirm = defaults.CONFIRMED if wishes.confirm is None else wishes.confirm
        self._is_searched = searched_pairs(self._n, wishes.seed)
        self._bootstrap = Bootstrap(np.arange(self._n))
        self._estimates = study.estimate(self._split, self._is_searched, wishes.by_position)
        self._has_corrupt = study.pairs[0].corrupt is not None
        self._corrupt_gaps = self._estimates.corrupt_gaps if self._has_corrupt else None
        self._patched_gaps: dict[int, np.ndarray] = {}  # [pairs], for each source that has been rerun alone

    def _require_room(self) -> None:
        if self._graph is not None:
            self._study.require_room_for_edges(self._graph)
        if self._wishes.by_position and self._split.count * self._study.longest > MOST_CELLS:
            raise InputError(
                f"{self._split.count:,} sources at {self._study.longest:,} positions are over the limit of "
                f"{MOST_CELLS:,} effects; shorten the prompts, or leave out {argument('by_position')}"
            )

    def gather(self, remarks: list[Remark]) -> Patching:
        model = self._study.model
        edges = None
        subgraph = None
        if self._graph is not None:
            edges, subgraph = self._edges_and_subgraph(self._graph)
        elif self._seeks_subgraph:
            subgraph = self._subgraph_of_heads()

        first = self._study.pairs[0]
        by_position = self._wishes.by_position
        return Patching(
            model=model.name,
            n=self._n,
            stand_in="corrupt" if self._has_corrupt else "mean",
            source_kind=self._wishes.level,
            prompt=model.tokenizer.decode(first.clean),
            answer=model.tokenizer.label(first.answer),
            wrong=model.tokenizer.label(first.wrong),
            clean_gap=float(self._estimates.clean_gaps.mean()),
            corrupt_gap=None if self._corrupt_gaps is None else float(self._corrupt_gaps.mean()),
            sources=self._sources(subgraph),
            tokens=self._tokens() if by_position else None,
            positions=self._positions() if by_position else None,
            edges=edges,
            subgraph=subgraph,
            no_subgraph=None if subgraph else self._why_no_subgraph(),
            remarks=remarks + self._remarks_on_wrong_pairs(),
            engine=model.engine,
            level=model.level,
            level_reason=model.level_reason,
        )

    # Effects.

    @property
    def _sources_to_confirm(self) -> int:
        """One prompt's reruns are cheap, and its estimates are the least sure, above all in the first layers."""
        if self._wishes.confirm is None and self._n == 1 and self._wishes.level != "neuron":
            return self._split.count
        return self._confirm

    def _gaps_with_each_patched(self, numbers: Sequence[int]) -> np.ndarray:
        """[numbers, pairs]. No source is rerun twice."""
        new = [number for number in numbers if number not in self._patched_gaps]
        gaps = self._study.rerun(self._split, [Patch(np.array([number])) for number in new], "Confirming")
        self._patched_gaps.update(zip(new, gaps))
        return np.array([self._patched_gaps[number] for number in numbers])

    def _sources(self, subgraph: Subgraph | None) -> list[SourceEffect]:
        estimates = self._estimates
        chosen = largest_first(estimates.total)[: self._sources_to_confirm].tolist()
        if subgraph is not None and subgraph.edges is None and self._wishes.confirm is None:
            chosen = sorted({*chosen, *(self._names.index(name) for name in subgraph.sources)})
        confirmed = self._confirmed(chosen, self._gaps_with_each_patched(chosen))

        sources = []
        for number, name in enumerate(self._names):
            by_position = (estimates.by_position[:, number] / self._n).tolist() if self._wishes.by_position else None
            sources.append(
                SourceEffect(
                    source=name,
                    estimate=float(estimates.total[number] / self._n),
                    direct=float(estimates.direct[number] / self._n),
                    by_position=by_position,
                    **confirmed.get(number, UNCONFIRMED),
                )
            )
        return sources

    def _positions(self) -> list[PositionEffect]:
        cells = self._estimates.by_position.ravel() / self._n  # [positions * sources]
        listed = largest_first(cells)[: max(LISTED, self._confirm)]
        listed = listed[cells[listed] != 0].tolist()  # before the prompts differ, nothing can have an effect
        places = {cell: divmod(cell, self._split.count) for cell in listed}

        last = self._study.longest - 1
        chosen = listed[: self._confirm]
        patches = [Patch(np.array([places[cell][1]]), before_end=last - places[cell][0]) for cell in chosen]
        confirmed = self._confirmed(chosen, self._study.rerun(self._split, patches, "Confirming positions"))
        return [
            PositionEffect(self._names[number], position, float(cells[cell]), **confirmed.get(cell, UNCONFIRMED))
            for cell, (position, number) in places.items()
        ]

    def _tokens(self) -> list[str | None]:
        """At each position, the token that more than half of the clean prompts have there."""
        tokens = []
        for before_end in reversed(range(self._study.longest)):
            present = [int(pair.clean[-1 - before_end]) for pair in self._study.pairs if len(pair.clean) > before_end]
            ((token, count),) = Counter(present).most_common(1)
            tokens.append(self._study.model.tokenizer.label(token) if 2 * count > self._n else None)
        return tokens

    def _confirmed(self, numbers: Sequence[int], gaps: np.ndarray) -> dict[int, Confirmed]:
        """`gaps` is [numbers, pairs]."""
        confirmed = {}
        for number, of_pairs in zip(numbers, gaps):
            mean = self._bootstrap.mean(of_pairs - self._estimates.clean_gaps)
            confirmed[number] = Confirmed(effect=mean.value, low=mean.low, high=mean.high)
        return confirmed

    def _remarks_on_wrong_pairs(self) -> list[Remark]:
        remarks = []
        for pair, gap in zip(self._study.pairs, self._estimates.clean_gaps):
            if gap <= 0:
                text = f"on the clean prompt the model prefers the wrong token, by {-gap:.2f}"
                remarks.append(Remark(pair=pair.name, kind="model_is_wrong", text=text, left_out=False))
        return remarks

    # The subgraph.

    @property
    def _seeks_subgraph(self) -> bool:
        return self._confirm > 0 and (self._wishes.edges or self._wishes.level == "head")

    def _why_no_subgraph(self) -> str:
        if self._confirm == 0:
            return "nothing was rerun"
        if not self._seeks_subgraph:
            return f"a subgraph is made of heads or edges, and {self._wishes.level}s were patched"
        return "the clean and the corrupt gap do not differ, so there is no behaviour to keep"

    def _subgraph_of_heads(self) -> Subgraph | None:
        def rerun(sets: Sequence[np.ndarray]) -> np.ndarray:
            gaps = np.tile(self._estimates.clean_gaps, (len(sets), 1))  # as they are where nothing is patched
            filled = [place for place, heads in enumerate(sets) if len(heads)]
            gaps[filled] = self._study.rerun(self._split, [Patch(sets[place]) for place in filled], "Trying subgraphs")
            return gaps

        search = Search(self._scores_of_heads(), self._is_searched, rerun)
        found = self._run(search)
        if found is None:
            return None
        return self._described(search, found, [self._names[head] for head in np.sort(found.best.kept)], edges=None)

    def _scores_of_heads(self) -> np.ndarray:
        """[heads], over the searched pairs. They are real effects where every head is to be rerun anyway."""
        if self._sources_to_confirm < self._split.count:
            return self._estimates.searched
        effects = self._gaps_with_each_patched(range(self._split.count)) - self._estimates.clean_gaps
        return effects[:, self._is_searched].sum(axis=1)

    def _edges_and_subgraph(self, graph: Graph) -> tuple[list[EdgeEffect], Subgraph | None]:
        total, searched = self._study.estimate_edges(graph, self._is_searched)
        listed = largest_first(total)[: max(LISTED, self._confirm)].tolist()
        chosen = listed[: self._confirm]
        gaps = self._study.rerun_edges(graph, [np.array([edge]) for edge in chosen], "Confirming edges")
        confirmed = self._confirmed(chosen, gaps)

        def effects_of(edges: list[int]) -> list[EdgeEffect]:
            return [
                EdgeEffect(
                    **asdict(graph.name(edge)),
                    estimate=float(total[edge] / self._n),
                    **confirmed.get(edge, UNCONFIRMED),
                )
                for edge in edges
            ]

        rerun = partial(self._study.rerun_edges, graph, label="Trying subgraphs")
        search = Search(searched, self._is_searched, rerun, graph.connected)
        found = self._run(search) if self._seeks_subgraph else None
        if found is None:
            return effects_of(listed), None

        kept = found.best.kept[largest_first(total[found.best.kept])]
        joined = [graph.sender_sources[number].name for number in np.unique(graph.sender_of[kept])]
        return effects_of(listed), self._described(search, found, joined, effects_of(kept.tolist()))

    def _run(self, search: Search) -> Found | None:
        found = search.run(self._estimates.clean_gaps, self._corrupt_gaps, self._wishes.faithfulness)
        if found is not None:
            self._corrupt_gaps = found.baselines.corrupt_gaps
        return found

    def _described(self, search: Search, found: Found, sources: list[str], edges: list[EdgeEffect] | None) -> Subgraph:
        baselines = found.baselines
        is_held_out = ~self._is_searched
        recovered = found.best.gaps - baselines.corrupt_gaps
        interval = self._bootstrap.ratio(recovered, baselines.clean_gaps - baselines.corrupt_gaps)
        controls = search.rerun(search.outside_random_sets(len(found.best.kept), self._wishes.seed))
        return Subgraph(
            sources=sources,
            edges=edges,
            out_of=len(search.scores),
            wanted=self._wishes.faithfulness,
            faithfulness=baselines.faithfulness(found.best.gaps),
            low=interval.low,
            high=interval.high,
            held_out=baselines.faithfulness(found.best.gaps, is_held_out),
            held_out_pairs=[pair.name for pair, is_held in zip(self._study.pairs, is_held_out) if is_held],
            control=baselines.faithfulness(controls.mean(axis=0)),
            curve=[
                CurvePoint(
                    len(one.kept), baselines.faithfulness(one.gaps), baselines.faithfulness(one.gaps, is_held_out)
                )
                for one in found.curve
            ],
        )
