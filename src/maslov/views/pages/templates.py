"""The templates, styles and scripts in `assets`, put together."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from maslov.core.result_page import GENERATOR
from maslov.views.palette import HARMS, HELPS, ROUTE_COLOURS


@cache
def _environment() -> Environment:
    loader = PackageLoader("maslov.views.pages", "assets")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False, "allow_nan": False}
    environment.globals |= {"generator": GENERATOR, "colours": ROUTE_COLOURS | {"helps": HELPS, "harms": HARMS}}
    return environment


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)
