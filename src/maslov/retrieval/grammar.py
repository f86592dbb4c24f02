"""The closed class: the tokens that the grammar rule keeps, where it blanks out all others."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from maslov.core.errors import InputError
from maslov.core.input_files import PathLike, read_text
from maslov.text.tokenizer import Tokenizer

ClosedClass = PathLike | Iterable[str]  # a file with one word a line, or the words

_ENGLISH = (
    "the a an this that these those some any no all each every",
    "i me my you your he him his she her it its we us our they them their",
    "who whom which what when where how there",
    "of to in on at by with for from into about over under after before up out",
    "and or but nor if as than because while so not then",
    "be am is are was were been have has had do does did will would can could shall should may might must",
    ". , ; : ! ? ' \" ( ) -",
)
ENGLISH = tuple(word for line in _ENGLISH for word in line.split())


def closed_ids(tokenizer: Tokenizer, closed: ClosedClass | None, grammar: bool) -> np.ndarray:
    """The tokens whose text, in lower case and without one leading space, is on the list."""
    if not grammar:
        if closed is not None:
            raise InputError("--closed defines the grammar that --no-grammar drops; give one or the other")
        return np.zeros(0, np.int64)
    lines = read_text(Path(closed)).split("\n") if isinstance(closed, str | os.PathLike) else closed
    words = {line.strip().lower() for line in (ENGLISH if lines is None else lines)} - {""}
    ids = [i for i in range(tokenizer.rows) if tokenizer.label(i).lower().removeprefix(" ") in words]
    if closed is not None and not ids:
        raise InputError("no word of the closed class is a token of this model; give one word a line")
    return np.array(ids, np.int64)
