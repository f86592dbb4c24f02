"""Whether a model fits in this machine, known before any weight is fetched."""

from contextlib import suppress
from pathlib import Path

import psutil

from maslov.core.errors import InputError
from maslov.model.spec import Spec

CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def free_bytes() -> int:
    limits, process = [psutil.virtual_memory().available + psutil.swap_memory().free], psutil.Process()
    for path in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # no such file, or no limit
            limits.append(int(Path(path).read_text()) - process.memory_info().rss)
    if hasattr(process, "rlimit") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        limits.append(cap - process.memory_info().vms)
    return max(0, min(limits))


def require_room(name: str, spec: Spec, tied: bool) -> None:
    rows = spec.vocabulary * (not tied) + spec.context * (spec.rope is None)
    needed, free = 4 * (spec.products + spec.width * rows), free_bytes()
    if needed > free:
        raise InputError(
            f"{name} needs {needed / 1e9:,.1f} GB of memory for its float32 weights, and {free / 1e9:,.1f} GB is free; "
            "use a smaller model or a larger machine"
        )
