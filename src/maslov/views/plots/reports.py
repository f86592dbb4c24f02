"""A report's figures."""

import re
from functools import partial
from itertools import accumulate
from typing import Any

from maslov.reports.illustrations import Distribution
from maslov.reports.report import Report, SurveyReport
from maslov.reports.table import ReportTable
from maslov.views.palette import INK, PAPER, ROUTE_COLOURS
from maslov.views.plots.canvas import Plot, legend, logarithmic, series, with_intervals
from maslov.views.terminal import visible

HATCHES = {"retrieved": "", "selected": "...", "composed": "///"}
CONTROL_MARKS = {
    "floor_covered": ("v", -0.33, "recent or frequent"),
    "frequency_covered": ("^", 0.33, "frequent alone"),
}
MEASURE_NAMES = {"margin": "margin, in logits", "facet_distance": "facet distance", "pr": "PR", "mu": "mu"}
DRAWN_TABLES = {  # what runs along x, what y shows, and whether each row of the table is a line
    "split_by_context": ("context length", "% of decisions", False),
    "coverage_by_rule": ("rule, by precedence", "% of decisions", False),
    "flips_by_route": ("top circuits ablated", "% flipped", True),
    "flips_by_margin": ("tercile", "% flipped", False),
    "rescue": ("margin", "%", False),
}


def report_plots(report: Report) -> dict[str, list[Plot]]:
    """By the table that each follows."""
    labelled, plots = list(zip(report.labels, report.surveys)), {}
    if routed := [(label, part) for label, part in labelled if part.store and part.survey.n]:
        caption = "The split, with 95% intervals at its two boundaries. The controls mark what no n-gram is needed for."
        plots["split"] = [Plot("split", caption, partial(_split, routed), (5.2, 1.2 + 0.6 * len(routed)))]
        curves: dict[str, list[SurveyReport]] = {}
        for part in (part for _, part in routed if _size(part)):
            curves.setdefault(part.survey.model, []).append(part)
        if curves := {model: parts for model, parts in curves.items() if len(set(map(_size, parts))) > 1}:
            plots["split"].append(Plot("store_size", "The composed share by store size.", partial(_curve, curves)))
    firsts = {part.survey.path: (label, part) for label, part in reversed(labelled)}  # under its first store
    for number, (label, part) in enumerate(reversed(firsts.values()), 1):
        suffix, of = (
            (f"-{number}-{re.sub('[^A-Za-z0-9]+', '-', label)[-40:].strip('-')}", f", {label}")
            if len(firsts) > 1
            else ("", "")
        )
        for name, found in part.distributions.items():
            caption = f"{MEASURE_NAMES[name].partition(',')[0]} by route{of}."
            plot = Plot(f"{name}_by_route{suffix}", caption, partial(_histogram, found, name), (3.6, 2.3))
            plots.setdefault("participation" if name == "pr" else "separation", []).append(plot)
        for name in (name for name in DRAWN_TABLES if name in part.tables and part.survey.n):
            plot = Plot(f"{name}{suffix}", f"{part.tables[name].title}{of}.", partial(_lines, part.tables[name], name))
            plots.setdefault(name, []).append(plot)
    return plots


def _size(part: SurveyReport) -> int:
    return part.store.tokens if part.store else 0


def _split(parts: list[tuple[str, SurveyReport]], axes: Any) -> None:
    for y, (_, part) in enumerate(parts):
        shares = [100 * (share.share or 0) for share in part.routes.values()]
        for route, share, end in zip(part.routes, shares, accumulate(shares)):
            style = {"color": ROUTE_COLOURS[route], "hatch": HATCHES[route], "hatchcolor": PAPER, "linewidth": 0}
            axes.barh(y, share, 0.5, end - share, label=None if y else route, **style)
            if share >= 9:
                box = {"facecolor": PAPER, "edgecolor": "none", "pad": 1.2}
                axes.text(end - share / 2, y, f"{share:.1f}", ha="center", va="center", fontsize=8, bbox=box)
        rows = part.tables["split"].rows
        for name, offset in (("retrieved", -0.17), ("covered", 0.17), *((n, m[1]) for n, m in CONTROL_MARKS.items())):
            found = rows[name]["share"]
            axes.plot([100 * (found.low or 0), 100 * (found.high or 0)], [y + offset] * 2, "|-", color=INK, linewidth=1)
        for name, (marker, offset, meaning) in CONTROL_MARKS.items():
            label = None if y else f"control: {meaning}"
            axes.plot(100 * (rows[name]["share"].value or 0), y + offset, marker, color=INK, label=label)
    names = [label or part.survey.model.rstrip("/").rpartition("/")[2] for label, part in parts]
    axes.set_yticks(
        range(len(parts)), [f"{visible(name)[-28:]}\nn = {part.survey.n:,}" for name, (_, part) in zip(names, parts)]
    )
    axes.set(xlim=(0, 100), ylim=(len(parts) - 0.4, -0.6), xlabel="% of decisions")
    handles, labels = axes.get_legend_handles_labels()
    order = (2, 0, 3, 1, 4)  # routes in the first line, and controls in the second
    axes.figure.legend([handles[i] for i in order], [labels[i] for i in order], loc="outside upper center", ncols=3)


def _curve(curves: dict[str, list[SurveyReport]], axes: Any) -> None:
    for place, (model, parts) in enumerate(curves.items()):
        parts = sorted(parts, key=_size)
        style = series(visible(model.rstrip("/").rpartition("/")[2]), place)
        with_intervals(
            axes, map(_size, parts), [p.tables["split"].rows["composed"]["share"] for p in parts], 100, **style
        )
    logarithmic(axes.xaxis)
    axes.set(xlabel="tokens in the store", ylabel="% composed", ylim=(0, None))
    legend(axes, 2)


def _histogram(found: Distribution, name: str, axes: Any) -> None:
    for group, shares in found.shares.items():
        style = {key: value for key, value in series(group).items() if key != "marker"}
        axes.stairs([100 * share for share in shares], found.edges, linewidth=1.5, **style)
    axes.set(xlabel=MEASURE_NAMES[name] + ("" if name == "mu" else " (the last bin is open)"), ylabel="% of the route")
    axes.locator_params("x", integer=name == "mu", nbins=6)
    legend(axes)


def _lines(table: ReportTable, name: str, axes: Any) -> None:
    across, up, by_row = DRAWN_TABLES[name]
    cells = {(r, c) if by_row else (c, r): cell for r, row in table.rows.items() for c, cell in row.items()}
    cells = {key: cell for key, cell in cells.items() if key[by_row] in table.shares}
    lines, xs = (list(dict.fromkeys(key[i] for key in cells)) for i in (0, 1))
    xs = [x for x in xs if x != "all"]
    for place, line in enumerate(lines):
        shifted = [x + 0.05 * (place - len(lines) / 2) for x in range(len(xs))]
        style = series(line, place) | {"label": line.replace("_", " ")}
        with_intervals(axes, shifted, [cells.get((line, x)) for x in xs], 100, **style)
    slanted = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if len(xs) > 4 else {}
    axes.set_xticks(range(len(xs)), [x.removeprefix("flip_").removesuffix(" margin") for x in xs], **slanted)
    axes.set(xlabel=across, ylabel=up, ylim=(0, None))
    legend(axes, 2 if len(lines) == 4 or name == "rescue" else 3)
