"""The runner for an engine that cannot branch from a saved state: every edit is a whole pass, from the tokens on."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from maslov.core.backend import Array
from maslov.interventions.edit import Edit, Experiments
from maslov.model.engine import Engine, length_to_read
from maslov.model.taps import SiteTap, Tap, apply_tap, sites_of
from maslov.text.contexts import Contexts


class WholePassRunner:
    """It gives what `Runner` gives, for edits that are taps. `batch_tokens` is about how many go in one pass."""

    def __init__(self, engine: Engine, contexts: Contexts, batch_tokens: int, scope: str) -> None:
        self._engine = engine
        self._contexts = contexts
        self._batch_tokens = batch_tokens
        self._scope = scope

    def under_each(self, edits: Sequence[Edit]) -> Iterator[tuple[int, Array]]:
        """Each edit's number, and the final residuals of all the decisions under it: [decisions, width]."""
        contexts = self._contexts
        put = self._engine.backend.put
        for number, edit in enumerate(edits):
            finals = self._finals(contexts.tokens, edit, edit.tap)
            yield number, finals[put(contexts.rows), put(contexts.columns)]

    def run(self, experiments: Experiments, on_batch: Callable[[np.ndarray], object] = lambda chosen: None) -> Array:
        """Each experiment's final residual: [experiments, width]. `on_batch` hears which have just been run."""
        contexts = self._contexts
        backend = self._engine.backend
        texts = contexts.rows[experiments.decisions]  # [experiments]
        columns = contexts.columns[experiments.decisions]

        finals = backend.empty(len(columns), self._engine.spec.width)
        waiting = np.argsort(-columns, kind="stable")  # like lengths together
        while len(waiting):
            length = length_to_read(self._engine.spec, contexts, columns[waiting])
            chosen, waiting = np.split(waiting, [max(1, self._batch_tokens // length)])
            deciding = (backend.arange(0, len(chosen)), backend.put(columns[chosen]))
            edit = experiments.edit(chosen)
            tap = edit.tap if self._scope == "all" else _only_at(deciding, edit.tap)
            finals[backend.put(chosen)] = self._finals(contexts.tokens[texts[chosen], :length], edit, tap)[deciding]
            on_batch(chosen)
        return finals

    def _finals(self, tokens: np.ndarray, edit: Edit, tap: Tap | None) -> Array:
        if edit.weights is not None:
            raise ValueError("only the kernel can run with other weights")
        return self._engine.finals(tokens, tap, edit.blocks)


def _only_at(places: tuple[Array, Array], tap: Tap | None) -> Tap:
    """A tap that shows another only one position of each text, as [texts, 1, ...]."""

    def at_places(site: str, layer: int, value: Array) -> Array:
        value[places] = apply_tap(tap, site, layer, value[places][:, None])[:, 0]
        return value

    return SiteTap(sites_of(tap), at_places, tap.layers if isinstance(tap, SiteTap) else None)
