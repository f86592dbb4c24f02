"""Chat templates. Each is a stranger's program, so it runs sandboxed, in a process with limits of its own."""

import json
import subprocess
import sys
from typing import Any

from maslov.core.errors import InputError, argument
from maslov.text import template_runner
from maslov.text.tokenizer import Tokenizer

MOST_SECONDS = 5  # that a template may run for


def render_chat(tokenizer: Tokenizer, message: str) -> str:
    """The text of one user turn, followed by the opening of the assistant's."""
    variables = dict(tokenizer.settings)
    template = variables.pop("chat_template", None)
    if not template:
        raise _chat_error("this model has no chat template")
    variables.update(
        messages=[{"role": "user", "content": message}],
        add_generation_prompt=True,
        tools=None,
        documents=None,
    )
    return _render_in_subprocess(template, variables)


def _render_in_subprocess(template: str, variables: dict[str, Any]) -> str:
    job = json.dumps({"template": template, "variables": variables})
    command = [sys.executable, "-P", template_runner.__file__]  # -P keeps the script's folder off the import path
    try:
        finished = subprocess.run(command, input=job.encode(), capture_output=True, timeout=MOST_SECONDS)
    except subprocess.TimeoutExpired as error:
        raise _chat_error(f"the chat template ran for over {MOST_SECONDS} s") from error
    if finished.returncode != 0:
        complaint = finished.stderr.decode(errors="replace").strip()
        reason = complaint.partition("\n")[0]
        raise _chat_error(f"the chat template failed ({reason:.200})")
    return json.loads(finished.stdout)


def _chat_error(cause: str) -> InputError:
    return InputError(f"{cause}; leave out {argument('chat', True)}")
