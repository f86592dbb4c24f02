"""Chat templates. Each is a stranger's program, so it runs sandboxed, in a process with limits of its own."""

import json
import subprocess
import sys
from typing import Any

from maslov.core.errors import InputError
from maslov.text import template_runner
from maslov.text.tokenizer import Tokenizer

SPECIAL_TOKENS = tuple(f"{kind}_token" for kind in ("bos", "eos", "unk", "sep", "pad", "cls", "mask"))
MOST_SECONDS = 5


def chat_settings(config: dict[str, Any]) -> dict[str, Any]:
    """What a template needs from a tokenizer_config.json, in whichever spelling it was saved."""
    settings = {name: config.get(name) for name in SPECIAL_TOKENS}
    settings = {name: token["content"] if isinstance(token, dict) else token for name, token in settings.items()}
    template = config.get("chat_template")
    if isinstance(template, list):
        template = {entry["name"]: entry["template"] for entry in template}
    settings["chat_template"] = template.get("default") if isinstance(template, dict) else template
    settings["split_special_tokens"] = config.get("split_special_tokens") or None
    return {name: str(value) for name, value in settings.items() if value is not None}


def render_chat(tokenizer: Tokenizer, message: str) -> str:
    """One user turn, followed by the opening of the assistant's."""
    settings = dict(tokenizer.settings)
    template = settings.pop("chat_template", None)
    if not template:
        raise InputError("this model has no chat template; leave out --chat")
    turn = {"messages": [{"role": "user", "content": message}], "add_generation_prompt": True}
    job = json.dumps({"template": template, "variables": settings | turn | {"tools": None, "documents": None}})
    command = [sys.executable, "-P", template_runner.__file__]
    try:
        done = subprocess.run(command, input=job.encode(), capture_output=True, timeout=MOST_SECONDS)
    except subprocess.TimeoutExpired as error:
        raise InputError(f"the chat template ran for over {MOST_SECONDS} s; leave out --chat") from error
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise InputError(f"the chat template failed ({reason:.200}); leave out --chat")
    return json.loads(done.stdout)
