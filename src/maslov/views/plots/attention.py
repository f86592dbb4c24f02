"""The figures of `attention`."""

from maslov.theory.tropical.attention import AttentionStudy
from maslov.views.plots.canvas import Axes, Plot
from maslov.views.plots.fidelity import FidelityMeasure
from maslov.views.plots.lines import PERCENT, add_legend, line_style


def beta_curves(study: AttentionStudy, measure: FidelityMeasure) -> Plot:
    def draw(axes: Axes) -> None:
        sweep = sorted(study.sweep, key=lambda sharpened: sharpened.beta)
        places = range(len(sweep))  # evenly spaced, since beta may be infinite
        for group in sweep[0].by_route:
            fidelities = [sharpened.by_route[group] for sharpened in sweep]
            measure.plot(axes, places, fidelities, line_style(group))
        axes.set_xticks(places, [f"{sharpened.beta:g}" for sharpened in sweep])
        axes.set(xlabel="beta", ylabel=measure.axis_label, ylim=(0, None))
        add_legend(axes, columns=2)

    return Plot(name=f"beta_{measure.name}", caption="All layers sharpened together.", draw=draw)


def layer_curves(study: AttentionStudy) -> Plot:
    def draw(axes: Axes) -> None:
        betas = dict.fromkeys(sharpened.beta for sharpened in study.layers)
        for place, beta in enumerate(betas):
            kept = [PERCENT * sharpened.agreement for sharpened in study.layers if sharpened.beta == beta]
            axes.plot(kept, **line_style(f"beta {beta:g}", place))
        axes.set(xlabel="the one layer sharpened", ylabel="% of tokens kept")
        axes.locator_params("x", integer=True)
        add_legend(axes)

    return Plot(name="beta_by_layer", caption="One layer at a time.", draw=draw)
