"""Results as self-contained pages. All but the explorer run their terminal view against a `Page`."""

from collections.abc import Callable
from html import escape
from typing import Any, TypeVar

from maslov.views.pages.page import Page

FRAME_STYLE = "width: 100%; height: 640px; border: 0"  # until the page's script makes the frame fit

Result = TypeVar("Result")


def page_of(result: Any) -> str:
    """The HTML of a result's page.

    A result is known by the name of its class, so that no other result's modules are imported.
    """
    match type(result).__name__:
        case "Trace":
            from maslov.views.pages.explorer import explorer

            return explorer(result)
        case "Ablation":
            from maslov.views.ablation import show_ablation

            return _document("Ablation", show_ablation, result)
        case "AttentionStudy":
            from maslov.views.attention import show_attention

            return _document("How hard is attention?", show_attention, result)
        case "Certification":
            from maslov.views.certificates import show_certification

            return _document("Coalitions", show_certification, result)
        case "Geometry":
            from maslov.views.geometry import show_geometry

            return _document("The geometry of decisions", show_geometry, result)
        case "Paths":
            from maslov.views.paths import show_paths

            return _document("Best paths", show_paths, result)
        case "PlanCost":
            from maslov.views.quantization import show_cost

            return _document("What a precision plan costs", show_cost, result)
        case "Report":
            from maslov.views.surveys import show_report

            return _document("Report", show_report, result)
        case "Reproduction":
            from maslov.views.reproduction import show_reproduction

            return _document("The papers' claims", show_reproduction, result)
        case "Survey":
            from maslov.views.surveys import show_survey

            return _document("Survey", show_survey, result)
        case other:
            raise TypeError(f"{other} has no page")


def framed(page: str) -> str:
    """A page for a notebook. The frame keeps each result's styles and script to itself."""
    return f'<div><iframe title="maslov" style="{FRAME_STYLE}" srcdoc="{escape(page)}"></iframe></div>'


def _document(title: str, view: Callable[[Page, Result], None], result: Result) -> str:
    page = Page()
    view(page, result)
    return page.html(title)
