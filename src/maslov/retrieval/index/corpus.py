"""The corpus of a store that borrows its index, and so has no copy of the text."""

from bisect import bisect_right
from functools import partial

import numpy as np

from maslov.core.errors import InputError
from maslov.retrieval.index.shard import Shard
from maslov.retrieval.index.suffix_index import DAMAGED, Index


class IndexedCorpus:
    """An index's documents, with the methods of a `Corpus` that find a passage."""

    def __init__(self, index: Index) -> None:
        self._index = index

    def __len__(self) -> int:
        """The number of documents."""
        return self._index.documents

    def ids(self, document: int) -> np.ndarray:
        """The ids of the document with this number, [tokens]."""
        return self._index.ids(document)

    def name(self, document: int) -> str:
        """The name of the document with this number."""
        return self._index.name(document)

    def locate(self, offset: int) -> tuple[int, int]:
        """The document that a token falls in, and its position there. `offset` counts the tokens before it."""
        first_document = 0
        for shard in self._index.shards:
            tokens = len(shard) - shard.documents
            if offset < tokens:
                document = bisect_right(range(shard.documents), offset, key=partial(_tokens_before, shard)) - 1
                return first_document + document, offset - _tokens_before(shard, document)
            offset -= tokens
            first_document += shard.documents
        raise InputError(DAMAGED)


def _tokens_before(shard: Shard, document: int) -> int:
    separators = document + 1
    return shard.document_places(document).start - separators
