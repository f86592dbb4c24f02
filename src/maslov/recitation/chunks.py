"""Which context each token is predicted from, and which shard holds its row.

Every token of a document but the first is predicted once. A document that is longer than a chunk is read in chunks that
overlap, so that no token is predicted from next to nothing, which would cut every long recitation in two.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from maslov.text.contexts import Contexts
from maslov.text.corpus import Corpus

CHUNK_PER_OVERLAP = 4  # the first quarter of a later chunk is context alone


@dataclass(frozen=True)
class Chunk:
    """The model reads a document's positions from `start` up to `stop`, and decides at those from `first` on."""

    document: int
    start: int
    first: int
    stop: int


@dataclass(frozen=True, eq=False)
class ChunkBatch:
    contexts: Contexts
    documents: np.ndarray  # [decisions]
    positions: np.ndarray  # [decisions], of each context's last token in its document


class ChunkPlan:
    """The chunks of a corpus, in reading order. A shard is a run of chunks with about `shard_size` decisions."""

    def __init__(self, corpus: Corpus, bos: tuple[int, ...], length: int, shard_size: int) -> None:
        """`length` is that of a whole chunk, in tokens, without the BOS."""
        self._corpus = corpus
        self._bos = bos
        self._length = length
        self._overlap = length // CHUNK_PER_OVERLAP
        self._step = length - self._overlap

        # Each of these is [documents].
        decisions_by_document = corpus.lengths() - 1  # the last token has none after it
        past_first_chunk = np.maximum(decisions_by_document - length, 0)
        later_chunks = (past_first_chunk + self._step - 1) // self._step  # rounded up
        chunks_by_document = np.where(decisions_by_document > 0, 1 + later_chunks, 0)
        first_chunks = np.cumsum(chunks_by_document) - chunks_by_document

        # Each of these is [chunks].
        self._documents = np.repeat(np.arange(len(corpus)), chunks_by_document)
        chunks_before = np.arange(len(self._documents)) - first_chunks[self._documents]  # in its own document
        self._starts = chunks_before * self._step
        self._firsts = np.where(self._starts == 0, 0, self._starts + self._overlap)
        self._stops = np.minimum(self._starts + length, decisions_by_document[self._documents])

        self._decisions_before = np.append(0, np.cumsum(self._stops - self._firsts))  # [chunks + 1]
        _, shard_starts = np.unique(self._decisions_before[:-1] // shard_size, return_index=True)
        self._shard_bounds = np.append(shard_starts, len(self._documents))  # [shards + 1], in chunks

        self.decisions = int(self._decisions_before[-1])
        self.shards = len(shard_starts)

    def decisions_in(self, shard: int) -> int:
        before, after = self._decisions_before[self._shard_bounds[shard : shard + 2]]
        return int(after - before)

    def context_start(self, position: int) -> int:
        """Where the context begins that ends at this position of a document."""
        chunk = max(0, position - self._overlap) // self._step
        return chunk * self._step

    def chunk_stop(self, position: int) -> int:
        """The first later position that is decided in another chunk, if the document goes on so far."""
        return self.context_start(position) + self._length

    def bos_of(self, document: int) -> np.ndarray:
        """The ids that go before each chunk of a document: [tokens]. Only plain text gets a BOS."""
        return np.array(self._bos if self._corpus.from_text[document] else (), np.int64)

    def batches(self, shard: int, positions: int, long_after: float) -> Iterator[ChunkBatch]:
        """The shard's chunks, in batches of at most `positions` tokens, or of one chunk.

        Chunks of like length go together, to save padding. One of over `long_after` tokens runs alone, since it would
        give the whole batch the rope of a long text.
        """
        chunks = [self._chunk(number) for number in range(*self._shard_bounds[shard : shard + 2])]
        chunks.sort(key=lambda chunk: chunk.stop - chunk.start, reverse=True)
        while chunks:
            longest = len(self._bos) + chunks[0].stop - chunks[0].start
            texts = 1 if longest > long_after else max(1, positions // longest)
            yield self._batch_of(chunks[:texts])
            del chunks[:texts]

    def _chunk(self, number: int) -> Chunk:
        return Chunk(
            document=int(self._documents[number]),
            start=int(self._starts[number]),
            first=int(self._firsts[number]),
            stop=int(self._stops[number]),
        )

    def _batch_of(self, chunks: list[Chunk]) -> ChunkBatch:
        texts = []
        first_columns = []
        next_ids = []
        bos_lengths = []
        for chunk in chunks:
            ids = self._corpus.ids(chunk.document)
            bos = self.bos_of(chunk.document)
            texts.append(np.concatenate([bos, ids[chunk.start : chunk.stop]]))
            first_columns.append(len(bos) + chunk.first - chunk.start)
            next_ids.append(ids[chunk.first + 1 : chunk.stop + 1])
            bos_lengths.append(len(bos))

        contexts = replace(
            Contexts.of(texts, first_columns),
            next_ids=np.concatenate(next_ids, dtype=np.int64),
            bos_lengths=np.array(bos_lengths),
        )
        return ChunkBatch(
            contexts=contexts,
            documents=np.array([chunk.document for chunk in chunks])[contexts.rows],
            positions=np.concatenate([np.arange(chunk.first, chunk.stop) for chunk in chunks]),
        )
