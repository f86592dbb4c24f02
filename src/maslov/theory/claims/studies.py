"""The probes that are not surveys. Each gives named figures, or none if the model cannot be put to it."""

from collections.abc import Callable, Sequence

import numpy as np

from maslov.algebra import dequantize, hard_attention, log_attention, tropical_product
from maslov.checkpoints.verify import verify
from maslov.core.backend import Array
from maslov.core.errors import InputError
from maslov.core.intervals import Bootstrap, Estimate
from maslov.core.progress import progress_bar
from maslov.explanations.explain import explain
from maslov.model.taps import SiteTap
from maslov.surveys.samples import sampled_chunks
from maslov.theory.claims.evidence import NOT_MEASURED, Figures
from maslov.theory.claims.probe_setup import ProbeSetup
from maslov.theory.tropical.attention import attention
from maslov.theory.tropical.chains import follow_chains
from maslov.theory.tropical.geometry import Geometry, geometry
from maslov.theory.tropical.paths import Path, paths

CAPITAL_PROMPT = "The capital of France is"
ONE_WORD_PROMPTS = (  # the paper gives no wording
    "What is the capital of France? Answer in one word.",
    "In one word, what is the capital of France?",
    "Name the capital of France. Reply with a single word.",
    "Answer with one word only: what is the capital of France?",
)
LEAST_LETTERS_OF_PARIS = 3  # "P" and "Pa" start too many other words

SCORE_TOKENS = 32
BETA = 64.0
ROUNDING = 1e-9

ATTENTION_CHUNK = 64

DECISIONS_PER_ROUTE = 32
LOW_RANK_SHARE = 1 / 8  # of the model's width

PATH_TOKENS = 16
RANDOM_PATHS = 7

CHAIN_HOPS = 2
CHAIN_CONTEXT = 256  # tokens that hold a chain and its worked examples under any tokenizer


def capital_of_france(setup: ProbeSetup) -> Figures:
    """The route that Paris takes, after the plain prompt and when it is asked for in one word."""
    if not setup.model.tokenizer.definition:
        return {}
    try:
        one_word = _routes_of_paris(setup, ONE_WORD_PROMPTS, chat=True)
    except InputError:  # no chat template, or one that wants more than a question
        one_word = _routes_of_paris(setup, [f"Q: {question}\nA:" for question in ONE_WORD_PROMPTS], chat=False)
    plain = _routes_of_paris(setup, [CAPITAL_PROMPT], chat=False)
    return {
        "capital_retrieved": _exact_share([route == "retrieved" for route in plain]),
        "capital_composed": _exact_share([route == "composed" for route in plain]),
        "one_word_composed": _exact_share([route == "composed" for route in one_word]),
    }


def _routes_of_paris(setup: ProbeSetup, prompts: Sequence[str], chat: bool) -> list[str | None]:
    """The route of the next token, for each prompt after which that token starts the word Paris."""
    routes = []
    for prompt in prompts:
        decision = explain(setup.model, prompt, store=setup.store, chat=chat, detail=False, progress=False)[-1]
        word = decision.token.strip()
        if len(word) >= LEAST_LETTERS_OF_PARIS and "Paris".startswith(word):
            routes.append(decision.route)
    return routes


def agreement_with_transformers(setup: ProbeSetup) -> Figures:
    try:
        verification = verify(setup.model)
    except InputError:  # no transformers, or no checkpoint: the claim says what it needs
        return {}
    share = verification.top1_agreement
    return {"top1_agreement": Estimate(value=share, low=share, high=share, n=verification.positions)}


def attention_identities(setup: ProbeSetup) -> Figures:
    """How often Alpay and Senturk's identities hold, on every head's real scores and on standard normal values."""
    rng = np.random.default_rng(setup.seed)
    outcomes: dict[str, list[bool]] = {"dequantized": [], "tropical_product": [], "log_attention": [], "best_path": []}
    for scores in _scores_of_every_head(setup):
        values = rng.standard_normal(len(scores))  # [keys]
        has_choice = np.isfinite(scores).sum(axis=1) > 1  # [queries]; with one key, every identity is trivial
        for identity, holds in _identities(scores, values).items():
            outcomes[identity] += holds[has_choice].tolist()
    return {identity: _exact_share(holds) for identity, holds in outcomes.items()}


