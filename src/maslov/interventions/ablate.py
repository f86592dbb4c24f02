"""`ablate`: interventions on a prompt's last decision, each beside its static prediction."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from maslov.core.backend import Array, row_slices
from maslov.core.errors import InputError, require_choice
from maslov.core.progress import progress_bar
from maslov.core.result_page import ResultWithPage
from maslov.interventions import fills, scope_all, scope_position
from maslov.interventions.experiments import SCOPES, Experiments, Source, every, parse_source, source_name
from maslov.interventions.flips import gathered
from maslov.model.kernel import Kernel, require_finite
from maslov.model.model import Model
from maslov.model.taps import Tap
from maslov.readout.attribution import after_norm
from maslov.readout.recording import Recording, positions_at_once, record
from maslov.text.contexts import Contexts
from maslov.text.files import Files, list_files
from maslov.text.prompts import PromptLike, read_prompt, read_target

ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class Outcome:
    """What the model does under one intervention. The static fields change only the final sum."""

    source: str  # names joined by + where several are ablated together
    token_id: int
    token: str
    flip: bool
    margin: float  # of the new token over the new runner-up
    lead: float  # of the original token over the best other: negative after a flip
    margin_change: float  # `lead` less the original margin
    gap: float  # of `watched` over `against`: by default, the original token over the original runner-up
    static_token_id: int | None = None  # None for a tap
    static_token: str | None = None
    static_flip: bool | None = None
    static_lead: float | None = None
    static_gap: float | None = None


@dataclass(frozen=True, repr=False)
class Ablation(ResultWithPage):
    model: str
    ids: list[int]
    scope: str
    mode: str  # zero, mean, patch or tap
    token_id: int  # from here on, the unedited decision
    token: str
    runner_up_id: int
    runner_up: str
    margin: float
    against_id: int
    against: str
    against_split: bool  # whether the text given was several tokens, of which this is the first
    gap: float
    results: list[Outcome]
    together: Outcome | None  # where several sources were named: all of them at once
    watched_id: int
    watched: str
    prompt: str
    patch: str | None

    def __repr__(self) -> str:
        flips = sum(result.flip for result in self.results)
        return f"<Ablation of {self.token!r} by {self.model}: {flips} of {len(self.results)} flip it>"

    def to_frame(self) -> Any:
        import pandas as pd

        return pd.DataFrame(map(asdict, self.results))

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def ablate(
    model: Model,
    prompt: PromptLike,
    sources: str | Iterable[str] | None = None,
    *,
    each: str | None = None,
    tap: Tap | None = None,
    scope: str = "all",
    mode: str = "zero",
    reference: Files | None = None,
    patch: PromptLike | None = None,
    token: str | int | None = None,
    against: str | int | None = None,
    chat: bool = False,
    field: str = "text",
    progress: bool = True,
) -> Ablation:
    """Rerun the model without each of `sources`, without `each` "head" or "block", or under your own `tap`.

    "L3.H2+L4.mlp" is one intervention on both. In their place goes zero; with `mode="mean"`, their mean over
    the context or over the `reference` files; or with `patch`, their activations on that other prompt.
    `gap` is the lead of `token` over `against`, which by default are the model's token and its best rival.
    """
    kernel, tokenizer = model.kernel, model.tokenizer
    require_choice("scope", scope, SCOPES)
    mode = _mode(mode, reference, patch, tap)
    sets = _source_sets(model, sources, each, tap)
    jointly = each is None and len(sets) > 1
    sets += [list(dict.fromkeys(source for one in sets for source in one))] if jointly else []
    ids = read_prompt(tokenizer, prompt, model.spec.context, chat).ids
    named, target = (None if text is None else read_target(tokenizer, text) for text in (token, against))
    other = None if patch is None else read_prompt(tokenizer, patch, model.spec.context, chat).ids
    if other is not None and scope == "all" and len(other) != len(ids):
        raise InputError(
            f"the prompt has {len(ids)} tokens and the one to patch from has {len(other)}; "
            "make them equally long, or use --scope position"
        )
    texts = [ids] if reference is None else fills.reference_chunks(model, list_files(reference), field, progress)

    with model.backend.computing():
        contexts = Contexts.of([ids], [len(ids) - 1])
        (recording,) = record(kernel, contexts, keep_keys=scope == "position")
        if tap is not None:
            finals = [_tapped(kernel, ids, tap, recording)]
        else:
            experiments, blocks = Experiments.on_one_decision(sets), {block for one in sets for block, _ in one}
            if mode == "mean":
                experiments = replace(experiments, fills=fills.means(kernel, texts, blocks))
            elif other is not None:
                kept = slice(None if scope == "all" else -1, None)
                patched = fills.activations(kernel, other, blocks, lambda value: model.backend.copy(value[kept]))
                experiments = replace(experiments, fills=patched)
            finals = [
                _rerun(kernel, contexts, recording, experiments, progress),
                _static(kernel, recording, experiments),
            ]
        base, *rows = _standings(kernel, model.backend.xp.concatenate([recording.final, *finals]), named, target)

    names = ["+".join(source_name(model.spec, source) for source in one) for one in sets] or ["tap"]
    results = [_outcome(model, name, base, *rows[i :: len(names)]) for i, name in enumerate(names)]
    (watched_id, against_id), label = _pair(base.token, base.runner_up, named, target), tokenizer.label
    return Ablation(
        model=model.name,
        ids=ids.tolist(),
        scope=scope,
        mode=mode,
        token_id=base.token,
        token=label(base.token),
        runner_up_id=base.runner_up,
        runner_up=label(base.runner_up),
        margin=base.margin,
        against_id=against_id,
        against=label(against_id),
        against_split=len(target or ()) > 1,
        gap=base.gap,
        results=results[:-1] if jointly else results,
        together=results[-1] if jointly else None,
        watched_id=watched_id,
        watched=label(watched_id),
        prompt=tokenizer.decode(ids),
        patch=None if other is None else tokenizer.decode(other),
    )


def _mode(mode: str, reference: Files | None, patch: PromptLike | None, tap: Tap | None) -> str:
    require_choice("mode", mode, ("zero", "mean"))
    if reference is not None and mode != "mean":
        raise InputError("--reference is the text to take means over; give --mode mean too")
    if patch is not None and mode == "mean":
        raise InputError("--patch and --mode mean are two things to put in a source's place; give one or the other")
    if tap is not None and (patch is not None or mode == "mean"):
        raise InputError("a tap makes its own edits; leave out patch and mode")
    return "tap" if tap is not None else mode if patch is None else "patch"


def _source_sets(
    model: Model, sources: str | Iterable[str] | None, each: str | None, tap: Tap | None
) -> list[list[Source]]:
    names = [sources] if isinstance(sources, str) else list(sources or ())
    if bool(names) + (each is not None) + (tap is not None) != 1:
        raise InputError("say what to ablate in one way: --source NAME, or --each head or block")
    if each is not None:
        require_choice("--each", each, ("head", "block"))
        return [[source] for source in every(model.spec, each)]
    return [[parse_source(model.spec, part) for part in name.split("+")] for name in names]


def _rerun(kernel: Kernel, contexts: Contexts, recording: Recording, experiments: Experiments, progress: bool) -> Array:
    """The final, normed residuals: [experiments, width]."""
    positions = positions_at_once(kernel.spec, kernel.backend.device)

    def counted() -> Iterator[tuple[np.ndarray, Array]]:
        if recording.cache is None:
            batches = scope_all.run(kernel, contexts, experiments, positions, kernel.backend.map)
        else:
            batches = scope_position.run(kernel, contexts, recording, experiments, positions)
        remaining = 2 * kernel.spec.layers + 1 - experiments.first_blocks()  # an early edit costs more
        with progress_bar("Ablating", int(remaining.sum()), "sublayers", progress) as bar:
            for rows, residuals in batches:
                yield rows, residuals
                bar.update(int(remaining[rows].sum()))

    return kernel.normalise(kernel.weights.norm, gathered(kernel, counted(), len(experiments)))[0]


def _static(kernel: Kernel, recording: Recording, experiments: Experiments) -> Array:
    """The same where nothing downstream reacts, not even a norm's scale."""
    change = kernel.backend.put(np.zeros((len(experiments), kernel.spec.width), np.float32))
    for block in np.unique(experiments.sources[..., 0]).tolist():
        rows = experiments.touching(block)
        edited = scope_position.rewritten(kernel, recording, experiments[rows], block, static=True)
        change[kernel.backend.put(rows)] += edited - recording.writes[block]
    return recording.final + after_norm(kernel, recording, change[None])[0]


