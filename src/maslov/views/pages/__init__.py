"""Results as self-contained pages. All but the explorer run their terminal view against a `Page`."""

from dataclasses import dataclass
from html import escape
from pkgutil import resolve_name
from typing import Any

from maslov.views.pages.page import Page

FRAME_STYLE = "width: 100%; height: 640px; border: 0"  # until the page's script makes the frame fit


@dataclass(frozen=True)
class Document:
    title: str
    view: str  # "module:function"


# By the name of a result's class. Views are named and not imported, so that one page loads no other result's modules.
DOCUMENTS = {
    "Ablation": Document(title="Ablation", view="maslov.views.ablation:show_ablation"),
    "AttentionStudy": Document(title="How hard is attention?", view="maslov.views.attention:show_attention"),
    "Certification": Document(title="Coalitions", view="maslov.views.certificates:show_certification"),
    "Comparison": Document(title="What changed", view="maslov.views.comparisons:show_comparison"),
    "Geometry": Document(title="The geometry of decisions", view="maslov.views.geometry:show_geometry"),
    "Patching": Document(title="What computes it", view="maslov.views.patching:show_patching"),
    "Paths": Document(title="Best paths", view="maslov.views.paths:show_paths"),
    "PlanCost": Document(title="What a precision plan costs", view="maslov.views.quantization:show_cost"),
    "Report": Document(title="Report", view="maslov.views.surveys:show_report"),
    "Reproduction": Document(title="The papers' claims", view="maslov.views.reproduction:show_reproduction"),
    "Survey": Document(title="Survey", view="maslov.views.surveys:show_survey"),
}


def page_of(result: Any) -> str:
    """The HTML of a result's page."""
    kind = type(result).__name__
    if kind == "Trace":
        from maslov.views.pages.explorer import explorer

        return explorer(result)
    if kind == "Audit":
        from maslov.views.pages.audit import audit_page

        return audit_page(result)

    document = DOCUMENTS[kind]
    view = resolve_name(document.view)
    page = Page()
    view(page, result)
    return page.html(document.title)


def framed(page: str) -> str:
    """A page for a notebook. The frame keeps each result's styles and script to itself."""
    return f'<div><iframe title="maslov" style="{FRAME_STYLE}" srcdoc="{escape(page)}"></iframe></div>'
