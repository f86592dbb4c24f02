"""Documents as token ids. A long one comes in parts, so that no file has to fit in memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from maslov.text.pieces import Stretch

PART = 1 << 16  # tokens; a document that is longer comes in parts of about this length


@dataclass(frozen=True)
class Document:
    """One text file, one row or one file of ids, or else a part of a long one."""

    name: str  # the file, and for a row its line
    ids: np.ndarray  # [tokens]
    from_text: bool  # only plain text gets a BOS; ids are used as they are, and a chat template writes its own
    start: int = 0  # how many of the document's tokens came in earlier parts
    next_id: int | None = None  # the first token of the next part, if there is one
    replies: np.ndarray | None = None  # [replies, 2], if they were looked for: each one's first token, and its end

    @property
    def stop(self) -> int:
        """How many of the document's tokens have come with this part."""
        return self.start + len(self.ids)

    @property
    def is_last_part(self) -> bool:
        return self.next_id is None

    @property
    def successors(self) -> np.ndarray:
        """The token that follows each of `ids`: [tokens], or one fewer where the document ends."""
        if self.next_id is None:
            return self.ids[1:]
        return np.append(self.ids[1:], self.next_id)

    def cut_at(self, length: int) -> "Document":
        """This part, if the whole document had at most `length` tokens."""
        if self.stop < length:
            return self
        return replace(self, ids=self.ids[: length - self.start], next_id=None)


def in_parts(stretches: Iterable[Stretch], from_text: bool) -> Iterator[Document]:
    """Gathers each document's stretches into parts. Only an empty document has an empty part."""
    waiting: list[np.ndarray] = []
    waiting_tokens = 0
    start = 0
    for stretch in stretches:
        waiting.append(stretch.ids)
        waiting_tokens += len(stretch.ids)
        if not stretch.is_last and waiting_tokens <= PART:
            continue

        ids = np.concatenate(waiting, dtype=np.int32)
        if stretch.is_last:
            yield Document(stretch.name, ids, from_text, start)
            waiting = []
            waiting_tokens = 0
            start = 0
        else:  # the last token is held back, to begin the next part
            yield Document(stretch.name, ids[:-1], from_text, start, next_id=int(ids[-1]))
            waiting = [ids[-1:]]
            waiting_tokens = 1
            start += len(ids) - 1


def first_tokens(parts: Iterable[Document], tokens: int | None) -> Iterator[Document]:
    """The parts, up to `tokens` tokens in all. With None, all of them. Nothing after those is read."""
    if tokens is None:
        yield from parts
        return
    tokens_left = tokens
    for part in parts:
        yield part.cut_at(part.start + tokens_left)
        tokens_left -= len(part.ids)
        if tokens_left <= 0:
            return


def whole_documents(parts: Iterable[Document]) -> Iterator[Document]:
    """Each document with its parts joined."""
    gathered = []
    for part in parts:
        gathered.append(part.ids)
        if part.is_last_part:
            yield replace(part, ids=np.concatenate(gathered), start=0)
            gathered = []
