"""`maslov eval`, a shell around `maslov.evaluate`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import maslov
from maslov.cli import options
from maslov.cli.output import present
from maslov.cli.values import ids_from
from maslov.core import defaults


def evaluate(
    program: Annotated[Path, Argument(metavar="PROGRAM", help="A Datalog file.")],
    semiring: Annotated[
        str,
        Option(metavar="NAME", help="How weights combine: max, log, min, boolean, count or real."),
    ] = "max",
    temperature: Annotated[
        float | None,
        Option(metavar="T", help="The log semiring's temperature. By default the exported one, or 1."),
    ] = None,
    ids: Annotated[
        str | None,
        Option(metavar="IDS", help="Run on these token ids, which replace the program's ctx facts."),
    ] = None,
    facts_folder: Annotated[
        Path | None,
        Option("--facts", metavar="DIR", help="The folder of the .input files. By default the program's own."),
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Write each .output there, as a .csv file.")] = None,
    everything: Annotated[bool, Option("--all", help="List every row of every output.")] = False,
    max_facts: Annotated[int, Option(metavar="N", help="Stop after deriving N facts.")] = defaults.MOST_FACTS,
    max_rounds: Annotated[int, Option(metavar="N", help="Stop a recursion after N rounds.")] = defaults.MOST_ROUNDS,
    as_json: options.AsJson = False,
) -> None:
    """Run a Datalog program under a semiring.

    For an exported decision, max gives the token and log gives the probabilities.

    Example: maslov eval decision.dl --semiring log
    """
    from maslov.views.logic import show_evaluation

    facts = None
    if ids is not None:
        facts = {"ctx": list(enumerate(ids_from(ids)))}  # ctx(position, token)
    evaluation = maslov.evaluate(
        program,
        semiring,
        temperature=temperature,
        facts=facts,
        facts_folder=facts_folder,
        max_facts=max_facts,
        max_rounds=max_rounds,
    )
    if out is not None:
        evaluation.write(out)
    present(evaluation, partial(show_evaluation, everything=everything), as_json=as_json)
