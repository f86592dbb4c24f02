"""What is known of every model's architecture, whichever engine runs it.

The kernel's `Spec` has all this and more. For the other engine it is found by experiment, and layers may differ.
"""

from typing import Protocol

from maslov.model.spec import Mixture


class Architecture(Protocol):
    @property
    def family(self) -> str:
        """Its `model_type` in transformers."""

    @property
    def level(self) -> str:
        """The finest sources that it has: "circuit" for heads and neurons, "block" or "layer"."""

    @property
    def level_reason(self) -> str | None:
        """Why its level is no finer. None at level `circuit`."""

    @property
    def layers(self) -> int: ...

    @property
    def width(self) -> int: ...

    @property
    def vocabulary(self) -> int: ...

    @property
    def context(self) -> int: ...

    @property
    def long_after(self) -> int:
        """Texts of more tokens than this encode positions in another way than shorter ones."""

    @property
    def logit_cap(self) -> float | None: ...

    @property
    def parallel(self) -> bool:
        """Whether a layer's MLP is known not to read what its attention writes."""

    def block_kinds_in(self, layer: int) -> tuple[str, ...]:
        """Some of "attn" and "mlp", or at level `layer` only "layer"."""

    def heads_in(self, layer: int) -> int: ...

    def neurons_in(self, layer: int) -> int: ...

    def mixture_in(self, layer: int) -> Mixture | None: ...
