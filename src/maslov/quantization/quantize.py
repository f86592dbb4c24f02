"""`quantize`: measure each block's sensitivity, and spend a budget of bits where it matters."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from maslov.core import defaults
from maslov.core.errors import InputError, argument
from maslov.core.idle_arguments import warns_of_idle
from maslov.core.input_files import PathLike
from maslov.core.json_files import plain_number
from maslov.interventions.rounding import require_width
from maslov.interventions.trials import route_masks, trial_positions
from maslov.model.model import Model, require_kernel
from maslov.quantization.allocation import Widths, cheapest, mean_bits
from maslov.quantization.plan import BlockPlan, PrecisionPlan, block_sizes, check_destination, checkpoint_names
from maslov.quantization.sensitivity import Sensitivity
from maslov.retrieval.routes import DEFAULT_CAPS, ROUTES, Caps
from maslov.retrieval.starter import StoreLike, resolve_store
from maslov.surveys.samples import sampled_chunks
from maslov.text.files import Files, as_text_files

ROUTE_WEIGHTS = {"retrieved": 1.0, "selected": 2.0, "composed": 4.0}  # the paper's advice: protect what is computed


@warns_of_idle("quantize")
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
    encoding: str | None = None,
    caps: Caps = DEFAULT_CAPS,
    progress: bool = True,
) -> PrecisionPlan:
    """Choose how many bits each attention block and MLP gets, within a budget.

    Each block is rounded alone, to measure the KL divergence that it causes. The plan has the widths for which
    those divergences sum to least.

    Args:
        model: From `maslov.load`. It is not changed.
        files: The text to measure on: a file, a folder, or a list of them.
        bits: The most that the mean width may be, from 2 to 8. It need not be whole.
        out: A file to save the plan in. An older plan is replaced.
        store: The store that gives each decision its route, or its path. By default, the starter store. With
            "none", all decisions count alike.
        route_weights: How much a decision's KL counts on each route. By default 1 if it is retrieved, 2 if
            selected and 4 if composed. A route that is left out keeps its default.
        sample: About how many decisions to measure, spread over the files.
        chunk: How many tokens each sampled stretch of text has.
        seed: Chooses the sample.
        field: Where a row has its text. See `TextFiles`.
        encoding: The encoding of the files, if it is not UTF-8.
        caps: How many candidates each of the store's rules may propose.
        progress: Whether to show progress bars.

    Returns:
        The plan, with the measurements behind it. `evaluate_plan` finds what it costs on other text.

    Example:
        >>> plan = maslov.quantize(model, "train.txt", 4.5, out="plan.json")
    """
    require_kernel(model, "quantize")
    bits = plain_number(bits)
    require_width(argument("bits"), bits, whole=False)
    route_weights = _with_defaults(route_weights)
    if out is not None:
        check_destination(Path(out))
    text_files = as_text_files(files, field, encoding)
    batches = sampled_chunks(model, text_files, sample, chunk, seed, trial_positions(model), progress)
    opened_store = resolve_store(model, store, progress)

    sensitivity = Sensitivity(model, batches, first_width=math.floor(bits), progress=progress)
    routes = route_masks(opened_store, batches, sensitivity.plain_tokens, caps)
    sizes = block_sizes(model)
    widths = _choose_widths(sensitivity, sizes, _decision_weights(routes, route_weights), bits)

    groups = routes | {"all": np.ones(len(sensitivity.plain_tokens), bool)}
    weights: dict[str, int] = {}
    blocks = []
    for block, size, width in zip(model.sources.sublayers, sizes, widths):
        weights |= dict.fromkeys(checkpoint_names(model, block), width)
        blocks.append(BlockPlan(name=block.name, parameters=size, bits=width, kl=sensitivity.mean_kl(block, groups)))

    plan = PrecisionPlan(
        weights=weights,
        model=model.name,
        fingerprint=model.fingerprint,
        target_bits=bits,
        mean_bits=mean_bits(sizes, widths),
        store=opened_store.info().to_json() if opened_store else None,
        decisions={name: int(mask.sum()) for name, mask in groups.items()},
        route_weights=route_weights if opened_store else {},
        blocks=blocks,
    )
    if out is not None:
        plan.save(out)
    return plan


def _with_defaults(route_weights: Mapping[str, float] | None) -> dict[str, float]:
    weights = ROUTE_WEIGHTS | dict(route_weights or {})
    all_are_routes = all(route in ROUTES for route in weights)
    all_are_positive = all(0 < weight < math.inf for weight in weights.values())
    if not (all_are_routes and all_are_positive):
        raise InputError(
            f"{argument('route_weights')} takes positive numbers; write it as retrieved=1,selected=2,composed=4"
        )
    return weights


def _decision_weights(routes: Mapping[str, np.ndarray], route_weights: Mapping[str, float]) -> np.ndarray | None:
    """How much each decision counts, [decisions]. Without routes all count alike, and this is None."""
    if not routes:
        return None
    return np.sum([route_weights[route] * mask for route, mask in routes.items()], axis=0)


def _choose_widths(
    sensitivity: Sensitivity, sizes: list[int], decision_weights: np.ndarray | None, bits: float
) -> Widths:
    """Allocate, measure whatever risky widths were chosen, and repeat until there are none."""
    while True:
        widths = cheapest(sizes, sensitivity.costs(decision_weights), bits)
        # `evaluate_plan` rebuilds the plan that ignores routes from these measurements, so it is checked too.
        blind_widths = cheapest(sizes, sensitivity.costs(None), bits)
        risks = sensitivity.unmeasured_risks([widths, blind_widths])
        if not risks:
            return widths
        sensitivity.measure(risks, "Checking")
