"""Probabilities from the logits that a program lists, and from what it says of all other tokens.

A set of tokens has the *mass* T log(sum(exp(logit / T))) at temperature T. That is their sum in the log semiring,
and it is the logit of one token that would be as probable as all of them together.
"""

import math
from dataclasses import dataclass

from maslov.algebra.semirings import log_semiring

ROUNDING = 2e-6  # more than six decimal places can hide in the gap between a mass and a logit


@dataclass(frozen=True)
class Rest:
    """The tokens that a program does not list."""

    mass: float
    temperature: float = 1.0  # at which `mass` was measured
    count: float = math.inf  # how many they are; infinite if the program does not say
    highest: float | None = None  # their highest logit, if the program says

    def bounds(self, temperature: float) -> tuple[float, float]:
        """The least and the most that their mass can be at a temperature.

        Many sets of logits have the measured mass, and at another temperature they differ. One extreme *heaps* the
        mass on as few tokens as it can, each at the highest logit. The other *spreads* it evenly over all of them.
        """
        if self.count == 0:
            return -math.inf, -math.inf
        if temperature == self.temperature:
            return self.mass, self.mass

        highest = self.mass if self.highest is None else min(self.highest, self.mass)
        log_heap_size = (self.mass - highest) / self.temperature  # the heap has exp(this) tokens
        heaped = highest + temperature * log_heap_size

        if self.highest is None or math.isinf(self.count):  # the mass may be spread over any number of tokens
            spread = math.inf if temperature > self.temperature else -math.inf
        elif self.count == 1:
            spread = heaped
        else:
            spread = self._spread_mass(highest, log_heap_size, temperature)
        return min(heaped, spread), max(heaped, spread)

    def _spread_mass(self, highest: float, log_heap_size: float, temperature: float) -> float:
        """The mass at `temperature` if one token has the highest logit, and the others share what is left evenly."""
        # Rounding may have hidden a little mass, which a higher temperature would magnify. So the bound leans outward.
        log_heap_size += math.copysign(ROUNDING, temperature - self.temperature) / self.temperature
        if log_heap_size <= 0:  # the highest token has it all
            return highest
        log_left_over = log_heap_size + math.log(-math.expm1(-log_heap_size))  # log(heap size - 1), without overflow
        log_others = math.log(self.count - 1)
        each_logit = highest + self.temperature * (log_left_over - log_others)
        others_mass = each_logit + temperature * log_others
        return log_semiring(temperature).plus(highest, others_mass)

    def estimate(self, temperature: float) -> float:
        """The middle of the bounds, or the measured mass if they are open on one side."""
        low, high = self.bounds(temperature)
        if low != high and not math.isfinite(low + high):
            return self.mass
        return low / 2 + high / 2


@dataclass(frozen=True)
class Distribution:
    """Probabilities that add up to 1."""

    probs: dict[int, float]  # of each listed token
    rest: float  # of all others together


def softmax(logits: dict[int, float], listed_mass: float, rest_mass: float, temperature: float) -> Distribution:
    """The distribution over the tokens of `logits`, whose mass is `listed_mass`, and the rest."""
    if rest_mass == math.inf:
        return Distribution(probs=dict.fromkeys(logits, 0.0), rest=1.0)
    total = log_semiring(temperature).plus(listed_mass, rest_mass)
    probs = {token: math.exp(min(0.0, logit - total) / temperature) for token, logit in logits.items()}
    return Distribution(probs=probs, rest=math.exp((rest_mass - total) / temperature))
