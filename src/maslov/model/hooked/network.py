"""A `transformers` model, which is run where it lies and is left as it was found."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from maslov.core.backend import Array, Backend, row_slices
from maslov.core.lazy_rows import ALL
from maslov.core.torch_backend import TorchBackend
from maslov.model.hooked.float32 import Float32Arithmetic, has_half_weights
from maslov.model.hooked.hooks import Hooks, Module, PassOver, Tensor
from maslov.model.matrix import Matrix, Selection

WIDENED_AT_ONCE = 1 << 24  # weights
INTEGERS_BY_SIZE = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}

# Hooks and the training flag belong to the modules, and some models keep state in them during a pass.
_one_pass_at_a_time = threading.RLock()


class Network:
    """The model's modules, and the way between their tensors and the backend's arrays."""

    def __init__(self, root: Module, backend: Backend) -> None:
        self.root = root
        self.backend = backend
        self.modules = list(root.modules())
        self._weights = list(root.parameters())
        self._torch = backend if isinstance(backend, TorchBackend) else TorchBackend("torch-cpu")
        self._device = torch.device(self._torch.device.removeprefix("torch-"))
        self._has_half_weights = has_half_weights(root)

    def run(self, tokens: np.ndarray, hooks: Hooks, differentiable: bool = False, **keywords: Any) -> Any:
        """One pass over [batch, positions]. It gives the model's output, or None if a hook ended it."""
        with self.evaluating(differentiable), hooks.installed(), suppress(PassOver):
            ids = torch.tensor(np.ascontiguousarray(tokens), dtype=torch.int64, device=self._weights[0].device)
            return self.root(**{"input_ids": ids, "use_cache": False, "return_dict": True} | keywords)
        return None

    @contextmanager
    def evaluating(self, differentiable: bool = False) -> Iterator[None]:
        """Within this the modules compute in float32, with no dropout, and unless asked with no gradients."""
        with _one_pass_at_a_time, self._torch.computing(), ExitStack() as changes:
            if differentiable:
                changes.enter_context(torch.inference_mode(False))  # the caller may be in it
            changes.enter_context(torch.set_grad_enabled(differentiable))
            changes.enter_context(torch.autocast(self._device.type, enabled=False))
            if self._has_half_weights:
                changes.enter_context(Float32Arithmetic())
            if "torch._dynamo" in sys.modules:  # compiled code would pass over the hooks
                changes.enter_context(torch.compiler.set_stance("force_eager"))
            for module in self.modules:
                if module.training:
                    changes.callback(setattr, module, "training", True)
                    module.training = False
            yield

    def live_state(self) -> list[object]:
        """What changes when the model's owner moves a weight, writes to one, or switches an adapter of peft's."""
        state: list[object] = []
        unembedding = getattr(self.root.get_output_embeddings(), "weight", None)
        for weight in self.root.parameters():
            state += [weight.data_ptr(), 0 if weight.is_inference() else weight._version]
            # A write through `.data` leaves no version. It matters only for the weights that maslov has measured.
            if weight.ndim <= 1 or weight is unembedding:
                state.append(_checksum(weight))
        for module in self.modules:
            state += [vars(module).get("_disable_adapters"), vars(module).get("_active_adapter")]
        return state

    def array(self, tensor: Tensor) -> Array:
        """A tensor as the backend's array, in float32 if it holds real numbers. The two may share memory."""
        tensor = tensor.detach().to(self._device)
        if tensor.is_floating_point():
            tensor = tensor.float()
        return tensor if self.backend is self._torch else tensor.numpy()

    def tensor(self, array: Array, like: Tensor) -> Tensor:
        """The backend's array as a tensor that can take the place of `like`."""
        tensor = array if isinstance(array, torch.Tensor) else self._torch.put(array)
        return tensor.to(like.device, like.dtype).reshape(like.shape)

    def matrix(self, weight: Tensor) -> "WeightMatrix":
        """`weight` is [outputs, inputs]."""
        return WeightMatrix(self.backend, self, weight.detach())


def _checksum(weight: Tensor) -> int:
    """A sum of the bits, which unlike one of floats is the same in any order."""
    integers = INTEGERS_BY_SIZE[weight.element_size()]
    return int(weight.detach().view(integers).sum(dtype=integers))


@dataclass(frozen=True, eq=False)
class WeightMatrix(Matrix):
    """One of the model's own weights. Float32 ones are used in place, and others are widened a few rows at a time."""

    backend: Backend
    network: Network
    weight: Tensor  # [outputs, inputs]

    @property
    def shape(self) -> tuple[int, int]:
        outputs, inputs = self.weight.shape
        return outputs, inputs

    def rows(self, which: Selection) -> Array:
        return self.network.array(self.weight[self._index(which)])

    def outputs(self, part: slice) -> "WeightMatrix":
        return WeightMatrix(self.backend, self.network, self.weight[part])

    def apply(self, x: Array, inputs: slice = ALL) -> Array:
        weight = self.weight[:, inputs]
        if weight.dtype == torch.float32:
            return x @ self.network.array(weight).T
        parts = row_slices(len(weight), WIDENED_AT_ONCE // weight.shape[1])
        return self.backend.xp.concatenate([x @ self.network.array(weight[part]).T for part in parts], -1)

    def pull_back(self, directions: Array, inputs: slice = ALL) -> Array:
        if self.weight.dtype == torch.float32:
            return directions @ self.network.array(self.weight[:, inputs])
        return super().pull_back(directions, inputs)

    def columns(self, which: Selection) -> Array:
        return self.network.array(self.weight.T[self._index(which)])

    def _index(self, which: Selection) -> Any:
        return which if isinstance(which, slice) else torch.as_tensor(which, device=self.weight.device)
