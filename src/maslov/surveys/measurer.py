"""The model's part of a survey: from a batch of contexts to columns. The same here and on a worker."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from maslov.core.backend import row_slices
from maslov.core.errors import InputError
from maslov.interventions import scope_all, scope_position
from maslov.interventions.flips import Ablator, quant_flip_rate
from maslov.model.kernel import Kernel
from maslov.model.model import Model
from maslov.readout.coalitions import survey_columns
from maslov.readout.decomposition import Activity
from maslov.readout.reader import Columns, Reader
from maslov.readout.recording import Recording, positions_at_once, record
from maslov.surveys.options import SurveyOptions
from maslov.text.contexts import Contexts

WINDOW_BATCHES = 2  # a window records one position, so more of them fit


def batch_positions(model: Model, options: SurveyOptions, device: str) -> int:
    return positions_at_once(model.spec, device) * (WINDOW_BATCHES if options.window else 1)


class Measurer:
    def __init__(self, model: Model, options: SurveyOptions) -> None:
        self._model, self._options = model, options
        self._reader = Reader(model, options.convention)
        self.positions = batch_positions(model, options, model.device)

    def __call__(self, contexts: Contexts) -> Columns:
        """A batch that does not fit is made smaller, and so are all after it."""
        while True:
            try:
                with self._model.backend.computing():
                    return self._measure(contexts)
            except MemoryError as error:
                self.positions = min(self.positions, contexts.tokens.size) // 2
                if not self.positions:
                    raise InputError(
                        f"even one token at a time does not fit in the memory of {self._model.device}; "
                        "use shorter contexts or another device"
                    ) from error

    def _measure(self, contexts: Contexts) -> Columns:
        texts, length = contexts.tokens.shape
        groups = row_slices(texts, 1 if length > self._model.spec.long_after else self.positions // length)
        masks = ((contexts.rows >= rows.start) & (contexts.rows < rows.stop) for rows in groups)
        return joined([self._measure_texts(contexts.select(mask)) for mask in masks])

    def _measure_texts(self, contexts: Contexts) -> Columns:
        kernel, options, parts = self._model.kernel.for_length(contexts.tokens.shape[1]), self._options, []
        for recording in record(kernel, contexts, self.positions, keep_keys=options.scope == "position"):
            parts.append(self._read(kernel, contexts.only(recording.decisions), recording))
            del recording  # before the next one is made
        columns = joined(parts)
        if options.quant:
            tokens = columns["token_id"]
            columns["quant_flip_rate"] = quant_flip_rate(kernel, contexts, tokens, options.quant, self._logit_rows)
        return columns

    def _read(self, kernel: Kernel, contexts: Contexts, recording: Recording) -> Columns:
        options = self._options
        anatomy = self._reader.read(recording)
        columns, circuits, pivotalities = anatomy.columns, anatomy.circuits, anatomy.circuit_pivotalities
        del anatomy  # its logits are the largest thing held
        if options.ablate:
            on_position = partial(scope_position.run, kernel, contexts, recording, positions=self.positions)
            on_all = partial(scope_all.run, kernel, contexts, positions=self.positions)
            ablator = Ablator(kernel, on_all if options.scope == "all" else on_position, circuits, self._logit_rows)
            columns |= ablator.flips(columns, pivotalities)
            if options.suspects:
                columns |= ablator.repair(columns, options.suspects)
        if options.certify and options.time_limit:
            activity, level = Activity.of(self._model, recording), options.certify
            columns |= survey_columns(self._model, activity, columns, level, options.time_limit, options.seed)
        return columns

    @property
    def _logit_rows(self) -> int:
        return min(self.positions, positions_at_once(self._model.spec, self._model.device))


def joined(parts: Sequence[Columns]) -> Columns:
    def join(name: str) -> np.ndarray:
        masked = isinstance(parts[0][name], np.ma.MaskedArray)
        return (np.ma.concatenate if masked else np.concatenate)([part[name] for part in parts])

    return {name: join(name) for name in parts[0]}
