"""What a family returns, and the parts of a config that families read alike."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from maslov.core.errors import InputError
from maslov.model.spec import MOST_LAYERS, Spec

ACTIVATION_NAMES = {
    **dict.fromkeys(["gelu", "gelu_python"], "gelu"),
    **dict.fromkeys(["gelu_new", "gelu_fast", "gelu_pytorch_tanh", "gelu_python_tanh", "gelu_accurate"], "gelu_tanh"),
    **dict.fromkeys(["silu", "swish"], "silu"),
    "relu": "relu",
}


@dataclass(frozen=True)
class Origin:
    """One of maslov's weights: these of the checkpoint's, each arranged, then stacked."""

    names: tuple[str, ...]
    arrange: Callable[[np.ndarray], np.ndarray] = np.asarray


@dataclass
class Layout:
    spec: Spec
    prefix: str  # a pattern, which a checkpoint may or may not put before the names
    head_names: tuple[str, ...]
    tied: bool
    origins: dict[str, Origin] = field(default_factory=dict)
    unread: str | None = None  # a pattern for the start of weights that are no part of the language model

    def module(
        self, ours: str, *theirs: str, bias: bool = False, arrange: Callable[[np.ndarray], np.ndarray] = np.asarray
    ) -> None:
        self.origins[ours] = Origin(tuple(f"{name}.weight" for name in theirs), arrange)
        if bias:
            self.origins[f"{ours}.bias"] = Origin(tuple(f"{name}.bias" for name in theirs), arrange)


def layer_count(value: Any) -> int:
    if type(value) is not int or not 0 < value <= MOST_LAYERS:
        raise InputError(f"a model of {value!r:.40} layers is not supported; the limit is {MOST_LAYERS}")
    return value


def activation(name: str) -> str:
    if name not in ACTIVATION_NAMES:
        raise InputError(f"the activation {name!r} is not supported; use one of {', '.join(ACTIVATION_NAMES)}")
    return ACTIVATION_NAMES[name]


def end_ids(config: dict[str, Any]) -> tuple[int, ...]:
    ids = config.get("eos_token_id")
    return () if ids is None else tuple(map(int, ids if isinstance(ids, list) else [ids]))
