"""The figure of `ablate`."""

from dataclasses import dataclass

from maslov.interventions.outcomes import Ablation
from maslov.views.palette import HARMS, LINE, MUTED
from maslov.views.plots.canvas import Axes, Plot
from maslov.views.plots.lines import add_legend

SOURCES_NAMED = 3  # the most harmful
LONGEST_NAME = 20  # characters


@dataclass(frozen=True)
class Change:
    """What ablating one source does, in logits."""

    static: float  # in the final sum alone
    real: float  # in the model, run again
    flip: bool  # in the model


def is_contrasted(ablation: Ablation) -> bool:
    """Whether the user named other tokens to watch than the model's own and its runner-up."""
    return ablation.watched_id != ablation.token_id or ablation.against_id != ablation.runner_up_id


def changes_of(ablation: Ablation) -> dict[str, Change]:
    """By source, the change in the gap where tokens were named, and otherwise in the lead."""
    changes = {}
    for outcome in ablation.results:
        if is_contrasted(ablation):
            static = (outcome.static_gap or 0) - ablation.gap
            real = outcome.gap - ablation.gap
        else:
            static = (outcome.static_lead or 0) - ablation.margin
            real = outcome.margin_change
        changes[outcome.source] = Change(static=static, real=real, flip=outcome.flip)
    return changes


def static_against_real(ablation: Ablation) -> Plot:
    def draw(axes: Axes) -> None:
        changes = changes_of(ablation)
        holding = [change for change in changes.values() if not change.flip]
        flipping = [change for change in changes.values() if change.flip]
        axes.axline((0, 0), slope=1, color=LINE, zorder=0)
        _scatter(axes, holding, marker="o", colour=MUTED, label="token holds")
        _scatter(axes, flipping, marker="x", colour=HARMS, label="token flips")
        _name_most_harmful(axes, changes)
        axes.set(xlabel="change in the static sum", ylabel="change in the model")
        axes.margins(0.12)
        add_legend(axes)

    return Plot(name="ablation", caption="On the line, no later layer reacts.", draw=draw, height=3)


def _scatter(axes: Axes, changes: list[Change], marker: str, colour: str, label: str) -> None:
    if not changes:
        return
    xs = [change.static for change in changes]
    ys = [change.real for change in changes]
    axes.plot(xs, ys, marker, color=colour, label=label, alpha=0.8)


def _name_most_harmful(axes: Axes, changes: dict[str, Change]) -> None:
    sources = sorted(changes, key=lambda source: changes[source].real)[:SOURCES_NAMED]
    for place, source in enumerate(sources):
        point = (changes[source].static, changes[source].real)
        offset = (5, 4 * place - 5)  # staggered, since the points often lie close
        axes.annotate(source[:LONGEST_NAME], point, offset, textcoords="offset points", fontsize=7.5)
