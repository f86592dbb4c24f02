"""Precision plans, and what they cost, in the terminal."""

from statistics import median

from maslov.quantization.plan import PrecisionPlan
from maslov.quantization.plan_cost import PlanCost, Variant
from maslov.retrieval.store import StoreInfo
from maslov.views.surveys import INTERVALS, figure
from maslov.views.terminal import Screen, counted, quoted, route_text

SHOWN = 10
MEASURES = {
    "kl": "KL divergence from the unrounded model, in nats",
    "agreement": "Top-1 agreement with the unrounded model",
    "perplexity": "Perplexity on the text",
}


def show_plan(screen: Screen, plan: PrecisionPlan) -> None:
    screen.say(f"Model: {plan.model}")
    screen.say(f"Store: {StoreInfo(**plan.store) if plan.store else 'none, so every decision counts alike'}")
    screen.say("Decisions: " + ", ".join(f"{name} {count:,}" for name, count in plan.decisions.items()))
    tried = max(plan.blocks[0].kl)
    screen.heading(f"Each block's width, and the KL in millinats when it alone is rounded to {tried} bits")
    screen.table(
        ["block", ">parameters", ">bits", *(f">{name}" for name in plan.decisions)],
        (
            [block.name, f"{block.parameters:,}", str(block.bits)]
            + ["no decisions" if kl is None else f"{1000 * kl:.2f}" for kl in block.kl[tried].values()]
            for block in plan.blocks
        ),
    )
    screen.gap()
    screen.say(f"The mean is {plan.mean_bits:.3f} bits over the attention and MLP matrices, scales not counted.")
    if plan.route_weights:
        screen.say("A decision counted as: " + ", ".join(f"{route} {w:g}" for route, w in plan.route_weights.items()))
    screen.note("`maslov quantize FILES --plan PLAN` shows what the plan costs on other text.")


def show_cost(screen: Screen, cost: PlanCost) -> None:
    screen.say(f"Model: {cost.model}")
    screen.say(f"Store: {cost.store or 'none, so there are no routes'}")
    screen.say("Decisions: " + ", ".join(f"{name} {kl.n:,}" for name, kl in cost.plan.kl.items()))
    screen.note(INTERVALS)
    shown = {variant.name: variant for variant in cost.variants if variant not in cost.random}
    if ranked := sorted(cost.random, key=_kl):
        shown |= {"best random": ranked[0], "middle random": ranked[len(ranked) // 2], "worst random": ranked[-1]}
    for measure, title in MEASURES.items():
        screen.heading(title)
        screen.table(
            ["", ">bits", *(f">{group}" for group in cost.plan.kl)],
            (
                [name, f"{variant.mean_bits:.2f}" if variant.mean_bits else ""]
                + [figure(value, measure == "agreement") for value in getattr(variant, measure).values()]
                for name, variant in shown.items()
                if variant.mean_bits or measure == "perplexity"
            ),
        )
    if cost.costliest:
        screen.heading(f"The {min(SHOWN, len(cost.costliest))} changed tokens with the highest KL; --json has more")
        screen.table(
            ["after", "unrounded", "under the plan", "route", ">KL"],
            (
                [
                    quoted(row.context),
                    quoted(row.token),
                    quoted(row.rounded_token),
                    route_text(row.route),
                    f"{row.kl:#.3g}",
                ]
                for row in cost.costliest[:SHOWN]
            ),
        )
    _verdicts(screen, cost)


def _kl(variant: Variant) -> float:
    return variant.kl["all"].value or 0.0


def _verdicts(screen: Screen, cost: PlanCost) -> None:
    screen.gap()
    if cost.over_random_median is not None:
        screen.say(
            f"The plan's KL is below that of {cost.random_beaten} of {counted(len(cost.random), 'random plan')} of its "
            f"size, and is {cost.over_random_median:.0%} of their median, {median(map(_kl, cost.random)):.3g}."
        )
    if cost.blind and cost.blind.widths == cost.plan.widths:
        screen.say("Ignoring routes gives the same plan.")
    elif cost.blind:
        screen.say("Did routes help? The plan's KL less that of the plan which ignores them; below 0 is a gain:")
        screen.table(["", ">"], ([group, figure(gap, False)] for group, gap in cost.kl_over_blind.items()))
