"""An explanation in the terminal."""

from rich.cells import cell_len
from rich.text import Text

from maslov.explanations.explain import Contrast, Decision, Trace
from maslov.retrieval.store import StoreInfo
from maslov.views.stores import evidence_sentence, passage_text
from maslov.views.terminal import ROUTE_MEANINGS, ROUTE_STYLES, Screen, counted, quoted, route_text, visible

BLOCKS_SHOWN = 8
BAR_WIDTH = 20


def show_trace(screen: Screen, trace: Trace) -> None:
    screen.say(f"Model: {trace.model}, {trace.convention} convention")
    screen.say(f"Store: {trace.store or 'none, so there are no routes'}")
    if trace.store:
        screen.note("A store holds simple rules, such as what usually follows these words. Routes are relative to it.")
    _text(screen, trace)
    _tokens(screen, trace)
    last = trace[-1]
    _rule(screen, trace, last)
    _rivals(screen, last)
    _blocks(screen, last)
    _circuits(screen, last, trace.against)
    if trace.against:
        _contrast(screen, last, trace.against)


def _text(screen: Screen, trace: Trace) -> None:
    """Under each token stands the route of the model's guess for that place, so colour is not needed."""
    screen.heading("The text, and the token that the model predicts next")
    texts = [*trace.texts, trace[-1].token]
    line, marks = Text(), Text()

    def flush() -> None:
        for row in (line, marks) if trace.store else (line,):
            row.rstrip()
            screen.console.print(Text.assemble("  ", row), soft_wrap=True)

    for text, guess in zip(texts, [None, *trace]):
        shown = visible(text)
        if line.cell_len + cell_len(shown) > screen.width - 2:
            flush()
            line, marks = Text(), Text()
        route = guess.route if guess else None
        style, mark = ROUTE_STYLES.get(route or "", ""), (route or " ")[0]
        if guess and guess.next_id in (None, guess.token_id):
            mark = mark.upper()
        indent = 1 if shown.startswith(" ") and len(shown) > 1 else 0
        marks.append(" " * indent + mark * (cell_len(shown) - indent), style)
        line.append(shown, f"{style} underline" if guess is trace[-1] else style)
        if text.endswith("\n") and guess is not trace[-1]:
            flush()
            line, marks = Text(), Text()
    flush()
    if trace.store:
        screen.gap()
        screen.table(
            ["", "", ""], [[route[0].upper(), route_text(route), meaning] for route, meaning in ROUTE_MEANINGS.items()]
        )
        screen.note("  A small letter marks a place where the model predicted another token than the text has.")


def _tokens(screen: Screen, trace: Trace) -> None:
    screen.heading("Each decision")
    routed = ["route", "rule"] if trace.store else []
    screen.table(
        [">at", "read", "predicted", *routed, ">prob", ">margin", ">mu", "top circuit"],
        (
            [
                f"{'+' if row.generated else ''}{row.position}",
                quoted(row.read),
                quoted(row.token),
                *((route_text(row.route), row.rule or "-") if routed else ()),
                f"{row.prob:.1%}",
                f"{row.margin:.2f}",
                str(row.mu),
                row.top_source,
            ]
            for row in trace
        ),
    )
    screen.note("  margin: the lead over the runner-up, in logits. Near 0, the token is close to flipping.")
    screen.note("  mu: how many of the 12 top circuits (heads and neurons) would pick the token on their own.")
    if trace[-1].generated:
        screen.note("  +: the model generated the token that was read.")


def why(row: Decision) -> str:
    predicted, candidates = quoted(row.store_token or ""), counted(row.candidates or 0, "candidate")
    return {
        "retrieved": "the store predicts this very token.",
        "selected": f"the store predicts {predicted}, but this token is among its {candidates}.",
        "composed": f"the store predicts {predicted}, and this token is not among its {candidates}.",
    }.get(row.route or "", "")


def rule_sentence(row: Decision, store: StoreInfo | None) -> str:
    if row.evidence:
        place = f", in place {row.rule_rank}" if row.rule_rank else ""
        return f"The {row.rule} rule lists it{place}: {evidence_sentence(row.evidence, store)}"
    if row.rule == "closed":
        return "It is a function word or a punctuation mark, and those are always candidates."
    return f"The {row.rule} rule lists it." if row.rule else ""


