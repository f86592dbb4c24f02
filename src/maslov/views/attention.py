"""`attention`, in the terminal or on a page."""

from statistics import median

from maslov.theory.tropical.attention import AttentionStudy
from maslov.theory.tropical.fidelity import Fidelity
from maslov.theory.tropical.hard_heads import HardSet
from maslov.theory.tropical.heads import HeadRow
from maslov.views.estimates import INTERVALS_NOTE, best_middle_worst, estimate_text
from maslov.views.plots.attention import beta_curves, layer_curves
from maslov.views.plots.fidelity import AGREEMENT, KL, FidelityMeasure
from maslov.views.terminal import Screen, counted, listed_with_counts, numeric, quoted, store_line

HEADS_SHOWN = 12
HEAD_COLUMNS = ("top weight", "gap", "entropy", "hard error", "on sink", "weight off sink", "error off sink")
HEAD_NOTE = (
    "top weight: on one key. gap: between the two highest scores. entropy: 0 is hard, 1 uniform. hard error: how much "
    "the output changes if the head goes hard. on sink: queries whose top key is the first token. The last two "
    "columns are the top weight and the hard error without those."
)


def show_attention(screen: Screen, study: AttentionStudy, everything: bool = False) -> None:
    decisions = {group: fidelity.kl.n for group, fidelity in study.sweep[0].by_route.items()}
    screen.say(f"Model: {study.model}")
    screen.say(f"Prompt: {quoted(study.prompt)}" if study.prompt else "Text: a sample of the files")
    screen.say(store_line(study.store))
    screen.say(f"Decisions: {listed_with_counts(decisions)}")
    is_of_a_corpus = not study.ids
    if is_of_a_corpus:
        screen.note(INTERVALS_NOTE)

    _show_heads(screen, study.heads, everything)
    _show_head_maps(screen, study.heads)
    screen.heading("Tokens kept with every layer's scores multiplied by beta")
    _show_sweep(screen, study, AGREEMENT)
    screen.heading("KL from the real model, in nats, with every layer's scores multiplied by beta")
    _show_sweep(screen, study, KL)
    if study.layers:
        _show_layers(screen, study)
    if study.hard_set:
        _show_hard_set(screen, study.hard_set)
    screen.notes(study.notes)


def _show_heads(screen: Screen, heads: list[HeadRow], everything: bool) -> None:
    if everything:
        screen.heading("Every head, in the order of the layers")
        listed = heads
    else:
        screen.heading("The heads nearest to hard attention, sinks apart")
        screen.note("They are ordered by the weight off the sink, times the share of queries that are off it.")
        listed = sorted(heads, key=_sharpness_off_sink, reverse=True)[:HEADS_SHOWN]

    rows = [_head_row(head.name, _head_figures(head)) for head in listed]
    rows.append(_head_row(f"median of {len(heads)}", _median_figures(heads)))
    screen.table(["head", *numeric(HEAD_COLUMNS)], rows)
    screen.note(HEAD_NOTE)


def _sharpness_off_sink(head: HeadRow) -> float:
    """A head ranks high if it is sharp away from the sink, and is often away from it."""
    return (head.off_sink.top_weight or 0) * (1 - head.sink_share)


def _head_figures(head: HeadRow) -> list[float | None]:
    """One for each of HEAD_COLUMNS."""
    return [
        head.top_weight,
        head.gap,
        head.entropy,
        head.hard_error,
        head.sink_share,
        head.off_sink.top_weight,
        head.off_sink.hard_error,
    ]


def _median_figures(heads: list[HeadRow]) -> list[float | None]:
    figures = [_head_figures(head) for head in heads]  # [heads][columns]
    medians = []
    for column in zip(*figures):
        known = [figure for figure in column if figure is not None]
        medians.append(median(known) if known else None)
    return medians


def _head_row(name: str, figures: list[float | None]) -> list[str]:
    texts = ["none" if figure is None else f"{figure:,.2f}" for figure in figures]
    return [name, *texts]


def _show_head_maps(screen: Screen, heads: list[HeadRow]) -> None:
    screen.head_map("The top weight.", {head.name: head.top_weight for head in heads}, full=1)
    screen.head_map("The share of queries on the sink.", {head.name: head.sink_share for head in heads}, full=1)
    screen.head_map("The top weight, off the sink.", {head.name: head.off_sink.top_weight for head in heads}, full=1)


def _show_sweep(screen: Screen, study: AttentionStudy, measure: FidelityMeasure) -> None:
    rows = []
    for sharpened in study.sweep:
        figures = [
            estimate_text(measure.of(fidelity), share=measure.is_share, flag_one_passage=False)
            for fidelity in sharpened.by_route.values()
        ]
        rows.append([f"{sharpened.beta:g}", *figures])
    groups = study.sweep[0].by_route
    screen.table([">beta", *numeric(groups)], rows)
    screen.figures(beta_curves(study, measure))


def _show_layers(screen: Screen, study: AttentionStudy) -> None:
    cells: dict[int | None, dict[float, str]] = {}  # by layer, then by beta
    for sharpened in study.layers:
        by_beta = cells.setdefault(sharpened.layer, {})
        by_beta[sharpened.beta] = f"{sharpened.agreement:.1%} {sharpened.kl:6.3f}"
    betas = dict.fromkeys(sharpened.beta for sharpened in study.layers)

    header = [">layer"] + [f">beta {beta:g}" for beta in betas]
    rows = [[str(layer), *by_beta.values()] for layer, by_beta in cells.items()]
    screen.heading("One layer at a time: tokens kept, and KL")
    screen.table(header, rows)
    screen.figures(layer_curves(study))


def _show_hard_set(screen: Screen, hard_set: HardSet) -> None:
    screen.heading(f"Heads that can go hard together, keeping {hard_set.target:.0%} of the tokens")
    if not hard_set.heads:
        screen.say("None: the head that looks least harmful already changes more.")
        return
    screen.say(f"{len(hard_set.heads)} of {counted(hard_set.among, 'head')}: {', '.join(hard_set.heads)}")
    screen.say(f"They keep {hard_set.fitted_agreement:.1%} on the passages that chose them. On the other passages:")

    ranked = sorted(hard_set.random, key=lambda fidelity: fidelity.agreement.value or 0, reverse=True)
    rows = [_fidelity_row("this set", hard_set.held_out)]
    for place, fidelity in best_middle_worst(ranked).items():
        rows.append(_fidelity_row(f"{place} of {len(ranked)} random sets", fidelity))
    screen.table(["", ">tokens kept", ">KL"], rows)


def _fidelity_row(name: str, fidelity: Fidelity) -> list[str]:
    return [name, estimate_text(fidelity.agreement, share=True), estimate_text(fidelity.kl)]
