"""The model's part of a survey: from a batch of contexts to columns. It is the same here and on a worker."""

import numpy as np

from maslov.core.backend import row_slices
from maslov.core.errors import InputError, argument
from maslov.core.recycling import Recycler
from maslov.interventions.flips import FlipTests
from maslov.interventions.runner import DecidingPositions
from maslov.interventions.runners import runner_for
from maslov.model.attention import KeyValueCache
from maslov.model.model import Model
from maslov.model.recorder import positions_at_once, record
from maslov.model.recording import Recording
from maslov.model.taps import Tap
from maslov.readout.attribution import tap_parts
from maslov.readout.coalitions import support_columns
from maslov.readout.columns import Columns, concatenate_columns
from maslov.readout.context_needed import context_needed
from maslov.readout.decomposition import sources_at_level
from maslov.readout.reader import Reader
from maslov.readout.watching import watched_columns
from maslov.surveys.options import SurveyOptions
from maslov.text.contexts import Contexts

WINDOW_BATCHES = 2  # a window records one position, so more of them fit


def batch_positions(model: Model, options: SurveyOptions, batch_bytes: int) -> int:
    """How many tokens a batch may hold."""
    positions = positions_at_once(model.spec, batch_bytes)
    return WINDOW_BATCHES * positions if options.window else positions


def require_measurable(model: Model, options: SurveyOptions) -> None:
    """Refuse the probes that need heads and neurons, where the model is not split into them."""
    if options.ablate:
        probes = f"{argument('ablate')}, {argument('repair')} and {argument('head_sweep')}"
        model.sources.require_circuits("removing each decision's top circuits", f"survey without {probes}")
    if options.certify:
        sources_at_level(model, options.certify)


class Measurer:
    def __init__(self, model: Model, options: SurveyOptions, tap: Tap | None = None) -> None:
        self._model = model
        self._tap = tap
        self._watched = [model.sources.find(name) for name in options.watch]
        self._options = options
        self._reader = Reader(model.unembedding, model.sources, options.convention, keeps_logits=False)
        self._recycler = Recycler()
        self._batch_bytes = model.backend.batch_bytes()
        self.positions = batch_positions(model, options, self._batch_bytes)

    def __call__(self, contexts: Contexts) -> Columns:
        """A batch that does not fit in memory is run in smaller parts, and so are all after it."""
        while True:
            try:
                with self._model.backend.computing(), self._recycler.in_use():
                    return self._measure_in_groups(contexts)
            except MemoryError as error:
                self._recycler = Recycler()  # which lets go of the old one's memory
                self.positions = min(self.positions, contexts.tokens.size) // 2
                if not self.positions:
                    raise InputError(
                        f"even one token at a time does not fit in the memory of {self._model.device}; "
                        "use shorter contexts or another device"
                    ) from error

    def _measure_in_groups(self, contexts: Contexts) -> Columns:
        texts, length = contexts.tokens.shape
        # Under longrope, a text's rope depends on its own length, so long texts cannot share a pass.
        texts_at_once = 1 if length > self._model.spec.long_after else self.positions // length
        parts = []
        for group in row_slices(texts, texts_at_once):
            is_in_group = (contexts.rows >= group.start) & (contexts.rows < group.stop)
            parts.append(self._measure(contexts.select(is_in_group)))
        return concatenate_columns(parts)

    def _measure(self, contexts: Contexts) -> Columns:
        model = self._model
        options = self._options
        keys = model.forward.room_for_keys(*contexts.tokens.shape) if options.scope == "position" else None
        parts = []
        for recording in record(model, contexts, self.positions, keys, self._tap):
            parts.append(self._read(contexts.only(recording.decisions), recording, keys))
            del recording  # before the next one is made
        columns = concatenate_columns(parts)
        if options.need:
            tokens = columns["token_id"]
            columns["context_needed"] = context_needed(model, contexts, tokens, self._logits_at_once, self._tap)
        if options.quant:
            tests = FlipTests(model, runner_for(model, contexts), columns["token_id"], self._logits_at_once)
            columns["quant_flip_rate"] = tests.quant_flip_rate(options.quant)
        return columns

    def _read(self, contexts: Contexts, recording: Recording, keys: KeyValueCache | None) -> Columns:
        model = self._model
        options = self._options
        anatomy = self._reader.read(recording, contexts.next_ids)
        columns = anatomy.columns
        for source in self._watched:
            columns |= watched_columns(recording, source, anatomy.towards_token)
        if self._tap is not None:
            by_block = tap_parts(recording, anatomy.towards_token)
            columns["tap_attribution"] = sum(by_block.values(), np.zeros(len(recording)))
        top = anatomy.top

        if options.ablate and top is not None:
            deciding = DecidingPositions(recording, keys) if options.scope == "position" else None
            runner = runner_for(model, contexts, self.positions, deciding)
            tests = FlipTests(model, runner, columns["token_id"], self._logits_at_once)
            columns |= tests.ablation_columns(top.numbers, top.pivotalities, columns["margin"])
            if options.suspects:
                columns |= tests.repair_columns(top.numbers, columns["rescued"], options.suspects)
        if options.certify and options.time_limit:
            columns |= support_columns(model, recording, columns, options.certify, options.time_limit, options.seed)
        return columns

    @property
    def _logits_at_once(self) -> int:
        return min(self.positions, positions_at_once(self._model.spec, self._batch_bytes))
