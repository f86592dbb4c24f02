"""Progress bars on stderr."""

import sys
from typing import Any


def progress_bar(label: str, total: int | None, unit: str, show: bool = True, done: int = 0) -> Any:
    """A bar that appears only once the work proves slow, and writes rarely when stderr is a log."""
    from tqdm import tqdm

    interactive = sys.stderr.isatty() or "ipykernel" in sys.modules
    return tqdm(
        desc=label,
        total=total,
        initial=done,
        unit=f" {unit}",
        disable=not show,
        delay=1 if interactive else 5,
        mininterval=0.2 if interactive else 5,
        smoothing=0.05,
        leave=not interactive,
    )
