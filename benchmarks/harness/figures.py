"""A figure with its target, and the table of a suite's figures."""

import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass

SIGNIFICANT_DIGITS = 3


@dataclass(frozen=True)
class Figure:
    """What one round found for one row of a table."""

    what: str
    value: float
    at_most: float | None = None
    at_least: float | None = None

    @property
    def target(self) -> str:
        if self.at_most is not None:
            return f"at most {self.at_most:g}"
        if self.at_least is not None:
            return f"at least {self.at_least:g}"
        return ""

    def is_missed_by(self, value: float) -> bool:
        is_over = self.at_most is not None and value > self.at_most
        is_under = self.at_least is not None and value < self.at_least
        return is_over or is_under


def number_text(value: float) -> str:
    """With three significant digits, or all those of a larger whole number, and never with an exponent."""
    rounded = float(f"{value:.{SIGNIFICANT_DIGITS}g}")
    if rounded == 0:
        return "0"
    leading_place = math.floor(math.log10(abs(rounded)))
    decimals = max(0, SIGNIFICANT_DIGITS - 1 - leading_place)
    return f"{value:,.{decimals}f}"


def table(figures: Iterable[Figure]) -> str:
    """The figures of all a suite's rounds, as Markdown. A median that misses its target is bold."""
    rows: dict[str, list[Figure]] = {}
    for figure in figures:
        rows.setdefault(figure.what, []).append(figure)

    lines = ["| What | Median | Range | Target |", "|---|---|---|---|"]
    for what, rounds in rows.items():
        latest = rounds[-1]
        values = [figure.value for figure in rounds]
        median = statistics.median(values)
        shown = f"**{number_text(median)}**" if latest.is_missed_by(median) else number_text(median)
        spread = f"{number_text(min(values))} to {number_text(max(values))}" if len(values) > 1 else "one round"
        lines.append(f"| {what} | {shown} | {spread} | {latest.target} |")
    return "\n".join(lines)
