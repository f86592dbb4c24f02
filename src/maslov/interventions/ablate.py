"""`ablate`: interventions on a prompt's last decision, each beside its static prediction."""

from collections.abc import Iterable

import numpy as np

from maslov.core.backend import Array
from maslov.core.errors import InputError, argument, either_name, require_choice
from maslov.core.progress import progress_bar
from maslov.interventions.ablations import Ablations, Fills
from maslov.interventions.edit import SCOPES, Edit, Experiments, OneExperiment
from maslov.interventions.fills import chunks_of_files, mean_activations, patched_activations
from maslov.interventions.outcomes import Ablation, Outcome, Standing, outcome_of, standings
from maslov.interventions.runner import DecidingPositions
from maslov.interventions.runners import AnyRunner, runner_for
from maslov.model.model import Model, require_loaded, require_tap_fits
from maslov.model.recorder import positions_at_once, record
from maslov.model.recording import MixtureRecord, Recording
from maslov.model.source import Source
from maslov.model.taps import Tap
from maslov.text.contexts import Contexts
from maslov.text.files import Files, as_text_files
from maslov.text.prompts import PromptLike, read_prompt, read_target

SourceNames = str | Source | Iterable[str | Source]


def ablate(
    model: Model,
    prompt: PromptLike,
    sources: SourceNames | None = None,
    *,
    each: str | None = None,
    tap: Tap | None = None,
    scope: str = "all",
    mode: str = "zero",
    files: Files | None = None,
    reference: Files | None = None,
    patch: PromptLike | None = None,
    token: str | int | None = None,
    against: str | int | None = None,
    chat: bool = False,
    field: str = "text",
    encoding: str | None = None,
    progress: bool = True,
) -> Ablation:
    """Rerun a prompt's last decision without some heads, neurons, experts or blocks.

    Say what to edit in one of three ways: `sources`, `each` or `tap`.

    Args:
        model: From `maslov.load`.
        prompt: Text, a list of messages, or token ids.
        sources: One intervention for each, such as "L3.H2", "L3.N117", "L3.mlp" or "embed". "L3.H2+L4.mlp" is one
            intervention on both. A mixture of experts has "L3.E5" and "L3.E5.N117".
        each: "head", "block" or "expert", to try every one in turn.
        tap: Your own edit. See `SiteTap`.
        scope: "all" edits every position of the prompt, and "position" the last alone.
        mode: What takes a source's place: "zero", or its "mean" over the prompt.
        files: With `mode="mean"`, text files or folders to take the mean over, in place of the prompt.
        reference: Another name for `files`.
        patch: Another prompt, whose activations take the sources' place. In scope "all" it must be as long.
        token: The first token of each `gap`, as text or an id. By default, the model's own.
        against: The second token of each `gap`. By default, the best rival of the first.
        chat: Wrap the prompts in the model's chat template.
        field: Where a row has its text. See `TextFiles`.
        encoding: The encoding of the files, if it is not UTF-8.
        progress: Show a progress bar on stderr if the work is slow.

    Returns:
        An `Ablation`. Each of its `results` has the new token, whether it flipped, and the static prediction.

    Example:
        ablation = maslov.ablate(model, "The capital of France is", each="head")
        flipping = [result.source for result in ablation.results if result.flip]
    """
    require_loaded(model)
    tokenizer = model.tokenizer
    files = either_name("files", files, "reference", reference)
    require_choice("scope", scope, SCOPES)
    require_tap_fits(model, tap)
    mode = _checked_mode(mode, files, patch, tap)
    sets = _source_sets(model, sources, each, tap)
    has_joint_set = each is None and len(sets) > 1
    if has_joint_set:
        sets.append(_union(sets))

    ids = read_prompt(tokenizer, prompt, model.spec.context, chat).ids
    watched_ids = [] if token is None else read_target(tokenizer, token, "token")
    against_ids = [] if against is None else read_target(tokenizer, against, "against")
    patch_ids = None if patch is None else _read_patch(model, patch, chat, scope, len(ids))
    mean_texts = [ids] if files is None else chunks_of_files(model, as_text_files(files, field, encoding), progress)

    with model.backend.computing():
        recording, runner = _record_last_decision(model, ids, scope)
        if tap is not None:
            edit = Edit(model.sources.blocks, tap, needs_every_position=True)
            finals = [recording.final, _rerun(model, runner, OneExperiment(edit), progress)]
        else:
            blocks = {source.block for source in _union(sets)}
            fills: Fills = {}
            if mode == "mean":
                fills = mean_activations(model, mean_texts, blocks)
            elif patch_ids is not None:
                fills = patched_activations(model, patch_ids, blocks, scope)
            ablations = Ablations.of_one_decision(model, sets, fills)
            finals = [recording.final, _rerun(model, runner, ablations, progress), _static(recording, ablations)]
        unedited, *edited = standings(model, model.backend.xp.concatenate(finals), watched_ids, against_ids)

    names = ["tap"] if tap is not None else [_joined_name(one_set) for one_set in sets]
    results = _outcomes(model, names, unedited, edited)
    together = results.pop() if has_joint_set else None
    return Ablation(
        model=model.name,
        ids=ids.tolist(),
        scope=scope,
        mode=mode,
        token_id=unedited.token,
        token=tokenizer.label(unedited.token),
        runner_up_id=unedited.runner_up,
        runner_up=tokenizer.label(unedited.runner_up),
        margin=unedited.margin,
        against_id=unedited.followed.against,
        against=tokenizer.label(unedited.followed.against),
        against_split=len(against_ids) > 1,
        gap=unedited.gap,
        results=results,
        together=together,
        watched_id=unedited.followed.watched,
        watched=tokenizer.label(unedited.followed.watched),
        prompt=tokenizer.decode(ids),
        patch=None if patch_ids is None else tokenizer.decode(patch_ids),
        engine=model.engine,
        level=model.level,
        level_reason=model.level_reason,
    )


