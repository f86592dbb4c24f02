"""The pages that the server sends: the explorer with no text yet, and the one for an address that lacks the token."""

from typing import Any

from maslov.model.model import Model
from maslov.retrieval.store_info import StoreInfo
from maslov.views.pages.explorer import panel_values
from maslov.views.pages.page import Page
from maslov.views.pages.templates import render


def live_page(model: Model, convention: str, store: StoreInfo | None, rules: str, about: dict[str, Any]) -> str:
    """`about` is what the page's script is told of the server."""
    return Page().html(
        title="Explorer",
        template="live.html",
        tapped=False,
        has_experts=bool(model.sources.experts),
        data=None,
        about=about,
        **panel_values(model.name, convention, store, rules, model.level, model.level_reason),
    )


def locked_page() -> str:
    return render("locked.html", title="This address needs its token")
