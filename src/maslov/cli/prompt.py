"""The prompt of a command, which may be typed, or given as a file, as messages or as ids."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

from maslov.cli.output import tell
from maslov.cli.values import ids_from
from maslov.core.errors import InputError

if TYPE_CHECKING:
    from maslov.text.prompts import PromptLike


@dataclass(frozen=True)
class PromptOptions:
    """What was typed for each of the options that give a prompt, or say how to read it."""

    text: str | None
    file: str | None
    ids: str | None
    messages: str | None
    encoding: str | None
    chat: bool = False

    @property
    def is_given(self) -> bool:
        return bool(self._ways)

    def read(self) -> "PromptLike":
        """The prompt, which must have been given in exactly one way."""
        from maslov.text.prompt_files import read_conversation

        if len(self._ways) != 1:
            raise InputError("give one prompt: as text, with --file, with --messages, or with --ids")
        if self.ids is not None:
            return ids_from(self.ids)
        if self.messages is not None:
            return read_conversation(self.messages, self.encoding)
        if self.file is not None:
            return self._read_file(self.file)

        prompt = self._ways[0]
        if os.path.isfile(prompt):  # noqa: PTH113, since Path raises on a long prompt
            tell("The prompt is the name of a file, and is read as text. To read the file, give --file.")
        return prompt

    def remark_on_last_space(self) -> None:
        """For after the model has taken the prompt, so that a refusal stays one line."""
        if self.text is not None and self.text.endswith(" ") and self.text.strip() and not self.chat:
            tell("The prompt ends with a space. Most words carry their space in front, so that changes the prediction.")

    def read_if_given(self) -> "PromptLike | None":
        return self.read() if self.is_given else None

    @property
    def _ways(self) -> list[str]:
        return [way for way in (self.text, self.file, self.ids, self.messages) if way is not None]

    def _read_file(self, file: str) -> "PromptLike":
        from maslov.text.files.forms import FORM_NAMES, form_by_name
        from maslov.text.prompt_files import conversation_in, read_prompt_text

        text = read_prompt_text(file, self.encoding)
        conversation = conversation_in(text, file) if self.chat else None
        if conversation is not None:
            return conversation

        form = form_by_name(file)
        is_one_line = text.endswith("\n") and text.count("\n") == 1
        if form in ("csv", "tsv"):
            tell(f"{file} is {FORM_NAMES[form]}, and is read as one prompt. To read its rows, give it to survey.")
        elif is_one_line and text.strip():  # editors and `echo` add a break, which the user may not mean
            tell("The prompt ends with a line break, so the last decision is the one after it.")
        return text
