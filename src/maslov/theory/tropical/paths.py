"""`paths`: the best paths from the input to a prompt's last decision."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from maslov.core import defaults
from maslov.core.errors import InputError, require_at_least, require_within
from maslov.core.progress import progress_bar
from maslov.core.result_page import ResultWithPage
from maslov.model.model import Model
from maslov.text.prompts import PromptLike, read_prompt, read_target
from maslov.theory.tropical.frozen import Frozen, Link
from maslov.theory.tropical.path_validation import Validation, validate_path
from maslov.theory.tropical.search import Flows, Links, beam_paths, max_plus_paths, pointer_chain

MOST_PATHS = 4096


@dataclass(frozen=True)
class Path:
    start: int  # the place in `ids` of the token whose embedding it carries
    links: Links
    contribution: float  # its exact, static part of the margin
    share: float | None  # of the margin
    weight: float | None = None  # under max-plus: the sum of its edges' log shares of the positive inflow
    validation: Validation | None = None

    @property
    def positions(self) -> list[int]:
        """Those that it visits, in order."""
        return list(dict.fromkeys([self.start, *(link.target for link in self.links)]))


@dataclass(frozen=True, repr=False)
class Paths(ResultWithPage):
    model: str
    ids: list[int]
    tokens: list[str]
    layers: int
    token_id: int
    token: str
    against_id: int
    against: str
    margin: float
    max_plus: list[Path]
    beam: list[Path]
    pointer_chain: Path
    explained: float | None  # the share of the margin in the distinct paths of `max_plus` and `beam`
    from_tokens: list[float]  # all paths from each position, summed
    from_biases: float  # all other paths
    reconstruction_error: float
    notes: list[str]

    def __repr__(self) -> str:
        return f"<Paths to {self.token!r} over {self.against!r} in {self.model}>"

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def paths(
    model: Model,
    prompt: PromptLike,
    *,
    top: int = defaults.PATHS,
    beam: int = defaults.BEAM,
    token: str | int | None = None,
    against: str | int | None = None,
    validate: bool = False,
    random_paths: int = defaults.RANDOM_PATHS,
    seed: int = 0,
    chat: bool = False,
    progress: bool = True,
) -> Paths:
    """The `top` paths by max-plus weight and by beam search, to the margin of `token` over `against`.

    Those are by default the model's token and its runner-up. `validate` cuts each search's best path in the
    live model, and ranks it among `random_paths`.
    """
    for name, value in (("top", top), ("beam", beam), ("random_paths", random_paths)):
        require_within(name, value, 1, MOST_PATHS)
    require_at_least("seed", seed, 0)
    tokenizer = model.tokenizer
    given = read_prompt(tokenizer, prompt, model.spec.context, chat)
    if len(given.ids) - given.added < 2:
        raise InputError("a path from one token has nowhere to go; give two or more")
    named = [None if text is None else read_target(tokenizer, text) for text in (token, against)]
    notes = [f"{tokenizer.decode(ids)!r} is {len(ids)} tokens; the first is used." for ids in named if ids and ids[1:]]
    with progress_bar("Tracing", 3, "searches", progress) as bar:
        frozen = Frozen(model, given.ids)
        leaders = np.argsort(-frozen.logits, kind="stable")[:2].tolist()
        winner = (named[0] or leaders)[0]
        rival = (named[1] or [other for other in leaders if other != winner])[0]
        if winner == rival:
            raise InputError(f"{tokenizer.label(winner)!r} has no margin over itself; give --against another token")
        margin = float(frozen.logits[winner]) - float(frozen.logits[rival])
        direction, final_bias = frozen.towards(winner, rival)

        def path(links: tuple[Link, ...], weight: float | None = None) -> Path:
            start = links[0].source if links else frozen.last
            contribution = frozen.contribution(direction, start, links)
            return Path(start, links, contribution, contribution / margin if margin else None, weight)

        flows = Flows(frozen, direction)
        bar.update()
        heaviest = [path(*found) for found in max_plus_paths(flows, top)]
        bar.update()
        beamed = [path(links) for links in beam_paths(frozen, direction, max(beam, top))[:top]]
    if not heaviest:
        notes.append("No path from a token has a positive flow on every edge, so max-plus finds none.")
    if validate:
        bests = {found[0].links for found in (heaviest, beamed) if found}
        tested = {
            links: validate_path(model, given.ids, winner, rival, links, random_paths, seed, progress)
            for links in bests - {()}
        }
        heaviest, beamed = ([replace(p, validation=tested.get(p.links)) for p in found] for found in (heaviest, beamed))
        notes += ["A best path only rides the residual stream, so it has no link to cut."] * (() in bests)
    from_biases = final_bias + sum(float(flow.sum()) for flow in flows.biases.values())
    listed = sum({found.links: found.contribution for found in heaviest + beamed}.values())
    return Paths(
        model=model.name,
        ids=given.ids.tolist(),
        tokens=[tokenizer.label(token_id) for token_id in given.ids.tolist()],
        layers=model.spec.layers,
        token_id=winner,
        token=tokenizer.label(winner),
        against_id=rival,
        against=tokenizer.label(rival),
        margin=margin,
        max_plus=heaviest,
        beam=beamed,
        pointer_chain=path(pointer_chain(frozen)),
        explained=listed / margin if margin else None,
        from_tokens=flows.from_tokens.tolist(),
        from_biases=from_biases,
        reconstruction_error=abs(float(flows.from_tokens.sum()) + from_biases - margin),
        notes=notes,
    )
