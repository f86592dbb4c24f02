"""The search of search.py, set up for heads or for edges, and what it found as a `Subgraph`."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from maslov.core.intervals import Bootstrap
from maslov.patching.edges import Graph
from maslov.patching.effects import SourceEffects
from maslov.patching.options import PatchOptions
from maslov.patching.patches import Patch
from maslov.patching.results import CurvePoint, EdgeEffect, Subgraph
from maslov.patching.search import Found, Search
from maslov.patching.study import Study


def search_among_heads(study: Study, heads: SourceEffects, is_searched: np.ndarray) -> Search:
    def rerun(sets: Sequence[np.ndarray]) -> np.ndarray:
        gaps = np.tile(heads.estimates.clean_gaps, (len(sets), 1))  # as they are where nothing is patched
        filled = [place for place, patched in enumerate(sets) if len(patched)]
        gaps[filled] = study.rerun(heads.split, [Patch(sets[place]) for place in filled], "Trying subgraphs")
        return gaps

    scores = heads.estimates.searched
    if heads.confirm_count >= heads.split.count:  # every head is to be rerun anyway, and effects rank them better
        scores = heads.changes(range(heads.split.count))[:, is_searched].sum(axis=1)
    return Search(scores, is_searched, rerun)


def search_among_edges(study: Study, graph: Graph, scores: np.ndarray, is_searched: np.ndarray) -> Search:
    return Search(scores, is_searched, partial(study.rerun_edges, graph, label="Trying subgraphs"), graph.connected)


def described(
    study: Study,
    search: Search,
    found: Found,
    options: PatchOptions,
    sources: list[str],
    edges: list[EdgeEffect] | None,
) -> Subgraph:
    """It reruns the random sets that are the control."""
    baselines = found.baselines
    is_held_out = ~search.is_searched
    recovered = found.best.gaps - baselines.corrupt_gaps  # [pairs]
    interval = Bootstrap(np.arange(len(recovered))).ratio(recovered, baselines.clean_gaps - baselines.corrupt_gaps)
    controls = search.rerun(search.outside_random_sets(len(found.best.kept), options.seed))  # [sets, pairs]

    curve = []
    for tried in found.curve:
        held_out = baselines.faithfulness(tried.gaps, is_held_out)
        curve.append(CurvePoint(len(tried.kept), baselines.faithfulness(tried.gaps), held_out))
    return Subgraph(
        sources=sources,
        edges=edges,
        out_of=len(search.scores),
        wanted=options.faithfulness,
        faithfulness=baselines.faithfulness(found.best.gaps),
        low=interval.low,
        high=interval.high,
        held_out=baselines.faithfulness(found.best.gaps, is_held_out),
        held_out_pairs=[pair.name for pair, is_held in zip(study.pairs, is_held_out) if is_held],
        control=baselines.faithfulness(controls.mean(axis=0)),
        curve=curve,
    )