def _scores_of_every_head(setup: ProbeSetup) -> list[np.ndarray]:
    """Attention scores on one stretch of the holdout. Each is [queries, keys], with -inf where a key is hidden."""
    model = setup.model
    by_head: list[np.ndarray] = []

    def keep(site: str, layer: int, scores: Array) -> None:
        by_head.extend(model.backend.get(scores[0]).astype(np.float64))  # `scores` is [1, heads, queries, keys]

    for ids in _holdout_stretches(setup, count=1, length=SCORE_TOKENS):
        model.logits(ids, SiteTap(("scores",), keep))
    return by_head


def _identities(scores: np.ndarray, values: np.ndarray) -> dict[str, np.ndarray]:
    """Whether each identity holds: [queries]. `scores` is [queries, keys], and `values` is [keys]."""
    top_scores = scores.max(axis=1)  # [queries]
    top_keys = scores.argmax(axis=1)  # [queries]
    soft_maximum = dequantize(scores, BETA)
    in_log_domain = log_attention(scores, values, BETA)
    product = tropical_product(scores, values).values  # [queries]
    # Hard attention takes the top key, and then that key's own top key. The best two steps may start elsewhere.
    greedy_two_steps = top_scores + top_scores[top_keys]
    best_two_steps = tropical_product(scores, top_scores).values
    return {
        "dequantized": abs(soft_maximum.value - soft_maximum.limit) <= soft_maximum.bound + ROUNDING,
        "tropical_product": np.isclose(hard_attention(scores, values), product - top_scores),
        "log_attention": abs(in_log_domain.value - in_log_domain.limit) <= in_log_domain.bound + ROUNDING,
        "best_path": greedy_two_steps >= best_two_steps - ROUNDING,
    }


def all_heads_hard(setup: ProbeSetup) -> Figures:
    """The share of tokens that are kept when every head attends to its top key alone."""
    study = attention(
        setup.model,
        files=setup.holdout,
        betas=[np.inf],
        layers=False,
        hard_set=False,
        store="none",
        sample=setup.size_of("attention"),
        chunk=ATTENTION_CHUNK,
        seed=setup.seed,
        progress=setup.progress,
    )
    return {"hard_agreement": study.sweep[0].by_route["all"].agreement}


def decision_surface(setup: ProbeSetup) -> Figures:
    """The low-rank fits, the tropical ranks by route, and how PR, sigma and treewidth are correlated."""
    # A low-rank fit needs as many decisions as the model is wide, and others to score it on.
    enough_for_a_fit = 3 * setup.model.spec.width // 2
    surface = geometry(
        setup.model,
        setup.holdout,
        store=setup.store,
        convention=setup.convention,
        sample=max(setup.size_of("geometry"), enough_for_a_fit),
        per_route=DECISIONS_PER_ROUTE,
        polytope=False,
        seed=setup.seed,
        progress=setup.progress,
    )
    return surface.correlations | _low_rank_figures(surface) | _rank_by_route(surface)


def _low_rank_figures(surface: Geometry) -> Figures:
    if not surface.low_rank:
        return {}
    wanted_rank = surface.width * LOW_RANK_SHARE
    nearest = min(surface.low_rank, key=lambda fit: abs(fit.rank - wanted_rank))
    return {
        "kl_over_svd": nearest.kl_over_svd,
        "kl_data_aware": nearest.data_aware.kl,
        "kl_svd_with_mean": nearest.svd_with_mean.kl,
    }


def _rank_by_route(surface: Geometry) -> Figures:
    """The composed decisions' tropical rank over the retrieved ones'. The interval is all that the bounds allow."""
    if "composed" not in surface.walls or "retrieved" not in surface.walls:
        return {}
    composed = surface.walls["composed"].ranks[0]  # at the smallest epsilon
    retrieved = surface.walls["retrieved"].ranks[0]
    ratio = Estimate(
        value=composed.upper / retrieved.upper,
        low=composed.lower / retrieved.upper,
        high=composed.upper / retrieved.lower,
        n=composed.rows,
    )
    return {"rank_by_route": ratio}


