"""Probabilities from a decision's logits and what is known of all other tokens."""

import math
from dataclasses import dataclass

from maslov.algebra.semirings import log_semiring


@dataclass(frozen=True)
class Rest:
    """The tokens that a program does not list."""

    mass: float  # T log sum exp(logit / T), at `temperature`
    temperature: float = 1.0
    count: float = math.inf
    highest: float | None = None

    def bounds(self, temperature: float) -> tuple[float, float]:
        """Their mass at another temperature. The extremes are all at the highest logit, and all others level."""
        if not self.count:
            return -math.inf, -math.inf
        if temperature == self.temperature:
            return self.mass, self.mass
        highest = self.mass if self.highest is None else min(self.highest, self.mass)
        excess = (self.mass - highest) / self.temperature  # the log of how many such highest tokens the mass is
        heaped = highest + temperature * excess
        if self.highest is None or math.isinf(self.count):
            level = math.inf if temperature > self.temperature else -math.inf
        elif self.count == 1:
            level = heaped
        else:
            # Six decimal places may have hidden a little mass, which a higher temperature would magnify.
            hidden = math.copysign(2e-6, temperature - self.temperature) / self.temperature
            level, spare = highest, excess + hidden
            if spare > 0:
                log_others = math.log(self.count - 1)
                each = highest + self.temperature * (spare + math.log(-math.expm1(-spare)) - log_others)
                level = log_semiring(temperature).plus(highest, each + temperature * log_others)
        return min(heaped, level), max(heaped, level)


def shares(logits: dict[int, float], listed: float, rest: float, temperature: float) -> tuple[dict[int, float], float]:
    """Each token's probability, and the rest's. `listed` and `rest` are masses, as in `Rest`."""
    if rest == math.inf:
        return dict.fromkeys(logits, 0.0), 1.0
    total = log_semiring(temperature).plus(listed, rest)
    probs = {token: math.exp(min(0.0, logit - total) / temperature) for token, logit in logits.items()}
    return probs, math.exp((rest - total) / temperature)
