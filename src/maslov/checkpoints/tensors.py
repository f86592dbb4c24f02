"""Weight files and live models, as float32 tensors under their own names."""

import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from maslov.core.errors import InputError, first_line

Tensors = dict[str, Callable[[], np.ndarray]]  # read on demand, so that only a few are held twice

FLOAT_TYPES = ("F64", "F32", "F16", "BF16")


def read_safetensors(file: Path) -> Tensors:
    from safetensors import SafetensorError, safe_open

    def read(name: str, dtype: str) -> np.ndarray:
        if dtype not in FLOAT_TYPES:
            raise InputError(f"the weight {name} is stored as {dtype}; use an unquantised checkpoint")
        if dtype == "BF16":
            import ml_dtypes  # noqa: F401  (teaches NumPy the type)
        # Opened for each tensor: while the file stays mapped, all that was read counts as memory.
        with safe_open(file, "np") as opened:
            return opened.get_tensor(name).astype(np.float32, copy=False)

    try:
        with safe_open(file, "np") as opened:
            names = opened.keys()
            return {name: partial(read, name, opened.get_slice(name).get_dtype()) for name in names}
    except (SafetensorError, OSError) as error:
        raise InputError(f"{file} is missing, cut off or damaged ({first_line(error)}); fetch it again") from error


def read_pickled(file: Path) -> Tensors:
    import torch

    try:
        return torch_tensors(torch.load(file, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(file)))
    except Exception as error:  # unpickling fails in many ways
        raise InputError(f"{file} is damaged or holds more than plain weights; save it as safetensors") from error


def torch_tensors(state: dict[str, Any]) -> Tensors:
    """Copies, so that a live model may be trained on without changing what maslov holds."""

    def read(name: str) -> np.ndarray:
        tensor = state[name]
        if not tensor.is_floating_point() or tensor.is_meta:
            raise InputError(f"the weight {name} is quantised or not in memory; load the plain model whole")
        return tensor.detach().cpu().float().numpy().copy()

    return {name: partial(read, name) for name in state}
