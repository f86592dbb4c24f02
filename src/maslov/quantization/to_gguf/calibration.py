"""The text on which errors are measured, and the text that is held back to judge the file."""

import hashlib
from dataclasses import dataclass

import numpy as np

from maslov.core import defaults
from maslov.core.errors import InputError, argument, require_at_least
from maslov.model.model import Model, room_for_text
from maslov.surveys.samples import held_out, sampled_chunks
from maslov.text.batch import Batch
from maslov.text.files import TextFiles

HOLD_BACK_EVERY = 9  # so there is one chunk held back for every eight that calibrate
POSITIONS_IN_A_BATCH = 512


@dataclass(frozen=True, eq=False)
class Calibration:
    batches: list[Batch]
    # For each batch, float32 [decisions]: how much each KL counts. It is 1, except in gguf_weighting.py, a benchmark.
    importances: list[np.ndarray]
    held_back: list[Batch]
    seed: int

    @classmethod
    def of(
        cls, model: Model, files: TextFiles, sample: int, chunk: int | None, seed: int, progress: bool
    ) -> "Calibration":
        """About `sample` decisions that count alike, in whole chunks that are spread over the files."""
        require_at_least("sample", sample, 1)
        if chunk is None:
            chunk = min(defaults.CHUNK, room_for_text(model))
        with_held_back = max(sample + sample // (HOLD_BACK_EVERY - 1), sample + chunk)
        drawn = sampled_chunks(model, files, with_held_back, chunk, seed, POSITIONS_IN_A_BATCH, progress, passages=1)

        passages = np.concatenate([batch.columns["passage"] for batch in drawn])
        held_passages = passages[held_out(passages, HOLD_BACK_EVERY)]
        if not len(held_passages):
            raise InputError(
                "the sample is a single chunk, so none of it can be held back; "
                f"give more text, a larger {argument('sample')} or a smaller {argument('chunk')}"
            )
        batches = []
        held_back = []
        for batch in drawn:
            is_held = np.isin(batch.columns["passage"], held_passages)
            if is_held.any():
                held_back.append(batch.select(is_held))
            if not is_held.all():
                batches.append(batch.select(~is_held))
        return cls(batches, [np.ones(len(batch.contexts), np.float32) for batch in batches], held_back, seed)

    def __str__(self) -> str:
        longest = max(int(batch.columns["context_length"].max()) for batch in self.batches)
        return f"{self.decisions:,} decisions in chunks of up to {longest}, with seed {self.seed}"

    @property
    def decisions(self) -> int:
        return sum(len(batch.contexts) for batch in self.batches)

    @property
    def total_importance(self) -> float:
        return float(sum(of_batch.sum() for of_batch in self.importances))

    @property
    def fingerprint(self) -> str:
        """It changes with anything here that changes a measurement."""
        digest = hashlib.sha256(str(self.seed).encode())
        for batch, importances in zip(self.batches, self.importances):
            for array in (batch.contexts.tokens, batch.contexts.columns, importances):
                digest.update(str(array.shape).encode() + array.tobytes())
        return digest.hexdigest()[:16]
