"""How a survey's decisions are divided for writing and for running.

- A *shard* is a range of decisions that is written as one file.
- A *batch* is the part of a shard that runs in one pass of the model.

The plan follows from the corpus and the options alone, so a survey that is resumed has the same shards.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from maslov.core.errors import InputError
from maslov.surveys.options import SurveyOptions
from maslov.surveys.passages import choose_passages, decisions_in, divide_rounding_up
from maslov.text.batch import Batch
from maslov.text.contexts import Contexts, padded
from maslov.text.corpus import Corpus

PADDING_ALLOWANCE = 16  # tokens; a chunk in a batch is padded by at most its own length and this


class ShardPlan:
    """A survey's shards, and the batches of each.

    Attributes:
        corpus: The text, as token ids.
        options: The survey's options.
        decisions: How many decisions the survey makes.
        short_documents: How many documents are shorter than the window, and so have no decision.
    """

    def __init__(self, corpus: Corpus, bos: tuple[int, ...], options: SurveyOptions, shard_size: int) -> None:
        self.corpus = corpus
        self.options = options
        self._bos = np.array(bos, np.int64)  # what the tokenizer puts before a text, which may be nothing

        self.short_documents = int((decisions_in(corpus.lengths(), options) == 0).sum())
        self._passages = choose_passages(corpus, options)
        self.decisions = int(self._passages.edges[-1])
        self._shard_edges = self._cut_into_shards(shard_size)

    @property
    def shards(self) -> int:
        """How many shards the survey has."""
        return len(self._shard_edges) - 1

    def decisions_of(self, shard: int) -> range:
        """The numbers of a shard's decisions."""
        start, stop = self._shard_edges[shard : shard + 2].tolist()
        return range(start, stop)

    def count_decisions(self, shards: Iterable[int]) -> int:
        """How many decisions these shards hold."""
        return sum(len(self.decisions_of(shard)) for shard in shards)

    def batches(self, shard: int, positions: int) -> Iterator[Batch]:
        """A shard's batches. Each has at most `positions` tokens, unless it is a single text."""
        decisions = self.decisions_of(shard)
        if self.options.window:
            groups = self._group_windows(decisions, positions)
        else:
            groups = self._group_chunks(decisions, positions)
        for group in groups:
            yield self._batch(group)

    def context_ids(self, document: int, position: int) -> np.ndarray:
        """[context_length], what the model reads for one decision, without a BOS."""
        corpus = self.corpus
        if document not in range(len(corpus)) or position not in range(len(corpus.ids(document))):
            raise InputError(f"the text has no position {position} in document {document}; take both from a row")

        if self.options.window:
            start = max(0, position + 1 - self.options.window)
        else:
            position_in_chunk = position % self.options.length
            start = position - position_in_chunk
        return corpus.ids(document)[start : position + 1].astype(np.int64)

    def ids_with_bos(self, document: int, position: int) -> np.ndarray:
        """The same, after any BOS that the model reads too."""
        ids = self.context_ids(document, position)
        return np.concatenate([self._bos, ids]) if self.corpus.from_text[document] else ids

    def _cut_into_shards(self, shard_size: int) -> np.ndarray:
        """[shards + 1], the first decision of each shard, and then the number of decisions."""
        cuts = np.arange(0, self.decisions, shard_size)
        if not self.options.window:  # a chunk runs once, so each cut moves on to the next edge of a chunk
            chunk_edges = self._passages.edges
            cuts = chunk_edges[np.searchsorted(chunk_edges, cuts)]
        return np.unique(np.append(cuts, self.decisions))

    def _group_windows(self, decisions: range, positions: int) -> Iterator[np.ndarray]:
        """The decisions of each batch. There are as few batches as fit, and they are about equal."""
        most_windows = max(1, positions // self.options.length)
        batch_count = divide_rounding_up(len(decisions), most_windows)
        batch_size = divide_rounding_up(len(decisions), batch_count)
        for start in decisions[::batch_size]:
            yield np.arange(start, min(start + batch_size, decisions.stop))

    def _group_chunks(self, decisions: range, positions: int) -> Iterator[np.ndarray]:
        """The decisions of each batch. Chunks of like length go together, so that little is padding."""
        edges = self._passages.edges
        first_chunk, stop_chunk = np.searchsorted(edges, [decisions.start, decisions.stop])
        _, last_positions = self._passages.locate(edges[first_chunk + 1 : stop_chunk + 1] - 1)
        lengths = last_positions % self.options.length + 1  # [the shard's chunks], up to each one's last decision

        waiting = np.argsort(-lengths, kind="stable")  # indices into `lengths`, longest first
        while len(waiting):
            longest = lengths[waiting[0]]
            most_chunks = max(1, positions // (longest + len(self._bos)))
            candidates = waiting[:most_chunks]
            padding = longest - lengths[candidates]
            taken = candidates[padding <= lengths[candidates] + PADDING_ALLOWANCE]
            waiting = waiting[len(taken) :]
            yield np.concatenate([self._passages.decisions_of(chunk) for chunk in first_chunk + taken])

    def _batch(self, decisions: np.ndarray) -> Batch:
        """Finds where these decisions are in the corpus, and the texts that the model reads for them."""
        # Each array here is [decisions].
        passages = self._passages.holding(decisions)
        documents, ranks_in_document = self._passages.locate(decisions)

        window = self.options.window
        if window:
            positions = window - 1 + ranks_in_document * self.options.stride
            context_lengths = np.full(len(decisions), window)
        else:
            positions = ranks_in_document
            context_lengths = positions % self.options.length + 1  # from the start of the chunk, whichever part decides

        columns = {
            "document": documents,
            "position": positions,
            "context_length": context_lengths,
            "next_id": self._next_ids(documents, positions),
            "passage": passages,
        }
        return Batch(decisions=decisions, contexts=self._contexts(columns), columns=columns)

    def _contexts(self, columns: dict[str, np.ndarray]) -> Contexts:
        """One text for each window, or for each chunk. A chunk's text is the context of its last decision."""
        passages = columns["passage"]  # [decisions]
        if self.options.window:
            last_decisions = np.arange(len(passages))
        else:
            passage_changes = np.diff(passages, append=-1)
            last_decisions = np.flatnonzero(passage_changes)

        texts = []
        bos_lengths = []
        for last in last_decisions:
            document = columns["document"][last]
            stop = columns["position"][last] + 1
            start = stop - columns["context_length"][last]
            ids = self.corpus.ids(document)[start:stop]

            bos_length = len(self._bos) if self.corpus.from_text[document] else 0  # ids from a file get no BOS
            texts.append(np.concatenate([self._bos[:bos_length], ids]))
            bos_lengths.append(bos_length)

        rows = np.searchsorted(last_decisions, np.arange(len(passages)))  # [decisions]
        last_seen = np.array(bos_lengths)[rows] + columns["context_length"] - 1  # [decisions]
        return Contexts(
            tokens=padded(texts),
            rows=rows,
            columns=last_seen,
            next_ids=columns["next_id"],
            bos_lengths=np.array(bos_lengths),
        )

    def _next_ids(self, documents: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """[decisions], the token that follows each position in the text. It is masked where the document ends."""
        all_ends = self.corpus.document_ends  # [documents], as indices into the corpus's tokens
        starts = np.where(documents > 0, all_ends[documents - 1], 0)
        ends = all_ends[documents]
        following = starts + positions + 1
        next_ids = self.corpus.tokens[np.minimum(following, ends - 1)].astype(np.int64)
        return np.ma.masked_array(next_ids, mask=following >= ends)
