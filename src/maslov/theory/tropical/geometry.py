"""`geometry`: the decision surface, from the unembedding alone and from the decisions made on it."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from maslov.algebra import RankBounds, Spectrum, rank_bounds
from maslov.algebra.ranks import centred_moments
from maslov.core import defaults
from maslov.core.errors import argument, require_at_least, require_seconds, require_within
from maslov.core.idle_arguments import warns_of_idle
from maslov.core.intervals import Estimate
from maslov.core.progress import progress_bar
from maslov.core.result_page import ResultWithPage
from maslov.model.model import Model, require_kernel
from maslov.model.recorder import positions_at_once
from maslov.readout.decomposition import last_decision
from maslov.readout.reader import Reader
from maslov.retrieval.routes import DEFAULT_CAPS, ROUTES, Caps
from maslov.retrieval.starter import StoreLike, resolve_store
from maslov.retrieval.store_info import StoreInfo
from maslov.surveys.samples import held_out, sampled_chunks
from maslov.text.files import Files, as_text_files
from maslov.text.prompts import PromptLike, read_prompt
from maslov.theory.tropical.complexity import (
    FEWEST_PER_ROUTE,
    RANK_TOLERANCES,
    RouteComplexity,
    centred_logits,
    compare_routes,
)
from maslov.theory.tropical.low_rank import CentredRows, LowRankFit, low_rank_fits
from maslov.theory.tropical.neighbours import Neighbourhood, neighbourhood
from maslov.theory.tropical.polytope import Polytope, newton_polytope
from maslov.theory.tropical.sample import ONLY_ROUTE, GeometrySample, read_sample
from maslov.theory.tropical.token_graphs import TreewidthRow, treewidth_sweep

RANK_ROWS = (16, 32, 64, 128, 256)  # the rank is bounded for this many decisions' logits, to show how it grows
MOST_PER_ROUTE = 1024
MOST_GRAPH_TOKENS = 2000
SWEPT_GRAPHS = 9  # decisions whose graphs are measured at every tau
HELD_OUT_EVERY = 4  # one passage in this many scores the low-rank fits


@dataclass(frozen=True, repr=False)
class Geometry(ResultWithPage):
    """The shape of a model's decision surface. `maslov.geometry` makes one.

    The fields from `store` on are measured on files, and are empty without them.

    Attributes:
        model: The model's name.
        convention: How each logit was split among its sources, for the participation ratio.
        vocabulary: How many rows the unembedding has.
        width: How long each row is.
        top: How many tokens each graph has.
        tau: The cosine past which two tokens are joined, in the graphs of `walls`.
        spectrum: The unembedding's spectrum, both "raw" and "centred".
        polytope: Which tokens can ever win, if that was asked for.
        neighbourhood: The cells around the prompt's last decision, or else around a typical decision of the files.
        treewidth: The treewidth of token graphs, at each of several thresholds.
        notes: What could not be measured, and why.
        store: The store that the routes are relative to, if there is one.
        n: How many decisions were read.
        ranks: Bounds on the tropical rank of the logits, for more and more decisions.
        low_rank: How well low-rank unembeddings follow the real one.
        walls: The participation ratio, support number, treewidth and rank for each route, or for "all".
        correlations: Spearman's correlations of those measures: "pr_sigma", "pr_treewidth" and "sigma_treewidth".
    """

    model: str
    convention: str
    vocabulary: int
    width: int
    top: int
    tau: float
    spectrum: dict[str, Spectrum]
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
        """The result as plain dicts and lists, with the neighbourhood's `ids` at the top level too."""
        document = asdict(self)
        document["ids"] = None if self.neighbourhood is None else self.neighbourhood.ids
        return document


