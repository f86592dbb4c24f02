"""A Windows shell passes ~ and *.txt on as they are, where other shells expand them.

Typer would expand every word instead, and so turn the prompt "*" into a list of files. Here only paths are expanded.
"""

import glob
import os
from typing import Any

ONE_PATH = ("BUNDLE", "DIR", "FILE", "PATH", "PLAN", "PROGRAM", "STORE")  # metavars
MANY_PATHS = ("FILES", "FILES...")


def expanded(value: Any, metavar: str | None) -> Any:
    """The value of a parameter with that metavar, as a Unix shell would have given it."""
    if value is None or metavar not in ONE_PATH + MANY_PATHS:
        return value
    if not isinstance(value, list | tuple):
        return os.path.expanduser(value)  # noqa: PTH111, since Path would also rewrite the rest
    return [path for pattern in value for path in matches(pattern)]


def matches(pattern: str) -> list[str]:
    """A name that exists, or that matches nothing, stands for itself."""
    path = os.path.expanduser(pattern)  # noqa: PTH111
    if os.path.exists(path):  # noqa: PTH110, since Path raises on a long prompt
        return [path]
    return sorted(glob.glob(path)) or [path]  # noqa: PTH207, since Path takes no absolute pattern
