"""The templates, styles and scripts in `assets`, put together."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from maslov.core.result_page import GENERATOR
from maslov.views.palette import HARMS, HELPS, ROUTE_COLOURS

COMPACT_JSON = {"separators": (",", ":"), "ensure_ascii": False, "allow_nan": False}


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("maslov.views.pages", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,  # included scripts must not run together
    )
    environment.policies["json.dumps_kwargs"] = COMPACT_JSON
    environment.globals["generator"] = GENERATOR
    environment.globals["colours"] = ROUTE_COLOURS | {"helps": HELPS, "harms": HARMS}
    return environment
