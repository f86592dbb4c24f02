"""`patch`, in the terminal or on a page. An estimate and a confirmed effect never share a column."""

from collections.abc import Sequence
from typing import TypeVar

from maslov.patching.results import EdgeEffect, Patching, PositionEffect, Remark, SourceEffect, Subgraph, rank_by_size
from maslov.views.ablation import prompt_ending
from maslov.views.plots.patching import estimates_against_effects, faithfulness_curve, position_maps
from maslov.views.plots.subgraph import graph_of
from maslov.views.terminal import Screen, counted, model_with_engine, quoted

Effect = TypeVar("Effect", SourceEffect, PositionEffect, EdgeEffect)

ROWS_SHOWN = 24
PAIRS_NAMED = 8  # for each kind of remark
REMARK_HEADINGS = {
    "lengths_differ": "Left out, since their two prompts differ in length",
    "same_answers": "Left out, since no token tells their answers apart",
    "several_tokens": "Kept, with answers of several tokens",
    "same_prompts": "Kept, though their two prompts are the same",
    "spacing": "Kept, though a space may be out of place",
    "id_answer": "Kept, with numbers as token ids",
    "model_is_wrong": "Kept, though the model gets them wrong",
}
MOSTLY_KEPT = 0.5  # a faithfulness


def show_patching(screen: Screen, patching: Patching, everything: bool = False) -> None:
    _describe(screen, patching)
    if patching.corrupt_gap is not None and patching.corrupt_gap >= patching.clean_gap:
        screen.say("That does not lower the gap, so what follows may not be about the behaviour that you meant.")
    _show_remarks(screen, patching.remarks, everything)
    _show_sources(screen, patching, everything)
    if patching.positions is not None:
        _show_positions(screen, patching, patching.positions, everything)
    if patching.edges is not None:
        _show_edges(screen, patching, patching.edges, everything)

    if patching.subgraph is not None:
        _show_subgraph(screen, patching, patching.subgraph)
    else:
        screen.gap()
        screen.note(f"There is no subgraph, since {patching.no_subgraph}.")


def _describe(screen: Screen, patching: Patching) -> None:
    screen.say(f"Model: {model_with_engine(patching.model, patching.engine)}")
    gap = f"{quoted(patching.answer)} over {quoted(patching.wrong)}"
    if patching.n == 1:
        screen.say(f"Prompt: {prompt_ending(patching.prompt)}")
        opening = f"The gap of {gap} is"
    else:
        screen.say(f"Pairs: {patching.n:,}, such as {prompt_ending(patching.prompt)} with {gap}")
        opening = "The mean gap of the answer over the wrong token is"

    if patching.stand_in == "corrupt":
        screen.say(f"{opening} {patching.clean_gap:+.3f} when clean, and {patching.corrupt_gap:+.3f} when corrupt.")
    elif patching.corrupt_gap is None:
        screen.say(f"{opening} {patching.clean_gap:+.3f}.")
    else:
        part = "head" if patching.edges is None else "edge"
        screen.say(
            f"{opening} {patching.clean_gap:+.3f}, and {patching.corrupt_gap:+.3f} with every {part} at its mean."
        )


def _show_remarks(screen: Screen, remarks: list[Remark], everything: bool) -> None:
    for kind, heading in REMARK_HEADINGS.items():
        of_kind = [remark for remark in remarks if remark.kind == kind]
        if not of_kind:
            continue
        screen.gap()
        if len(of_kind) == 1:
            verdict = "is left out" if of_kind[0].left_out else "is kept"
            screen.say(f"In {of_kind[0].pair}, {of_kind[0].text}. That pair {verdict}.")
            continue
        named = of_kind if everything else of_kind[:PAIRS_NAMED]
        more = f", and {len(of_kind) - len(named):,} more" if len(named) < len(of_kind) else ""
        names = ", ".join(remark.pair for remark in named)
        screen.say(f"{heading}: {names}{more}. In {of_kind[0].pair}, {of_kind[0].text}.")


def _show_sources(screen: Screen, patching: Patching, everything: bool) -> None:
    kind = patching.source_kind
    replaced = "taken from the corrupt prompt" if patching.stand_in == "corrupt" else "set to its mean"
    screen.heading(f"How the gap changes with each {kind} {replaced}")
    if screen.illustrated:
        _draw_sources(screen, patching)

    shown = _cut(patching.largest(len(patching.sources)), everything)
    rows = [[source.source, *_effect_cells(patching, source), f"{source.direct:+.3f}"] for source in shown]
    screen.table([kind, *_effect_header(patching), ">direct"], rows)
    screen.note("  estimate: predicted from one backward pass, and perhaps wrong.")
    screen.note(f"  effect: measured by a real rerun, and blank without one. Below 0, the {kind} helps the answer.")
    screen.note("  direct: the change in the final sum alone. The rest goes through later layers and the final norm.")
    _note_the_cut(screen, shown, patching.sources, kind)


