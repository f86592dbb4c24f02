"""The two measures of how well a changed model keeps to the real one, as tables and plots show them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from maslov.core.intervals import Estimate
from maslov.theory.tropical.fidelity import Fidelity
from maslov.views.plots.canvas import Axes
from maslov.views.plots.lines import PERCENT, plot_estimates


@dataclass(frozen=True)
class FidelityMeasure:
    name: str
    axis_label: str
    is_share: bool
    of: Callable[[Fidelity], Estimate]

    def plot(self, axes: Axes, xs: Sequence[float], fidelities: Sequence[Fidelity], style: dict[str, Any]) -> None:
        estimates = [self.of(fidelity) for fidelity in fidelities]
        plot_estimates(axes, xs, estimates, style, scale=PERCENT if self.is_share else 1)


AGREEMENT = FidelityMeasure(
    name="agreement", axis_label="% of tokens kept", is_share=True, of=lambda fidelity: fidelity.agreement
)
KL = FidelityMeasure(name="kl", axis_label="KL, in nats", is_share=False, of=lambda fidelity: fidelity.kl)
