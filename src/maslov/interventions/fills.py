"""What stands in for ablated heads and neurons, where it is not zero: a mean, or another prompt's activations."""

from collections.abc import Callable, Collection, Iterable, Iterator

import numpy as np

from maslov.core import defaults
from maslov.core.backend import Array, Backend, row_slices
from maslov.core.errors import InputError
from maslov.core.progress import progress_bar
from maslov.interventions.ablations import Fills, ablated_sites
from maslov.model.model import Model, room_for_text
from maslov.model.source import Source
from maslov.model.taps import SiteTap, block_at
from maslov.text.corpus_reader import CorpusReader
from maslov.text.documents import whole_documents
from maslov.text.files import TextFiles


def patched_activations(model: Model, ids: np.ndarray, blocks: Collection[Source], scope: str) -> Fills:
    """The activations on another prompt: at all its positions or, in scope `position`, at its last."""
    positions = slice(None) if scope == "all" else slice(-1, None)
    return _reduced_activations(model, ids, blocks, lambda values: model.backend.copy(values[positions]))


def mean_activations(model: Model, texts: Iterable[np.ndarray], blocks: Collection[Source]) -> Fills:
    """The mean over every token of `texts`: [1, activations] for each block."""
    backend = model.backend

    def sum_over_text(ids: np.ndarray) -> tuple[int, dict[Source, np.ndarray]]:
        return len(ids), _reduced_activations(model, ids, blocks, lambda values: backend.get(values.sum(0)))

    means = means_of_sums(backend, backend.map(sum_over_text, texts))
    return {block: mean[None] for block, mean in means.items()}


def means_of_sums(backend: Backend, by_text: Iterable[tuple[int, dict[Source, np.ndarray]]]) -> dict[Source, Array]:
    """From each text's length and its sums over tokens, by block, to the means over all the tokens."""
    count = 0
    totals: dict[Source, np.ndarray] = {}
    for length, sums in by_text:
        count += length
        for block, total in sums.items():
            totals[block] = totals.get(block, 0) + total.astype(np.float64)
    if not count:
        raise InputError("the reference files hold no text; give at least one document that is not empty")
    return {block: backend.put((total / count).astype(np.float32)) for block, total in totals.items()}


def chunks_of_files(model: Model, files: TextFiles, progress: bool) -> Iterator[np.ndarray]:
    """The files' text as the model would read it in a survey, one chunk of ids at a time."""
    tokenizer = model.tokenizer
    chunk = min(defaults.CHUNK, room_for_text(model))

    # All of it is read first, so that a bad row is found, and the bar has a total, before the model runs.
    reader = CorpusReader(tokenizer, files)
    documents = [document for document in whole_documents(reader.parts()) if len(document.ids)]
    if not documents:
        return
    total = sum(len(document.ids) for document in documents)
    reader.report(len(documents), total)

    with progress_bar("Averaging the reference", total, "tokens", progress) as bar:
        for document in documents:
            bos = tokenizer.bos if document.from_text else ()
            for part in row_slices(len(document.ids), chunk):
                yield np.array([*bos, *document.ids[part]])
                bar.update(part.stop - part.start)


def _reduced_activations(
    model: Model, ids: np.ndarray, blocks: Collection[Source], reduce: Callable[[Array], Array]
) -> dict[Source, Array]:
    """For each of `blocks`, `reduce` of its [positions, activations] on one text. A mixture's are all its neurons."""
    found: dict[Source, Array] = {}
    experts: dict[Source, Array] = {}

    def keep(site: str, layer: int, value: Array) -> None:
        block = block_at(site, layer)
        if block not in blocks:
            return
        by_position = value.reshape(len(ids), -1)
        if site == "experts":
            experts[block] = by_position
            return
        if block in experts:
            by_position = model.forward.expert_outputs(block).spread(by_position, experts[block])
        found[block] = reduce(by_position)

    last_step = max(block.step for block in blocks)
    model.forward.show(ids[None], SiteTap(ablated_sites(model.sources), keep), last_step)
    return found