def _tapped(kernel: Kernel, ids: np.ndarray, tap: Tap, recording: Recording) -> Array:
    start = 0 if recording.cache is None else len(ids) - 1
    state = kernel.advance(kernel.embed(ids[None, start:], tap, recording.cache, start), tap=tap)
    return kernel.normalise(kernel.weights.norm, state.residual[:, -1])[0]


@dataclass(frozen=True)
class _Standing:
    token: int
    runner_up: int
    margin: float
    lead: float
    gap: float


def _pair(token: int, runner_up: int, named: list[int] | None, target: list[int] | None) -> tuple[int, int]:
    """The two tokens of `gap`."""
    watched = named[0] if named else token
    return watched, target[0] if target else runner_up if watched == token else token


def _standings(kernel: Kernel, finals: Array, named: list[int] | None, target: list[int] | None) -> Iterator[_Standing]:
    """For each of [rows, width]. Row 0 is the unedited decision."""
    backend, watched = kernel.backend, None
    for part in row_slices(len(finals), ROWS_AT_ONCE):
        logits = kernel.unembed(finals[part])
        rows, tokens = backend.put(np.arange(len(logits))), logits.argmax(1)
        best = logits[rows, tokens]
        logits[rows, tokens] = -np.inf
        runners_up = logits.argmax(1)
        second, logits[rows, tokens] = logits[rows, runners_up], best
        watched = watched or [int(tokens[0]), *_pair(int(tokens[0]), int(runners_up[0]), named, target)]
        values = backend.get(backend.xp.stack([best, second, *(logits[:, one] for one in watched)], 1))
        require_finite(values)
        ranked = zip(backend.get(tokens).tolist(), backend.get(runners_up).tolist(), values.tolist())
        for token, runner_up, (first, following, original, own, against) in ranked:
            lead = original - (following if token == watched[0] else first)
            yield _Standing(token, runner_up, first - following, lead, own - against)


def _outcome(model: Model, name: str, base: _Standing, real: _Standing, static: _Standing | None = None) -> Outcome:
    label, flip = model.tokenizer.label, real.token != base.token
    outcome = Outcome(
        name, real.token, label(real.token), flip, real.margin, real.lead, real.lead - base.margin, real.gap
    )
    if static is None:
        return outcome
    return replace(
        outcome,
        static_token_id=static.token,
        static_token=label(static.token),
        static_flip=static.token != base.token,
        static_lead=static.lead,
        static_gap=static.gap,
    )
