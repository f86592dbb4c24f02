"""`geometry`: the decision surface, from the unembedding alone and from the decisions made on it."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from maslov.algebra import RankBounds, Spectrum, hull_vertices, rank_bounds
from maslov.algebra.ranks import centred_moments
from maslov.core import defaults
from maslov.core.errors import InputError, require_at_least, require_seconds, require_within
from maslov.core.intervals import Estimate
from maslov.core.progress import progress_bar
from maslov.core.result_page import ResultWithPage
from maslov.model.model import Model
from maslov.model.recorder import positions_at_once
from maslov.readout.decomposition import last_decision
from maslov.readout.reader import Reader
from maslov.retrieval.routes import DEFAULT_CAPS, ROUTES, Caps
from maslov.retrieval.starter import StoreLike, resolve_store
from maslov.retrieval.store import StoreInfo
from maslov.surveys.samples import held_out, sampled_chunks
from maslov.text.files import Files
from maslov.text.prompts import PromptLike, read_prompt
from maslov.theory.tropical.complexity import (
    EPSILONS,
    RouteComplexity,
    TreewidthRow,
    centred_logits,
    treewidth_sweep,
    walls,
)
from maslov.theory.tropical.low_rank import LowRankFit, low_rank_fits
from maslov.theory.tropical.neighbours import Neighbourhood, neighbourhood
from maslov.theory.tropical.sample import GeometrySample, read_sample

RANK_ROWS = (16, 32, 64, 128, 256)
LEAST_A_ROUTE, MOST_A_ROUTE, MOST_GRAPH_TOKENS, SWEPT_GRAPHS = 8, 1024, 2000, 9


@dataclass(frozen=True)
class Polytope:
    """Of the unembedding alone. The final norm confines the residual further, so a vertex may still never win."""

    vertices: int
    self_witnessed: int  # of those, how many win at their own whitened row
    never_win: dict[int, str]  # outright: rows that equal another, or lie in the others' hull
    undecided: dict[int, str]


@dataclass(frozen=True, repr=False)
class Geometry(ResultWithPage):
    model: str
    convention: str
    vocabulary: int
    width: int
    top: int  # tokens in each graph
    tau: float  # of the graphs in `walls`
    spectrum: dict[str, Spectrum]  # raw and centred
    polytope: Polytope | None
    neighbourhood: Neighbourhood | None
    treewidth: list[TreewidthRow]
    notes: list[str]
    store: StoreInfo | None = None
    n: int = 0
    ranks: list[RankBounds] = field(default_factory=list)
    low_rank: list[LowRankFit] = field(default_factory=list)
    walls: dict[str, RouteComplexity] = field(default_factory=dict)
    correlations: dict[str, Estimate] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<Geometry of {self.model}, over {self.n:,} decisions>"

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"ids": self.neighbourhood and self.neighbourhood.ids}


def geometry(
    model: Model,
    files: Files | None = None,
    *,
    prompt: PromptLike | None = None,
    store: StoreLike = None,
    convention: str = "centred",
    caps: Caps = DEFAULT_CAPS,
    sample: int = defaults.GEOMETRY_SAMPLE,
    per_route: int = defaults.PER_ROUTE,
    top: int = defaults.GRAPH_TOKENS,
    tau: float = defaults.TAU,
    polytope: bool = True,
    time_limit: float = defaults.POLYTOPE_SECONDS,
    chunk: int | None = None,
    seed: int = 0,
    field: str = "text",
    chat: bool = False,
    progress: bool = True,
) -> Geometry:
    """The spectrum and the Newton polytope; with `prompt`, its last decision's neighbours; with `files`, the ranks,
    the low-rank fits and the three measures by route, over about `sample` decisions."""
    require_within("top", top, 2, MOST_GRAPH_TOKENS)
    require_within("tau", tau, -1, 1)
    require_within("per_route", per_route, LEAST_A_ROUTE, MOST_A_ROUTE)
    require_at_least("seed", seed, 0)
    require_seconds(time_limit)
    rows, rng, reader = (
        model.host_unembedding,
        np.random.default_rng(seed),
        Reader(model.unembedding, model.sources, convention),
    )
    read, rules, around, logits = None, None, None, np.zeros((0, len(rows)))
    if prompt is not None:
        ids = read_prompt(model.tokenizer, prompt, model.spec.context, chat).ids
        logits = last_decision(model, ids)[1][None]
        around = neighbourhood(model, ids, logits[0])
    if files is not None:
        at_once = positions_at_once(model.spec, model.device)
        batches = sampled_chunks(model, files, field, sample, chunk, seed, at_once, progress)
        if (count := sum(len(batch.contexts) for batch in batches)) < RANK_ROWS[0]:
            raise InputError(f"a rank needs {RANK_ROWS[0]} decisions, not {count}; give more text or a larger --sample")
        rules = resolve_store(model, store, progress)
        with progress_bar("Reading", count, "decisions", progress) as bar:
            read = read_sample(model, reader, batches, rules, caps, per_route, seed, bar.update)
        logits = centred_logits(model, read.finals[rng.permutation(count)[: RANK_ROWS[-1]]])
        typical = int(np.argsort(read.columns["facet_distance"])[count // 2])
        around = around or neighbourhood(model, read.contexts[typical], rows @ read.finals[typical])
    mean, gram = centred_moments(rows)
    with progress_bar("Treewidth", 2 * len(logits[:SWEPT_GRAPHS]), "graphs", progress) as bar:
        treewidth = treewidth_sweep(model, logits[:SWEPT_GRAPHS], top, rng, bar.update)
    result = Geometry(
        model=model.name,
        convention=convention,
        vocabulary=len(rows),
        width=model.spec.width,
        top=min(top, len(rows)),
        tau=tau,
        spectrum={"raw": Spectrum.of(gram + len(rows) * np.outer(mean, mean)), "centred": Spectrum.of(gram)},
        polytope=_polytope(model, time_limit, progress) if polytope else None,
        neighbourhood=around,
        treewidth=treewidth,
        notes=[] if read else ["Ranks, low-rank fits and the measures by route need decisions; give FILES."],
    )
    if read is None:
        return result
    sizes = [size for size in RANK_ROWS if size <= len(logits)]
    with progress_bar("Ranks", sum(size**2 for size in sizes), "pairs", progress) as bar:
        for size in sizes:
            result.ranks.extend(rank_bounds(logits[:size], EPSILONS))
            bar.update(size**2)
    result = replace(result, store=rules.info() if rules else None, n=len(read.finals))
    return _with_walls(model, _with_fits(model, result, (mean, gram), read, progress), read, progress)


def _polytope(model: Model, time_limit: float, progress: bool) -> Polytope:
    with progress_bar("Newton polytope", model.spec.vocabulary, "tokens", progress) as bar:
        hull = hull_vertices(model.host_unembedding, time_limit, bar.update)
    inside, undecided = ({row: model.tokenizer.label(row) for row in some} for some in (hull.inside, hull.undecided))
    return Polytope(hull.vertices, hull.self_witnessed, inside, undecided)


def _with_fits(
    model: Model, result: Geometry, moments: tuple[np.ndarray, np.ndarray], read: GeometrySample, progress: bool
) -> Geometry:
    passages = read.columns["passage"]
    scoring = held_out(passages, 4)
    if not scoring.any() or (~scoring).sum() < result.width:
        note = (
            f"A low-rank fit needs {result.width:,} decisions, the model's width, and other passages to score it; "
            "give more text or a larger --sample."
        )
        return replace(result, notes=[*result.notes, note])
    with progress_bar("Low-rank fits", int(scoring.sum()), "decisions", progress) as bar:
        halves = read.finals[~scoring], read.finals[scoring], passages[scoring]
        fits = low_rank_fits(model.host_unembedding, moments, *halves, bar.update, model.spec.logit_cap)
    return replace(result, low_rank=fits)


def _with_walls(model: Model, result: Geometry, read: GeometrySample, progress: bool) -> Geometry:
    names, routes = ROUTES if result.store else ("all",), read.columns["route"]
    held = {name: [decision for decision in read.blocks if routes[decision] == name] for name in names}
    notes = [
        f"Only {len(decisions)} decisions are {name}, and comparing that route needs {LEAST_A_ROUTE}; "
        "give more text or a larger --sample."
        for name, decisions in held.items()
        if len(decisions) < LEAST_A_ROUTE
    ]
    held = {name: decisions for name, decisions in held.items() if len(decisions) >= LEAST_A_ROUTE}
    result = replace(result, notes=result.notes + notes)
    if not held:
        return result
    size = min(map(len, held.values()))
    with progress_bar("Measures by route", size * len(held), "decisions", progress) as bar:
        chosen = {name: decisions[:size] for name, decisions in held.items()}
        found, correlations = walls(model, read, chosen, result.top, result.tau, bar.update)
    return replace(result, walls=found, correlations=correlations)
