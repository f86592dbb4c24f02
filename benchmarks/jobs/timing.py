"""The clock of every job."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

Value = TypeVar("Value")
Answer = dict[str, Any]  # what a job returns


def timed(work: Callable[..., Value], /, *arguments: Any, **options: Any) -> tuple[Value, float]:
    """Its result, and its seconds. maslov imports a function when it is first named, which is before the clock."""
    start = time.perf_counter()
    result = work(*arguments, **options)
    return result, time.perf_counter() - start
