"""Float32 arithmetic on a model whose weights are in half precision, with no change to the model.

Each operation gets a float32 copy of any half-precision tensor that it reads, so only one weight is held twice at a
time. The results are those of `model.float()`.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

HALF_TYPES = (torch.float16, torch.bfloat16)

# These only look at a tensor, or give a view or a few rows of it. A copy of the whole would be wasted on them.
LOOKING = {"__get__", "__getitem__", "__len__", "dim", "size", "numel", "stride", "data_ptr", "t", "transpose"}


def has_half_weights(root: Any) -> bool:
    return any(weight.dtype in HALF_TYPES for weight in root.parameters())


class Float32Arithmetic(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        arguments: tuple[Any, ...] = (),
        keywords: dict[str, Any] | None = None,
    ) -> Any:
        keywords = keywords or {}
        name = getattr(function, "__name__", "")
        if name in LOOKING:
            return function(*arguments, **keywords)
        if name == "embedding":
            return _widened(function(*arguments, **keywords))
        return function(*_widened(arguments), **{key: _widened(value) for key, value in keywords.items()})


def _widened(value: Any) -> Any:
    """A type is widened too, since models often cast a value to the type of their weights."""
    if isinstance(value, torch.Tensor):
        return value.float() if value.dtype in HALF_TYPES else value
    if isinstance(value, torch.dtype):
        return torch.float32 if value in HALF_TYPES else value
    if type(value) in (tuple, list):
        return type(value)(_widened(item) for item in value)
    return value
