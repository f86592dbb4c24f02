"""A comparison's figures."""

from collections import defaultdict
from dataclasses import replace

from maslov.comparisons.comparison import Comparison
from maslov.core.intervals import Estimate
from maslov.model.source import EMBED, Source
from maslov.views.plots.canvas import Axes, Plot
from maslov.views.plots.lines import PERCENT, add_legend, line_style, plot_estimates

KIND_NAMES = {"attn": "attention", "mlp": "MLP", "layer": "whole layer"}


def disagreement_plot(comparison: Comparison) -> Plot:
    def draw(axes: Axes) -> None:
        bands = comparison.by_margin
        changed = [_complement(difference.agreement) for difference in bands.values()]
        plot_estimates(axes, range(len(bands)), changed, line_style("all"), scale=PERCENT)
        axes.set_xticks(range(len(bands)), list(bands))
        axes.set(xlabel="A's margin, in logits", ylabel="% of tokens that change", ylim=(0, None), xmargin=0.15)

    return Plot(name="changes_by_margin", caption="How often B picks another token.", draw=draw, height=2.3)


def _complement(share: Estimate) -> Estimate:
    if share.value is None or share.low is None or share.high is None:
        return share
    return replace(share, value=1 - share.value, low=1 - share.high, high=1 - share.low)


def block_plot(comparison: Comparison) -> Plot:
    by_kind: defaultdict[str, dict[int, Estimate]] = defaultdict(dict)  # and then by layer
    for block in comparison.blocks:
        source = Source.parse(block.block)
        if source != EMBED:
            by_kind[source.kind][source.layer] = block.change

    def draw(axes: Axes) -> None:
        for place, (kind, by_layer) in enumerate(sorted(by_kind.items())):
            layers = sorted(by_layer)
            style = line_style(KIND_NAMES[kind], place)
            plot_estimates(axes, layers, [by_layer[layer] for layer in layers], style, scale=PERCENT)
        axes.set(xlabel="layer", ylabel="% change in the write", ylim=(0, None))
        axes.locator_params("x", integer=True)
        add_legend(axes)

    return Plot(name="changes_by_block", caption="How much each block's write changed.", draw=draw, width=5)
