"""The causal test of a path: cut its links in the live model, and compare with random paths of the same shape.

To cut a head's link, its attention weight on that key becomes 0, and is not shared out among the other keys.
To cut an MLP's link, the MLP writes nothing at that position.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from maslov.core.backend import Array, is_accelerator
from maslov.core.progress import progress_bar
from maslov.interventions.edit import Edit
from maslov.interventions.runner import Runner
from maslov.model.model import Model
from maslov.model.source import Source
from maslov.model.spec import Spec
from maslov.model.taps import SiteTap, block_at
from maslov.text.contexts import Contexts
from maslov.theory.tropical.link import Link, Links

UNCUT: Links = ()

# About how many tokens go into one batch of reruns.
BATCH_POSITIONS_ON_CPU = 512
BATCH_POSITIONS_ON_ACCELERATOR = 4096


@dataclass(frozen=True)
class Validation:
    """What cutting a path does in the live model, beside what cutting random paths of the same shape does.

    Attributes:
        drop: How far the margin falls when the path is cut. It is negative if the margin rises.
        flip: Whether the token led before the cut, and its rival leads after it.
        rank: The place of its drop among the random paths', from 1 for the greatest. A tie counts against it.
        random_drops: The drop for each random path, in the order in which they were drawn.
        distinct: How many of the random paths differ from it and from each other. With none, the rank means nothing.
    """

    drop: float
    flip: bool
    rank: int
    random_drops: list[float]
    distinct: int


def random_paths(model: Model, links: Sequence[Link], count: int, seed: int = 0) -> list[Links]:
    """Draw paths of the same shape as a given one: through the same sublayers, to the same last position.

    In each attention block, every head and every key that the query can see is equally likely.

    Args:
        model: From `maslov.load`.
        links: The given path's links, from the input up.
        count: How many paths to draw. They are independent, so some may be the same.
        seed: The same seed gives the same paths.

    Returns:
        The links of each path, from the input up.

    Example:
        best = maslov.paths(model, "The capital of France is").beam[0]
        controls = maslov.random_paths(model, best.links, count=99)
    """
    rng = np.random.default_rng(seed)
    return [_random_path(rng, model.spec, links) for _ in range(count)]


def _random_path(rng: np.random.Generator, spec: Spec, links: Sequence[Link]) -> Links:
    """It is drawn from the top down, since each link must write where the one above it reads."""
    from_top: list[Link] = []
    for link in reversed(links):
        target = from_top[-1].source if from_top else link.target
        if link.head is None:
            from_top.append(Link.of(link.layer, head=None, source=target, target=target))
            continue
        window = spec.windows[link.layer] or spec.context
        visible_keys = min(target + 1, window)
        head = int(rng.integers(spec.heads))
        distance = int(rng.integers(visible_keys))
        from_top.append(Link.of(link.layer, head=head, source=target - distance, target=target))
    return tuple(reversed(from_top))


def validate_path(
    model: Model, ids: np.ndarray, token: int, rival: int, links: Links, count: int, seed: int, progress: bool
) -> Validation:
    """Cut a path to the margin of `token` over `rival`, and rank it among `count` random paths."""
    controls = random_paths(model, links, count, seed)
    distinct_paths = list(dict.fromkeys([UNCUT, links, *controls]))
    margins = margins_when_cut(model, ids, token, rival, distinct_paths, progress)
    margin_without = dict(zip(distinct_paths, margins))

    plain_margin = margin_without[UNCUT]
    drop = plain_margin - margin_without[links]
    random_drops = [plain_margin - margin_without[control] for control in controls]
    return Validation(
        drop=drop,
        flip=margin_without[links] < 0 < plain_margin,
        rank=1 + sum(random_drop >= drop for random_drop in random_drops),
        random_drops=random_drops,
        distinct=len(set(controls) - {links}),
    )


def margins_when_cut(
    model: Model, ids: np.ndarray, token: int, rival: int, paths: Sequence[Links], progress: bool = False
) -> list[float]:
    """For each path, the margin of `token` over `rival` after `ids`, [positions], with that path alone cut."""
    cuts = _Cuts(paths=paths, sublayers=model.sources.sublayers, prompt_length=len(ids))
    contexts = Contexts.of([ids], [len(ids) - 1])
    positions = BATCH_POSITIONS_ON_ACCELERATOR if is_accelerator(model.device) else BATCH_POSITIONS_ON_CPU
    runner = Runner(model, contexts, batch_tokens=positions, threads=True)
    with model.backend.computing(), progress_bar("Cutting", len(paths), "paths", progress) as bar:
        finals = runner.run(cuts, on_batch=lambda chosen: bar.update(len(chosen)))  # [paths, width]
        margins = finals @ model.unembedding.differences(token, rival)
        return model.backend.get(margins).tolist()


@dataclass(frozen=True, eq=False)
class _Cuts:
    """The runner's `Experiments`: one for each path, all about the prompt's last decision."""

    paths: Sequence[Links]
    sublayers: Sequence[Source]  # all that the model has
    prompt_length: int

    @property
    def decisions(self) -> np.ndarray:
        return np.zeros(len(self.paths), np.int64)

    @property
    def first_steps(self) -> np.ndarray:
        """All start at the first sublayer, so that cut and uncut passes round alike."""
        return np.full(len(self.paths), self.sublayers[0].step)

    def edit(self, chosen: np.ndarray) -> Edit:
        places_by_block = defaultdict(list)
        for row, number in enumerate(chosen.tolist()):
            for link in self.paths[number]:
                places_by_block[link.block].append(self._place(row, link))

        def cut(site: str, layer: int, value: Array) -> None:
            for place in places_by_block.get(block_at(site, layer), ()):
                value[place] = 0

        return Edit(blocks=self.sublayers, tap=SiteTap(("pattern", "mlp"), cut))

    def _place(self, row: int, link: Link) -> tuple[int, ...]:
        """A link's index in an MLP's write, [rows, positions, width], or in a pattern, [rows, heads, queries, keys]."""
        # Counted from the end, a position stays right when the last layer keeps only the last one.
        target = link.target - self.prompt_length
        if link.head is None:
            return row, target
        return row, link.head, target, link.source
