"""The one runner: it branches from the plain pass, edits through taps, and gives the final residuals.

All the edits of one call share what comes before their first blocks. Where an edit only changes activations or writes,
even that block is not run again: its saved activations are edited, and go through its out matrix.

    under_each   each edit applies to every text, and every decision is read:  rounding, hard attention
    run          each experiment is about one decision, and is a row of a batch:  ablation, patching, repair, cutting
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from maslov.core.backend import Array, row_slices
from maslov.interventions.edit import Edit, Experiments
from maslov.interventions.plain_pass import SavedBlock, SavedStage, recorded_blocks, walk
from maslov.interventions.saved_keys import SavedKeys
from maslov.model.attention import KeyValueCache, Memory
from maslov.model.model import Model
from maslov.model.recording import Recording
from maslov.model.source import Source
from maslov.model.state import State
from maslov.model.taps import activation_site, apply_tap, watches, write_site
from maslov.text.contexts import Contexts

PLAIN = Edit(blocks=())  # changes nothing
ROWS_A_TOKEN = 4  # a rerun keeps no activations, so a batch holds more of its rows than of recorded tokens

Finished = tuple[np.ndarray, Array]  # experiments' numbers, [some], and their final residuals, [some, width]


@dataclass(frozen=True, eq=False)
class DecidingPositions:
    """What scope `position` starts from: a recording of the contexts, and the keys that its pass saved."""

    recording: Recording
    keys: KeyValueCache | None  # None under an engine that saves none


@dataclass(frozen=True, eq=False)
class _Branch:
    """One edited pass. Its row i is a copy of the text texts[i], and is read at `rows` and `columns`."""

    numbers: np.ndarray  # of the experiments or the edit that it serves
    stage: SavedStage  # at which it leaves the plain pass
    edit: Edit
    texts: np.ndarray | None  # [rows]; None for every text, once
    rows: np.ndarray  # [outcomes]
    columns: np.ndarray  # [outcomes]


class Runner:
    """Reruns one batch of contexts under edits. Use it inside `model.backend.computing()`.

    `batch_tokens` is about how many tokens `run` puts in a batch. With `deciding`, `run` works in scope `position`,
    and otherwise in scope `all`. With `threads`, whole passes run side by side; a survey's batches already do.
    `start` promises that no edit changes an earlier position, so in scope `all` a tap sees only those from there on.
    """

    def __init__(
        self,
        model: Model,
        contexts: Contexts,
        batch_tokens: int = 1,
        deciding: DecidingPositions | None = None,
        threads: bool = False,
        start: int = 0,
    ) -> None:
        self._kernel = model.kernel.for_length(contexts.tokens.shape[1])
        self._sources = model.sources
        self._backend = model.backend
        self._contexts = contexts
        self._batch_tokens = batch_tokens
        self._deciding = deciding
        self._threads = threads
        self._start = start

    def under_each(self, edits: Sequence[Edit], watcher: Memory | None = None) -> Iterator[tuple[int, Array]]:
        """Each edit's number, and the final residuals of all the decisions under it: [decisions, width].

        They come in the order in which they leave the plain pass. A `watcher` sees the plain pass attend.
        """
        contexts = self._contexts
        last_step = self._sources.blocks[-1].step
        branch_steps = [last_step if edit is PLAIN else int(_branch_steps(edit, edit.first_step)) for edit in edits]

        def branches() -> Iterator[_Branch]:
            for stage in self._walk(contexts, edits, max(branch_steps), watcher):
                for number, edit in enumerate(edits):
                    if stage.holds(branch_steps[number]):
                        yield _Branch(np.array([number]), stage, edit, None, contexts.rows, contexts.columns)

        for numbers, finals in self._run_branches(branches()):
            yield int(numbers[0]), finals

    def run(self, experiments: Experiments, on_batch: Callable[[np.ndarray], object] = lambda chosen: None) -> Array:
        """Each experiment's final residual: [experiments, width]. `on_batch` hears which have just been run."""
        if self._deciding is None:
            batches = self._run_branches(self._branches_of(experiments))
        else:
            batches = self._at_deciding_positions(experiments, self._deciding)
        finals = self._backend.empty(len(experiments.decisions), self._kernel.spec.width)
        for chosen, batch_finals in batches:
            finals[self._backend.put(chosen)] = batch_finals
            on_batch(chosen)
        return finals

    # Scope `all`: a branch is a whole pass over its texts, from its first edited block on.

    def _branches_of(self, experiments: Experiments) -> Iterator[_Branch]:
        used, which = np.unique(experiments.decisions, return_inverse=True)
        contexts = self._contexts.select(used)
        texts = contexts.rows[which]  # [experiments]
        columns = contexts.columns[which]
        edit_of_all = _edit_of_all(experiments)
        branch_steps = _branch_steps(edit_of_all, experiments.first_steps)

        for stage in self._walk(contexts, [edit_of_all], int(np.max(branch_steps))):
            waiting = np.flatnonzero(stage.holds(branch_steps))
            waiting = waiting[np.argsort(-columns[waiting], kind="stable")]  # like lengths together
            while len(waiting):
                longest = columns[waiting[0]] + 1 - stage.after.positions[0]
                count = max(1, self._batch_tokens // longest)
                chosen = waiting[:count]
                waiting = waiting[count:]
                edit = experiments.edit(chosen)
                yield _Branch(chosen, stage, edit, texts[chosen], np.arange(len(chosen)), columns[chosen])

    def _walk(
        self, contexts: Contexts, edits: Sequence[Edit], last_step: int, watcher: Memory | None = None
    ) -> Iterator[SavedStage]:
        """The plain pass, as far as `last_step`, with as many positions as its readers need."""
        only_last_decides = bool((contexts.columns == contexts.tokens.shape[1] - 1).all())
        last_suffices = all(edit.touches_only_saved_values and not edit.needs_every_position for edit in edits)
        last_only = only_last_decides and last_suffices and watcher is None
        for stage in walk(self._kernel, self._sources, contexts.tokens, last_only, watcher, self._start):
            yield stage
            if stage.holds(last_step):
                return

    def _run_branches(self, branches: Iterable[_Branch]) -> Iterable[Finished]:
        if self._threads:
            return self._backend.map(self._run_branch, branches)
        return map(self._run_branch, branches)

    def _run_branch(self, branch: _Branch) -> Finished:
        edit = branch.edit
        state = self._start_of(branch)
        # Counted from the end, a column stays right when the last layer keeps only the last position.
        from_end = branch.columns - state.positions[-1] - 1
        last_only = bool((from_end == -1).all()) and not edit.needs_every_position

        kernel = self._kernel if edit.weights is None else replace(self._kernel, weights=edit.weights)
        state = kernel.advance(state, tap=edit.tap, last_only=last_only)
        residuals = state.residual[self._backend.put(branch.rows), self._backend.put(from_end)]
        return branch.numbers, kernel.weights.norm(residuals)

    def _start_of(self, branch: _Branch) -> State:
        """The state from which a branch runs on its own."""
        stage = branch.stage
        edit = branch.edit
        length = int(branch.columns.max()) + 1 - self._start  # nothing after the last outcome can matter
        if edit is PLAIN:
            return stage.after
        if not edit.starts_from_saved_values:
            state = stage.states[edit.first_step - 1]
            return state if branch.texts is None else state.of_texts(self._backend, branch.texts, length)

        texts = np.arange(len(stage.residual_before)) if branch.texts is None else branch.texts
        # Indexing by an array copies, so the edits below never reach the saved values, which threads share.
        places = (self._backend.put(texts), slice(length))
        residual = stage.residual_before[places]
        for block in stage.blocks:
            residual += self._rewritten(block, places, edit)
        return State(residual, stage.after.positions[:length], stage.after.step, stage.after.memory.of_texts(texts))

    def _rewritten(self, block: SavedBlock, places: tuple[Array, slice], edit: Edit) -> Array:
        """What a block writes under an edit while its input is unedited: [rows, positions, width]."""
        source = block.source
        if source not in edit.blocks:
            return block.write[places]
        if block.activations is not None and watches(edit.tap, activation_site(source), source.layer):
            chosen = None
            if block.chosen is not None:
                chosen = apply_tap(edit.tap, "experts", source.layer, block.chosen[places])
            activations = apply_tap(edit.tap, activation_site(source), source.layer, block.activations[places])
            write = self._kernel.write(self._kernel.weights.block(source), activations, chosen=chosen)
        else:
            write = block.write[places]
        return apply_tap(edit.tap, write_site(source), source.layer, write)

    # Scope `position`: an experiment is a single row, which reads its context's saved keys.

    def _at_deciding_positions(self, experiments: Experiments, deciding: DecidingPositions) -> Iterator[Finished]:
        edit = _edit_of_all(experiments)
        if edit.weights is not None or not edit.starts_from_saved_values:
            raise ValueError("in scope position, an edit must start from saved values and leave the weights alone")
        count = len(experiments.decisions)
        batch_count = math.ceil(count / (ROWS_A_TOKEN * self._batch_tokens))
        by_decision = np.argsort(experiments.decisions, kind="stable")
        for part in row_slices(count, math.ceil(count / batch_count)):
            chosen = by_decision[part]
            chosen = chosen[np.argsort(experiments.first_steps[chosen], kind="stable")]
            yield chosen, self._staircase(experiments, chosen, deciding)

    def _staircase(self, experiments: Experiments, chosen: np.ndarray, deciding: DecidingPositions) -> Array:
        """One pass, which each experiment joins at its first edited block. They come in that order."""
        recording = deciding.recording
        first_steps = experiments.first_steps[chosen]
        residuals = self._backend.empty(len(chosen), self._kernel.spec.width)
        unedited = self._backend.xp.zeros_like(recording.embedding)  # [decisions, width], before the stage

        for stage in self._sources.stages:
            # The first rows joined at earlier stages, and are running. The next ones join at this stage.
            joined_before = int(np.count_nonzero(first_steps < stage[0].step))
            joined_after = int(np.count_nonzero(first_steps <= stage[-1].step))
            running = slice(joined_before)
            joining = slice(joined_before, joined_after)
            if joined_before > 0:
                residuals[running] = self._one_stage(stage, residuals[running], experiments, chosen[running], deciding)
            if joined_after > joined_before:
                edit = experiments.edit(chosen[joining])
                decisions = self._backend.put(experiments.decisions[chosen[joining]])
                residuals[joining] = unedited[decisions]
                for block in recorded_blocks(recording, stage):
                    residuals[joining] += self._rewritten(block, (decisions, slice(None)), edit)[:, 0]
            for source in stage:
                unedited += recording.write(source)
        return self._kernel.weights.norm(residuals)

    def _one_stage(
        self,
        stage: Sequence[Source],
        residuals: Array,
        experiments: Experiments,
        chosen: np.ndarray,
        deciding: DecidingPositions,
    ) -> Array:
        """The residuals of the `chosen` experiments, [chosen, width], from before a stage to after it."""
        decisions = experiments.decisions[chosen]
        columns = self._contexts.columns[decisions]
        memory = Memory()
        if stage[0].is_attention:
            assert deciding.keys is not None
            memory = SavedKeys(self._backend, deciding.keys, self._contexts.rows[decisions], columns)
        state = State(residuals[None], columns, stage[0].step - 1, memory)
        return self._kernel.advance(state, stage[-1].step, experiments.edit(chosen).tap).residual[0]


def _branch_steps(edit: Edit, first_steps: np.ndarray | int) -> np.ndarray | int:
    """How far the plain pass must have run: through the first edited block if its saved values serve, else up to it."""
    if edit.touches_only_saved_values:
        return first_steps
    return np.maximum(first_steps - 1, 0)


def _edit_of_all(experiments: Experiments) -> Edit:
    """To learn what kind of edits they are."""
    return experiments.edit(np.arange(len(experiments.decisions)))
