"""What every command adds to Typer's: messages that name flags, and several values after one flag."""

import os
import re
from collections.abc import Callable
from typing import Any

from typer.core import TyperCommand, TyperOption

from maslov.core.errors import arguments_as_flags

# A command's parameters are named after the Python arguments that they fill, which is how a message finds the flag.
# Where that cannot be, this gives the parameter that fills the argument.
FILLED_BY = {
    "grammar": "no_grammar",  # store build and store capture
    "worker_device": "device",  # survey
    "facts": "ids",  # eval, whose --facts is `facts_folder`
    "path": "check",  # certify
}

SOURCE_NAME = re.compile(r"(L\d+\.|embed\b|bias$)\S*", re.IGNORECASE)

# An option with one of these metavars takes several values. The test tells one more value from a prompt that follows.
IS_ANOTHER_VALUE: dict[str, Callable[[str], object]] = {
    "NAME...": SOURCE_NAME.fullmatch,
    "FILES...": os.path.exists,
}


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with arguments_as_flags(self.flags_by_argument()):  # some options are checked as they are parsed
            return super().parse_args(ctx, self.with_flags_repeated(args))

    def invoke(self, ctx: Any) -> Any:
        with arguments_as_flags(self.flags_by_argument()):
            return super().invoke(ctx)

    def flags_by_argument(self) -> dict[str, str]:
        """For each Python argument, what the user types: its flag, or a positional argument's metavar."""
        flags = {}
        for parameter in self.params:
            if isinstance(parameter, TyperOption):
                flags[parameter.name] = parameter.opts[0]
            else:
                flags[parameter.name] = parameter.metavar or parameter.name

        for argument, parameter_name in FILLED_BY.items():
            if parameter_name in flags:
                flags.setdefault(argument, flags[parameter_name])
        return flags

    def with_flags_repeated(self, words: list[str]) -> list[str]:
        """Turns `--source L0.H1 L2.mlp` into `--source L0.H1 --source L2.mlp`, which is what Typer can read."""
        tests = {}
        for parameter in self.params:
            if isinstance(parameter, TyperOption) and parameter.metavar in IS_ANOTHER_VALUE:
                for flag in parameter.opts:
                    tests[flag] = IS_ANOTHER_VALUE[parameter.metavar]

        repeated: list[str] = []
        for index, word in enumerate(words):
            if word == "--":  # no flags follow
                return repeated + words[index:]
            if len(repeated) >= 2:
                flag = repeated[-2]  # if it is one, then its value came last
                if flag in tests and tests[flag](word):
                    repeated.append(flag)
            repeated.append(word)
        return repeated
