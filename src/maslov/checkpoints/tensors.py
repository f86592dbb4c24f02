"""Weight files and live models, as float32 tensors under their own names."""

import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from maslov.core.errors import InputError, first_line

# For each weight's name, a function that reads it. Weights are read on demand, so that only a few are held twice.
Tensors = dict[str, Callable[[], np.ndarray]]

FLOAT_TYPES = ("F64", "F32", "F16", "BF16")


def read_safetensors(file: Path) -> Tensors:
    """The tensors in a safetensors file. Only its header is read here."""
    from safetensors import SafetensorError, safe_open

    tensors: Tensors = {}
    try:
        with safe_open(file, "np") as opened:
            names = opened.keys()
            for name in names:
                dtype = opened.get_slice(name).get_dtype()
                tensors[name] = partial(_read_safetensor, file, name, dtype)
    except (SafetensorError, OSError) as error:
        raise InputError(f"{file} is missing, cut off or damaged ({first_line(error)}); fetch it again") from error
    return tensors


def _read_safetensor(file: Path, name: str, dtype: str) -> np.ndarray:
    from safetensors import safe_open

    if dtype not in FLOAT_TYPES:
        raise InputError(f"the weight {name} is stored as {dtype}; use an unquantised checkpoint")
    if dtype == "BF16":
        import ml_dtypes  # noqa: F401  (teaches NumPy the type)
    # Opened for each tensor: while the file stays mapped, all that was read counts as memory.
    with safe_open(file, "np") as opened:
        return opened.get_tensor(name).astype(np.float32, copy=False)


def read_pickled(file: Path) -> Tensors:
    """The tensors in a file that `torch.save` wrote. No code in the file is run."""
    import torch

    try:
        can_be_mapped = zipfile.is_zipfile(file)  # the oldest format is no zip file
        state = torch.load(file, map_location="cpu", weights_only=True, mmap=can_be_mapped)
        return torch_tensors(state)
    except Exception as error:  # unpickling fails in many ways
        raise InputError(f"{file} is damaged or holds more than plain weights; save it as safetensors") from error


def torch_tensors(state: dict[str, Any]) -> Tensors:
    """The tensors in a state dict. They are copied, so that further training does not change what maslov holds."""
    return {name: partial(_copy_torch_tensor, name, state[name]) for name in state}


def _copy_torch_tensor(name: str, tensor: Any) -> np.ndarray:
    if not hasattr(tensor, "is_floating_point"):
        raise InputError(f"the weight {name} is a {type(tensor).__name__}, not a tensor; save a plain state dict")
    if not tensor.is_floating_point() or tensor.is_meta:
        raise InputError(f"the weight {name} is quantised or not in memory; load the plain model whole")
    return tensor.detach().cpu().float().numpy().copy()
