"""The causal test of a path: cut its links in the live model, and compare with paths of the same shape."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from maslov.core.backend import Array, is_accelerator, row_slices
from maslov.core.progress import progress_bar
from maslov.model.model import Model
from maslov.model.taps import SiteTap
from maslov.theory.tropical.frozen import Link
from maslov.theory.tropical.search import Links


@dataclass(frozen=True)
class Validation:
    drop: float  # of the margin, when the path is cut
    flip: bool  # whether the rival then leads
    rank: int  # from 1, among it and the random paths; a tie counts against it
    random_drops: list[float]
    distinct: int  # random paths that differ from it and from each other


def random_paths(model: Model, links: Sequence[Link], count: int, seed: int = 0) -> list[Links]:
    """Paths through the same sublayers to the same end, with each head and each visible key equally likely."""
    rng, spec, paths = np.random.default_rng(seed), model.spec, []
    for _ in range(count):
        path: list[Link] = []
        for link in reversed(links):
            target = path[-1].source if path else link.target
            seen = min(target + 1, spec.windows[link.layer] or spec.context)
            head, back = (None, 0) if link.head is None else (int(rng.integers(spec.heads)), int(rng.integers(seen)))
            path.append(Link.of(link.layer, head, target - back, target))
        paths.append(tuple(reversed(path)))
    return paths


def validate_path(
    model: Model, ids: np.ndarray, token: int, rival: int, links: Links, count: int, seed: int, progress: bool
) -> Validation:
    others = random_paths(model, links, count, seed)
    distinct = list(dict.fromkeys([(), links, *others]))
    margins = dict(zip(distinct, margins_when_cut(model, ids, token, rival, distinct, progress)))
    drop, *drops = (margins[()] - margins[path] for path in (links, *others))
    rank = 1 + sum(other >= drop for other in drops)
    return Validation(drop, margins[links] < 0 < margins[()], rank, drops, len(set(others) - {links}))


def margins_when_cut(
    model: Model, ids: np.ndarray, token: int, rival: int, paths: Sequence[Links], progress: bool = False
) -> list[float]:
    """A head's weight on the key becomes 0, and is not shared out; an MLP writes nothing at that position."""
    kernel, rows = model.kernel, model.kernel.weights.unembed

    def run(part: slice) -> list[float]:
        def cut(site: str, layer: int, value: Array) -> None:
            for row, path in enumerate(paths[part]):
                for link in path:
                    target = link.target - len(ids)  # from the end, since the last layer keeps one position
                    if link.layer == layer and (link.head is None) == (site == "mlp"):
                        value[(row, target) if link.head is None else (row, link.head, target, link.source)] = 0

        state = kernel.embed(np.tile(ids, (len(paths[part]), 1)))
        state = kernel.advance(state, tap=SiteTap(("pattern", "mlp"), cut), last_only=True)
        final, _ = kernel.normalise(kernel.weights.norm, state.residual)
        return model.backend.get(final @ (rows[token] - rows[rival])).tolist()

    margins: list[float] = []
    at_once = (4096 if is_accelerator(model.device) else 512) // len(ids)
    with model.backend.computing(), progress_bar("Cutting", len(paths), "paths", progress) as bar:
        for some in model.backend.map(run, row_slices(len(paths), at_once)):
            margins += some
            bar.update(len(some))
    return margins
