"""The steps of `patch`, in turn: estimate, seek the subgraph, and confirm."""

from dataclasses import dataclass

import numpy as np

from maslov.patching.edges import Graph
from maslov.patching.effects import EdgeEffects, SourceEffects, example_tokens, shared_tokens
from maslov.patching.estimates import Estimates
from maslov.patching.options import PatchOptions
from maslov.patching.results import EdgeEffect, Patching, Remark, Subgraph
from maslov.patching.search import searched_pairs
from maslov.patching.splits import split_at
from maslov.patching.study import Study
from maslov.patching.subgraphs import described, search_among_edges, search_among_heads

NO_BEHAVIOUR = "the clean and the corrupt gap do not differ, so there is no behaviour to keep"


@dataclass(frozen=True, eq=False)
class Sought:
    """What a search left. With means there is no corrupt run, and the gaps of its empty set take that place."""

    corrupt_gaps: np.ndarray | None  # [pairs]
    subgraph: Subgraph | None = None


def take_steps(study: Study, options: PatchOptions, remarks: list[Remark]) -> Patching:
    model = study.model
    split = split_at(model, options.level)
    graph = Graph(model) if options.edges else None
    if graph is not None:
        study.require_room_for_edges(graph)
    if options.by_position:
        study.require_room_for_positions(split)

    is_searched = searched_pairs(len(study.pairs), options.seed)
    estimates = study.estimate(split, is_searched, options.by_position)
    effects = SourceEffects(study, split, estimates, options)

    edges = None
    also_confirmed = []
    if graph is not None:
        edges, sought = _patch_edges(study, graph, estimates, is_searched, options)
    else:
        sought = _seek_heads(study, effects, is_searched, options)
        if sought.subgraph is not None and options.confirm is None:
            also_confirmed = sought.subgraph.sources

    first = study.pairs[0]
    return Patching(
        model=model.name,
        n=len(study.pairs),
        stand_in="mean" if first.corrupt is None else "corrupt",
        source_kind=options.level,
        prompt=model.tokenizer.decode(first.clean),
        answer=model.tokenizer.label(first.answer),
        wrong=model.tokenizer.label(first.wrong),
        clean_gap=float(estimates.clean_gaps.mean()),
        corrupt_gap=None if sought.corrupt_gaps is None else float(sought.corrupt_gaps.mean()),
        sources=effects.sources(also_confirmed),
        tokens=shared_tokens(study) if options.by_position else None,
        example_tokens=example_tokens(study) if options.by_position else None,
        positions=effects.positions() if options.by_position else None,
        edges=edges,
        subgraph=sought.subgraph,
        no_subgraph=None if sought.subgraph else options.why_no_search or NO_BEHAVIOUR,
        remarks=remarks + _remarks_on_wrong_pairs(study, estimates),
        engine=model.engine,
        level=model.level,
        level_reason=model.level_reason,
    )


def _seek_heads(study: Study, heads: SourceEffects, is_searched: np.ndarray, options: PatchOptions) -> Sought:
    estimates = heads.estimates
    if options.why_no_search:
        return Sought(estimates.corrupt_gaps)
    search = search_among_heads(study, heads, is_searched)
    found = search.run(estimates.clean_gaps, estimates.corrupt_gaps, options.faithfulness)
    if found is None:
        return Sought(estimates.corrupt_gaps)
    names = [heads.names[head] for head in np.sort(found.best.kept)]
    return Sought(found.baselines.corrupt_gaps, described(study, search, found, options, names, edges=None))


def _patch_edges(
    study: Study, graph: Graph, estimates: Estimates, is_searched: np.ndarray, options: PatchOptions
) -> tuple[list[EdgeEffect], Sought]:
    total, searched = study.estimate_edges(graph, is_searched)
    effects = EdgeEffects(study, graph, total / len(study.pairs), estimates.clean_gaps, options.confirm_count)
    listed = effects.rows(effects.listed)
    if options.why_no_search:
        return listed, Sought(estimates.corrupt_gaps)

    search = search_among_edges(study, graph, searched, is_searched)
    found = search.run(estimates.clean_gaps, estimates.corrupt_gaps, options.faithfulness)
    if found is None:
        return listed, Sought(estimates.corrupt_gaps)
    kept = found.best.kept
    names = [graph.sender_sources[number].name for number in np.unique(graph.sender_of[kept])]
    subgraph = described(study, search, found, options, names, effects.rows(kept))
    return listed, Sought(found.baselines.corrupt_gaps, subgraph)


def _remarks_on_wrong_pairs(study: Study, estimates: Estimates) -> list[Remark]:
    remarks = []
    for pair, gap in zip(study.pairs, estimates.clean_gaps):
        if gap <= 0:
            text = f"on the clean prompt the model prefers the wrong token, by {-gap:.2f}"
            remarks.append(Remark(pair=pair.name, kind="model_is_wrong", text=text, left_out=False))
    return remarks
