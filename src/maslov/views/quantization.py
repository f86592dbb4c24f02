"""Quantised files, precision plans, and what they cost, in the terminal or on a page."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from statistics import median

from maslov.core.intervals import Estimate
from maslov.core.json_files import typed
from maslov.quantization.plan import PrecisionPlan
from maslov.quantization.plan_cost import PlanCost, Variant
from maslov.quantization.to_gguf.result import QuantizedFile
from maslov.retrieval.store_info import StoreInfo
from maslov.views.comparisons import show_differences
from maslov.views.estimates import INTERVALS_NOTE, best_middle_worst, estimate_text
from maslov.views.terminal import Cell, Screen, counted, listed_with_counts, numeric, quoted, route_text, store_line

TOKENS_SHOWN = 10
MILLINATS_PER_NAT = 1000


def show_quantized_file(screen: Screen, file: QuantizedFile) -> None:
    screen.say(f"Wrote {file.path}: {file.bytes / 1e6:,.2f} MB, at {file.bits_per_weight:.2f} bits a weight.")
    screen.say(f"Model: {file.model}, calibrated on {counted(file.calibration, 'decision')}")
    _show_types(screen, file)

    screen.heading("The file against the model, on text that was held back")
    show_differences(screen, "margin", file.by_margin | {"all": file.held_back})
    screen.gap()
    chunks = counted(file.passages, "chunk")
    screen.note(
        f"Brackets hold 95% intervals, which rest on {chunks}. `maslov compare MODEL FILE TEXT` measures the file on "
        "more text, and finds the tokens that it gets wrong."
    )


def _show_types(screen: Screen, file: QuantizedFile) -> None:
    """A row for each kind of matrix, such as attn_q, over all the layers."""
    types_by_kind: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for name, tensor_type in file.tensors.items():
        if tensor_type != "F32":
            types_by_kind[name.split(".")[-2]][tensor_type] += 1
    rows = [[kind, listed_with_counts(dict(types.most_common()))] for kind, types in types_by_kind.items()]
    screen.heading("How many matrices of each kind have each type")
    screen.table(["", ""], rows)


def show_plan(screen: Screen, plan: PrecisionPlan) -> None:
    store = typed(plan.store, StoreInfo, "the plan") if plan.store else "none, so every decision counts alike"
    screen.say(f"Model: {plan.model}")
    screen.say(f"Store: {store}")
    screen.say(f"Decisions: {listed_with_counts(plan.decisions)}")
    _show_widths(screen, plan)

    screen.gap()
    screen.say(f"The mean is {plan.mean_bits:.3f} bits over the attention and MLP matrices, scales not counted.")
    if plan.route_weights:
        weights = ", ".join(f"{route} {weight:g}" for route, weight in plan.route_weights.items())
        screen.say(f"The weight given to each route: {weights}")
    screen.note("`maslov quantize FILES --plan PLAN` shows what the plan costs on other text.")


def show_cost(screen: Screen, cost: PlanCost) -> None:
    decisions = {group: kl.n for group, kl in cost.plan.kl.items()}
    screen.say(f"Model: {cost.model}")
    screen.say(store_line(cost.store))
    screen.say(f"Decisions: {listed_with_counts(decisions)}")
    screen.note(INTERVALS_NOTE)

    _show_variants(screen, cost)
    if cost.costliest:
        _show_costliest(screen, cost)
    screen.gap()
    _compare_with_random(screen, cost)
    _compare_with_blind(screen, cost)


def _show_widths(screen: Screen, plan: PrecisionPlan) -> None:
    widest_tried = max(plan.blocks[0].kl)
    rows = []
    for block in plan.blocks:
        kls = [_millinats(kl) for kl in block.kl[widest_tried].values()]
        rows.append([block.name, f"{block.parameters:,}", str(block.bits), *kls])
    screen.heading(f"Each block's width, and the KL in millinats when it alone is rounded to {widest_tried} bits")
    screen.table(["block", ">parameters", ">bits", *numeric(plan.decisions)], rows)


def _millinats(kl: float | None) -> str:
    return "no decisions" if kl is None else f"{MILLINATS_PER_NAT * kl:.2f}"


def _show_variants(screen: Screen, cost: PlanCost) -> None:
    variants = {variant.name: variant for variant in cost.variants if variant not in cost.random}
    for place, variant in best_middle_worst(sorted(cost.random, key=_overall_kl)).items():
        variants[f"{place} random"] = variant
    # The unrounded model has no widths, and nothing but a perplexity to show.
    rounded = {name: variant for name, variant in variants.items() if variant.mean_bits}
    header = ["", ">bits", *numeric(cost.plan.kl)]

    screen.heading("KL divergence from the unrounded model, in nats")
    screen.table(header, [_variant_row(name, variant, variant.kl) for name, variant in rounded.items()])
    screen.heading("Top-1 agreement with the unrounded model")
    agreements = [_variant_row(name, variant, variant.agreement, share=True) for name, variant in rounded.items()]
    screen.table(header, agreements)
    screen.heading("Perplexity on the text")
    screen.table(header, [_variant_row(name, variant, variant.perplexity) for name, variant in variants.items()])


def _variant_row(name: str, variant: Variant, by_group: Mapping[str, Estimate], share: bool = False) -> list[str]:
    bits = f"{variant.mean_bits:.2f}" if variant.mean_bits else ""
    figures = [estimate_text(estimate, share=share) for estimate in by_group.values()]
    return [name, bits, *figures]


def _overall_kl(variant: Variant) -> float:
    return variant.kl["all"].value or 0.0


def _show_costliest(screen: Screen, cost: PlanCost) -> None:
    rows: list[list[Cell]] = [
        [
            quoted(lost.context),
            quoted(lost.token),
            quoted(lost.rounded_token),
            route_text(lost.route),
            f"{lost.kl:#.3g}",
        ]
        for lost in cost.costliest[:TOKENS_SHOWN]
    ]
    whole = "the result's JSON" if screen.illustrated else "--json"
    screen.heading(f"The {len(rows)} changed tokens with the highest KL; {whole} has more")
    screen.table(["after", "unrounded", "under the plan", "route", ">KL"], rows)


def _compare_with_random(screen: Screen, cost: PlanCost) -> None:
    if cost.over_random_median is None:
        return
    random_plans = counted(len(cost.random), "random plan")
    median_kl = median(_overall_kl(variant) for variant in cost.random)
    screen.say(
        f"The plan's KL is below that of {cost.random_beaten} of {random_plans} of its size, "
        f"and is {cost.over_random_median:.0%} of their median, {median_kl:.3g}."
    )


def _compare_with_blind(screen: Screen, cost: PlanCost) -> None:
    """The blind plan is the one that would be made if every decision counted alike."""
    if cost.blind is None:
        return
    if cost.blind.widths == cost.plan.widths:
        screen.say("Ignoring routes gives the same plan.")
        return
    screen.say("Did routes help? The plan's KL less that of the plan which ignores them; below 0 is a gain:")
    screen.table(["", ">"], [[group, estimate_text(gap)] for group, gap in cost.kl_over_blind.items()])
