"""Results as self-contained pages. All but the explorer run their terminal view against a `Page`."""

from collections.abc import Callable
from html import escape
from importlib import import_module
from typing import Any

# By a result's class: the page's title, and its view's module and function.
VIEWS = {
    "Ablation": ("Ablation", "ablation", "show_ablation"),
    "AttentionStudy": ("How hard is attention?", "attention", "show_attention"),
    "Certification": ("Coalitions", "certificates", "show_certification"),
    "Geometry": ("The geometry of decisions", "geometry", "show_geometry"),
    "Paths": ("Best paths", "paths", "show_paths"),
    "PlanCost": ("What a precision plan costs", "quantization", "show_cost"),
    "Report": ("Report", "surveys", "show_report"),
    "Reproduction": ("The papers' claims", "reproduction", "show_reproduction"),
    "Survey": ("Survey", "surveys", "show_survey"),
}


def page_of(result: Any) -> str:
    from maslov.views.pages.explorer import explorer
    from maslov.views.pages.page import Page

    if (kind := type(result).__name__) == "Trace":
        return explorer(result)
    title, module, name = VIEWS[kind]
    view: Callable[[Page, Any], None] = getattr(import_module(f"maslov.views.{module}"), name)
    page = Page()
    view(page, result)
    return page.html(title)


def framed(page: str) -> str:
    """For a notebook. A frame keeps each result's styles and script to itself."""
    style = "width: 100%; height: 640px; border: 0"
    return f'<div><iframe title="maslov" style="{style}" srcdoc="{escape(page)}"></iframe></div>'
