"""Whether a model fits in this machine, and in which form. It is known before any weight is fetched."""

import logging
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from maslov.core.errors import InputError, argument
from maslov.model.spec import Spec

# Where Linux states a container's memory limit, in versions 2 and 1 of its control groups.
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
FLOAT32_BYTES = 4
HALF_BYTES = 2
SMALLER = "use a smaller model or a larger machine"

log = logging.getLogger("maslov")


@dataclass(frozen=True)
class Size:
    """How large a model's weights are."""

    parameters: int
    stored_bytes: int
    can_be_mapped: bool = True  # they lie in a file, so the system can drop them from memory and read them again


def free_bytes() -> int:
    """The memory that this process can still take: the least that the machine, a container and `ulimit` allow."""
    process = psutil.Process()
    in_use = process.memory_info()
    allowances = [psutil.virtual_memory().available + _free_swap()]
    for path in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # no such file, or no limit
            container_limit = int(Path(path).read_text())
            allowances.append(container_limit - in_use.rss)
    if hasattr(process, "rlimit"):  # not every system has such limits
        address_space_limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if address_space_limit != psutil.RLIM_INFINITY:
            allowances.append(address_space_limit - in_use.vms)
    return max(0, min(allowances))


def _free_swap() -> int:
    try:
        return psutil.swap_memory().free
    except (OSError, RuntimeError):  # as on Windows, where its performance counters are switched off
        return 0


def keeps_stored(name: str, weights: str, size: Size, device: str) -> bool:
    """Whether to keep the weights as they are stored. A model that does not fit in the way asked for is refused."""
    free = free_bytes()
    stored_fit = size.stored_bytes <= free
    as_stored = f"{_gigabytes(size.stored_bytes)} as they are stored"
    if weights == "stored":
        if not stored_fit and not size.can_be_mapped:
            raise InputError(f"the weights of {name} take {as_stored}, and {_gigabytes(free)} is free; {SMALLER}")
        if not stored_fit:
            log.warning(
                "The weights of %s take %s, and %s is free. Each pass will read them from the disk, which is slow.",
                name,
                as_stored,
                _gigabytes(free),
            )
        return True

    place = "memory"
    if device.startswith("cuda"):
        from maslov.core.torch_backend import free_on_accelerator

        on_gpu = free_on_accelerator(device)
        if on_gpu < free:
            free = on_gpu
            place = f"the memory of {device}"
    needed = FLOAT32_BYTES * size.parameters
    if needed <= free:
        return False

    lack = f"{name} needs {_gigabytes(needed)} of {place} for its float32 weights, and {_gigabytes(free)} is free"
    if not stored_fit and size.can_be_mapped:
        raise InputError(f"{lack}; {SMALLER}, or read it slowly from the disk with {argument('weights', 'stored')}")
    if not stored_fit or size.stored_bytes >= needed:
        raise InputError(f"{lack}; {SMALLER}")
    if weights == "float32":
        raise InputError(f"{lack}; use {argument('weights', 'stored')}, which needs {_gigabytes(size.stored_bytes)}")
    log.warning("%s. So they are kept as they are stored, in %s.", lack, _gigabytes(size.stored_bytes))
    return True


def require_float32_room(name: str, parameters: int, device: str) -> None:
    """For a model whose weights can be held in no other way."""
    keeps_stored(name, "float32", Size(parameters, FLOAT32_BYTES * parameters, can_be_mapped=False), device)


def parameters_of(spec: Spec, tied: bool) -> int:
    """Those of the matrices. `tied` says that the embedding is also the unembedding."""
    parameters = spec.matrix_weights  # those of the layers' matrices and the unembedding
    if not tied:
        parameters += spec.vocabulary * spec.width
    if spec.rope is None:  # the positions are learned
        parameters += spec.context * spec.width
    return parameters


def bytes_a_weight(config: dict[str, Any]) -> int:
    """In a checkpoint's files, before they are fetched. Large models that do not say are stored in half precision."""
    return FLOAT32_BYTES if "float32" in (config.get("dtype"), config.get("torch_dtype")) else HALF_BYTES


def _gigabytes(count: int) -> str:
    return f"{count / 1e9:,.1f} GB"
