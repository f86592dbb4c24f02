"""Whether a model fits in this machine, known before any weight is fetched."""

from contextlib import suppress
from pathlib import Path

import psutil

from maslov.core.errors import InputError
from maslov.model.spec import Spec

# Where Linux states a container's memory limit, in versions 2 and 1 of its control groups.
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
FLOAT32_BYTES = 4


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


def require_room(name: str, spec: Spec, tied: bool) -> None:
    """Refuse a model whose float32 weights would not fit. `tied` says that its embedding is also its unembedding."""
    parameters = spec.matrix_weights  # those of the layers' matrices and the unembedding
    if not tied:
        parameters += spec.vocabulary * spec.width
    if spec.rope is None:  # the positions are learned
        parameters += spec.context * spec.width
    needed = FLOAT32_BYTES * parameters
    free = free_bytes()
    if needed > free:
        raise InputError(
            f"{name} needs {needed / 1e9:,.1f} GB of memory for its float32 weights, and {free / 1e9:,.1f} GB is free; "
            "use a smaller model or a larger machine"
        )
