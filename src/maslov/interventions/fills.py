"""What stands in for ablated circuits, where it is not zero: a mean, or another prompt's activations."""

from collections.abc import Callable, Collection, Iterable, Iterator

import numpy as np

from maslov.core import defaults
from maslov.core.backend import Array, row_slices
from maslov.core.errors import InputError
from maslov.core.progress import progress_bar
from maslov.model.kernel import Kernel
from maslov.model.model import Model
from maslov.model.taps import CIRCUIT_SITES, SiteTap
from maslov.text.documents import read_documents
from maslov.text.files import Files


def activations(
    kernel: Kernel, ids: np.ndarray, blocks: Collection[int], reduce: Callable[[Array], Array]
) -> dict[int, Array]:
    """For each of `blocks`, `reduce` of its [positions, activations] on one text."""
    found: dict[int, Array] = {}

    def keep(site: str, layer: int, value: Array) -> None:
        block = 0 if site == "embed" else 1 + 2 * layer + (site == "neurons")
        if block in blocks:
            found[block] = reduce(value.reshape(len(ids), -1))

    tap = SiteTap(("embed", *CIRCUIT_SITES), keep)
    kernel.advance(kernel.embed(ids[None], tap), max(blocks), tap)
    return found


def means(kernel: Kernel, texts: Iterable[np.ndarray], blocks: Collection[int]) -> dict[int, Array]:
    """Over every token of `texts`: [1, activations] for each block."""
    backend, count = kernel.backend, 0
    totals: dict[int, np.ndarray] = {}

    def sums(ids: np.ndarray) -> tuple[int, dict[int, Array]]:
        return len(ids), activations(kernel, ids, blocks, lambda value: backend.get(value.sum(0)))

    for length, part in backend.map(sums, texts):
        count += length
        totals = {block: totals.get(block, 0) + total.astype(np.float64) for block, total in part.items()}
    if not count:
        raise InputError("the reference files hold no text; give at least one document that is not empty")
    return {block: backend.put((total / count).astype(np.float32)[None]) for block, total in totals.items()}


def reference_chunks(model: Model, files: Files, field: str, progress: bool) -> Iterator[np.ndarray]:
    tokenizer = model.tokenizer
    chunk = min(defaults.CHUNK, model.spec.context - len(tokenizer.bos))
    # Read twice, so that a bad row is found, and the bar can give an estimate, before the model runs.
    total = sum(len(document.ids) for document in read_documents(tokenizer, files, field))
    with progress_bar("Averaging the reference", total, "tokens", progress) as bar:
        for document in read_documents(tokenizer, files, field):
            for part in row_slices(len(document.ids), chunk):
                yield np.array([*(tokenizer.bos if document.from_text else ()), *document.ids[part]])
                bar.update(part.stop - part.start)
