"""Chat templates. Each is a stranger's program, so it runs sandboxed, in a process with limits of its own."""

import json
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from maslov.core.errors import InputError, argument, first_line
from maslov.text import template_runner
from maslov.text.conversation import Conversation
from maslov.text.tokenizer import Tokenizer

MOST_SECONDS = 5  # that a template may run for
SECONDS_A_CONVERSATION = 0.01  # more, for each of several

# Put into a message, these show where the template wrote it. Unicode keeps them out of all real text.
OPENING_MARK = "\ufdd0"
CLOSING_MARK = "\ufdd1"


def render_chat(tokenizer: Tokenizer, chat: str | Conversation) -> str:
    """The text after which the assistant writes. `chat` is a conversation, or the user's only message.

    That text ends with the opening of the assistant's turn or, if the last message is the assistant's, with its words.
    """
    if isinstance(chat, str):
        _require_template(tokenizer, "the prompt", remedy=f"leave out {argument('chat', True)}")
        chat = Conversation.of_user(chat)
    if chat.ends_with_reply:
        return _render_up_to_last_word(tokenizer, chat)
    (text,) = render_conversations(tokenizer, [chat], opens_reply=True)
    return text


def render_conversations(
    tokenizer: Tokenizer, conversations: Sequence[Conversation], opens_reply: bool = False, marked: bool = False
) -> list[str]:
    """Each conversation as `apply_chat_template` writes it.

    With `opens_reply`, an assistant's turn is begun at the end. With `marked`, the marks enclose whatever the template
    itself tags as generated.
    """
    _require_template(tokenizer, conversations[0].place, remedy="choose a chat model, or give plain text")
    texts = []
    for template, group in groupby(conversations, key=lambda conversation: template_for(tokenizer, conversation)):
        alike = list(group)
        job = {
            "template": template,
            "generation_marks": [OPENING_MARK, CLOSING_MARK] if marked else ["", ""],
            "settings": tokenizer.settings | {"add_generation_prompt": opens_reply, "documents": None},
            "conversations": [{"messages": each.messages, "tools": each.tools} for each in alike],
        }
        texts += _run_template(job, alike)
    return texts


def template_for(tokenizer: Tokenizer, conversation: Conversation) -> str:
    """Some models have a second template, for conversations with tools."""
    settings = tokenizer.settings
    if conversation.tools and "tool_use_template" in settings:
        return settings["tool_use_template"]
    return settings["chat_template"]


def _require_template(tokenizer: Tokenizer, place: str, remedy: str) -> None:
    if not tokenizer.settings.get("chat_template"):
        raise InputError(f"this model has no chat template to write {place} with; {remedy}")


def _render_up_to_last_word(tokenizer: Tokenizer, conversation: Conversation) -> str:
    """As `continue_final_message` does in `transformers`."""
    *earlier, last = conversation.messages
    if not isinstance(last["content"], str) or "tool_calls" in last:
        raise InputError(f"the last message of {conversation.place} is not plain text to go on from; leave it out")

    # The space after the mark shows whether the template trims a message.
    marked = last | {"content": f"{last['content']}{CLOSING_MARK} "}
    (text,) = render_conversations(tokenizer, [replace(conversation, messages=[*earlier, marked])])
    before, mark, after = text.rpartition(CLOSING_MARK)
    if not mark:
        raise InputError(f"the chat template drops the last message of {conversation.place}; leave it out")
    return before if after.startswith(" ") else before.rstrip()


def _run_template(job: dict[str, Any], conversations: list[Conversation]) -> list[str]:
    first_place = conversations[0].place
    try:
        encoded_job = json.dumps(job).encode()
    except (RecursionError, TypeError, ValueError) as error:
        raise InputError(f"{first_place} or one after it is not plain JSON ({first_line(error)}); mend it") from error

    seconds = MOST_SECONDS + SECONDS_A_CONVERSATION * (len(conversations) - 1)
    command = [sys.executable, "-P", template_runner.__file__]  # -P keeps the script's folder off the import path
    try:
        finished = subprocess.run(command, input=encoded_job, capture_output=True, timeout=seconds)
    except subprocess.TimeoutExpired as error:
        raise _template_error(f"ran for over {seconds:g} s", first_place) from error
    if finished.returncode != 0:
        raise _template_error("failed (its process was stopped)", first_place)

    answer = json.loads(finished.stdout)
    if answer["failure"] is not None:
        reason = answer["failure"].strip().partition("\n")[0]
        raise _template_error(f"failed ({reason:.200})", conversations[len(answer["texts"])].place)
    return answer["texts"]


def _template_error(what_it_did: str, place: str) -> InputError:
    return InputError(f"the chat template {what_it_did} on {place}; mend the messages, or give plain text")
