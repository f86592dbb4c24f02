"""The stretches of a text that stand verbatim in a corpus."""

from dataclasses import dataclass

import numpy as np

from maslov.retrieval.index.search import Stretches
from maslov.retrieval.index.suffix_index import Index, Place

ROWS_READ = 1 << 10  # of each shard, to find a span's sources


@dataclass(frozen=True)
class SourceSpan:
    """A stretch of a text that occurs in the corpus, and would not with one more token on either side.

    Attributes:
        start: The index in the text of its first token.
        length: How many tokens it has.
        count: How often it occurs in the corpus.
        places: Where it starts in each of a few corpus documents, in the corpus's order. For a span that occurs
            over a thousand times, they need not be the first documents that have it.
    """

    start: int
    length: int
    count: int
    places: list[Place]


def source_spans(index: Index, ids: np.ndarray, min_span: int = 8, most_sources: int = 5) -> list[SourceSpan]:
    """Every source span of at least `min_span` tokens in a text of [tokens], by its start. Spans may overlap."""
    suffixes = index.suffixes_of(np.asarray(ids, np.int64))
    ends = index.reaches(suffixes)  # [tokens]
    lengths = ends - suffixes.starts
    is_maximal = np.diff(ends, prepend=0) > 0  # a match that ends where the one before it does lies inside that one
    starts = np.flatnonzero(is_maximal & (lengths >= min_span))

    found = index.find(Stretches(suffixes.text, starts, lengths[starts]))
    spans = []
    for span, (start, count) in enumerate(zip(starts.tolist(), found.counts.tolist())):
        places = index.first_places(found, span, most_sources, one_a_document=True, read=ROWS_READ)
        spans.append(SourceSpan(start=start, length=int(lengths[start]), count=count, places=places))
    return spans
