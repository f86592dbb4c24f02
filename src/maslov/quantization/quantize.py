"""`quantize`: measure each block's sensitivity, and spend a budget of bits where it matters."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from maslov.core import defaults
from maslov.core.errors import InputError
from maslov.core.input_files import PathLike
from maslov.interventions.rounding import require_width, round_weights
from maslov.interventions.trials import route_masks, run_trials, trial_positions
from maslov.model.model import Model
from maslov.quantization.allocation import cheapest, mean_bits
from maslov.quantization.plan import (
    BlockPlan,
    PrecisionPlan,
    block_sizes,
    check_destination,
    checkpoint_names,
    predicted_costs,
)
from maslov.retrieval.routes import DEFAULT_CAPS, ROUTES, Caps
from maslov.retrieval.starter import StoreLike, resolve_store
from maslov.surveys.samples import sampled_chunks
from maslov.text.files import Files

ROUTE_WEIGHTS = {"retrieved": 1.0, "selected": 2.0, "composed": 4.0}  # the paper's advice: protect what is computed


def quantize(
    model: Model,
    files: Files,
    bits: float,
    *,
    out: PathLike | None = None,
    store: StoreLike = None,
    route_weights: Mapping[str, float] | None = None,
    sample: int = defaults.PLANNING_SAMPLE,
    chunk: int | None = None,
    seed: int = 0,
    field: str = "text",
    caps: Caps = DEFAULT_CAPS,
    progress: bool = True,
) -> PrecisionPlan:
    """The widths, with a mean of at most `bits`, whose blocks' KL on `sample` decisions of `files` sums to least.

    A decision's KL counts as much as `route_weights` gives its route. With `store="none"`, all count alike.
    """
    require_width("--bits", bits, whole=False)
    importance = _checked(route_weights)
    if out is not None:
        check_destination(Path(out))
    batches = sampled_chunks(model, files, field, sample, chunk, seed, trial_positions(model), progress)
    rules, sizes = resolve_store(model, store, progress), block_sizes(model)

    first = math.floor(bits)
    tried: list[dict[int, np.ndarray]] = [{} for _ in sizes]  # for each block and width, each decision's KL
    wanted, label = [(step, first) for step in range(len(sizes))], "Rounding each block"
    while wanted:
        alone = [round_weights(model, {model.sources.sublayers[step]: width}) for step, width in wanted]
        trials = run_trials(model, batches, alone, label, progress)
        for (step, width), kl in zip(wanted, trials.kl[1:]):
            tried[step][width] = kl
        routes = route_masks(rules, batches, trials.tokens[0], caps)
        counting = sum(importance[route] * where for route, where in routes.items()) if routes else None
        widths, blind = (_allocate(sizes, tried, weights, bits) for weights in (counting, None))
        # Below the width tried an error may stop being small, so no plan goes there on a prediction alone.
        risky = {(step, width) for plan in (widths, blind) for step, width in enumerate(plan) if width < first}
        wanted, label = sorted((step, width) for step, width in risky if width not in tried[step]), "Checking"

    groups = routes | {"all": np.ones(trials.kl.shape[1], bool)}
    names = checkpoint_names(model)
    plan = PrecisionPlan(
        weights={name: width for block, width in zip(names, widths) for name in names[block]},
        model=model.name,
        fingerprint=model.fingerprint,
        target_bits=bits,
        mean_bits=mean_bits(sizes, widths),
        store=rules.info().to_json() if rules else None,
        decisions={name: int(where.sum()) for name, where in groups.items()},
        route_weights=importance if rules else {},
        blocks=[
            BlockPlan(name, size, width, {at: _means(kl, groups) for at, kl in sorted(known.items())})
            for name, size, width, known in zip(names, sizes, widths, tried)
        ],
    )
    if out is not None:
        plan.save(out)
    return plan


def _checked(route_weights: Mapping[str, float] | None) -> dict[str, float]:
    weights = ROUTE_WEIGHTS | dict(route_weights or {})
    if len(weights) > len(ROUTES) or not all(0 < weight < math.inf for weight in weights.values()):
        raise InputError("--route-weights takes positive numbers; write it as retrieved=1,selected=2,composed=4")
    return weights


def _allocate(
    sizes: list[int], tried: list[dict[int, np.ndarray]], weights: np.ndarray | int | None, bits: float
) -> tuple[int, ...]:
    means = [{width: float(np.average(kl, weights=weights)) for width, kl in known.items()} for known in tried]
    return cheapest(sizes, predicted_costs(means), bits)


def _means(kl: np.ndarray, groups: dict[str, np.ndarray]) -> dict[str, float | None]:
    return {name: float(kl[where].mean()) if where.any() else None for name, where in groups.items()}
