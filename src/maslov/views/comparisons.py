"""A comparison of two models, in the terminal or on a page."""

from collections.abc import Mapping

from maslov.comparisons.comparison import Comparison
from maslov.comparisons.differences import Difference
from maslov.comparisons.worst import ChangedDecision
from maslov.core.errors import argument
from maslov.core.perplexity import perplexity
from maslov.reports.report import short_name
from maslov.views.estimates import FEW_PASSAGES, INTERVALS_NOTE, estimate_text
from maslov.views.plots.comparisons import block_plot, disagreement_plot
from maslov.views.surveys import sampling_phrase
from maslov.views.terminal import Cell, Screen, counted, quoted, route_text, store_line

# How many rows a terminal shows. A page shows all the worst tokens and documents that the result has.
TOKENS_SHOWN = 8
DOCUMENTS_SHOWN = 10
BLOCKS_SHOWN = 5
CONTEXT_SHOWN = 30  # characters

DIFFERENCE_HEADER = [">KL", ">same token", ">change in loss", ">n"]


def show_comparison(screen: Screen, comparison: Comparison) -> None:
    _describe(screen, comparison)
    if not comparison.n:
        return
    _show_totals(screen, comparison)
    if comparison.by_route:
        screen.heading("By the route of A's token")
        show_differences(screen, "", comparison.by_route)
    screen.heading("By A's margin: how far its token leads the runner-up, in logits")
    show_differences(screen, "", comparison.by_margin)
    screen.figures(disagreement_plot(comparison))
    _show_documents(screen, comparison)
    _show_blocks(screen, comparison)
    _show_decisions(screen, comparison, "The tokens that B lost, those that A was surest of first", comparison.lost)
    _show_decisions(screen, comparison, "The decisions with the highest KL", comparison.worst)

    screen.gap()
    if comparison.worst:
        screen.note("The columns `in A` and `in B` give the probability of A's token under each model.")
    screen.note(INTERVALS_NOTE)
    if comparison.path is not None:
        screen.note(f"The rows are in {comparison.path / 'decisions'}, and `maslov serve` explains any of them.")


def show_differences(screen: Screen, title: str, differences: Mapping[str, Difference]) -> None:
    """A row for each group that has decisions. `title` heads the column of their names."""
    rows: list[list[Cell]] = []
    for name, difference in differences.items():
        if difference.n:
            rows.append([route_text(name), *_figures_of(difference)])
    screen.table([title, *DIFFERENCE_HEADER], rows)


def _figures_of(difference: Difference) -> list[str]:
    return [
        estimate_text(difference.kl, flag_one_passage=False),
        estimate_text(difference.agreement, share=True),
        estimate_text(difference.loss_change, flag_one_passage=False),
        f"{difference.n:,}",
    ]


def _describe(screen: Screen, comparison: Comparison) -> None:
    unfinished = "" if comparison.n == comparison.planned else f" (unfinished: {comparison.planned:,} are planned)"
    screen.say(f"A: {comparison.model_a}", style="bold")
    screen.say(f"B: {comparison.model_b}", style="bold")
    screen.say(store_line(comparison.store, comparison.options.rules))
    screen.say(f"Text: {counted(comparison.n, 'decision')}{unfinished} {sampling_phrase(comparison.options)}")
    if comparison.passages < FEW_PASSAGES:
        passages = counted(comparison.passages, "passage")
        screen.say(f"The intervals rest on {passages}; take more text, or a smaller {argument('chunk')}.")


def _show_totals(screen: Screen, comparison: Comparison) -> None:
    percentiles = comparison.kl_percentiles
    spread = f"nats; the median is {percentiles[50]:.2g}, and 99% are at most {percentiles[99]:.2g}"
    screen.heading("How far B is from A")
    screen.table(
        ["", ">", ""],
        [
            ["KL divergence", estimate_text(comparison.kl), spread],
            ["same token", estimate_text(comparison.agreement, share=True), ""],
            ["change in loss", estimate_text(comparison.loss_change), _perplexities(comparison)],
        ],
    )


def _perplexities(comparison: Comparison) -> str:
    losses = [loss.value for loss in comparison.losses.values() if loss.value is not None]
    if not losses:
        return ""
    before, after = map(perplexity, losses)
    return f"nats; the perplexity goes from {before:,.2f} to {after:,.2f}"


def _show_documents(screen: Screen, comparison: Comparison) -> None:
    if len(comparison.by_document) < 2:
        return
    shown = comparison.by_document if screen.illustrated else comparison.by_document[:DOCUMENTS_SHOWN]
    screen.heading("By document, the highest KL first")
    screen.table(["", *DIFFERENCE_HEADER], [[document.name, *_figures_of(document)] for document in shown])


def _show_blocks(screen: Screen, comparison: Comparison) -> None:
    changed = [block for block in comparison.blocks if block.change.value]
    if not changed:
        return
    screen.heading("The blocks whose writes changed most")
    screen.note(
        "The distance between the two writes, as a share of their length. It includes what earlier blocks pass on."
    )
    screen.table(
        ["", ">"], [[block.block, estimate_text(block.change, share=True)] for block in changed[:BLOCKS_SHOWN]]
    )
    screen.figures(block_plot(comparison))


def _show_decisions(screen: Screen, comparison: Comparison, heading: str, decisions: list[ChangedDecision]) -> None:
    if not decisions:
        return
    rows: list[list[Cell]] = []
    for decision in decisions if screen.illustrated else decisions[:TOKENS_SHOWN]:
        context = decision.context
        if not screen.illustrated and len(context) > CONTEXT_SHOWN:
            context = "…" + context[1 - CONTEXT_SHOWN :]
        token_b = "the same" if decision.token_b == decision.token_a else quoted(decision.token_b)
        written = "" if decision.next_token is None else quoted(decision.next_token)
        row: list[Cell] = [quoted(context), quoted(decision.token_a), token_b, written]
        row += [f"{decision.prob_a:.0%}", f"{decision.prob_b:.0%}", f"{decision.kl:#.3g}"]
        row += [route_text(decision.route)] if comparison.store else []
        rows.append([*row, f"{short_name(decision.name)}, {decision.position}"])
    route = ["route"] if comparison.store else []
    screen.heading(heading)
    screen.table(["after", "A picks", "B picks", "text has", ">in A", ">in B", ">KL", *route, "position"], rows)
