"""`attention`: how far each head is from the tropical regime, and what the model does when it is taken there."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from maslov.algebra.dequantization import require_beta
from maslov.core import defaults
from maslov.core.errors import InputError, require_at_least, require_within
from maslov.core.intervals import Bootstrap, Estimate
from maslov.core.result_page import ResultWithPage
from maslov.interventions.trials import route_masks, run_trials, trial_positions
from maslov.model.model import Model
from maslov.retrieval.routes import DEFAULT_CAPS, Caps
from maslov.retrieval.starter import StoreLike, resolve_store
from maslov.retrieval.store import StoreInfo
from maslov.surveys.samples import held_out, prompt_batch, sampled_chunks
from maslov.text.batch import Batch
from maslov.text.files import Files
from maslov.text.prompts import PromptLike, read_prompt
from maslov.theory.tropical import hard_heads as hardening
from maslov.theory.tropical.heads import HeadRow, HeadWatcher, head_rows
from maslov.theory.tropical.sharpened_attention import sharpen

MOST_BETAS = 64


@dataclass(frozen=True)
class Sharpened:
    """The model at one beta, against itself at 1."""

    beta: float
    layer: int | None  # None where all layers are sharpened
    token_ids: list[int] | None  # one a decision, in reading order; only for all layers
    agreement: float
    kl: float  # KL(real || sharpened), in nats
    by_route: dict[str, hardening.Fidelity]  # the same with intervals, for each route and `all`


@dataclass(frozen=True, repr=False)
class AttentionStudy(ResultWithPage):
    model: str
    store: StoreInfo | None
    ids: list[int] | None  # of a prompt
    n: int
    token_ids: list[int]  # the real model's
    heads: list[HeadRow]
    sweep: list[Sharpened]
    layers: list[Sharpened]  # one layer at a time
    hard_set: hardening.HardSet | None
    notes: list[str]

    def __repr__(self) -> str:
        return f"<AttentionStudy of {len(self.heads)} heads of {self.model}, over {self.n:,} decisions>"

    def to_frame(self) -> Any:
        """A row for each head."""
        import pandas as pd

        return pd.json_normalize([asdict(head) for head in self.heads], sep="_").set_index("name")

    def to_json(self) -> dict[str, Any]:
        document = asdict(self)
        for entry in document["sweep"] + document["layers"]:
            entry["beta"] = "inf" if entry["beta"] == math.inf else entry["beta"]
        return document


def attention(
    model: Model,
    prompt: PromptLike | None = None,
    *,
    corpus: Files | None = None,
    betas: Sequence[float] = defaults.BETAS,
    layers: bool = True,
    hard_set: bool = True,
    agreement: float = defaults.KEPT_AGREEMENT,
    random_sets: int = defaults.RANDOM_SETS,
    store: StoreLike = None,
    caps: Caps = DEFAULT_CAPS,
    sample: int = defaults.ATTENTION_SAMPLE,
    chunk: int | None = None,
    seed: int = 0,
    field: str = "text",
    chat: bool = False,
    progress: bool = True,
) -> AttentionStudy:
    """Measure each head on a prompt or on a sample of `corpus`, and rerun with scores multiplied by each beta.

    `layers` does that for one layer at a time too. With a corpus, `hard_set` looks for heads that can all go
    hard while the model keeps `agreement` of its tokens.
    """
    spec, betas = model.spec, checked_betas(betas)
    require_within("agreement", agreement, 0, 1)
    require_within("random_sets", random_sets, 0, 1000)
    require_at_least("seed", seed, 0)
    if prompt is not None and corpus is None:
        given = read_prompt(model.tokenizer, prompt, spec.context, chat)
        ids, batches = given.ids.tolist(), [prompt_batch(given)]
    elif prompt is None and corpus is not None and not chat:
        ids, batches = None, sampled_chunks(model, corpus, field, sample, chunk, seed, trial_positions(model), progress)
    else:
        raise InputError("give either a prompt, or --corpus without --chat")
    if all(len(batch.contexts) == len(batch.contexts.tokens) for batch in batches):
        raise InputError("one token has nothing else to attend to; give two or more")
    rules, passages = resolve_store(model, store, progress), np.concatenate([b.columns["passage"] for b in batches])
    scoring = held_out(passages, 2)
    hardens = hard_set and min(scoring.sum(), (~scoring).sum()) >= hardening.LEAST_DECISIONS

    each_layer = [(beta, layer) for beta in betas for layer in range(spec.layers) if layers and beta != 1]
    each_hard = [(math.inf, layer) for layer in range(spec.layers) if hardens]
    wanted = list(dict.fromkeys([*((beta, None) for beta in betas if beta != 1), *each_layer, *each_hard]))
    trials = [
        sharpen(model.backend, beta, [h for h in model.sources.heads if at in (None, h.layer)]) for beta, at in wanted
    ]
    watchers = {batch: HeadWatcher(model, batch) for batch in batches}
    found = run_trials(model, batches, trials, "Sharpening", progress, watchers.__getitem__)
    rows = {key: row for row, key in enumerate(wanted, 1)}  # at beta 1 it is row 0, the plain pass
    groups = route_masks(rules, batches, found.tokens[0], caps) | {"all": np.ones(len(passages), bool)}
    bootstrap, in_order = Bootstrap(passages), np.argsort(np.concatenate([batch.decisions for batch in batches]))

    def sharpened(beta: float, layer: int | None) -> Sharpened:
        row = rows.get((beta, layer), 0)
        same, kl = found.tokens[row] == found.tokens[0], found.kl[row]
        by_route = {name: _kept(bootstrap, same, kl, where) for name, where in groups.items()}
        tokens = found.tokens[row, in_order].tolist() if layer is None else None
        return Sharpened(beta, layer, tokens, float(same.mean()), float(kl.mean()), by_route)

    chosen, notes = None, []
    if hardens:
        parts = np.split(scoring, np.cumsum([len(batch.contexts) for batch in batches]))
        changes = [w.write_changes[~part[w.first_decisions]].sum(0) for w, part in zip(watchers.values(), parts)]
        layer_kl = found.kl[[rows[key] for key in each_hard]][:, ~scoring].mean(1)
        order, halves = hardening.head_order(layer_kl, np.sum(changes, 0)), _halves(batches, parts)
        chosen = hardening.hard_set(model, *halves, order, agreement, random_sets, seed, progress)
    elif hard_set:
        notes.append(
            f"A set of hard heads needs {hardening.LEAST_DECISIONS} decisions to choose it, and as many in other "
            f"passages to score it; give {'--corpus' if ids else 'more text or a larger --sample'}."
        )
    return AttentionStudy(
        model=model.name,
        store=rules.info() if rules else None,
        ids=ids,
        n=len(passages),
        token_ids=found.tokens[0, in_order].tolist(),
        heads=head_rows(list(watchers.values())),
        sweep=[sharpened(beta, None) for beta in betas],
        layers=[sharpened(*key) for key in dict.fromkeys(each_layer)],
        hard_set=chosen,
        notes=notes,
    )


def checked_betas(betas: Sequence[Any]) -> list[float]:
    try:
        numbers = [float(beta) for beta in betas]
    except ValueError as error:
        raise InputError(f"a beta is no number ({error!s:.80}); write them as 1,2,4,inf") from error
    if not 1 <= len(numbers) <= MOST_BETAS:
        raise InputError(f"the number of betas cannot be {len(numbers)}; give 1 to {MOST_BETAS}")
    for beta in numbers:
        require_beta(beta)
    return numbers


def _kept(bootstrap: Bootstrap, same: np.ndarray, kl: np.ndarray, where: np.ndarray) -> hardening.Fidelity:
    share = bootstrap.share(same, where)
    if bootstrap.groups == 1:  # a prompt is no sample of anything
        share = Estimate(share.value, None, None, share.n)
    return hardening.Fidelity(share, bootstrap.mean(kl, where, least=0.0))


def _halves(batches: list[Batch], scoring: list[np.ndarray]) -> tuple[list[Batch], list[Batch]]:
    return (
        [batch.select(~part) for batch, part in zip(batches, scoring) if not part.all()],
        [batch.select(part) for batch, part in zip(batches, scoring) if part.any()],
    )
