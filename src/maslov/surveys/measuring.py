"""The model's part of a survey: from a batch of contexts to columns. The same here and on a worker."""

from collections.abc import Sequence

import numpy as np

from maslov.backend import row_slices
from maslov.errors import InputError
from maslov.model.model import Model
from maslov.readout.reader import Columns, Reader
from maslov.readout.recording import positions_at_once, record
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
        parts = []
        for rows in row_slices(texts, self.positions // length):
            some = contexts.select((contexts.rows >= rows.start) & (contexts.rows < rows.stop))
            for recording in record(self._model.kernel, some, self.positions):
                parts.append(self._reader.read(recording).columns)
                del recording  # before the next one is made
        return joined(parts)


def joined(parts: Sequence[Columns]) -> Columns:
    def join(name: str) -> np.ndarray:
        masked = isinstance(parts[0][name], np.ma.MaskedArray)
        return (np.ma.concatenate if masked else np.concatenate)([part[name] for part in parts])

    return {name: join(name) for name in parts[0]}
