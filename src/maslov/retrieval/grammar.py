"""The closed class: the function words and punctuation that the grammar rule keeps, while it blanks out the rest."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from maslov.core.errors import InputError, argument
from maslov.core.input_files import PathLike, read_text
from maslov.text.tokenizer import Tokenizer

ClosedClass = PathLike | Iterable[str]  # a file with one word a line, or the words

# fmt: off
ENGLISH = (
    # determiners
    "the", "a", "an", "this", "that", "these", "those", "some", "any", "no", "all", "each", "every",
    # pronouns
    "i", "me", "my", "you", "your", "he", "him", "his", "she", "her", "it", "its",
    "we", "us", "our", "they", "them", "their",
    "who", "whom", "which", "what", "when", "where", "how", "there",
    # prepositions
    "of", "to", "in", "on", "at", "by", "with", "for", "from", "into", "about",
    "over", "under", "after", "before", "up", "out",
    # connectives
    "and", "or", "but", "nor", "if", "as", "than", "because", "while", "so", "not", "then",
    # auxiliaries
    "be", "am", "is", "are", "was", "were", "been", "have", "has", "had", "do", "does", "did",
    "will", "would", "can", "could", "shall", "should", "may", "might", "must",
    # punctuation
    ".", ",", ";", ":", "!", "?", "'", '"', "(", ")", "-",
)
# fmt: on


def closed_ids(tokenizer: Tokenizer, closed: ClosedClass | None, grammar: bool) -> np.ndarray:
    """The ids of the closed class, ascending: [closed tokens]. There are none without `grammar`.

    A token belongs to it when its text, in lower case and without one leading space, is one of the words.
    """
    if not grammar:
        if closed is not None:
            raise InputError(
                f"{argument('closed')} defines the grammar that {argument('grammar', False)} drops; "
                "give one or the other"
            )
        return np.zeros(0, np.int64)

    words = _words(closed)
    ids = []
    for token in range(tokenizer.rows):
        word = tokenizer.label(token).lower().removeprefix(" ")
        if word in words:
            ids.append(token)
    if closed is not None and not ids:
        raise InputError("no word of the closed class is a token of this model; give one word a line")
    return np.array(ids, np.int64)


def _words(closed: ClosedClass | None) -> set[str]:
    if closed is None:
        return set(ENGLISH)
    if isinstance(closed, str | os.PathLike):
        closed = read_text(Path(closed)).split("\n")
    return {line.strip().lower() for line in closed if line.strip()}
