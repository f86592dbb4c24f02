"""Which decisions a survey makes.

The text is cut into *passages*: chunks, or runs of consecutive windows. A passage is what is sampled, and what the
bootstrap resamples. The decisions of the passages that are kept are numbered from 0, in reading order.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from maslov.surveys.options import SurveyOptions

# The windows in a run:
SHORTEST_RUN = 64
SAMPLED_RUN = 16  # sampled runs lie far apart, so they can be short and many


@dataclass(frozen=True, eq=False)
class Passages:
    """The passages of a survey, in reading order."""

    documents: np.ndarray  # [passages], the document that each lies in
    offsets: np.ndarray  # [passages], how many of that document's decisions come before it
    edges: np.ndarray  # [passages + 1]; passage p holds the decisions from edges[p] up to edges[p + 1]

    def decisions_of(self, passage: int) -> np.ndarray:
        """[decisions], their numbers."""
        return np.arange(self.edges[passage], self.edges[passage + 1])

    def holding(self, decisions: np.ndarray) -> np.ndarray:
        """[decisions], the passage that holds each."""
        return np.searchsorted(self.edges, decisions, "right") - 1


def decisions_in(lengths: Any, options: SurveyOptions) -> Any:
    """How many decisions a document of this length has. It takes one length or an array of them."""
    if options.window is None:
        return lengths
    return np.maximum(0, (lengths - options.window) // options.stride + 1)


def tokens_for(decisions: int, options: SurveyOptions) -> int:
    """How much of a document its first so many decisions read, with the token that follows the last."""
    if options.window is None:
        return decisions + 1
    return options.window + (decisions - 1) * options.stride + 1


def choose_passages(available: np.ndarray, options: SurveyOptions) -> Passages:
    """Cuts each document into passages, and keeps those that `sample` or `limit` asks for.

    `available` is [documents], the decisions that each document has.
    """
    full_size = _full_passage_size(options)
    passage_counts = divide_rounding_up(available, full_size)  # [documents]
    first_passages = np.cumsum(passage_counts) - passage_counts  # [documents]

    # Each of these is [passages].
    documents = np.repeat(np.arange(len(available)), passage_counts)
    ranks_in_document = np.arange(len(documents)) - first_passages[documents]
    offsets = ranks_in_document * full_size
    sizes = np.minimum(full_size, available[documents] - offsets)  # a document's last passage may be short

    if options.sample:
        kept = _spread_sample(sizes, options.sample, options.seed)
        documents = documents[kept]
        offsets = offsets[kept]
        sizes = sizes[kept]

    edges = np.concatenate([[0], np.cumsum(sizes)])
    if options.limit:
        edges = np.unique(np.minimum(edges, options.limit))
        passages_left = len(edges) - 1
        documents = documents[:passages_left]
        offsets = offsets[:passages_left]
    return Passages(documents=documents, offsets=offsets, edges=edges)


def divide_rounding_up(amount: Any, divisor: int) -> Any:
    """For a whole number, or an array of them."""
    return (amount + divisor - 1) // divisor


def _full_passage_size(options: SurveyOptions) -> int:
    """The decisions in a passage that the end of its document does not cut short."""
    if not options.window:
        return options.length
    if options.sample:
        return SAMPLED_RUN
    return max(SHORTEST_RUN, options.window // options.stride)


def _spread_sample(sizes: np.ndarray, decisions: int, seed: int) -> np.ndarray:
    """The indices, in order, of passages that hold about so many decisions and lie evenly over the text.

    `sizes` is [passages], the decisions in each.
    """
    passages = len(sizes)
    if passages == 0:
        return np.arange(0)
    wanted = int(np.clip(round(decisions / sizes.mean()), 1, passages))

    # One passage is drawn from each of `wanted` stretches.
    rng = np.random.default_rng(seed)
    stretch_edges = np.arange(wanted + 1) * passages // wanted  # [wanted + 1]
    drawn = rng.integers(stretch_edges[:-1], stretch_edges[1:])  # [wanted]

    # Stretches may differ in length by one. Rotating all draws makes every passage as likely as any other.
    rotation = rng.integers(passages)
    return np.sort((drawn + rotation) % passages)
