"""What every command adds to Typer's: messages that name flags, several values after one flag, warnings of options
that have no effect, and the layout of its help.
"""

import logging
import os
import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from typer import BadParameter, Exit
from typer.core import TyperCommand, TyperGroup, TyperOption

from maslov.cli import windows_paths
from maslov.cli.help import write_description, write_parameters
from maslov.cli.output import CHECK_FAILED, IS_WINDOWS, printing
from maslov.core.errors import InputError, arguments_as_flags
from maslov.core.idle_arguments import users_call, warn_of_idle

log = logging.getLogger("maslov")

# A command's parameters are named after the Python arguments that they fill, which is how a message finds the flag.
# Where that cannot be, this gives the parameter that fills the argument.
FILLED_BY = {
    "grammar": "no_grammar",  # store build and store capture
    "worker_device": "device",  # survey, recite and compare
    "facts": "ids",  # eval, whose --facts is `facts_folder`
    "path": "check",  # certify
}

NUMBERS = {"int": "a whole number", "float": "a number"}  # by an option's type
SOURCE_NAME = re.compile(r"(L\d+\.|embed\b|bias$)\S*", re.IGNORECASE)


def _names_files(word: str) -> bool:
    path = windows_paths.matches(word)[0] if IS_WINDOWS else word
    return os.path.exists(path)  # noqa: PTH110, since Path raises on a long prompt


# An option with one of these metavars takes several values. The test tells one more value from a prompt that follows.
IS_ANOTHER_VALUE: dict[str, Callable[[str], object]] = {
    "NAME...": SOURCE_NAME.fullmatch,
    "FILES...": _names_files,
}


def _refuse_if_a_number(parameter: Any) -> None:
    """`parameter` is one whose value Typer could not read."""
    number = NUMBERS.get(parameter.bare_type())
    if number is not None:
        raise InputError(f"{parameter.opts[0]} takes {number}; write it in digits, with no unit and no commas")


class Group(TyperGroup):
    """A command that only has others under it. Alone, it prints its help."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with printing():  # of --help
            return super().parse_args(ctx, args or ["--help"])

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """The commands come first, since they are what a reader looks for."""
        self.format_commands(ctx, formatter)
        with formatter.section("Options"):
            formatter.write_dl([option.get_help_record(ctx) for option in self.get_params(ctx)])


class Command(TyperCommand):
    allow_extra_args = True  # so that `parse_args` can refuse them, with a remedy
    times_typed: Counter[str]  # for each option, how often the command line has it

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # Some options are checked as they are parsed, and --help prints.
        with arguments_as_flags(self.flags_by_argument()), printing():
            words = self.with_flags_repeated(args)
            try:
                left_over = super().parse_args(ctx, list(words))
            except BadParameter as error:
                _refuse_if_a_number(error.param)
                raise
        if left_over and not ctx.resilient_parsing:
            raise InputError(
                f"{left_over[0]!r:.40} is one word too many; put quotes around a text that has spaces, "
                f"or see '{ctx.command_path} --help'"
            )

        _, _, typed = self.make_parser(ctx).parse_args(words)
        self.times_typed = Counter(parameter.name for parameter in typed if isinstance(parameter, TyperOption))
        if IS_WINDOWS:
            for parameter in self.params:
                ctx.params[parameter.name] = windows_paths.expanded(ctx.params[parameter.name], parameter.metavar)
        return left_over

    def format_help_text(self, ctx: Any, formatter: Any) -> None:
        write_description(self.help or "", formatter)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        write_parameters(self, ctx, formatter)

    def invoke(self, ctx: Any) -> Any:
        with arguments_as_flags(self.flags_by_argument()), users_call() as is_outermost:
            try:
                result = super().invoke(ctx)
            except Exit as ending:
                if ending.exit_code == CHECK_FAILED:  # which is a result too
                    self.warn_of_idle_options(ctx)
                raise
            if is_outermost:
                self.warn_of_idle_options(ctx)
            return result

    def warn_of_idle_options(self, ctx: Any) -> None:
        _, _, command = ctx.command_path.partition(" ")
        warn_of_idle(command, ctx.params, given=self.times_typed)
        for parameter in self.params:
            times = self.times_typed[parameter.name]
            if times > 1 and not parameter.multiple:
                flags = " or ".join(parameter.opts + parameter.secondary_opts)
                log.warning("%s was given %d times, and only the last counts.", flags, times)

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