def cut_paths(setup: ProbeSetup) -> Figures:
    """Whether cutting a decision's best path costs more margin than cutting a random one, under each search."""
    prompts = _holdout_stretches(setup, count=setup.size_of("paths"), length=PATH_TOKENS)
    best_by_max_plus: list[Path] = []
    best_by_beam: list[Path] = []
    with progress_bar("Cutting paths", len(prompts), "windows", setup.progress) as bar:
        for seed, ids in enumerate(prompts):
            found = paths(setup.model, ids, top=1, validate=True, random_paths=RANDOM_PATHS, seed=seed, progress=False)
            best_by_max_plus += found.max_plus
            best_by_beam += found.beam
            bar.update()
    return _path_figures("max_plus", best_by_max_plus) | _path_figures("beam", best_by_beam)


def _path_figures(search: str, best_paths: list[Path]) -> Figures:
    outdone = []  # for each best path, the share of random paths that cost less to cut
    for path in best_paths:
        cut = path.validation
        if cut and cut.distinct:
            random_drops = np.array(cut.random_drops)
            wins = np.count_nonzero(random_drops < cut.drop)
            ties = np.count_nonzero(random_drops == cut.drop)
            outdone.append((wins + ties / 2) / len(random_drops))
    figures = {f"{search}_outdoes": _mean_of_independent(outdone, bounds=(0.0, 1.0))}

    shares_of_margin = [path.share for path in best_paths if path.share is not None]
    if shares_of_margin:
        median = float(np.median(shares_of_margin))
        figures[f"{search}_share"] = Estimate(value=median, low=None, high=None, n=len(shares_of_margin))
    return figures


def reasoning_chains(setup: ProbeSetup) -> Figures:
    """Whether the best path visits a chain's own statements, when the steps are left unsaid and when written out."""
    if not setup.model.tokenizer.definition or setup.model.spec.context < CHAIN_CONTEXT:
        return {}
    return _chain_figures(setup, written_out=False) | _chain_figures(setup, written_out=True)


def _chain_figures(setup: ProbeSetup, written_out: bool) -> Figures:
    count = setup.size_of("chains")
    chains = follow_chains(setup.model, hops=CHAIN_HOPS, written_out=written_out, chains=count, seed=setup.seed)
    prefix = "written_" if written_out else ""
    figures = {f"{prefix}chain_accuracy": Bootstrap(np.arange(count)).share(chains.correct)}
    if chains.above_chance:  # a model that cannot do the task has no reasoning to follow
        figures[f"{prefix}links_over_random"] = _mean_of_independent(chains.best - chains.random, bounds=(-1.0, 1.0))
    return figures


def _holdout_stretches(setup: ProbeSetup, count: int, length: int) -> list[np.ndarray]:
    """About `count` stretches of the holdout, spread over it. Each is `length` token ids, after any BOS."""
    batches = sampled_chunks(
        setup.model,
        setup.holdout,
        sample=count * length,
        chunk=length,
        seed=setup.seed,
        positions=1,  # so that each chunk is a batch of its own, with no padding
        passages=1,  # so that each is whole
        progress=False,
    )
    chunks = [ids for batch in batches for ids in batch.contexts.tokens]
    return [ids for ids in chunks if len(ids) >= length]


def _exact_share(cases: Sequence[bool]) -> Estimate:
    """A share of all the cases that there are, which therefore has no spread."""
    if not cases:
        return NOT_MEASURED
    share = sum(cases) / len(cases)
    return Estimate(value=share, low=share, high=share, n=len(cases))


def _mean_of_independent(values: Sequence[float] | np.ndarray, bounds: tuple[float, float]) -> Estimate:
    bootstrap = Bootstrap(np.arange(len(values)))  # each value is a passage of its own
    return bootstrap.estimate(lambda count, total: total / count, np.asarray(values, float), bounds=bounds)


# By probe, which also names the file of its figures.
STUDIES: dict[str, Callable[[ProbeSetup], Figures]] = {
    "prompts": capital_of_france,
    "verify": agreement_with_transformers,
    "scores": attention_identities,
    "attention": all_heads_hard,
    "geometry": decision_surface,
    "paths": cut_paths,
    "chains": reasoning_chains,
}
