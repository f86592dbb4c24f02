"""What a family returns, and the parts of a config that families read alike."""

from collections.abc import Callable, Container
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from maslov.core.errors import InputError, NotInKernel
from maslov.model.spec import MOST_LAYERS, Spec

# maslov's name for each of transformers' activations
ACTIVATION_NAMES = {
    "gelu": "gelu",
    "gelu_python": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_fast": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "gelu_python_tanh": "gelu_tanh",
    "gelu_accurate": "gelu_tanh",
    "silu": "silu",
    "swish": "silu",
    "relu": "relu",
}

# Turns a tensor as it was saved into what maslov holds, or into runs of its rows. A matrix ends as [out, in].
# It may be mapped from its file, so what is made of it must be views.
Arrange = Callable[[np.ndarray], np.ndarray | list[np.ndarray]]


@dataclass(frozen=True)
class Origin:
    """Where one of maslov's weights comes from. Each named tensor is arranged, and then their rows are stacked."""

    names: tuple[str, ...]
    arrange: Arrange = np.asarray


@dataclass
class Layout:
    """A model's architecture, and where its checkpoint keeps each weight."""

    spec: Spec
    prefix: str  # a pattern, which a checkpoint may or may not put before the names
    head_names: tuple[str, ...]  # what the unembedding may be called
    tied: bool  # the embedding is also the unembedding
    origins: dict[str, Origin] = field(default_factory=dict)  # by maslov's names, without the unembedding
    unread: str | None = None  # a pattern for the start of weights that are no part of the language model
    alternatives: dict[str, Origin] = field(default_factory=dict)  # for weights that may be saved in a second way

    def origins_among(self, names: Container[str]) -> dict[str, Origin]:
        """The origins in a checkpoint whose tensors have these names, each without its prefix."""
        saved_otherwise = {weight: origin for weight, origin in self.alternatives.items() if origin.names[0] in names}
        return self.origins | saved_otherwise

    def add(self, weight: str, *modules: str, bias: bool = False, arrange: Arrange = np.asarray) -> None:
        """Say that maslov's `weight` is made from the weights of these PyTorch modules, and its bias from theirs."""
        weight_names = tuple(f"{module}.weight" for module in modules)
        self.origins[weight] = Origin(weight_names, arrange)
        if bias:
            bias_names = tuple(f"{module}.bias" for module in modules)
            self.origins[f"{weight}.bias"] = Origin(bias_names, arrange)


def layer_count(value: Any) -> int:
    """A config's number of layers, checked before anything of that length is built."""
    if type(value) is not int or not 0 < value <= MOST_LAYERS:
        raise InputError(f"a model of {value!r:.40} layers is not supported; the limit is {MOST_LAYERS}")
    return value


def activation(name: str) -> str:
    """maslov's name for a config's activation."""
    if name not in ACTIVATION_NAMES:
        raise NotInKernel(f"the activation {name!r} is not supported; use one of {', '.join(ACTIVATION_NAMES)}")
    return ACTIVATION_NAMES[name]


def end_ids(config: dict[str, Any]) -> tuple[int, ...]:
    """The tokens that end a text. A config has none, one, or a list."""
    ids = config.get("eos_token_id")
    if ids is None:
        return ()
    if isinstance(ids, list):
        return tuple(int(token_id) for token_id in ids)
    return (int(ids),)
