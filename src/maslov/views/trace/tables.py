"""The tables behind the answer: every decision in brief, and the last one in full."""

from maslov.explanations.trace import Decision, Trace
from maslov.views.terminal import Cell, Screen, counted, quoted, route_text
from maslov.views.trace.parts import logit_parts, margin_parts, mean_logit
from maslov.views.trace.text import show_whole_text

BLOCKS_SHOWN = 8
EXPERTS_SHOWN = 12
BAR_WIDTH = 20


def show_route_tables(screen: Screen, trace: Trace) -> None:
    """The tables that show routes, if there is a store."""
    show_whole_text(screen, trace)
    _show_decisions(screen, trace)
    _show_rivals(screen, trace[-1])


def show_source_tables(screen: Screen, trace: Trace) -> None:
    """The tables of what carried the last token, which are the same with any store."""
    last = trace[-1]
    _show_blocks(screen, last, trace.convention, trace.level)
    if last.experts:
        _show_experts(screen, last)
    if last.circuits:
        _show_circuits(screen, trace)


def _show_decisions(screen: Screen, trace: Trace) -> None:
    header = [">at", "read", "predicted"]
    if trace.store:
        header += ["route", "rule"]
    if trace.need:
        header.append(">needs")
    header += [">prob", ">margin"]
    if trace[-1].circuits:
        header += [">mu", "top head or neuron"]

    screen.heading("Each decision")
    screen.table(header, [_decision_row(decision, trace.need) for decision in trace])
    if trace.need:
        screen.note("  needs: how many of the last tokens are enough for the model to pick the same token.")
    screen.note("  margin: the lead over the runner-up, in logits. Near 0, the token is close to flipping.")
    if trace[-1].circuits:
        screen.note("  mu: how many of the 12 top heads and neurons would pick the token on their own.")
    if trace[-1].generated:
        screen.note("  +: the model generated the token that was read.")


def _decision_row(decision: Decision, with_need: bool) -> list[Cell]:
    position = f"+{decision.position}" if decision.generated else str(decision.position)
    row: list[Cell] = [position, quoted(decision.read), quoted(decision.token)]
    if decision.route is not None:
        row += [route_text(decision.route), decision.rule or "-"]
    if with_need:
        row.append(str(decision.context_needed or "more"))
    row += [f"{decision.prob:.1%}", f"{decision.margin:.2f}"]
    if decision.top_source is not None:
        row += [str(decision.mu), decision.top_source]
    return row


def _show_rivals(screen: Screen, last: Decision) -> None:
    header = ["token", ">id", ">prob", ">logit"]
    if last.route is not None:
        header.append("a candidate?")
    rows = []
    for rival in last.rivals:
        row = [quoted(rival.token), str(rival.token_id), f"{rival.prob:.1%}", f"{rival.logit:.2f}"]
        if last.route is not None:
            row.append("yes" if rival.candidate else "no")
        rows.append(row)

    screen.heading(f"Rivals in the last decision, after {quoted(last.read)}")
    screen.table(header, rows)


def _show_blocks(screen: Screen, last: Decision, convention: str, level: str) -> None:
    to_logit = logit_parts(last)
    to_margin = margin_parts(last)
    bars = bars_of_largest(to_margin)
    others = [name for name in to_margin if name not in bars]

    def row(label: str, names: list[str], bar: str = "") -> list[str]:
        logit = sum(to_logit[name] for name in names)
        margin = sum(to_margin[name] for name in names)
        return [label, f"{logit:+.2f}", f"{margin:+.2f}", bar]

    rows = [row(name, [name], bar) for name, bar in bars.items()]
    if others:
        rows.append(row(f"{len(others)} others", others))
    rows.append(row("sum", list(to_margin)))
    if convention == "centred":
        rows.append(["vocabulary's mean", f"{mean_logit(last):+.2f}", "", ""])
        rows.append(["logit", f"{last.logit:+.2f}", "", ""])

    screen.heading(f"Blocks that set {quoted(last.token)} apart from {quoted(last.rivals[1].token)}")
    screen.table(["block", ">to logit", ">to margin", ""], rows)
    if level == "layer":
        screen.note("  L3 is all the change that layer 3 makes to the residual.")
    else:
        screen.note("  L3.attn is all that layer 3's attention adds to the residual, and L3.mlp all that its MLP adds.")
    if convention == "centred":
        screen.note("  A block's part counts from the mean over all tokens, since lifting all alike changes nothing.")
    if last.blocks_to_flip:
        screen.note(f"  Taking {counted(last.blocks_to_flip, 'block')} out of this sum would flip the token (static).")


def _show_experts(screen: Screen, last: Decision) -> None:
    rows = []
    for expert in last.experts[:EXPERTS_SHOWN]:
        rows.append([expert.name, f"{expert.weight:.2f}", f"{expert.attribution:+.2f}", f"{expert.pivotality:+.2f}"])
    if others := last.experts[EXPERTS_SHOWN:]:
        to_logit = sum(expert.attribution for expert in others)
        to_margin = sum(expert.pivotality for expert in others)
        rows.append([counted(len(others), "other"), "", f"{to_logit:+.2f}", f"{to_margin:+.2f}"])

    screen.heading("Top experts")
    screen.table(["expert", ">router weight", ">to logit", ">to margin"], rows)
    screen.note("  L3.E5 is expert 5 of layer 3. An expert that its router did not choose adds nothing.")


def _show_circuits(screen: Screen, trace: Trace) -> None:
    last = trace[-1]
    against = trace.against
    header = ["head or neuron", ">to logit", ">to margin"]
    if against:
        whose = f"{quoted(last.token)} " if trace.token else ""  # it might be taken for the user's token's lead
        header.append(f">{whose}over {quoted(against.token)}")
    header.append("alone, it picks")

    rows = []
    for circuit in last.circuits:
        row = [circuit.name, f"{circuit.attribution:+.2f}", f"{circuit.pivotality:+.2f}"]
        if against:
            row.append(f"{against.circuits[circuit.name]:+.2f}")
        own_pick = quoted(circuit.own_token)
        if circuit.own_argmax == last.token_id:
            own_pick += "  (the model's token)"
        rows.append([*row, own_pick])

    screen.heading("Top heads and neurons")
    screen.table(header, rows)
    neuron = "L3.E5.N117 is neuron 117 of its expert 5" if last.experts else "L3.N117 is neuron 117 of its MLP"
    screen.note(f"  L3.H2 is head 2 of layer 3, and {neuron}.")
    screen.note(f"  The logit is spread over about {last.pr:,.0f} heads and neurons (the participation ratio).")


def bars_of_largest(parts: dict[str, float]) -> dict[str, str]:
    """A bar of + or - for each of the parts of largest size, the largest first."""
    names = sorted(parts, key=lambda name: -abs(parts[name]))[:BLOCKS_SHOWN]
    largest = abs(parts[names[0]])
    bars = {}
    for name in names:
        sign = "+" if parts[name] > 0 else "-"
        length = round(BAR_WIDTH * abs(parts[name]) / largest) if largest else 0
        bars[name] = sign * length
    return bars
