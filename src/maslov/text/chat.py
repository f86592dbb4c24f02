"""Chat templates, rendered in Jinja's sandbox with the helpers that `transformers` gives them."""

import json
from datetime import datetime
from typing import Any, NoReturn

from maslov.errors import InputError, first_line
from maslov.text.tokenizer import Tokenizer

SPECIAL_TOKENS = ("bos_token", "eos_token", "unk_token", "pad_token")


def chat_settings(config: dict[str, Any]) -> dict[str, Any]:
    """What a template needs from a tokenizer_config.json, in whichever spelling it was saved."""
    settings = {name: config.get(name) for name in SPECIAL_TOKENS}
    settings = {name: token["content"] if isinstance(token, dict) else token for name, token in settings.items()}
    template = config.get("chat_template")
    if isinstance(template, list):
        template = {entry["name"]: entry["template"] for entry in template}
    settings["chat_template"] = template.get("default") if isinstance(template, dict) else template
    return {name: str(value) for name, value in settings.items() if value is not None}


def render_chat(tokenizer: Tokenizer, message: str) -> str:
    """One user turn, followed by the opening of the assistant's."""
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    settings = dict(tokenizer.settings)
    template = settings.pop("chat_template", None)
    if not template:
        raise InputError("this model has no chat template; leave out --chat")

    def refuse(reason: str) -> NoReturn:
        raise ValueError(reason)

    jinja = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"])
    jinja.filters["tojson"] = lambda value, **options: json.dumps(value, **{"ensure_ascii": False, **options})
    jinja.globals.update(raise_exception=refuse, strftime_now=lambda form: datetime.now().strftime(form))
    try:
        return jinja.from_string(template).render(
            messages=[{"role": "user", "content": message}],
            add_generation_prompt=True,
            tools=None,
            documents=None,
            **settings,
        )
    except Exception as error:  # a template is a stranger's program, and can fail in any way
        raise InputError(f"the chat template failed ({first_line(error)}); leave out --chat") from error