@warns_of_idle("geometry")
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
    encoding: str | None = None,
    chat: bool = False,
    progress: bool = True,
) -> Geometry:
    """Measure the geometry of a model's decision surface.

    The spectrum and the Newton polytope need only the model. A prompt adds the cells around its last decision.
    Files add the ranks, the low-rank fits, and the measures by route.

    Args:
        model: From `maslov.load`.
        files: Text files or folders to read a sample of decisions from.
        prompt: Text, a list of messages, or token ids.
        store: The rules that routes are relative to, or "none". By default, the model's starter store.
        convention: How a logit is split among its sources: "centred", or "paper" to match the published numbers.
        caps: How many candidates each rule may propose.
        sample: About how many decisions to spread over the files.
        per_route: The most decisions of each route to compare.
        top: How many tokens a decision's graph has.
        tau: Join two tokens in that graph if their cosine is past this.
        polytope: Find the tokens that can never win.
        time_limit: After this many seconds, tokens with no easy witness are left undecided.
        chunk: Cut the files into chunks of this many tokens.
        seed: The seed of the sample and of the random graphs.
        field: Where a row has its text. See `TextFiles`.
        encoding: The encoding of the files, if it is not UTF-8.
        chat: Wrap the prompt in the model's chat template.
        progress: Show progress bars on stderr if the work is slow.

    Returns:
        A `Geometry`. Its `notes` say what there was too little text to measure.

    Example:
        surface = maslov.geometry(model, "book.txt", prompt="The capital of France is")
        nearest_rival = surface.neighbourhood.neighbours[0].token
    """
    require_kernel(model, "geometry")
    require_within("top", top, 2, MOST_GRAPH_TOKENS)
    require_within("tau", tau, -1, 1)
    require_within("per_route", per_route, FEWEST_PER_ROUTE, MOST_PER_ROUTE)
    require_at_least("seed", seed, 0)
    require_seconds(time_limit)
    reader = Reader(model.unembedding, model.sources, convention)
    rng = np.random.default_rng(seed)
    spec = model.spec

    # The graphs and the ranks are of these decisions: a random few from the files, or else the prompt's last.
    logits = np.zeros((0, spec.vocabulary))  # [decisions, vocabulary]
    cells = None
    if prompt is not None:
        ids = read_prompt(model.tokenizer, prompt, spec.context, chat).ids
        _, prompt_logits = last_decision(model, ids)
        cells = neighbourhood(model, ids, prompt_logits)
        logits = prompt_logits[None]

    rules = None
    decisions = None
    if files is not None:
        positions = positions_at_once(spec, model.backend.batch_bytes())
        text_files = as_text_files(files, field, encoding)
        batches = sampled_chunks(model, text_files, sample, chunk, seed, positions, progress, fewest=min(RANK_ROWS))
        count = sum(len(batch.contexts) for batch in batches)
        rules = resolve_store(model, store, progress)
        with progress_bar("Reading", count, "decisions", progress) as bar:
            decisions = read_sample(model, reader, batches, rules, caps, per_route, seed, bar.update)
        random_few = rng.permutation(count)[: max(RANK_ROWS)]
        logits = centred_logits(model, decisions.finals[random_few])
        if cells is None:
            cells = _typical_neighbourhood(model, decisions)

    mean_row, gram = centred_moments(model.host_unembedding)
    treewidth = _treewidth_rows(model, logits[:SWEPT_GRAPHS], top, rng, progress)
    result = Geometry(
        model=model.name,
        convention=convention,
        vocabulary=spec.vocabulary,
        width=spec.width,
        top=min(top, spec.vocabulary),
        tau=tau,
        spectrum=_spectra(mean_row, gram, spec.vocabulary),
        polytope=newton_polytope(model, time_limit, progress) if polytope else None,
        neighbourhood=cells,
        treewidth=treewidth,
        notes=[],
    )
    if decisions is None:
        note = f"Ranks, low-rank fits and the measures by route need decisions; give {argument('files')}."
        return replace(result, notes=[note])

    ranks = _ranks(logits, progress)
    fits, fit_notes = _fits_and_notes(model, decisions, mean_row, gram, progress)
    routes = [ONLY_ROUTE] if rules is None else ROUTES
    comparison = compare_routes(model, decisions, routes, result.top, tau, progress)
    return replace(
        result,
        notes=fit_notes + comparison.notes,
        store=None if rules is None else rules.info(),
        n=len(decisions),
        ranks=ranks,
        low_rank=fits,
        walls=comparison.by_route,
        correlations=comparison.correlations,
    )


def _typical_neighbourhood(model: Model, decisions: GeometrySample) -> Neighbourhood:
    """Around the decision whose distance to its nearest facet is the median."""
    by_distance = np.argsort(decisions.columns["facet_distance"])
    typical = int(by_distance[len(decisions) // 2])
    logits = model.host_weights.unembed.apply(decisions.finals[typical])  # [vocabulary]
    return neighbourhood(model, decisions.contexts[typical], logits)


def _spectra(mean_row: np.ndarray, gram: np.ndarray, vocabulary: int) -> dict[str, Spectrum]:
    """`mean_row` is [width], and `gram`, [width, width], holds the rows' second moments about it."""
    raw_gram = gram + vocabulary * np.outer(mean_row, mean_row)
    return {"raw": Spectrum.of(raw_gram), "centred": Spectrum.of(gram)}


def _treewidth_rows(
    model: Model, logits: np.ndarray, top: int, rng: np.random.Generator, progress: bool
) -> list[TreewidthRow]:
    graph_count = 2 * len(logits)  # each decision's own, and a random one
    with progress_bar("Treewidth", graph_count, "graphs", progress) as bar:
        return treewidth_sweep(model, logits, top, rng, bar.update)


def _ranks(logits: np.ndarray, progress: bool) -> list[RankBounds]:
    """Bounds for more and more rows of [decisions, vocabulary]."""
    sizes = [size for size in RANK_ROWS if size <= len(logits)]
    bounds = []
    with progress_bar("Ranks", sum(size**2 for size in sizes), "pairs", progress) as bar:
        for size in sizes:
            bounds.extend(rank_bounds(logits[:size], RANK_TOLERANCES))
            bar.update(size**2)
    return bounds


def _fits_and_notes(
    model: Model, decisions: GeometrySample, mean_row: np.ndarray, gram: np.ndarray, progress: bool
) -> tuple[list[LowRankFit], list[str]]:
    """The low-rank fits, or else a note on why there are none."""
    width = model.spec.width
    passages = decisions.columns["passage"]
    is_scoring = held_out(passages, HELD_OUT_EVERY)  # [decisions]
    scoring_count = int(is_scoring.sum())
    if scoring_count == 0 or len(decisions) - scoring_count < width:
        note = (
            f"A low-rank fit needs {width:,} decisions, the model's width, and other passages to score it; "
            f"give more text or a larger {argument('sample')}."
        )
        return [], [note]

    with progress_bar("Low-rank fits", scoring_count, "decisions", progress) as bar:
        fits = low_rank_fits(
            CentredRows(model.host_unembedding, mean_row, gram),
            fitting=decisions.finals[~is_scoring],
            scoring=decisions.finals[is_scoring],
            passages=passages[is_scoring],
            advance=bar.update,
            cap=model.spec.logit_cap,
        )
    return fits, []
