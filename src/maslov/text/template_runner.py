"""Renders one chat template, from JSON on stdin. It is a script, so that its process can be limited and stopped."""

import json
import re
import sys
from contextlib import suppress
from datetime import datetime
from typing import Any, NoReturn

MOST_BYTES, MOST_CHARACTERS = 1 << 30, 1 << 26


def render(template: str, variables: dict[str, Any]) -> str:
    """In Jinja's sandbox, with the helpers that `transformers` gives a template."""
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    def refuse(reason: str) -> NoReturn:
        raise ValueError(reason)

    jinja = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"])
    jinja.filters["tojson"] = lambda value, **options: json.dumps(value, **{"ensure_ascii": False, **options})
    jinja.globals.update(raise_exception=refuse, strftime_now=lambda form: datetime.now().strftime(form))
    template = re.sub(r"(\{%[-+]?\s*(?:end)?)generation\b", r"\1with", template)  # it only marks text, for training
    text = jinja.from_string(template).render(variables)
    return text if len(text) <= MOST_CHARACTERS else refuse(f"it wrote over {MOST_CHARACTERS:,} characters")


if __name__ == "__main__":
    with suppress(ImportError, OSError, ValueError):  # not every system can cap memory
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    try:
        json.dump(render(**json.load(sys.stdin)), sys.stdout)
    except Exception as error:  # a stranger's program can fail in any way
        sys.exit(str(error) or type(error).__name__)
