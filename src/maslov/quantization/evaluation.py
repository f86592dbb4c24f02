"""`evaluate_plan`: run the model under a plan, and under other ways to spend the same bits."""

from collections.abc import Mapping, Sequence

import numpy as np

from maslov.core import defaults
from maslov.core.errors import require_within
from maslov.core.idle_arguments import warns_of_idle
from maslov.core.input_files import PathLike
from maslov.core.intervals import Bootstrap, Estimate
from maslov.core.perplexity import perplexity_estimate
from maslov.interventions.rounding import round_weights
from maslov.interventions.trials import route_masks, run_trials, trial_positions
from maslov.model.model import Model, require_kernel
from maslov.quantization.allocation import Widths, at_random, cheapest, mean_bits, neighbours, predicted_costs
from maslov.quantization.plan import PrecisionPlan, block_sizes
from maslov.quantization.plan_cost import LostToken, PlanCost, Variant
from maslov.retrieval.routes import DEFAULT_CAPS, Caps
from maslov.retrieval.starter import StoreLike, resolve_store
from maslov.retrieval.store import Store
from maslov.surveys.samples import sampled_chunks
from maslov.text.batch import Batch
from maslov.text.files import Files, as_text_files

MOST_RANDOM_PLANS = 10_000
MOST_LOST_TOKENS = 200
CONTEXT_SHOWN = 12  # tokens before a lost one
UNROUNDED_ROW = 0  # of the trials


@warns_of_idle("quantize")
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
    encoding: str | None = None,
    caps: Caps = DEFAULT_CAPS,
    progress: bool = True,
) -> PlanCost:
    """Measure what a precision plan costs, beside uniform plans, random plans and one that ignores routes.

    Args:
        model: The unrounded model that the plan is for.
        files: The text to measure on: a file, a folder, or a list of them. Use text that the plan was not made on.
        plan: From `quantize`, or the path of a plan's file.
        store: The store that gives each decision its route, or its path. By default, the starter store. With
            "none", the measures are not split by route.
        random_plans: How many random plans to compare it with.
        sample: About how many decisions to measure, spread over the files.
        chunk: How many tokens each sampled stretch of text has.
        seed: Chooses the sample and the random plans.
        field: Where a row has its text. See `TextFiles`.
        encoding: The encoding of the files, if it is not UTF-8.
        caps: How many candidates each of the store's rules may propose.
        progress: Whether to show progress bars.

    Returns:
        The KL divergence, the top-1 agreement and the perplexity under each plan, with 95% intervals.

    Example:
        >>> cost = maslov.evaluate_plan(model, "holdout.txt", "plan.json")
        >>> cost.plan.kl["all"].value
    """
    require_kernel(model, "quantize")
    require_within("random_plans", random_plans, 0, MOST_RANDOM_PLANS)
    if not isinstance(plan, PrecisionPlan):
        plan = PrecisionPlan.load(plan)
    widths = plan.widths(model)
    text_files = as_text_files(files, field, encoding)
    batches = sampled_chunks(model, text_files, sample, chunk, seed, trial_positions(model), progress)
    opened_store = resolve_store(model, store, progress)

    sizes = block_sizes(model)
    bits = mean_bits(sizes, widths)
    uniform = {f"uniform {width}": (width,) * len(sizes) for width in neighbours(bits)}
    blind = _blind_widths(plan, sizes, bits)
    rng = np.random.default_rng(seed)
    random = {f"random {number}": at_random(sizes, bits, rng) for number in range(1, random_plans + 1)}

    every_plan = [widths, *uniform.values()]
    if blind is not None:
        every_plan.append(blind)
    every_plan += random.values()
    outcomes = _Outcomes(model, batches, every_plan, store=opened_store, caps=caps, progress=progress)

    own_kl = outcomes.kl(widths).mean()
    random_kls = np.array([outcomes.kl(other).mean() for other in random.values()])  # [random plans]
    return PlanCost(
        model=model.name,
        store=opened_store.info() if opened_store else None,
        n=outcomes.decision_count,
        unrounded=outcomes.variant("unrounded", None),
        plan=outcomes.variant("plan", widths),
        uniform=outcomes.variants(uniform),
        blind=None if blind is None else outcomes.variant("ignoring routes", blind),
        random=outcomes.variants(random),
        random_beaten=int((random_kls > own_kl).sum()),
        over_random_median=_over_median(own_kl, random_kls),
        kl_over_blind={} if blind is None else outcomes.kl_difference(widths, blind),
        costliest=outcomes.lost_tokens(widths),
    )


