"""The model's own greedy token after each context, over its own samples or over a corpus."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from maslov.core import defaults
from maslov.core.backend import is_accelerator, row_slices
from maslov.core.cancellation import stop_if_cancelled
from maslov.core.progress import progress_bar
from maslov.model.generation import sample
from maslov.model.model import Model, room_for_text
from maslov.model.unembedding import require_finite
from maslov.retrieval.store_writer import Observed
from maslov.text.corpus_reader import CorpusReader
from maslov.text.documents import Document, first_tokens, whole_documents

SAMPLE_LENGTH = 64  # tokens
MOST_SAMPLES_AT_ONCE = 128
FEWEST_BATCHES = 2  # so that even a small capture has work for a second thread
CPU_CACHE_BYTES = 512 << 20  # for a batch's keys and values
FLOAT32_BYTES = 4

# A chat model that starts from its own BOS writes its system prompt every time, so samples start from these words.
# fmt: off
OPENINGS = (
    "The", "In", "I", "It", "A", "We", "He", "She", "This", "When",
    "If", "There", "You", "They", "As", "What", "One", "After", "For", "How",
)
# fmt: on


def captured(
    model: Model, reader: CorpusReader | None, tokens: int | None, seed: int, progress: bool
) -> Iterator[Observed]:
    """What `Store.capture` counts: over the corpus of `reader`, or without one over the model's own samples."""
    sampled_tokens = tokens or defaults.STARTER_TOKENS
    total = sampled_tokens if reader is None else tokens
    with model.backend.computing(), progress_bar("Capturing a store", total, "tokens", progress) as bar:
        if reader is None:
            yield from over_samples(model, sampled_tokens, seed, bar)
        else:
            documents = whole_documents(first_tokens(reader.parts(), tokens))
            yield from over_corpus(model, documents, bar)


def over_samples(model: Model, tokens: int, seed: int, bar: Any) -> Iterator[Observed]:
    """Let the model sample short texts, `tokens` tokens in all, and observe its greedy token at each step."""
    length = min(SAMPLE_LENGTH, room_for_text(model))
    text_count = math.ceil(tokens / length)
    openings = _opening_tokens(model)

    def observe(batch: slice) -> list[Observed]:
        numbers = range(batch.start, batch.stop)
        # Each text has its own random stream, so it does not depend on the batch that it falls in.
        draws = np.array([np.random.default_rng([seed, number]).random(length + 1) for number in numbers])
        ids, greedy = _sample_texts(model, openings, draws, bar)

        observations = []
        for row, number in enumerate(numbers):
            kept = min(length, tokens - number * length)  # the last text may be cut short
            observations.append(observed_sample(number, ids[row, :kept], greedy[row, :kept]))
        return observations

    batches = row_slices(text_count, _samples_at_once(model, text_count, length))
    for observations in model.backend.map(observe, batches):
        yield from observations


def observed_sample(number: int, ids: np.ndarray, greedy: np.ndarray) -> Observed:
    """A sampled text as a store counts it. `greedy` has the model's token after each of `ids`: both are [tokens]."""
    return Observed(Document(name=f"sample {number}", ids=ids, from_text=True), successors=greedy)


def _opening_tokens(model: Model) -> np.ndarray:
    """The tokens that a sample may start with: [openings]. Any will do for a model that cannot read text."""
    tokenizer = model.tokenizer
    if not tokenizer.definition:
        return np.arange(model.spec.vocabulary)
    return tokenizer.checked([tokenizer.encode(word)[0] for word in OPENINGS], "the samples' opening words")


def _samples_at_once(model: Model, text_count: int, length: int) -> int:
    cached_numbers = 2 * model.spec.layers * model.spec.key_width * length  # one text's keys and values
    budget = model.backend.batch_bytes() if is_accelerator(model.device) else CPU_CACHE_BYTES
    fit_in_memory = budget // (cached_numbers * FLOAT32_BYTES)
    return min(MOST_SAMPLES_AT_ONCE, fit_in_memory, math.ceil(text_count / FEWEST_BATCHES))


def _sample_texts(model: Model, openings: np.ndarray, draws: np.ndarray, bar: Any) -> tuple[np.ndarray, np.ndarray]:
    """Give the ids of a batch of sampled texts, and the greedy token after each id. Both are [texts, length].

    `draws` is [texts, 1 + length], uniform in [0, 1). A text's first draw picks its opening, and the rest its tokens.
    """
    first_ids = openings[(draws[:, 0] * len(openings)).astype(int)]  # [texts]
    prompts = np.array([[*model.tokenizer.bos, token] for token in first_ids])  # [texts, BOS + 1]

    greedy_steps = []
    sampled_steps = []
    for greedy, sampled in sample(model.forward, prompts, draws[:, 1:]):
        greedy_steps.append(greedy)
        sampled_steps.append(sampled)
        bar.update(len(draws))
        stop_if_cancelled()  # a batch is half of a starter store, which is too long to wait for after Ctrl-C

    ids = np.column_stack([first_ids, *sampled_steps[:-1]])  # the model never read the last sampled token
    return ids, np.column_stack(greedy_steps)


@dataclass(frozen=True)
class _Chunk:
    """A stretch of a document that the model reads in one pass."""

    document_number: int
    document: Document
    positions: slice


@dataclass(frozen=True)
class _ReadChunk:
    chunk: _Chunk
    greedy: np.ndarray  # [positions], the model's token after each


def over_corpus(model: Model, documents: Iterable[Document], bar: Any) -> Iterator[Observed]:
    """Let the model read the documents in chunks, and observe its greedy token after each position."""
    length = min(defaults.CHUNK, room_for_text(model))

    def read(chunk: _Chunk) -> _ReadChunk:
        greedy = _greedy_tokens(model, chunk)
        bar.update(len(greedy))
        return _ReadChunk(chunk, greedy)

    # Chunks run in parallel and come back in order, so those of one document are neighbours.
    read_chunks = model.backend.map(read, _chunks(documents, length))
    for _, group in groupby(read_chunks, key=lambda done: done.chunk.document_number):
        parts = list(group)
        successors = np.concatenate([part.greedy for part in parts])
        yield Observed(parts[0].chunk.document, successors, chunk=length)


def _chunks(documents: Iterable[Document], length: int) -> Iterator[_Chunk]:
    for number, document in enumerate(documents):
        if not len(document.ids):  # it still has to reach the store, which counts the empty documents
            yield _Chunk(number, document, positions=slice(0, 0))
        for positions in row_slices(len(document.ids), length):
            yield _Chunk(number, document, positions)


def _greedy_tokens(model: Model, chunk: _Chunk) -> np.ndarray:
    """The model's greedy token after each of the chunk's positions: [positions]."""
    backend = model.backend
    ids = chunk.document.ids[chunk.positions]
    if not len(ids):
        return np.zeros(0, np.int64)

    bos = model.tokenizer.bos if chunk.document.from_text else ()
    tokens = np.array([[*bos, *ids]])  # [1, BOS + positions]
    logits = model.forward.logits(tokens)[0, len(bos) :]  # [positions, vocabulary]
    require_finite(backend.get(backend.xp.amax(logits, 1)))
    return backend.get(logits.argmax(1))
