"""How many decisions make a shard: about as many as take a few seconds, so that little is lost when a run stops."""

from maslov.core.backend import is_accelerator
from maslov.model.model import Model
from maslov.model.recorder import MOST_POSITIONS
from maslov.readout.columns import DEPTHS
from maslov.surveys.options import SurveyOptions

SHARD_PRODUCTS = 200e9  # multiplications; a few seconds on two cores
ACCELERATOR_SPEEDUP = 16

# In decisions:
LARGEST_SHARD = 4096
SMALLEST_SHARD = 16
SMALLEST_SHARD_WITH_RERUNS = 4
CERTIFIED_SHARD = 8

PASSES_FOR_NEED = 12  # most decisions are settled by the shortest contexts

BLOCKS_IN_LAYER = 2
# One suspect in 20 is tried: a tenth of the decisions are rescued, and about half of the layers lie after the ablation.
SUSPECTS_PER_RERUN = 20


def default_shard_size(model: Model, options: SurveyOptions, device: str) -> int:
    if options.certify:  # the solver takes most of the time, on any device
        return CERTIFIED_SHARD

    tokens_per_decision = _tokens_per_decision(model, options)
    products_per_decision = model.spec.products * tokens_per_decision
    affordable = int(min(LARGEST_SHARD, SHARD_PRODUCTS / products_per_decision))
    has_reruns = options.ablate or options.quant
    smallest = SMALLEST_SHARD_WITH_RERUNS if has_reruns else SMALLEST_SHARD
    size = max(smallest, affordable)
    if is_accelerator(device):
        # No batch reaches into the next shard, so a shard must hold the largest.
        size = max(ACCELERATOR_SPEEDUP * size, int(MOST_POSITIONS / tokens_per_decision))
    return size


def _tokens_per_decision(model: Model, options: SurveyOptions) -> float:
    """Roughly what one decision costs, counted in tokens that pass through the whole model."""
    first_pass = options.window or 1  # a chunk's decisions share one pass
    rerun_length = options.length / 2 if options.scope == "all" else 1
    tokens = first_pass + _reruns_per_decision(model, options) * rerun_length
    if options.need:
        tokens += PASSES_FOR_NEED
    if options.quant:  # a rerun for each block, which on average starts halfway through the model
        tokens += first_pass * model.spec.layers
    return tokens


def _reruns_per_decision(model: Model, options: SurveyOptions) -> float:
    suspects_in_layer = 0
    if options.repair:
        suspects_in_layer += BLOCKS_IN_LAYER
    if options.head_sweep:
        suspects_in_layer += model.spec.heads

    reruns = suspects_in_layer * model.spec.layers / SUSPECTS_PER_RERUN
    if options.ablate:
        reruns += len(DEPTHS)
    return reruns
