"""The causal test of a path: cut its links in the live model, and compare with paths of the same shape."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from maslov.core.backend import Array, is_accelerator
from maslov.core.progress import progress_bar
from maslov.interventions.edit import Edit
from maslov.interventions.runner import Runner
from maslov.model.model import Model
from maslov.model.taps import SiteTap
from maslov.text.contexts import Contexts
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
    cuts = _Cuts(model, paths, len(ids))
    contexts = Contexts.of([ids], [len(ids) - 1])
    runner = Runner(model, contexts, positions=4096 if is_accelerator(model.device) else 512, threads=True)
    with model.backend.computing(), progress_bar("Cutting", len(paths), "paths", progress) as bar:
        finals = runner.run(cuts, on_batch=lambda chosen: bar.update(len(chosen)))
        return model.backend.get(finals @ model.unembedding.differences(token, rival)).tolist()


@dataclass(frozen=True, eq=False)
class _Cuts:
    """One experiment for each path. All start at the first block, so that cut and uncut passes round alike."""

    model: Model
    paths: Sequence[Links]
    length: int  # of the prompt

    @property
    def decisions(self) -> np.ndarray:
        return np.zeros(len(self.paths), np.int64)

    @property
    def first_steps(self) -> np.ndarray:
        return np.full(len(self.paths), self.model.sources.sublayers[0].step)

    def edit(self, chosen: np.ndarray) -> Edit:
        def cut(site: str, layer: int, value: Array) -> None:
            for row, number in enumerate(chosen.tolist()):
                for link in self.paths[number]:
                    target = link.target - self.length  # from the end, since the last layer keeps one position
                    if link.layer == layer and (link.head is None) == (site == "mlp"):
                        value[(row, target) if link.head is None else (row, link.head, target, link.source)] = 0

        return Edit(self.model.sources.sublayers, SiteTap(("pattern", "mlp"), cut))
