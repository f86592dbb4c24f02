"""The model's own greedy token after each context, over its own samples or over a corpus."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from typing import Any

import numpy as np

from maslov.core import defaults
from maslov.core.backend import batch_bytes, row_slices
from maslov.model.generation import sample
from maslov.model.kernel import require_finite
from maslov.model.model import Model
from maslov.retrieval.store_writer import Observed
from maslov.text.documents import Document

SAMPLE_LENGTH = 64
MOST_SAMPLES_AT_ONCE = 128
# A chat model that starts from its own BOS writes its system prompt every time, so samples start from these.
OPENINGS = "The In I It A We He She This When If There You They As What One After For How"


def over_samples(model: Model, tokens: int, seed: int, bar: Any) -> Iterator[Observed]:
    spec, tokenizer = model.spec, model.tokenizer
    length = min(SAMPLE_LENGTH, spec.context - len(tokenizer.bos))
    texts = -(-tokens // length)
    cache_bytes = 8 * spec.layers * spec.key_width * length
    at_once = min(MOST_SAMPLES_AT_ONCE, 2 * batch_bytes(model.device) // cache_bytes, -(-texts // 2))
    starts = np.arange(spec.vocabulary)
    if tokenizer.definition:
        starts = np.array([tokenizer.encode(word)[0] for word in OPENINGS.split()])

    def write(part: slice) -> list[Observed]:
        numbers = range(part.start, part.stop)
        draws = np.array([np.random.default_rng([seed, number]).random(length + 1) for number in numbers])
        first = starts[(draws[:, 0] * len(starts)).astype(int)]
        openings = np.array([[*tokenizer.bos, token] for token in first])
        steps = []
        for step in sample(model.kernel, openings, draws[:, 1:]):
            steps.append(step)
            bar.update(len(numbers))
        greedy, sampled = np.array(steps).transpose(1, 2, 0)  # each [texts, length]
        ids = np.column_stack([first, sampled[:, :-1]])
        kept = [min(length, tokens - number * length) for number in numbers]
        return [
            Observed(Document(f"sample {number}", ids[i, : kept[i]], True), greedy[i, : kept[i]])
            for i, number in enumerate(numbers)
        ]

    return chain.from_iterable(model.backend.map(write, row_slices(texts, at_once)))


def over_corpus(model: Model, documents: Iterable[Document], bar: Any) -> Iterator[Observed]:
    kernel, backend = model.kernel, model.backend
    chunk = min(defaults.CHUNK, model.spec.context - len(model.tokenizer.bos))

    def choose(job: tuple[int, Document, slice]) -> tuple[int, Document, np.ndarray]:
        number, document, part = job
        if part.start == part.stop:
            return number, document, np.zeros(0, np.int64)
        bos = model.tokenizer.bos if document.from_text else ()
        tokens = np.array([[*bos, *document.ids[part]]])
        logits = kernel.readout(kernel.advance(kernel.embed(tokens)))[0, len(bos) :]
        require_finite(backend.get(backend.xp.amax(logits, 1)))
        bar.update(len(logits))
        return number, document, backend.get(logits.argmax(1))

    jobs = (
        (number, document, part)
        for number, document in enumerate(documents)
        for part in list(row_slices(len(document.ids), chunk)) or [slice(0, 0)]
    )
    for _, group in groupby(backend.map(choose, jobs), lambda done: done[0]):
        parts = list(group)
        yield Observed(parts[0][1], np.concatenate([choices for _, _, choices in parts]), chunk)
