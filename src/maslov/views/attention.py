"""`attention` in the terminal."""

from statistics import median

from maslov.core.intervals import Estimate
from maslov.theory.tropical.attention import AttentionStudy
from maslov.theory.tropical.hard_heads import Fidelity, HardSet
from maslov.theory.tropical.heads import Sharpness
from maslov.views.plots import tropical as plots
from maslov.views.surveys import INTERVALS, figure
from maslov.views.terminal import Screen, counted

HEADS_SHOWN = 12
HEAD_NOTE = (
    "top weight: on one key. gap: between the two highest scores. entropy: 0 is hard, 1 uniform. hard error: how much "
    "the output changes if the head goes hard. on sink: queries whose top key is the first token; the last two "
    "columns leave those out."
)


def _number(value: float | None) -> str:
    return "none" if value is None else f"{value:,.2f}"


def _cell(estimate: Estimate, share: bool) -> str:
    return figure(estimate, share).removesuffix(" [one passage]")


def show_attention(screen: Screen, study: AttentionStudy, everything: bool = False) -> None:
    screen.say(f"Model: {study.model}")
    screen.say(f"Store: {study.store or 'none, so there are no routes'}")
    groups = study.sweep[0].by_route
    screen.say("Decisions: " + ", ".join(f"{name} {kept.kl.n:,}" for name, kept in groups.items()))
    if not study.ids:
        screen.note(INTERVALS)
    _heads(screen, study, everything)
    for title, measure in (("Tokens kept", "agreement"), ("KL from the real model, in nats,", "kl")):
        screen.heading(f"{title} with every layer's scores multiplied by beta")
        screen.table(
            [">beta", *(f">{group}" for group in groups)],
            (
                [f"{row.beta:g}", *(_cell(getattr(kept, measure), measure != "kl") for kept in row.by_route.values())]
                for row in study.sweep
            ),
        )
        screen.figures(plots.beta_curve(study, measure))
    if study.layers:
        screen.heading("One layer at a time: tokens kept, and KL")
        cells = {(row.layer, row.beta): f"{row.agreement:.1%} {row.kl:6.3f}" for row in study.layers}
        layers, betas = (list(dict.fromkeys(keys)) for keys in zip(*cells))
        screen.table(
            [">layer", *(f">beta {beta:g}" for beta in betas)],
            ([str(layer), *(cells[layer, beta] for beta in betas)] for layer in layers),
        )
        screen.figures(plots.layer_curve(study))
    if study.hard_set:
        _hard_set(screen, study.hard_set)
    screen.notes(study.notes)


def _heads(screen: Screen, study: AttentionStudy, everything: bool) -> None:
    def numbers(every: Sharpness, share: float, apart: Sharpness) -> list[float | None]:
        return [every.top_weight, every.gap, every.entropy, every.hard_error, share, apart.top_weight, apart.hard_error]

    rows = {head.name: numbers(head, head.sink_share, head.off_sink) for head in study.heads}
    known = ([x for x in column if x is not None] for column in zip(*rows.values()))
    medians = [median(column) if column else None for column in known]
    sharpest = sorted(study.heads, key=lambda head: -(head.off_sink.top_weight or 0) * (1 - head.sink_share))
    shown = rows if everything else {head.name: rows[head.name] for head in sharpest[:HEADS_SHOWN]}
    screen.heading("Every head" if everything else "The heads nearest to hard attention, sinks apart")
    screen.table(
        ["head", ">top weight", ">gap", ">entropy", ">hard error", ">on sink", ">top weight", ">hard error"],
        ([name, *map(_number, row)] for name, row in (shown | {f"median of {len(rows)}": medians}).items()),
    )
    screen.note(HEAD_NOTE)
    screen.head_map("The top weight.", {head.name: head.top_weight for head in study.heads}, 1)
    screen.head_map("The share of queries on the sink.", {head.name: head.sink_share for head in study.heads}, 1)
    screen.head_map("The top weight, off the sink.", {head.name: head.off_sink.top_weight for head in study.heads}, 1)


def _hard_set(screen: Screen, found: HardSet) -> None:
    def row(name: str, kept: Fidelity) -> list[str]:
        return [name, figure(kept.agreement, True), figure(kept.kl, False)]

    screen.heading(f"Heads that can go hard together, keeping {found.target:.0%} of the tokens")
    if not found.heads:
        screen.say("None: the head that looks least harmful already changes more.")
        return
    screen.say(f"{len(found.heads)} of {counted(found.among, 'head')}: {', '.join(found.heads)}")
    screen.say(f"They keep {found.fitted_agreement:.1%} on the passages that chose them. On the other passages:")
    ranked = sorted(found.random, key=lambda kept: -(kept.agreement.value or 0))
    places = {"best": 0, "middle": len(ranked) // 2, "worst": -1} if ranked else {}
    random = [row(f"{name} of {len(ranked)} random sets", ranked[place]) for name, place in places.items()]
    screen.table(["", ">tokens kept", ">KL"], [row("this set", found.held_out), *random])
