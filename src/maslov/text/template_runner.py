"""Renders a chat template, from JSON on stdin. It is a script, so that its process can be limited and stopped."""

import json
import re
import sys
from contextlib import suppress
from datetime import datetime
from typing import Any, NoReturn

MOST_BYTES = 1 << 30  # of this process's memory
MOST_CHARACTERS = 1 << 26  # that a template may write

# {% generation %} and {% endgeneration %} enclose what the assistant wrote. Jinja does not know them.
GENERATION_TAG = re.compile(r"(\{%[-+]?\s*)generation\b")
END_GENERATION_TAG = re.compile(r"(\{%[-+]?\s*)endgeneration\b")


def compile_template(template: str, generation_marks: list[str]) -> Any:
    """Compile it in Jinja's sandbox, with the helpers that `transformers` gives a template.

    The two `generation_marks`, which may be empty, are written around each generation block.
    """
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    opening, closing = generation_marks
    jinja = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"])
    jinja.filters["tojson"] = _to_json
    jinja.filters["generated"] = lambda text: opening + text + closing
    jinja.globals["raise_exception"] = _raise_exception
    jinja.globals["strftime_now"] = _strftime_now

    template = GENERATION_TAG.sub(r"\1filter generated", template)
    template = END_GENERATION_TAG.sub(r"\1endfilter", template)
    return jinja.from_string(template)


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
    """Write the texts to stdout as JSON. After a failure they stop short, and `failure` has the reason."""
    _limit_memory()
    texts = []
    failure = None
    try:
        job = json.load(sys.stdin)
        template = compile_template(job["template"], job["generation_marks"])
        written = 0
        for variables in job["conversations"]:
            text = template.render(job["settings"] | variables)
            written += len(text)
            if written > MOST_CHARACTERS:
                raise ValueError(f"it wrote over {MOST_CHARACTERS:,} characters")
            text.encode()  # half of a surrogate pair is no text
            texts.append(text)
    except Exception as error:  # a stranger's program can fail in any way
        failure = str(error) or type(error).__name__
    json.dump({"texts": texts, "failure": failure}, sys.stdout)


if __name__ == "__main__":
    main()
