"""`maslov report`, a shell around `maslov.report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import maslov
from maslov.cli import headings, options
from maslov.cli.output import present, tell


def report(
    surveys: Annotated[list[Path], Argument(metavar="DIR", help="The surveys' folders.")],
    store: Annotated[
        list[str] | None,
        options.store_option("Route the same decisions against this store. Repeat it to compare stores."),
    ] = None,
    rules: Annotated[str | None, options.rules_option("By default the survey's.")] = None,
    figures: Annotated[
        Path | None,
        Option(metavar="DIR", help="Write each figure there, as SVG and PDF.", rich_help_panel=headings.OUTPUT),
    ] = None,
    html: options.Html = None,
    as_json: options.AsJson = False,
) -> None:
    """Make tables and figures from surveys.

    Several surveys are shown side by side. No model is needed.

    Example: maslov report run-70m run-160m
    """
    from maslov.views.surveys import show_report

    result = maslov.report(surveys, store=store, rules=rules)
    if figures is not None:
        written = result.save_figures(figures)
        tell(f"Wrote {len(written)} files in {figures}")
    present(result, show_report, as_json=as_json, html=html)
