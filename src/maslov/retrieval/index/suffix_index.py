"""An index: shards that are searched as one corpus."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from maslov.core.errors import InputError, first_line
from maslov.retrieval.index import search
from maslov.retrieval.index.search import Rows, Stretches
from maslov.retrieval.index.shard import Shard, file_name, map_files

FINGERPRINT_LENGTH = 16  # hexadecimal digits
FINGERPRINTED_BYTES = 1 << 12  # at each end of a file, since an index can be too large to read
DAMAGED = "the store's index is damaged, or holds ids that its tokenizer lacks; make it again"
UNKNOWN = -1
FEWEST_SEARCHES = 128  # in the first round of `reaches`; a round of fewer takes hardly less time
FINER = 32  # how many times as many tokens each round may search from
MOST_ROWS_READ = 1 << 22  # of one shard, to tell which occurrences come first


@dataclass(frozen=True)
class Place:
    """Where something starts in the corpus.

    Attributes:
        document: The document's name.
        position: The token's index in that document, from 0.
        number: The document's number in the index, from 0.
    """

    document: str
    position: int
    number: int


@dataclass(frozen=True)
class Occurrences:
    """Where each of some stretches occurs."""

    lengths: np.ndarray  # [stretches]
    rows: list[Rows]  # for each shard, a range for each stretch

    def __getitem__(self, which: np.ndarray) -> "Occurrences":
        return Occurrences(self.lengths[which], [rows[which] for rows in self.rows])

    @property
    def counts(self) -> np.ndarray:
        """How often each stretch occurs, [stretches]."""
        return np.sum([rows.counts for rows in self.rows], axis=0)


class Index:
    """Finds stretches of any length in a corpus. No match runs from one document into the next.

    Attributes:
        shards: The shards, in order.
        vocabulary: Every id in a sound index is below this.
        documents: How many documents the corpus has.
        tokens: How many tokens they have.
    """

    def __init__(self, shards: list[Shard], vocabulary: int) -> None:
        if len({shard.width for shard in shards}) > 1:
            raise ValueError("its shards have tokens of different widths")
        self.shards = shards
        self.vocabulary = vocabulary
        self._separator = shards[0].separator
        self._first_documents = np.cumsum([0, *(shard.documents for shard in shards)])  # [shards + 1]
        self.documents = int(self._first_documents[-1])
        self.tokens = sum(len(shard) for shard in shards) - self.documents

    @classmethod
    def open(cls, folder: Path, vocabulary: int) -> "Index":
        """Map the shards in a folder."""
        try:
            shard_count = _count_shards(folder)
            if shard_count:
                return cls([Shard(map_files(folder, number)) for number in range(shard_count)], vocabulary)
        except OSError as error:
            raise InputError(f"cannot read {error.filename or folder}: {error.strerror}; check the index") from error
        except ValueError as error:
            cause = first_line(error)
            raise InputError(f"the index {folder} is cut off or damaged ({cause}); copy or make it again") from error
        raise InputError(f"{folder} is not an index: it has no {file_name('tokenized', 0)}; check the path")

    def in_memory(self) -> "Index":
        """A copy that has no file mapped."""
        shards = [Shard({kind: data.copy() for kind, data in shard.files.items()}) for shard in self.shards]
        return Index(shards, self.vocabulary)

    def save(self, folder: Path) -> None:
        """Write its files into a folder."""
        folder.mkdir(exist_ok=True)
        for number, shard in enumerate(self.shards):
            for kind, data in shard.files.items():
                (folder / file_name(kind, number)).write_bytes(data.data)

    @property
    def bytes(self) -> int:
        """The size of its files."""
        return sum(len(data) for shard in self.shards for data in shard.files.values())

    @property
    def fingerprint(self) -> str:
        """A digest of the sizes and the ends of its files, by which it is known again."""
        digest = hashlib.sha256()
        for shard in self.shards:
            for data in (shard.files["tokenized"], shard.files["table"]):
                digest.update(f"{len(data)};".encode())
                digest.update(data[:FINGERPRINTED_BYTES].data)
                digest.update(data[-FINGERPRINTED_BYTES:].data)
        return digest.hexdigest()[:FINGERPRINT_LENGTH]

    def codes_of(self, ids: np.ndarray) -> np.ndarray:
        """The code of each id. One that the index cannot hold, such as -1, gets the separator's."""
        held = np.where((ids >= 0) & (ids < self._separator), ids, self._separator)
        return held.astype(self.shards[0].ids.dtype).byteswap().astype(np.int64)

    def ids_of(self, codes: np.ndarray) -> np.ndarray:
        """The id of each code that was read from a shard."""
        ids = codes.astype(self.shards[0].ids.dtype).byteswap().astype(np.int64)
        if ids.max(initial=0) >= self.vocabulary:
            raise InputError(DAMAGED)
        return ids

    def suffixes_of(self, ids: np.ndarray) -> Stretches:
        """The stretch from each of [tokens] ids on, up to the end or to an id that the index cannot hold."""
        text = self.codes_of(ids)
        starts = np.arange(len(text))
        barriers = np.append(np.flatnonzero(text == self._separator), len(text))
        return Stretches(text, starts, lengths=barriers[np.searchsorted(barriers, starts)] - starts)

    def reaches(self, suffixes: Stretches, followed: bool = False) -> np.ndarray:
        """Where the longest match from each token of a text stops, [tokens]. With `followed`, a token comes after it.

        A later match never stops earlier. So where two stop at one place, all between them do, and need no search.
        That spares a long copy from being compared again from each of its tokens.
        """
        starts = suffixes.starts
        reaches = np.full(len(starts), UNKNOWN)
        for stride in _strides(len(starts)):
            is_due = (starts % stride == 0) | (starts == len(starts) - 1)
            sought = suffixes[np.flatnonzero(is_due & (reaches == UNKNOWN))]
            lengths = np.max([search.longest_matches(shard, sought, followed) for shard in self.shards], axis=0)
            reaches[sought.starts] = sought.starts + lengths

            at_least = np.maximum.accumulate(reaches)  # [tokens], from the known matches before each
            known_or_end = np.where(reaches == UNKNOWN, len(starts), reaches)
            at_most = np.minimum.accumulate(known_or_end[::-1])[::-1]  # and from those after it
            reaches = np.where(at_least >= at_most, at_least, reaches)
        return reaches

    def find(self, stretches: Stretches, followed: bool = False) -> Occurrences:
        """Where each stretch occurs. With `followed`, only where a token comes after it."""
        return Occurrences(stretches.lengths, [search.rows_of(shard, stretches, followed) for shard in self.shards])

    def find_text(self, ids: np.ndarray) -> Occurrences:
        """Where one whole text of [tokens] occurs."""
        whole = self.suffixes_of(ids)[np.array([0])]
        if whole.lengths[0] < len(ids):
            nowhere = Rows(np.zeros(1, np.int64), np.zeros(1, np.int64))
            return Occurrences(whole.lengths, [nowhere] * len(self.shards))
        return self.find(whole)

    def followed_by(self, found: Occurrences, ids: np.ndarray) -> Occurrences:
        """Those occurrences of each stretch after which its one of [stretches] `ids` comes.

        They must have been found with `followed`.
        """
        codes = self.codes_of(ids)
        rows = [search.narrow(shard, rows, found.lengths, codes) for shard, rows in zip(self.shards, found.rows)]
        return Occurrences(found.lengths + 1, rows)

    def occurs_before(self, stretches: Stretches, ids: np.ndarray) -> np.ndarray:
        """Whether each stretch occurs with its one of `ids` after it. Both arrays are [stretches]."""
        codes = self.codes_of(ids)
        occurs = np.zeros(len(ids), bool)
        for shard in self.shards:
            unfound = np.flatnonzero(~occurs & (codes != self._separator))
            occurs[unfound] = search.occurs_before(shard, stretches[unfound], codes[unfound])
        return occurs

    def first_places(
        self, found: Occurrences, stretch: int, most: int, one_a_document: bool = False, read: int = MOST_ROWS_READ
    ) -> list[Place]:
        """Where one stretch's first `most` occurrences start, in the corpus's order.

        If a shard has more than `read` occurrences, they are the first of that many.
        """
        firsts: list[Place] = []
        for shard, rows, first_document in zip(self.shards, found.rows, self._first_documents.tolist()):
            start = int(rows.starts[stretch])
            stop = min(int(rows.stops[stretch]), start + read)
            if stop <= start or len(firsts) == most:
                continue
            places = np.sort(shard.places(np.arange(start, stop)))
            if one_a_document:
                places = places[np.diff(shard.documents_at(places), prepend=-1) > 0]
            places = places[: most - len(firsts)]
            for place, document in zip(places.tolist(), shard.documents_at(places).tolist()):
                number = first_document + document
                firsts.append(Place(self.name(number), place - shard.document_places(document).start, number))
        return firsts

    def ids(self, number: int) -> np.ndarray:
        """The ids of the document with this number, [tokens]."""
        shard, document = self._locate(number)
        return shard.ids[shard.document_places(document)]

    def name(self, number: int) -> str:
        """The name of the document with this number."""
        shard, document = self._locate(number)
        return shard.name(document) or f"document {number}"

    def _locate(self, number: int) -> tuple[Shard, int]:
        shard_number = int(np.searchsorted(self._first_documents, number, side="right")) - 1
        return self.shards[shard_number], number - int(self._first_documents[shard_number])


def _count_shards(folder: Path) -> int:
    """Shards are numbered from 0. A gap in their numbers raises ValueError."""
    count = 0
    while (folder / file_name("tokenized", count)).exists():
        count += 1
    if count < len(list(folder.glob("tokenized.*[0-9]"))):
        raise ValueError(f"it lacks {file_name('tokenized', count)}")
    return count


def _strides(tokens: int) -> list[int]:
    """How far apart the searches of each round of `reaches` are. The last round has every token."""
    strides = [1]
    while strides[0] * FINER * FEWEST_SEARCHES <= tokens:
        strides.insert(0, strides[0] * FINER)
    return strides
