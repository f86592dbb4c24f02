"""What `quantize_gguf` wrote, and what that cost."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from maslov.comparisons.differences import Difference


@dataclass(frozen=True, repr=False)
class QuantizedFile:
    """A GGUF file that `maslov.quantize_gguf` wrote.

    Attributes:
        model: The name of the model that it was made from.
        path: The file, which llama.cpp runs and `maslov.load` takes.
        bytes: Its size.
        tensors: Each tensor's type, such as "Q4_K", by the tensor's name in the file.
        bits_per_weight: The mean over all the tensors, scales included.
        calibration: How many decisions the errors were measured on.
        passages: How many chunks were held back. The intervals resample these.
        held_back: How far the file is from the model, on text that played no part in making it.
        by_margin: The same in four bands of the model's margin.
    """

    model: str
    path: Path
    bytes: int
    tensors: dict[str, str]
    bits_per_weight: float
    calibration: int
    passages: int
    held_back: Difference
    by_margin: dict[str, Difference]

    def __repr__(self) -> str:
        return f"<QuantizedFile {self.path}: {self.bytes:,} bytes, KL {self.kl:.3g}>"

    @property
    def kl(self) -> float:
        """The mean KL divergence from the model to the file on the held-back text, in nats."""
        assert self.held_back.kl.value is not None
        return self.held_back.kl.value

    def to_json(self) -> dict[str, Any]:
        """The fields and `kl`, as plain JSON values."""
        return asdict(self) | {"path": str(self.path), "kl": self.kl}