def _draw_sources(screen: Screen, patching: Patching) -> None:
    sources = patching.sources
    is_any_confirmed = any(source.effect is not None for source in sources)
    if patching.source_kind == "head":
        full = max(abs(value or 0) for head in sources for value in (head.estimate, head.effect, head.direct))
        key = "Orange, marked with a minus, lowers the gap."
        screen.head_map(f"Estimates. {key}", {head.source: head.estimate for head in sources}, full)
        if is_any_confirmed:
            caption = f"Effects from real reruns. A head with a dot was not rerun. {key}"
            screen.head_map(caption, {head.source: head.effect for head in sources}, full)
        screen.head_map(f"Direct parts. {key}", {head.source: head.direct for head in sources}, full)
    if is_any_confirmed:
        screen.figures(estimates_against_effects(sources))


def _show_positions(screen: Screen, patching: Patching, positions: list[PositionEffect], everything: bool) -> None:
    tokens = patching.tokens or []
    examples = patching.example_tokens or []
    screen.heading(f"With one {patching.source_kind} patched at one position")
    if screen.illustrated:
        screen.figures(*position_maps(patching))
    shown = _cut(_largest_first(positions), everything)
    rows = []
    for cell in shown:
        label = quoted(examples[cell.position])
        if tokens[cell.position] is None:
            label = f"such as {label}"
        rows.append([cell.source, str(cell.position), label, *_effect_cells(patching, cell)])
    screen.table([patching.source_kind, ">position", "token", *_effect_header(patching)], rows)
    if patching.n > 1:
        screen.note(
            f"  position: the prompts are aligned at their ends, so the last token of each is {len(tokens) - 1}."
        )
    _note_the_cut(screen, shown, positions, "row")


def _show_edges(screen: Screen, patching: Patching, edges: list[EdgeEffect], everything: bool) -> None:
    screen.heading("With one edge patched")
    shown = _cut(_largest_first(edges), everything)
    rows = [[edge.source, edge.target, edge.input or "", *_effect_cells(patching, edge)] for edge in shown]
    screen.table(["from", "to", "input", *_effect_header(patching)], rows)
    _note_the_cut(screen, shown, edges, "edge")


def _show_subgraph(screen: Screen, patching: Patching, subgraph: Subgraph) -> None:
    part = "head" if subgraph.edges is None else "edge"
    screen.heading(f"A subgraph of {counted(subgraph.size, part)}, out of {subgraph.out_of:,}")
    if subgraph.edges is None:
        screen.say(" ".join(subgraph.sources) or "The behaviour needs no head.")
    else:
        screen.say(f"Its edges join {counted(len(subgraph.sources), 'source')}; the JSON lists them all.")
    if screen.illustrated and subgraph.edges:
        screen.figures(graph_of(subgraph.edges))

    interval = "" if subgraph.low is None else f" [{subgraph.low:.2f}, {subgraph.high:.2f}]"
    screen.gap()
    screen.say(f"With all the other {part}s patched, its faithfulness is {_share(subgraph.faithfulness)}{interval}.")
    if subgraph.held_out_pairs:
        held_out = counted(len(subgraph.held_out_pairs), "pair")
        screen.say(f"On the {held_out} that the search did not see, it is {_share(subgraph.held_out)}.")
    elif patching.n > 1:
        screen.say("There are too few pairs to hold any out from the search, so that may flatter it.")
    screen.say(f"Random sets of as many {part}s have {_share(subgraph.control)}.")
    with_none = next((point.faithfulness for point in subgraph.curve if point.size == 0), None)
    if with_none is not None and with_none >= MOSTLY_KEPT:
        screen.say(
            f"With no {part} kept it is already {_share(with_none)}, so {part}s carry little of this behaviour. "
            "Patching by block shows what does."
        )
    screen.note("  faithfulness: 1 is the clean gap, and 0 is the corrupt one.")

    screen.gap()
    if screen.illustrated:
        screen.figures(faithfulness_curve(subgraph, part))
    header = [f">{part}s kept", ">faithfulness", ">held out"]
    rows = [[f"{point.size:,}", _share(point.faithfulness), _share(point.held_out)] for point in subgraph.curve]
    width = len(header) if subgraph.held_out_pairs else len(header) - 1
    screen.table(header[:width], [row[:width] for row in rows])


def _effect_header(patching: Patching) -> list[str]:
    """One pair has no interval."""
    return [">estimate", ">effect"] if patching.n == 1 else [">estimate", ">effect", ">95% interval"]


def _effect_cells(patching: Patching, row: SourceEffect | PositionEffect | EdgeEffect) -> list[str]:
    cells = [f"{row.estimate:+.3f}", "" if row.effect is None else f"{row.effect:+.3f}"]
    if patching.n > 1:
        cells.append("" if row.low is None else f"[{row.low:+.3f}, {row.high:+.3f}]")
    return cells


def _share(value: float | None) -> str:
    return "undefined" if value is None else f"{round(value, 2) + 0:.2f}"  # adding 0 takes the sign off -0.00


def _largest_first(rows: list[Effect]) -> list[Effect]:
    return sorted(rows, key=rank_by_size)


def _cut(rows: list[Effect], everything: bool) -> list[Effect]:
    return rows if everything else rows[:ROWS_SHOWN]


def _note_the_cut(screen: Screen, shown: Sequence[object], rows: Sequence[object], noun: str) -> None:
    if len(shown) < len(rows):
        whole = "the result's JSON" if screen.illustrated else "--all or --json"
        screen.note(f"The {len(shown)} largest are shown; {whole} gives {counted(len(rows), noun)}.")
