"""The default model's own samples, which come with the package so that its starter store needs no capture.

`scripts/make_starter_samples.py` makes the file.
"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from maslov.core.atomic_files import new_file
from maslov.retrieval.capture import observed_sample
from maslov.retrieval.store_writer import Observed

SHIPPED_FILE = Path(__file__).with_name("starter_samples.npz")


@dataclass(frozen=True)
class Samples:
    """All that a capture of a starter store asks of the model."""

    keys: np.ndarray  # [engines], the `starter_key` of the model that was sampled, under each engine
    ids: np.ndarray  # [texts, length], the sampled texts
    greedy: np.ndarray  # [texts, length], the model's greedy token after each of those ids

    @classmethod
    def load(cls, path: Path) -> "Samples":
        with np.load(path) as arrays:
            return cls(**arrays)

    def save(self, path: Path) -> None:
        with new_file(path) as stream:
            np.savez_compressed(stream, **asdict(self))

    def observations(self) -> Iterator[Observed]:
        """What the capture observed."""
        for number, (ids, greedy) in enumerate(zip(self.ids, self.greedy)):
            yield observed_sample(number, ids, greedy)


def shipped_samples(key: str) -> Samples | None:
    """The samples in the package, if the starter store with this key is counted from them."""
    samples = Samples.load(SHIPPED_FILE)
    return samples if key in samples.keys else None
