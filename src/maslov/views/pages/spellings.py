"""A text's tokens as a page shows them: whole characters in the text, and a note for a token that is hard to read."""

import re
import unicodedata
from collections.abc import Sequence

from maslov.views.terminal import visible

# Controls other than line ends and tabs, and the marks that would reorder or break the text around them. Joiners,
# variation selectors, the tags of flags and unusual spaces stay, since the text is drawn wrongly without them.
ESCAPED = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
BYTE = re.compile(r"\\x[89a-f][0-9a-f]")  # how a label writes a byte of an unfinished character
MOST_NAMED = 3  # characters


def as_shown(text: str) -> str:
    return ESCAPED.sub(lambda match: visible(match.group()), text)


def spelling_notes(labels: Sequence[str], texts: Sequence[str]) -> list[str]:
    """For each token, such as "part of 北, CJK UNIFIED IDEOGRAPH-5317". A plain token's is empty.

    `labels` has each token by itself. In `texts`, a character that is split goes to the last of its tokens.
    """
    notes = []
    following = ""  # the first character that a later token finishes
    for label, text in zip(reversed(labels), reversed(texts)):
        if label == text:
            notes.append(note_on(label))
        else:
            finishes_one = bool(text) and BYTE.match(label) is not None
            notes.append(_part_of(text[0] if finishes_one else following))
        following = text[:1] or following
    return notes[::-1]


def note_on(label: str) -> str:
    """For a token by itself. Marks and joiners are named, since alone they are drawn as nothing or as a speck."""
    if BYTE.search(label):
        return _part_of("")
    characters = label.strip(" ")
    if not characters or not all(map(_needs_another, characters)):
        return ""
    return ", ".join(_name_of(character) for character in characters[:MOST_NAMED])


def _part_of(character: str) -> str:
    if character in ("", "\\"):  # the text ends, or goes on with an escape, before the character is finished
        return "part of a character"
    if _needs_another(character):
        return f"part of {_name_of(character)}"
    return f"part of {visible(character)}, {_name_of(character)}"


def _needs_another(character: str) -> bool:
    return unicodedata.category(character) in ("Mn", "Mc", "Me", "Cf")


def _name_of(character: str) -> str:
    return unicodedata.name(character, f"U+{ord(character):04X}")
