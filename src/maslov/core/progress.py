"""Progress bars on stderr."""

import sys
import threading
from typing import Any

from maslov.core.cancellation import CancelledError, current_signal

# Seconds before a bar first appears, and between its updates.
INTERACTIVE_DELAY = 1
INTERACTIVE_INTERVAL = 0.2
LOG_DELAY = 5
LOG_INTERVAL = 5

RATE_SMOOTHING = 0.05  # near 0 the rate shown is that of the whole job, and near 1 that of the last step


def progress_bar(label: str, total: int | None, unit: str, show: bool = True, done: int = 0) -> Any:
    """A `tqdm` bar that appears only once the work proves slow, and writes rarely when stderr is a log.

    `done` counts the units that an earlier run has already finished.
    """
    from tqdm import tqdm

    in_notebook = "ipykernel" in sys.modules
    has_stderr = sys.stderr is not None  # a Windows program without a console has none
    interactive = in_notebook or (has_stderr and sys.stderr.isatty())
    bar = tqdm(
        desc=label,
        total=total,
        initial=done,
        unit=f" {unit}",
        disable=not (show and has_stderr),
        delay=INTERACTIVE_DELAY if interactive else LOG_DELAY,
        mininterval=INTERACTIVE_INTERVAL if interactive else LOG_INTERVAL,
        smoothing=RATE_SMOOTHING,
        leave=not interactive,
    )
    signal = current_signal.get()
    if signal is not None:
        _stop_at_next_step(bar, signal)
    return bar


def _stop_at_next_step(bar: Any, signal: threading.Event) -> None:
    """The bar holds the signal itself, since other threads may be the ones that advance it."""
    advance = bar.update

    def update(steps: float = 1) -> None:
        if signal.is_set():
            raise CancelledError
        advance(steps)

    bar.update = update
