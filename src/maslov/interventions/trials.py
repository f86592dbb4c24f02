"""Edited models against the model itself, at every decision of some batches: the token, the KL and the loss."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from maslov.core.backend import Array, is_accelerator, row_slices
from maslov.core.progress import progress_bar
from maslov.interventions.edit import Edit
from maslov.interventions.runner import PLAIN, Runner
from maslov.model.attention import Memory
from maslov.model.model import Model
from maslov.model.recorder import FLOAT_BYTES
from maslov.model.unembedding import require_finite
from maslov.retrieval.routes import ROUTES, Caps, Proposals
from maslov.retrieval.store import Store
from maslov.text.batch import Batch

ROWS_AT_ONCE = 128
HELD_BYTES = 400 << 20  # of edits' final residuals, which wait so as to share the plain model's logits


@dataclass(frozen=True, eq=False)
class Trials:
    """Row 0 of each array is the plain model. Then comes one row for each edit."""

    tokens: np.ndarray  # [1 + edits, decisions], greedy
    kl: np.ndarray  # the same shape: KL(plain || edited), in nats
    loss: np.ndarray  # the same shape: -log p of the text's next token; NaN where there is none


def trial_positions(model: Model) -> int:
    """How many tokens a batch should hold. It is large, since weights are rounded anew for each batch."""
    return 8192 if is_accelerator(model.device) else 2048


def run_trials(
    model: Model,
    batches: Sequence[Batch],
    edits: Sequence[Edit],
    label: str,
    progress: bool,
    watch: Callable[[Batch], Memory] | None = None,
) -> Trials:
    """`label` is the progress bar's. `watch` gives, for each batch, a memory that sees its plain pass attend."""
    decision_count = sum(len(batch.contexts) for batch in batches)
    total = decision_count * sum(_blocks_rerun(model, edit) for edit in edits)
    by_batch = []
    with model.backend.computing(), progress_bar(label, total, "block passes", progress) as bar:
        for batch in batches:
            edits_at_once = HELD_BYTES // (FLOAT_BYTES * model.spec.width * len(batch.contexts))
            groups = []
            for part in row_slices(max(1, len(edits)), edits_at_once):
                is_first = part.start == 0
                watcher = watch(batch) if watch is not None and is_first else None
                measures = _measure_group(model, batch, [PLAIN, *edits[part]], watcher, bar.update)
                groups.append(measures if is_first else measures[:, 1:])  # the plain model's row is kept once
            by_batch.append(np.concatenate(groups, axis=1))
    tokens, kl, loss = np.concatenate(by_batch, axis=2)
    require_finite(kl)
    return Trials(tokens.astype(np.int64), kl.clip(min=0), loss)


def route_masks(store: Store | None, batches: Sequence[Batch], tokens: np.ndarray, caps: Caps) -> dict[str, np.ndarray]:
    """For each route, which decisions take it: [decisions]. `tokens` are the plain model's. Empty without a store."""
    if store is None:
        return {}
    batch_ends = np.cumsum([len(batch.contexts) for batch in batches])
    by_batch = []
    for batch, batch_tokens in zip(batches, np.split(tokens, batch_ends)):
        by_batch.append(Proposals(store, batch.contexts, caps).route(batch_tokens)["route"])
    routes = np.concatenate(by_batch)
    return {route: routes == route for route in ROUTES}


def _blocks_rerun(model: Model, edit: Edit) -> int:
    return 0 if edit is PLAIN else len(model.sources.blocks) - edit.first_step


def _measure_group(
    model: Model, batch: Batch, edits: Sequence[Edit], watcher: Memory | None, advance: Callable[[int], object]
) -> np.ndarray:
    """The tokens, the KL and the loss: [3, edits, decisions]. The first edit is PLAIN."""
    finals = {}
    for number, final in Runner(model, batch.contexts, threads=True).under_each(edits, watcher):
        finals[number] = final
        advance(len(final) * _blocks_rerun(model, edits[number]))

    next_ids = batch.columns["next_id"]

    def compare(rows: slice) -> np.ndarray:
        in_order = [finals[number][rows] for number in range(len(edits))]
        return _compare_with_first(model, in_order, np.ma.getdata(next_ids)[rows])

    parts = model.backend.map(compare, row_slices(len(batch.contexts), ROWS_AT_ONCE))
    measures = np.concatenate(list(parts), axis=2)
    _, _, loss = measures
    loss[:, np.ma.getmaskarray(next_ids)] = np.nan
    return measures


def _compare_with_first(model: Model, finals: list[Array], next_ids: np.ndarray) -> np.ndarray:
    """[3, models, decisions], from each model's final residuals, [decisions, width]."""
    backend = model.backend
    xp = backend.xp
    rows = backend.arange(0, len(next_ids))
    targets = backend.put(next_ids)

    measures = np.empty((3, len(finals), len(next_ids)))
    for number, final in enumerate(finals):
        logits = model.kernel.unembed(final)  # [decisions, vocabulary]
        tokens = logits.argmax(1)
        logits = model.kernel.capped(logits)
        logits -= logits[rows, tokens][:, None]  # so that no exponential overflows
        log_partition = xp.log(xp.exp(logits).sum(1))
        loss = log_partition - logits[rows, targets]
        if number == 0:
            plain_logits = backend.copy(logits)
            plain_log_partition = log_partition
            plain_probs = xp.exp(logits - log_partition[:, None])

        # KL = log Z - log Z_plain - the plain model's mean of (logit - plain logit).
        logits -= plain_logits
        kl = log_partition - plain_log_partition - backend.dots(plain_probs, logits)
        measures[:, number] = [backend.get(tokens), backend.get(kl), backend.get(loss)]
    return measures
