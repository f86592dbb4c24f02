"""`evaluate_plan`: what a plan costs on other text, beside other ways to spend the same bits."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from maslov.core import defaults
from maslov.core.errors import require_at_least
from maslov.core.input_files import PathLike
from maslov.core.intervals import Bootstrap, Estimate
from maslov.core.result_page import ResultWithPage
from maslov.interventions.rounding import round_weights
from maslov.interventions.trials import Trials, route_masks, run_trials, trial_positions
from maslov.model.model import Model
from maslov.quantization.allocation import at_random, cheapest, mean_bits, neighbours
from maslov.quantization.plan import PrecisionPlan, block_sizes, predicted_costs
from maslov.retrieval.routes import DEFAULT_CAPS, Caps
from maslov.retrieval.starter import StoreLike, resolve_store
from maslov.retrieval.store import StoreInfo
from maslov.surveys.samples import sampled_chunks
from maslov.text.batch import Batch
from maslov.text.files import Files

BLIND = "ignoring routes"
COSTLIEST, CONTEXT_SHOWN = 200, 12


@dataclass(frozen=True)
class Variant:
    """Each measure is given on each route and on `all`."""

    name: str
    mean_bits: float | None  # None for the unrounded model
    widths: list[int] | None  # for each block
    kl: dict[str, Estimate]  # from the unrounded model, in nats
    agreement: dict[str, Estimate]  # with its top token
    perplexity: dict[str, Estimate]  # on the text


@dataclass(frozen=True)
class LostToken:
    document: int
    position: int
    context: str  # its last few tokens
    token: str
    rounded_token: str
    route: str | None
    kl: float


@dataclass(frozen=True, repr=False)
class PlanCost(ResultWithPage):
    model: str
    store: StoreInfo | None
    n: int
    unrounded: Variant
    plan: Variant
    uniform: list[Variant]
    blind: Variant | None  # None for a plan that carries no sensitivities
    random: list[Variant]
    random_beaten: int  # how many of them have a higher KL than the plan
    over_random_median: float | None  # the plan's KL over their median
    kl_over_blind: dict[str, Estimate]  # the plan's KL less the blind plan's, decision by decision
    costliest: list[LostToken]  # the tokens that the plan changes, by KL

    def __repr__(self) -> str:
        return f"<PlanCost on {self.n:,} decisions of {self.model}: KL {self.plan.kl['all'].value:.3g}>"

    @property
    def variants(self) -> list[Variant]:
        return [self.unrounded, self.plan, *([self.blind] if self.blind else []), *self.uniform, *self.random]

    def to_frame(self) -> Any:
        """A pandas frame with one line for each variant, route and measure."""
        import pandas as pd

        return pd.DataFrame(
            {"variant": variant.name, "mean_bits": variant.mean_bits, "route": route, "measure": measure}
            | asdict(value)
            for variant in self.variants
            for measure in ("kl", "agreement", "perplexity")
            for route, value in getattr(variant, measure).items()
        )

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def evaluate_plan(
    model: Model,
    files: Files,
    plan: PrecisionPlan | PathLike,
    *,
    store: StoreLike = None,
    random_plans: int = defaults.RANDOM_PLANS,
    sample: int = defaults.COSTING_SAMPLE,
    chunk: int | None = None,
    seed: int = 0,
    field: str = "text",
    caps: Caps = DEFAULT_CAPS,
    progress: bool = True,
) -> PlanCost:
    """Apply `plan` on `sample` decisions of `files`, and likewise uniform, random and route-blind plans."""
    require_at_least("random_plans", random_plans, 0)
    plan = plan if isinstance(plan, PrecisionPlan) else PrecisionPlan.load(plan)
    sizes, widths = block_sizes(model), plan.widths(model)
    batches = sampled_chunks(model, files, field, sample, chunk, seed, trial_positions(model), progress)
    rules = resolve_store(model, store, progress)

    plans = {"plan": widths} | _baselines(plan, sizes, mean_bits(sizes, widths), random_plans, seed)
    distinct = list(dict.fromkeys(plans.values()))
    trials = run_trials(
        model,
        batches,
        [round_weights(model, dict(zip(model.sources.sublayers, one))) for one in distinct],
        "Applying plans",
        progress,
    )
    rows = {"unrounded": 0} | {name: 1 + distinct.index(chosen) for name, chosen in plans.items()}
    routes = route_masks(rules, batches, trials.tokens[0], caps)
    groups = routes | {"all": np.ones(trials.kl.shape[1], bool)}
    bootstrap = Bootstrap(np.concatenate([batch.columns["passage"] for batch in batches]))

    def variant(name: str) -> Variant:
        row, chosen = rows[name], plans.get(name)
        loss, same = trials.loss[row], trials.tokens[row] == trials.tokens[0]
        return Variant(
            name,
            mean_bits(sizes, chosen) if chosen else None,
            list(chosen) if chosen else None,
            {group: bootstrap.mean(trials.kl[row], where, least=0.0) for group, where in groups.items()},
            {group: bootstrap.share(same, where) for group, where in groups.items()},
            {group: _exponential(bootstrap.mean(loss, where, least=0.0)) for group, where in groups.items()},
        )

    chance = np.array([trials.kl[row].mean() for name, row in rows.items() if name.startswith("random")])
    own, difference = trials.kl[1].mean(), trials.kl[1] - trials.kl[rows.get(BLIND, 1)]
    return PlanCost(
        model=model.name,
        store=rules.info() if rules else None,
        n=trials.kl.shape[1],
        unrounded=variant("unrounded"),
        plan=variant("plan"),
        uniform=[variant(name) for name in plans if name.startswith("uniform")],
        blind=variant(BLIND) if BLIND in plans else None,
        random=[variant(name) for name in plans if name.startswith("random")],
        random_beaten=int((chance > own).sum()),
        over_random_median=float(own / np.median(chance)) if len(chance) and np.median(chance) else None,
        kl_over_blind={name: bootstrap.mean(difference, where) for name, where in groups.items() if BLIND in plans},
        costliest=_costliest(model, batches, trials, routes),
    )


def _baselines(plan: PrecisionPlan, sizes: list[int], bits: float, count: int, seed: int) -> dict[str, tuple[int, ...]]:
    plans = {f"uniform {width}": (width,) * len(sizes) for width in neighbours(bits)}
    if len(plan.blocks) == len(sizes):
        overall = [{width: kl["all"] or 0.0 for width, kl in block.kl.items()} for block in plan.blocks]
        plans[BLIND] = cheapest(sizes, predicted_costs(overall), bits)
    rng = np.random.default_rng(seed)
    return plans | {f"random {number + 1}": at_random(sizes, bits, rng) for number in range(count)}


def _exponential(mean: Estimate) -> Estimate:
    value, low, high = (x if x is None else float(np.exp(min(x, 700))) for x in (mean.value, mean.low, mean.high))
    return Estimate(value, low, high, mean.n)


def _costliest(
    model: Model, batches: Sequence[Batch], trials: Trials, routes: dict[str, np.ndarray]
) -> list[LostToken]:
    tokenizer, changed = model.tokenizer, np.flatnonzero(trials.tokens[1] != trials.tokens[0])
    starts, lost = np.cumsum([0, *(len(batch.contexts) for batch in batches)]), []
    for decision in changed[np.argsort(-trials.kl[1, changed])[:COSTLIEST]]:
        number = int(np.searchsorted(starts, decision, "right")) - 1
        batch, i = batches[number], decision - starts[number]
        ids = batch.contexts.tokens[batch.contexts.rows[i], : batch.contexts.columns[i] + 1]
        lost.append(
            LostToken(
                document=int(batch.columns["document"][i]),
                position=int(batch.columns["position"][i]),
                context=tokenizer.decode(ids[-CONTEXT_SHOWN:]),
                token=tokenizer.label(int(trials.tokens[0, decision])),
                rounded_token=tokenizer.label(int(trials.tokens[1, decision])),
                route=next((route for route, where in routes.items() if where[decision]), None),
                kl=float(trials.kl[1, decision]),
            )
        )
    return lost
