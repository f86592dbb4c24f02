"""Options that take several values after one flag, as in --source L0.H1 L2.mlp."""

import os
import re
from collections.abc import Callable
from typing import Any

from typer.core import TyperCommand

from maslov.core.errors import arguments_as_flags

# By an option's metavar: whether a further word is one more value, rather than the prompt.
BELONGS: dict[str | None, Callable[[str], object]] = {
    "NAME...": re.compile(r"(?i)(L\d+\.|embed\b|bias$)\S*").fullmatch,
    "FILES...": os.path.exists,
}


class SpreadingCommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        tests = {
            flag: BELONGS[metavar]
            for param in self.params
            if (metavar := getattr(param, "metavar", None)) in BELONGS
            for flag in param.opts
            if flag.startswith("--")
        }
        spread: list[str] = []
        for word in args:
            if len(spread) > 1 and (flag := spread[-2]) in tests and "--" not in spread and tests[flag](word):
                spread.append(flag)
            spread.append(word)
        return super().parse_args(ctx, spread)

    def invoke(self, ctx: Any) -> Any:
        with arguments_as_flags({}):
            return super().invoke(ctx)
