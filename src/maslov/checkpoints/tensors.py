"""Weight files and live models, as tensors under their own names.

They are float32 copies or, with `as_stored`, keep their own type and stay in their file where it can be mapped.
"""

import json
import mmap
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from maslov.core.errors import InputError, first_line

# For each weight's name, a function that reads it. Weights are read on demand, so that only a few are held twice.
Tensors = dict[str, Callable[[], np.ndarray]]

FLOAT_TYPES = {"F64": "float64", "F32": "float32", "F16": "float16", "BF16": "bfloat16"}
HEADER_LENGTH_BYTES = 8


def read_safetensors(file: Path, as_stored: bool = False) -> Tensors:
    """The tensors in a safetensors file. Only its header is read here."""
    from safetensors import SafetensorError, safe_open

    tensors: Tensors = {}
    try:
        with safe_open(file, "np") as opened:
            names = opened.keys()
            for name in names:
                dtype = opened.get_slice(name).get_dtype()
                tensors[name] = partial(_read_safetensor, file, name, dtype)
        if as_stored:
            return _map_safetensors(file)
    except (SafetensorError, OSError) as error:
        raise InputError(f"{file} is missing, cut off or damaged ({first_line(error)}); fetch it again") from error
    return tensors


def _read_safetensor(file: Path, name: str, dtype: str) -> np.ndarray:
    from safetensors import safe_open

    _numpy_type(name, dtype)
    # Opened for each tensor: while the file stays mapped, all that was read counts as memory.
    with safe_open(file, "np") as opened:
        return opened.get_tensor(name).astype(np.float32, copy=False)


def _map_safetensors(file: Path) -> Tensors:
    """The library has checked the file, but gives only copies. Its header says in JSON where each tensor lies."""
    with file.open("rb") as stream:
        content = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
    header_end = HEADER_LENGTH_BYTES + int.from_bytes(content[:HEADER_LENGTH_BYTES], "little")
    header = json.loads(content[HEADER_LENGTH_BYTES:header_end])
    header.pop("__metadata__", None)
    data = np.frombuffer(content, np.uint8)[header_end:]

    def view(name: str) -> np.ndarray:
        entry = header[name]
        start, stop = entry["data_offsets"]
        return data[start:stop].view(_numpy_type(name, entry["dtype"])).reshape(entry["shape"])

    return {name: partial(view, name) for name in header}


def _numpy_type(name: str, dtype: str) -> np.dtype[Any]:
    """For the type that safetensors calls `dtype`. One that is no float is refused."""
    if dtype not in FLOAT_TYPES:
        raise InputError(f"the weight {name} is stored as {dtype}; use an unquantised checkpoint")
    if dtype == "BF16":
        import ml_dtypes  # noqa: F401  (teaches NumPy the type)
    return np.dtype(FLOAT_TYPES[dtype])


def read_pickled(file: Path, as_stored: bool = False) -> Tensors:
    """The tensors in a file that `torch.save` wrote. No code in the file is run."""
    import torch

    try:
        can_be_mapped = zipfile.is_zipfile(file)  # the oldest format is no zip file
        state = torch.load(file, map_location="cpu", weights_only=True, mmap=can_be_mapped)
        read = _view_torch_tensor if as_stored else _copy_torch_tensor
        return {name: partial(read, name, state[name]) for name in state}
    except Exception as error:  # unpickling fails in many ways
        raise InputError(f"{file} is damaged or holds more than plain weights; save it as safetensors") from error


def torch_tensors(state: dict[str, Any], as_stored: bool = False) -> Tensors:
    """The tensors in a state dict. They are copied, so that further training does not change what maslov holds."""
    copy = _copy_in_own_type if as_stored else _copy_torch_tensor
    return {name: partial(copy, name, state[name]) for name in state}


def _copy_torch_tensor(name: str, tensor: Any) -> np.ndarray:
    return _on_cpu(name, tensor).float().numpy().copy()


def _copy_in_own_type(name: str, tensor: Any) -> np.ndarray:
    return _view_torch_tensor(name, tensor).copy()


def _view_torch_tensor(name: str, tensor: Any) -> np.ndarray:
    import torch

    tensor = _on_cpu(name, tensor)
    if tensor.dtype == torch.bfloat16:  # which PyTorch does not hand to NumPy
        return tensor.view(torch.int16).numpy().view(_numpy_type(name, "BF16"))
    return tensor.numpy() if tensor.dtype == torch.float16 else tensor.float().numpy()


def _on_cpu(name: str, tensor: Any) -> Any:
    if not hasattr(tensor, "is_floating_point"):
        raise InputError(f"the weight {name} is a {type(tensor).__name__}, not a tensor; save a plain state dict")
    if not tensor.is_floating_point() or tensor.is_meta:
        raise InputError(f"the weight {name} is quantised or not in memory; load the plain model whole")
    return tensor.detach().cpu()
