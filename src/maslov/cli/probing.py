"""`ablate` and `quantize`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import maslov
from maslov.cli import options as o
from maslov.core import defaults
from maslov.core.errors import InputError


def ablate(
    prompt: o.PromptText = None,
    file: o.PromptFile = None,
    ids: o.PromptIds = None,
    chat: o.Chat = False,
    source: Annotated[
        list[str] | None,
        Option(metavar="NAME...", help="Such as L9.H9, L3.N117, L3.mlp or embed. L9.H9+L10.H7 is both at once."),
    ] = None,
    each: Annotated[
        str | None,
        Option(metavar="KIND", autocompletion=o.choices("head", "block"), help="Every head, or every block, in turn."),
    ] = None,
    scope: Annotated[str, Option(metavar="SCOPE", help="all positions, or the deciding position alone.")] = "all",
    mode: Annotated[str, Option(metavar="MODE", help="zero, or mean to put in the source's mean.")] = "zero",
    reference: Annotated[
        list[Path] | None, Option(metavar="FILES...", help="Take the mean over these files, not over the prompt.")
    ] = None,
    patch: Annotated[
        str | None, Option(metavar="PROMPT", help="Put in the source's activations on this other prompt.")
    ] = None,
    token: o.Token = None,
    against: o.Against = None,
    everything: Annotated[bool, Option("--all", help="List every source of a sweep, in order.")] = False,
    field: o.Field = "text",
    model: o.ModelName = defaults.MODEL,
    revision: o.Revision = None,
    device: o.Device = "cpu",
    convention: o.Convention = "centred",
    store: o.UnusedStore = None,
    html: o.Html = None,
    as_json: o.AsJson = False,
) -> None:
    """Rerun the last decision without some heads, neurons or blocks, beside what the static sum predicts.

    Example: maslov ablate "The capital of France is" --each head
    """
    from maslov.views.ablation import show_ablation

    given = o.prompt_from(prompt, file, ids)
    result = maslov.ablate(
        maslov.load(model, revision=revision, device=device),
        given,
        [name for names in source or () for name in names.split(",")],
        each=each,
        scope=scope,
        mode=mode,
        reference=reference or None,
        patch=patch,
        token=token,
        against=against,
        chat=chat,
        field=field,
    )
    o.present(result, as_json, partial(show_ablation, everything=everything or not each), html, convention=convention)


def quantize(
    files: o.InputFiles,
    bits: Annotated[float | None, Option(metavar="MEAN", help="Make a plan with this mean width, 2 to 8.")] = None,
    out: Annotated[Path | None, Option(metavar="PLAN", help="Where to write it. An older plan is replaced.")] = None,
    route_weights: Annotated[
        str | None,
        Option(metavar="WEIGHTS", help="How much each route counts. By default retrieved=1,selected=2,composed=4."),
    ] = None,
    plan: Annotated[Path | None, Option(metavar="PLAN", help="Measure what this plan costs on FILES.")] = None,
    random_plans: Annotated[int, Option(metavar="N", help="Random plans to compare it with.")] = defaults.RANDOM_PLANS,
    sample: Annotated[
        int | None,
        Option(
            metavar="N",
            help=f"Spread about N decisions over FILES: by default {defaults.PLANNING_SAMPLE}, "
            f"or {defaults.COSTING_SAMPLE} with --plan.",
        ),
    ] = None,
    chunk: o.SampledChunk = None,
    seed: o.Seed = 0,
    field: o.Field = "text",
    model: o.ModelName = defaults.MODEL,
    revision: o.Revision = None,
    device: o.Device = "cpu",
    convention: o.Convention = "centred",
    store: o.StoreName = None,
    caps: o.CapsText = None,
    as_json: o.AsJson = False,
) -> None:
    """Choose each block's width for a mean number of bits, or measure what such a plan costs.

    Example: maslov quantize train/ --bits 4.5 --out plan.json; maslov quantize holdout.txt --plan plan.json
    """
    from maslov.interventions.rounding import require_width
    from maslov.views.quantization import show_cost, show_plan

    if (bits is None) == (plan is None) or (plan and (out or route_weights)):
        raise InputError("give either --bits and --out, to make a plan, or --plan, to measure one")
    options: dict[str, Any] = {"store": store, "chunk": chunk, "seed": seed, "field": field, "caps": o.caps_from(caps)}
    options |= {} if sample is None else {"sample": sample}
    load = partial(maslov.load, model, revision=revision, device=device)
    if plan is not None:
        opened = maslov.PrecisionPlan.load(plan)
        cost = maslov.evaluate_plan(load(), files, opened, random_plans=random_plans, **options)
        o.present(cost, as_json, show_cost, convention=convention)
    elif bits is not None:
        require_width("--bits", bits, whole=False)
        weights = o.pairs_from(route_weights, float, "--route-weights", "retrieved=1,selected=2,composed=4")
        made = maslov.quantize(load(), files, bits, out=out, route_weights=weights, **options)
        o.present(made, as_json, show_plan, convention=convention)
        if out is not None:
            o.tell(f"Wrote {out}")