def _blind_widths(plan: PrecisionPlan, sizes: list[int], bits: float) -> Widths | None:
    """What the plan's measurements would choose if all decisions counted alike. None if it has none."""
    if len(plan.blocks) != len(sizes):
        return None
    measured = []
    for block in plan.blocks:
        measured.append({width: by_route["all"] or 0.0 for width, by_route in block.kl.items()})
    return cheapest(sizes, predicted_costs(measured), bits)


def _over_median(value: float, others: np.ndarray) -> float | None:
    if len(others) == 0 or np.median(others) == 0:
        return None
    return float(value / np.median(others))


class _Outcomes:
    """What the model does at every decision, unrounded and under each of some plans."""

    def __init__(
        self,
        model: Model,
        batches: Sequence[Batch],
        plans: Sequence[Widths],
        *,
        store: Store | None,
        caps: Caps,
        progress: bool,
    ) -> None:
        self._model = model
        self._batches = batches
        self._batch_starts = np.cumsum([0] + [len(batch.contexts) for batch in batches])  # [batches + 1]

        distinct = list(dict.fromkeys(plans))  # plans that happen to be equal are run once
        edits = [round_weights(model, dict(zip(model.sources.sublayers, widths))) for widths in distinct]
        self._trials = run_trials(model, batches, edits, "Applying plans", progress)
        self._rows = {widths: row for row, widths in enumerate(distinct, start=UNROUNDED_ROW + 1)}

        self._plain_tokens = self._trials.tokens[UNROUNDED_ROW]  # [decisions]
        self.decision_count = len(self._plain_tokens)
        self._routes = route_masks(store, batches, self._plain_tokens, caps)
        self._groups = self._routes | {"all": np.ones(self.decision_count, bool)}
        self._bootstrap = Bootstrap(np.concatenate([batch.columns["passage"] for batch in batches]))

    def kl(self, widths: Widths) -> np.ndarray:
        """From the unrounded model, [decisions]."""
        return self._trials.kl[self._rows[widths]]

    def kl_difference(self, widths: Widths, other: Widths) -> dict[str, Estimate]:
        difference = self.kl(widths) - self.kl(other)
        return {group: self._bootstrap.mean(difference, mask) for group, mask in self._groups.items()}

    def variants(self, plans: Mapping[str, Widths]) -> list[Variant]:
        return [self.variant(name, widths) for name, widths in plans.items()]

    def variant(self, name: str, widths: Widths | None) -> Variant:
        """Without widths, it is the unrounded model."""
        row = UNROUNDED_ROW if widths is None else self._rows[widths]
        kl = self._trials.kl[row]  # [decisions]
        loss = self._trials.loss[row]  # [decisions]
        agrees = self._trials.tokens[row] == self._plain_tokens  # [decisions]

        bootstrap = self._bootstrap
        groups = self._groups.items()
        return Variant(
            name=name,
            mean_bits=None if widths is None else mean_bits(block_sizes(self._model), widths),
            widths=None if widths is None else list(widths),
            kl={group: bootstrap.mean(kl, mask, least=0.0) for group, mask in groups},
            agreement={group: bootstrap.share(agrees, mask) for group, mask in groups},
            perplexity={group: perplexity_estimate(bootstrap.mean(loss, mask, least=0.0)) for group, mask in groups},
        )

    def lost_tokens(self, widths: Widths) -> list[LostToken]:
        """The decisions whose token this plan changes, the highest KL first."""
        row = self._rows[widths]
        changed = np.flatnonzero(self._trials.tokens[row] != self._plain_tokens)
        costliest_first = changed[np.argsort(-self._trials.kl[row, changed])]
        return [self._lost_token(row, decision) for decision in costliest_first[:MOST_LOST_TOKENS]]

    def _lost_token(self, row: int, decision: int) -> LostToken:
        batch_number = int(np.searchsorted(self._batch_starts, decision, side="right")) - 1
        batch = self._batches[batch_number]
        place = decision - self._batch_starts[batch_number]
        contexts = batch.contexts
        context_ids = contexts.tokens[contexts.rows[place], : contexts.columns[place] + 1]

        tokenizer = self._model.tokenizer
        return LostToken(
            document=int(batch.columns["document"][place]),
            position=int(batch.columns["position"][place]),
            context=tokenizer.decode(context_ids[-CONTEXT_SHOWN:]),
            token=tokenizer.label(int(self._plain_tokens[decision])),
            rounded_token=tokenizer.label(int(self._trials.tokens[row, decision])),
            route=self._route_of(decision),
            kl=float(self._trials.kl[row, decision]),
        )

    def _route_of(self, decision: int) -> str | None:
        for route, mask in self._routes.items():
            if mask[decision]:
                return route
        return None
