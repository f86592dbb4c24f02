"""`maslov quantize`, a shell around `maslov.quantize_gguf`, `maslov.quantize` and `maslov.evaluate_plan`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

import maslov
from maslov.cli import options
from maslov.cli.loading import DEFAULT_LOADING, Loading, with_loading_options
from maslov.cli.output import present, resumable, tell
from maslov.cli.values import caps_from, pairs_from, size_from, store_from
from maslov.core import defaults
from maslov.core.errors import InputError, argument

ROUTE_WEIGHTS_EXAMPLE = "retrieved=1,selected=2,composed=4"


@with_loading_options()
def quantize(
    files: options.Files,
    # Writing a file
    gguf: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write this GGUF file, calibrated on FILES. One that maslov wrote is replaced."),
    ] = None,
    size: Annotated[
        str | None,
        Option(
            "--size",
            metavar="SIZE",
            help="The most that the file may have, such as 90MB or 1.5GB. A bare number is in MB.",
        ),
    ] = None,
    work: Annotated[
        Path | None,
        Option(metavar="DIR", help="Keep the measurements in this folder, so that another size is quick to make."),
    ] = None,
    # Making a plan
    bits: Annotated[
        float | None,
        Option(metavar="MEAN", help="Make a plan with this mean number of bits a weight, 2 to 8."),
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="PLAN", help="With --bits, the plan's file. An older plan is replaced.")
    ] = None,
    route_weights: Annotated[
        str | None,
        Option(metavar="WEIGHTS", help=f"With --bits, how much each route counts. By default {ROUTE_WEIGHTS_EXAMPLE}."),
    ] = None,
    # Measuring a plan
    plan: Annotated[Path | None, Option(metavar="PLAN", help="Measure what this plan costs on FILES.")] = None,
    random_plans: Annotated[
        int,
        Option(metavar="N", help="With --plan, how many random plans to compare it with."),
    ] = defaults.RANDOM_PLANS,
    # All three
    sample: Annotated[
        int | None,
        options.count_option(
            f"{options.SAMPLE_HELP} By default {defaults.CALIBRATION_SAMPLE} with --gguf, "
            f"{defaults.PLANNING_SAMPLE} with --bits, and {defaults.COSTING_SAMPLE} with --plan."
        ),
    ] = None,
    chunk: Annotated[
        int | None,
        options.count_option(
            f"{options.CHUNK_HELP} By default {defaults.CHUNK} with --gguf, and otherwise {defaults.SAMPLED_CHUNK}."
        ),
    ] = None,
    seed: options.SampleSeed = 0,
    field: options.Field = "text",
    encoding: options.Encoding = None,
    read_as: options.ReadAs = None,
    model: options.Model = defaults.MODEL,
    loading: Loading = DEFAULT_LOADING,
    convention: options.UnusedConvention = "centred",
    store: options.Store = None,
    caps: options.Caps = None,
    html: options.Html = None,
    as_json: options.AsJson = False,
) -> None:
    """Write a GGUF file of a given size, or plan each block's bits.

    With --gguf and --size, it writes a file that llama.cpp runs, and spends the bytes where they matter. With --bits,
    it makes a plan for a simulated rounding, and with --plan it measures what that plan changes.

    Example: maslov quantize train/ --model gpt2 --gguf gpt2.gguf --size 90MB
    """
    from maslov.interventions.rounding import require_width
    from maslov.views.quantization import show_cost, show_plan, show_quantized_file

    given_caps = caps_from(caps)
    corpus = maslov.TextFiles(files, field=field, encoding=encoding, read_as=read_as)
    if gguf is None and out is not None and out.suffix == ".gguf" and bits is None:  # as convert takes it
        gguf, out = out, None
    asks_for_new_plan = bits is not None or out is not None or bool(route_weights)

    if gguf is not None or size is not None:
        from maslov.quantization.to_gguf.quantize_gguf import check_arguments

        if asks_for_new_plan or plan is not None:
            raise InputError(
                "--gguf chooses its own types to fit --size; leave out --bits, --out, --route-weights and --plan"
            )
        if gguf is None or size is None:
            raise InputError("a file needs both a name and a size; give --gguf FILE and --size, such as 90MB")
        megabytes = size_from(size)
        check_arguments(gguf, megabytes)
        if loading.weights == "auto":  # one layer is widened at a time, so float32 weights would gain little
            loading = replace(loading, weights="stored")
        with resumable():
            written = maslov.quantize_gguf(
                loading.load_native(model, "quantize"),
                corpus,
                gguf,
                megabytes,
                work=work,
                sample=defaults.CALIBRATION_SAMPLE if sample is None else sample,
                chunk=chunk,
                seed=seed,
            )
        present(written, show_quantized_file, as_json=as_json)
    elif bits is not None and plan is None:
        require_width(argument("bits"), bits, whole=False)  # before the slow loading of the model
        given_weights = pairs_from(route_weights, float, flag="--route-weights", example=ROUTE_WEIGHTS_EXAMPLE)
        given_store = store_from(store)
        loaded = loading.load_native(model, "quantize")
        new_plan = maslov.quantize(
            loaded,
            corpus,
            bits,
            out=out,
            store=given_store,
            route_weights=given_weights,
            sample=defaults.PLANNING_SAMPLE if sample is None else sample,
            chunk=chunk,
            seed=seed,
            caps=given_caps,
        )
        present(new_plan, show_plan, as_json=as_json, convention=convention)
        if out is not None:
            tell(f"Wrote {out}")
    elif plan is not None and not asks_for_new_plan:
        given_plan = maslov.PrecisionPlan.load(plan)
        given_store = store_from(store)
        loaded = loading.load_native(model, "quantize")
        cost = maslov.evaluate_plan(
            loaded,
            corpus,
            given_plan,
            store=given_store,
            random_plans=random_plans,
            sample=defaults.COSTING_SAMPLE if sample is None else sample,
            chunk=chunk,
            seed=seed,
            caps=given_caps,
        )
        present(cost, show_cost, as_json=as_json, html=html, convention=convention)
    else:
        raise InputError(
            "give either --bits and --out, to make a plan, or --plan, to measure one, "
            "or --gguf and --size, to write a file"
        )
