"""`maslov fieldrun`, which runs the command lines of Scott's paper. `maslov.fieldrun.command_line` translates them."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Exit, Option

import maslov
from maslov.cli import options
from maslov.cli.output import present, tell
from maslov.core import defaults
from maslov.core.drafts import ScratchFolder

if TYPE_CHECKING:
    from maslov.fieldrun.command_line import ProbeSurvey


def fieldrun(
    context: Context,
    words: Annotated[
        list[str] | None,
        Argument(metavar="JOB", help="convert, export, or eval FILE. Without one, the probes are run."),
    ] = None,
    bundle: Annotated[str | None, Option(metavar="STEM", help="fieldrun's bundle, or any model of maslov's.")] = None,
    ids: Annotated[Path | None, Option(metavar="FILE", help="The held-out token ids to measure on.")] = None,
    store: options.Store = None,
    ctx: Annotated[int, Option(metavar="N", help="How many tokens a window has.")] = 64,
    n_eval: Annotated[int, Option(metavar="N", help="How many decisions to measure.")] = 500,
    attribute: Annotated[bool, Option("--attribute", help="Show the split into routes.")] = False,
    probe: Annotated[bool, Option("--probe", help="Show whether the choice follows from the rules that fire.")] = False,
    probe_dla: Annotated[bool, Option("--probe-dla", help="Show PR, margin and mu.")] = False,
    probe_facet: Annotated[bool, Option("--probe-facet", help="Show the nearest facet.")] = False,
    probe_reconstruct: Annotated[
        bool,
        Option("--probe-reconstruct", help="Show whether the blocks sum to the logit."),
    ] = False,
    probe_ablate: Annotated[bool, Option("--probe-ablate", help="Show flips and repair under ablation.")] = False,
    head_sweep: Annotated[bool, Option("--head-sweep", help="Show repair by each head.")] = False,
    probe_quant: Annotated[bool, Option("--probe-quant", help="Show what rounding each block's write flips.")] = False,
    bits: Annotated[int, Option(metavar="N", help="How many bits --probe-quant rounds to.")] = 4,
    logic: Annotated[bool, Option("--logic", help="Not needed: an export is always Datalog.")] = False,
    candidates: Annotated[int, Option(metavar="N", help="How many tokens to export.")] = defaults.EXPORTED_TOKENS,
    out: Annotated[Path | None, Option("--out", "-o", metavar="PATH", help="Where convert and export write.")] = None,
    semiring: Annotated[str, Option(metavar="NAME", help="The semiring for eval.")] = "max",
    model: Annotated[str | None, Option(metavar="MODEL", help="The model to convert.")] = None,
    arch: Annotated[str | None, Option(metavar="ARCH", help="Not needed: it is read from the config.")] = None,
    device: options.Device = "cpu",
    as_json: options.AsJson = False,
) -> None:
    """Run a command line of fieldrun, the tool of Scott's paper.

    It also shows the maslov command that does the same.

    Example: maslov fieldrun --bundle m --ids holdout.json --store store.json --attribute
    """
    from maslov.fieldrun.command_line import TABLES_OF_PROBE, CommandLine, ProbeSurvey, translate

    line = CommandLine(
        words=words or [],
        bundle=bundle,
        ids=ids,
        store=store,
        ctx=ctx,
        n_eval=n_eval,
        probes=[name for name in TABLES_OF_PROBE if context.params[name]],
        bits=bits,
        candidates=candidates,
        out=out,
        semiring=semiring,
        model=model,
        device=device,
    )
    translation = translate(line, maslov.load_tokenizer)
    if isinstance(translation, ProbeSurvey):
        _survey_and_report(translation, as_json)
    else:
        _run_native_command(context, translation, as_json)


def _run_native_command(context: Context, words: list[str], as_json: bool) -> None:
    if as_json:
        words = [*words, "--json"]
    tell(f"The native command: maslov {shlex.join(words)}")
    status = context.find_root().command.main(words, "maslov", standalone_mode=False)
    if status:
        raise Exit(status)


def _survey_and_report(probe: "ProbeSurvey", as_json: bool) -> None:
    """fieldrun keeps no survey, so this one goes in a temporary folder."""
    from maslov.views.surveys import show_report

    tell(f"The native command: maslov {shlex.join(probe.native_words(out='run'))}; maslov report run")
    with ScratchFolder() as scratch:
        loaded = maslov.load(probe.setup.model, device=probe.setup.device)
        survey = maslov.survey(
            loaded,
            probe.holdout,
            out=scratch / "run",
            store=probe.setup.store,
            convention=probe.setup.convention,
            window=probe.window,
            limit=probe.limit,
            ablate=probe.ablate,
            repair=probe.ablate,
            head_sweep=probe.head_sweep,
            quant=probe.quant,
        )
        report = maslov.report(survey)
        survey.path = Path("(not kept)")  # the name that is shown, in place of a folder that is about to go

        (whole,) = report.surveys
        tables = {name: table for name, table in whole.tables.items() if probe.shows(name)}
        shortened = replace(report, surveys=[replace(whole, tables=tables)])
        present(shortened, show_report, as_json=as_json)
