"""The probe: a few random tokens, with a note of what every module read and gave as the model ran them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from maslov.model.hooked.hooks import Call, Hooks, Module, Tensor
from maslov.model.hooked.network import Network

TEXTS = 2
POSITIONS = 13  # a prime that is no size of a usual model, so the axis of positions is easy to tell
HIGHEST_ID = 1000  # high ids often stand for images or sounds

Shape = tuple[int, ...]


class CannotSplit(Exception):
    """An experiment did not find what it looked for. The message is a clause that says what is amiss."""


@dataclass(eq=False)
class Observed:
    """One call. Its tensors are copies, [rows, size], with a row for each position of each text, or else are None."""

    call: Call
    inputs: list[Tensor]
    first_operation: int  # how many operations had run when it began
    output: Tensor = None
    inner: list["Observed"] = field(default_factory=list)  # all the calls inside it, in the order in which they ended

    @property
    def module(self) -> Module:
        return self.call.module

    @property
    def input(self) -> Tensor:
        """The first."""
        return self.inputs[0] if self.inputs else None

    def reads(self, size: int) -> bool:
        return self.input is not None and self.input.is_floating_point() and self.input.shape[1] == size

    def gives(self, size: int) -> bool:
        return self.output is not None and self.output.is_floating_point() and self.output.shape[1] == size


@dataclass(frozen=True, eq=False)
class Probe:
    network: Network
    tokens: np.ndarray  # [texts, positions]
    calls: list[Observed]  # in the order in which they ended
    shapes: list[Shape]  # of what each operation gave, in order
    logits: Tensor  # [rows, vocabulary], the model's own

    @classmethod
    def run(cls, network: Network, tokens: np.ndarray) -> "Probe":
        shape_log = _ShapeLog()
        observer = _Observer(network, tokens.shape, shape_log.shapes)
        with shape_log:
            output = network.run(tokens, observer)
        logits = as_rows(getattr(output, "logits", None), tokens.shape)
        if logits is None:
            raise CannotSplit("it gives no logits for each position")
        return cls(network, tokens, observer.ended, shape_log.shapes, logits)


def probe_tokens(vocabulary: int, texts: int, positions: int) -> np.ndarray:
    """The same for every run, and other ones for another shape."""
    rng = np.random.default_rng([texts, positions])
    highest = min(vocabulary, HIGHEST_ID)
    return rng.integers(highest // 10, highest, size=(texts, positions))  # the lowest ids are often special


def as_rows(tensor: Tensor | None, batch_shape: Shape) -> Tensor | None:
    """A copy of [texts, positions, size] or [rows, size], on the CPU, as [rows, size]. None for any other shape."""
    rows = math.prod(batch_shape)
    if tensor is None or tuple(tensor.shape[:-1]) not in (batch_shape, (rows,)):
        return None
    return tensor.detach().reshape(rows, -1).to("cpu", copy=True)


class _Observer(Hooks):
    """Listens to every call of every module."""

    def __init__(self, network: Network, batch_shape: Shape, shapes: list[Shape]) -> None:
        super().__init__()
        self.ended: list[Observed] = []
        self._network = network
        self._batch_shape = batch_shape
        self._shapes = shapes
        self._open: list[Observed] = []  # the outermost first

    def modules(self) -> set[Module]:
        return set(self._network.modules)

    def entering(self, call: Call, tensors: list[Tensor]) -> None:
        inputs = [as_rows(tensor, self._batch_shape) for tensor in tensors]
        self._open.append(Observed(call, inputs, first_operation=len(self._shapes)))

    def leaving(self, call: Call, output: Tensor | None) -> None:
        observed = self._open.pop()
        observed.output = as_rows(output, self._batch_shape)
        self.ended.append(observed)
        for outer in self._open:
            outer.inner.append(observed)


class _ShapeLog(TorchFunctionMode):  # type: ignore[misc]
    """Notes the shape of what each operation gives. Heads show only there, since no module gives them apart."""

    def __init__(self) -> None:
        super().__init__()
        self.shapes: list[Shape] = []

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        arguments: tuple[Any, ...] = (),
        keywords: dict[str, Any] | None = None,
    ) -> Any:
        result = function(*arguments, **(keywords or {}))
        if isinstance(result, torch.Tensor):
            self.shapes.append(tuple(result.shape))
        return result