def _checked_mode(mode: str, files: Files | None, patch: PromptLike | None, tap: Tap | None) -> str:
    """What takes the sources' place: zero, mean, patch or tap."""
    require_choice("mode", mode, ("zero", "mean"))
    mean_mode = argument("mode", "mean")
    if files is not None and mode != "mean":
        raise InputError(f"{argument('files')} is the text to take means over; give {mean_mode} too")
    if patch is not None and mode == "mean":
        raise InputError(
            f"{argument('patch')} and {mean_mode} are two things to put in a source's place; give one or the other"
        )
    if tap is not None and (patch is not None or mode == "mean"):
        raise InputError(f"a tap makes its own edits; leave out {argument('patch')} and {argument('mode')}")
    if tap is not None:
        return "tap"
    if patch is not None:
        return "patch"
    return mode


def _source_sets(model: Model, sources: SourceNames | None, each: str | None, tap: Tap | None) -> list[list[Source]]:
    """The sources of each intervention."""
    names = [sources] if isinstance(sources, str | Source) else list(sources or ())
    ways = [bool(names), each is not None, tap is not None]
    if ways.count(True) != 1:
        raise InputError(
            f"say what to ablate in one way: {argument('sources', 'NAME')}, or {argument('each', 'head')} or block"
        )
    if each is not None:
        require_choice(argument("each"), each, ("head", "block", "expert"))
        if each != "block":
            model.sources.require_circuits(argument("each", each), f"use {argument('each', 'block')}")
        if each == "expert" and not model.sources.experts:
            raise InputError(f"this model has no experts; use {argument('each', 'head')} or block")
        return [[source] for source in model.sources.every(each)]
    sets = []
    for name in names:
        sets.append([model.sources.find(part) for part in str(name).split("+")])
    return sets


def _union(sets: list[list[Source]]) -> list[Source]:
    """Each source once, in the order in which they were named."""
    return list(dict.fromkeys(source for one_set in sets for source in one_set))


def _joined_name(sources: list[Source]) -> str:
    return "+".join(source.name for source in sources)


def _read_patch(model: Model, patch: PromptLike, chat: bool, scope: str, prompt_length: int) -> np.ndarray:
    ids = read_prompt(model.tokenizer, patch, model.spec.context, chat).ids
    if scope == "all" and len(ids) != prompt_length:
        raise InputError(
            f"the prompt has {prompt_length} tokens and the one to patch from has {len(ids)}; "
            f"make them equally long, or use {argument('scope', 'position')}"
        )
    return ids


def _record_last_decision(model: Model, ids: np.ndarray, scope: str) -> tuple[Recording, AnyRunner]:
    """The unedited decision, and a runner that edits it in this scope."""
    contexts = Contexts.of([ids], [len(ids) - 1])
    keys = model.forward.room_for_keys(1, len(ids)) if scope == "position" else None
    (recording,) = record(model, contexts, keys=keys)
    deciding = DecidingPositions(recording, keys) if scope == "position" else None
    runner = runner_for(
        model, contexts, positions_at_once(model.spec, model.backend.batch_bytes()), deciding, threads=True
    )
    return recording, runner


def _rerun(model: Model, runner: AnyRunner, experiments: Experiments, progress: bool) -> Array:
    """The final residuals: [experiments, width]."""
    blocks_left = model.sources.blocks[-1].step + 1 - experiments.first_steps  # an early edit costs more
    with progress_bar("Ablating", int(blocks_left.sum()), "sublayers", progress) as bar:
        return runner.run(experiments, on_batch=lambda chosen: bar.update(int(blocks_left[chosen].sum())))


def _static(recording: Recording, ablations: Ablations) -> Array:
    """The final residuals if nothing reacted, not even a norm's scale: [experiments, width]."""
    backend = recording.backend
    changes = backend.put(np.zeros((len(ablations), recording.final.shape[1]), np.float32))
    for block in ablations.blocks:
        touching = ablations.touching(block)
        selected = ablations.select(touching)
        copies = backend.put(np.zeros(len(touching), np.int64))  # of the one decision
        if recording.sources.is_whole(block):
            write = selected.ablated(block, recording.write(block)[copies, None])[:, 0]
        else:
            sublayer = recording.sublayer(block)
            experts = sublayer.chosen[copies, None] if isinstance(sublayer, MixtureRecord) else None
            activations = selected.ablated(block, sublayer.activations[copies, None], experts)
            write = selected.filled(block, sublayer.write_of(activations[:, 0])[:, None])[:, 0]
        changes[backend.put(touching)] += write - recording.write(block)
    return recording.final + recording.final_norm.apply(changes)


def _outcomes(model: Model, names: list[str], unedited: Standing, edited: list[Standing]) -> list[Outcome]:
    """`edited` holds a rerun for each name and then, unless the edit was a tap, a static prediction for each."""
    reruns = edited[: len(names)]
    statics = edited[len(names) :]
    outcomes = []
    for number, name in enumerate(names):
        static = statics[number] if statics else None
        outcomes.append(outcome_of(model, name, unedited, reruns[number], static))
    return outcomes
