"""Signs that a corpus, though it was read without fault, is not what the user meant to give."""

import logging

import numpy as np

from maslov.text.conversation import ASSISTANT, Conversation

SHORTEST_PADDING = 8  # ids
MOST_PADDING = 0.05  # as a share of all ids, before it is worth a warning
USUAL_ROLES = {"system", "user", ASSISTANT, "tool"}
ROLES_SHOWN = 5

log = logging.getLogger("maslov")


class PaddingCount:
    """Counts ids that may only fill a row up to a common length."""

    def __init__(self) -> None:
        self._ids = 0
        self._padding = 0

    def add(self, ids: np.ndarray) -> None:
        """`ids` is [tokens]: a row, or a block of a long one."""
        self._ids += len(ids)
        changes = np.flatnonzero(ids[1:] != ids[:-1]) + 1
        runs_at_ends = [changes[0], len(ids) - changes[-1]] if len(changes) else [len(ids)]
        self._padding += sum(int(run) for run in runs_at_ends if run >= SHORTEST_PADDING)

    def warn(self) -> None:
        if self._padding > MOST_PADDING * self._ids:
            log.warning(
                "%.0f%% of the ids repeat one token at an end of their row. If that is padding, "
                "save the rows without it, or with an attention_mask, since it was read as text.",
                100 * self._padding / self._ids,
            )


class SilentConversations:
    """Counts conversations in which no reply was found, as when the assistant goes by another name."""

    def __init__(self) -> None:
        self._count = 0
        self._first_place = ""
        self._odd_roles: set[str] = set()

    def add(self, conversation: Conversation) -> None:
        self._count += 1
        self._first_place = self._first_place or conversation.place
        if len(self._odd_roles) < ROLES_SHOWN:
            self._odd_roles |= {message["role"] for message in conversation.messages} - USUAL_ROLES

    def warn(self) -> None:
        if not self._count:
            return
        others = f", nor in {self._count - 1:,} more" if self._count > 1 else ""
        roles = ", ".join(f"{role!r:.40}" for role in sorted(self._odd_roles)[:ROLES_SHOWN])
        advice = f" Only the role {ASSISTANT!r} replies, and not {roles}." if roles else ""
        log.warning("No reply was found in %s%s.%s", self._first_place, others, advice)