def contrast_sentence(last: Decision, against: Contrast) -> str:
    if against.token_id == last.token_id:
        return f"{quoted(against.token)} is the model's own token."
    return (
        f"{quoted(against.token)} ranks {against.rank:,}, with logit {against.logit:.3f} and probability "
        f"{against.prob:.3g}, and trails by {against.margin:.3f}."
    )


def _rule(screen: Screen, trace: Trace, last: Decision) -> None:
    screen.heading(f"The last decision: {quoted(last.token)} after {quoted(last.read)}")
    if last.route is not None:
        screen.say("It is ", route_text(last.route), ": ", why(last))
    if sentence := rule_sentence(last, trace.store):
        screen.say(sentence)
    if last.evidence:
        screen.say("  ", passage_text(last.evidence.passage))
    screen.say(
        f"The smallest change of the final residual that would flip it has length {last.facet_distance:.3g}, "
        f"and gives {quoted(last.facet_token)}."
    )


def _rivals(screen: Screen, last: Decision) -> None:
    screen.heading("Rivals")
    listed = {True: "yes", False: "no", None: ""}
    screen.table(
        ["token", ">id", ">prob", ">logit", "a candidate?" if last.route else ""],
        (
            [
                quoted(rival.token),
                str(rival.token_id),
                f"{rival.prob:.1%}",
                f"{rival.logit:.2f}",
                listed[rival.candidate],
            ]
            for rival in last.rivals
        ),
    )


def _largest(parts: dict[str, float]) -> list[str]:
    return sorted(parts, key=lambda name: -abs(parts[name]))[:BLOCKS_SHOWN]


def _bar(value: float, largest: float) -> str:
    return ("+" if value > 0 else "-") * round(BAR_WIDTH * abs(value) / largest) if largest else ""


def _blocks(screen: Screen, last: Decision) -> None:
    screen.heading(f"Blocks that set {quoted(last.token)} apart from {quoted(last.rivals[1].token)}")
    logits = {**last.blocks, "bias": last.bias}
    leads = {**last.block_pivotalities, "bias": last.bias_pivotality}
    shown = _largest(leads)
    largest = abs(leads[shown[0]])
    rows = [[name, f"{logits[name]:+.2f}", f"{leads[name]:+.2f}", _bar(leads[name], largest)] for name in shown]
    rest = [name for name in leads if name not in shown]
    for label, names in ((f"{len(rest)} others", rest), ("sum", list(leads))):
        if names:
            rows.append([label, *(f"{sum(parts[name] for name in names):+.2f}" for parts in (logits, leads)), ""])
    screen.table(["block", ">to logit", ">to margin", ""], rows)
    screen.note("  L3.attn is all that layer 3's attention adds to the residual, and L3.mlp all that its MLP adds.")
    if last.blocks_to_flip:
        screen.note(f"  Taking {counted(last.blocks_to_flip, 'block')} out of this sum would flip the token (static).")


def _circuits(screen: Screen, last: Decision, against: Contrast | None) -> None:
    screen.heading("Top circuits")
    screen.table(
        [
            "circuit",
            ">to logit",
            ">to margin",
            *([f">over {quoted(against.token)}"] if against else []),
            "alone, it picks",
        ],
        (
            [
                circuit.name,
                f"{circuit.attribution:+.2f}",
                f"{circuit.pivotality:+.2f}",
                *([f"{against.circuits[circuit.name]:+.2f}"] if against else []),
                quoted(circuit.own_token) + ("  (the model's token)" if circuit.own_argmax == last.token_id else ""),
            ]
            for circuit in last.circuits
        ),
    )
    screen.note("  L3.H2 is head 2 of layer 3, and L3.N117 is neuron 117 of its MLP.")
    screen.note(f"  The logit is spread over about {last.pr:,.0f} circuits (the participation ratio).")


def _contrast(screen: Screen, last: Decision, against: Contrast) -> None:
    screen.heading(f"{quoted(last.token)} against {quoted(against.token)}")
    if against.split:
        parts = ", ".join(map(quoted, against.tokens))
        screen.say(f"{quoted(against.text)} splits into {len(against.ids)} tokens, {parts}. The first is compared.")
    screen.say(contrast_sentence(last, against))
    if against.token_id == last.token_id:
        return
    screen.say("The largest parts of that gap:")
    leads = {**against.blocks, "bias": against.bias}
    shown = _largest(leads)
    screen.table(
        ["block", ">to gap", ""],
        ([name, f"{leads[name]:+.2f}", _bar(leads[name], abs(leads[shown[0]]))] for name in shown),
    )
