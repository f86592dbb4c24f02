"""Renders one chat template, from JSON on stdin. It is a script, so that its process can be limited and stopped."""

import json
import re
import sys
from contextlib import suppress
from datetime import datetime
from typing import Any, NoReturn

MOST_BYTES = 1 << 30  # of this process's memory
MOST_CHARACTERS = 1 << 26  # that a template may write

# {% generation %} and {% endgeneration %} only mark the assistant's text, for training. Jinja does not know them.
GENERATION_TAG = re.compile(r"(\{%[-+]?\s*(?:end)?)generation\b")


def render(template: str, variables: dict[str, Any]) -> str:
    """Render in Jinja's sandbox, with the helpers that `transformers` gives a template."""
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    jinja = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"])
    jinja.filters["tojson"] = _to_json
    jinja.globals["raise_exception"] = _raise_exception
    jinja.globals["strftime_now"] = _strftime_now

    template = GENERATION_TAG.sub(r"\1with", template)  # a bare {% with %} block just writes its text
    text = jinja.from_string(template).render(variables)
    if len(text) > MOST_CHARACTERS:
        raise ValueError(f"it wrote over {MOST_CHARACTERS:,} characters")
    return text


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _raise_exception(reason: str) -> NoReturn:
    raise ValueError(reason)


def _strftime_now(form: str) -> str:
    return datetime.now().strftime(form)


def _limit_memory() -> None:
    with suppress(ImportError, OSError, ValueError):  # not every system can cap memory
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))


def main() -> None:
    """Write the text to stdout as JSON, or exit with the reason on stderr."""
    _limit_memory()
    try:
        job = json.load(sys.stdin)
        text = render(job["template"], job["variables"])
        json.dump(text, sys.stdout)
    except Exception as error:  # a stranger's program can fail in any way
        sys.exit(str(error) or type(error).__name__)


if __name__ == "__main__":
    main()
