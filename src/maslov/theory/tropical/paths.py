"""`paths`: the best paths from the input tokens to a prompt's last decision."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from maslov.core import defaults
from maslov.core.errors import InputError, argument, require_at_least, require_within
from maslov.core.progress import progress_bar
from maslov.core.result_page import ResultWithPage
from maslov.model.model import Model, require_kernel
from maslov.text.prompts import PromptLike, read_prompt, read_target
from maslov.text.tokenizer import Tokenizer
from maslov.theory.tropical.flows import Flows
from maslov.theory.tropical.frozen_pass import FrozenPass
from maslov.theory.tropical.link import Links
from maslov.theory.tropical.path_search import beam_paths, max_plus_paths, pointer_chain
from maslov.theory.tropical.path_validation import Validation, validate_path

MOST_PATHS = 4096


@dataclass(frozen=True)
class Path:
    """One way by which a token's embedding reaches the decision.

    Attributes:
        start: The place in the prompt's ids of the token whose embedding it carries.
        links: The heads and MLPs that it goes through, from the input up. With none, it only rides the residual stream.
        contribution: Its part of the margin. That is exact but static: it is not what cutting the path would cost.
        share: `contribution` over the margin. None where the margin is 0.
        weight: The sum, over its edges, of the log of each one's share of the positive flow into its node.
            Only the max-plus search gives one.
        validation: What cutting it does. With `validate`, the best path of each search has one, if it has links.
    """

    start: int
    links: Links
    contribution: float
    share: float | None
    weight: float | None = None
    validation: Validation | None = None

    @property
    def positions(self) -> list[int]:
        """The positions that it visits, in order, and each of them once."""
        visited = [self.start] + [link.target for link in self.links]
        return list(dict.fromkeys(visited))


@dataclass(frozen=True, repr=False)
class Paths(ResultWithPage):
    """The best paths to the margin of one token over another, at a prompt's last position.

    Attributes:
        model: The model's name.
        ids: The prompt's ids, with any leading special token. A position is a place in this list.
        tokens: The text of each of those ids.
        layers: How many layers the model has.
        token_id: The token whose margin is traced.
        token: Its text.
        against_id: The token that it is measured against.
        against: Its text.
        margin: The first one's logit less the second's, before any soft-cap.
        max_plus: The paths of the greatest `weight`, the best first. It may be empty.
        beam: The paths of the greatest `contribution` that the beam search found, the best first.
        pointer_chain: The path that follows, in each layer, the greatest attention weight of any head. It never
            goes to position 0, where attention sinks.
        explained: The share of the margin in the distinct paths of `max_plus` and `beam`. None where the margin is 0.
        from_tokens: For each position, the sum of all the paths that start at its embedding.
        from_biases: The sum of all other paths, which start at a bias.
        reconstruction_error: How far all the paths together are from the margin. It should be rounding error.
        notes: Remarks on this result, as sentences.
    """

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
    explained: float | None
    from_tokens: list[float]
    from_biases: float
    reconstruction_error: float
    notes: list[str]

    def __repr__(self) -> str:
        return f"<Paths to {self.token!r} over {self.against!r} in {self.model}>"

    def to_json(self) -> dict[str, Any]:
        """Every field, as dicts, sequences and numbers."""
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
    """Find the best paths from the input tokens to the prompt's last decision.

    With attention patterns, norm scales and MLP gates frozen, the margin of one token over another is a sum over
    paths. Two searches pick among them: an exact one by max-plus weight, and a beam search by part of the margin.

    Args:
        model: From `maslov.load`.
        prompt: Text or token ids, of two tokens or more.
        top: How many paths each search gives.
        beam: The width of the beam search. It is raised to `top` if that is greater.
        token: The text or id of the token whose margin is traced. By default, the one that the model picks.
        against: The text or id of the token that it is measured against. By default, the best of the others.
        validate: Whether to rerun the model with each search's best path cut, and rank that among random paths.
        random_paths: With `validate`, how many random paths each best path is ranked among.
        seed: For drawing the random paths.
        chat: Whether to wrap the text in the model's chat template.
        progress: Whether to show progress bars.

    Returns:
        The paths of both searches, each with its exact part of the margin, and the sums over all paths.

    Example:
        prompt = "When Mary and John went to the shop, John gave a drink to"
        found = maslov.paths(model, prompt, token=" Mary", against=" John")
        [link.name for link in found.beam[0].links]
    """
    require_kernel(model, "paths")
    require_within("top", top, 1, MOST_PATHS)
    require_within("beam", beam, 1, MOST_PATHS)
    require_within("random_paths", random_paths, 1, MOST_PATHS)
    require_at_least("seed", seed, 0)

    tokenizer = model.tokenizer
    given = read_prompt(tokenizer, prompt, model.spec.context, chat)
    if len(given.ids) - given.added < 2:
        raise InputError("a path from one token has nowhere to go; give two or more")
    token_ids = [] if token is None else read_target(tokenizer, token, "token")
    against_ids = [] if against is None else read_target(tokenizer, against, "against")

    with progress_bar("Tracing", 3, "searches", progress) as bar:
        frozen = FrozenPass(model, given.ids)
        winner, rival = _choose_tokens(tokenizer, frozen.logits, token_ids, against_ids)
        margin = _Margin(frozen, winner, rival)
        flows = Flows(frozen, margin.readout.direction)
        bar.update()
        by_max_plus = [margin.path(found.links, found.weight) for found in max_plus_paths(flows, top)]
        bar.update()
        whole_beam = beam_paths(frozen, margin.readout.direction, width=max(beam, top))
        by_beam = [margin.path(links) for links in whole_beam[:top]]

    notes = _notes_on_split_tokens(tokenizer, token_ids, against_ids)
    if not by_max_plus:
        notes.append("No path from a token has a positive flow on every edge, so max-plus finds none.")
    if validate:
        best_links = {found[0].links for found in (by_max_plus, by_beam) if found}
        validations = {
            links: validate_path(model, given.ids, winner, rival, links, random_paths, seed, progress)
            for links in best_links
            if links
        }
        by_max_plus = _with_validations(by_max_plus, validations)
        by_beam = _with_validations(by_beam, validations)
        if () in best_links:
            notes.append("A best path only rides the residual stream, so it has no link to cut.")

    from_tokens = flows.from_tokens  # [positions]
    from_biases = margin.readout.bias + flows.from_biases
    return Paths(
        model=model.name,
        ids=given.ids.tolist(),
        tokens=[tokenizer.label(token_id) for token_id in given.ids.tolist()],
        layers=model.spec.layers,
        token_id=winner,
        token=tokenizer.label(winner),
        against_id=rival,
        against=tokenizer.label(rival),
        margin=margin.value,
        max_plus=by_max_plus,
        beam=by_beam,
        pointer_chain=margin.path(pointer_chain(frozen)),
        explained=margin.share(_sum_of_distinct(by_max_plus + by_beam)),
        from_tokens=from_tokens.tolist(),
        from_biases=from_biases,
        reconstruction_error=abs(float(from_tokens.sum()) + from_biases - margin.value),
        notes=notes,
    )


class _Margin:
    """The margin of one token over a rival in a frozen pass, against which paths are measured."""

    def __init__(self, frozen: FrozenPass, token: int, rival: int) -> None:
        self._frozen = frozen
        self.value = float(frozen.logits[token]) - float(frozen.logits[rival])
        self.readout = frozen.margin_readout(token, rival)

    def share(self, part: float) -> float | None:
        return None if self.value == 0 else part / self.value

    def path(self, links: Links, weight: float | None = None) -> Path:
        contribution = self._frozen.contribution(self.readout.direction, links)
        return Path(
            start=self._frozen.start_of(links),
            links=links,
            contribution=contribution,
            share=self.share(contribution),
            weight=weight,
        )


def _choose_tokens(
    tokenizer: Tokenizer, logits: np.ndarray, token_ids: list[int], against_ids: list[int]
) -> tuple[int, int]:
    """The token and its rival. Where the user named none, the `logits`, [vocabulary], decide."""
    first, second = np.argsort(-logits, kind="stable")[:2].tolist()
    token = token_ids[0] if token_ids else first
    best_other = second if token == first else first
    rival = against_ids[0] if against_ids else best_other
    if token == rival:
        raise InputError(
            f"{tokenizer.label(token)!r} has no margin over itself; give {argument('against')} another token"
        )
    return token, rival


def _notes_on_split_tokens(tokenizer: Tokenizer, token_ids: list[int], against_ids: list[int]) -> list[str]:
    notes = []
    for ids in (token_ids, against_ids):
        if len(ids) > 1:
            notes.append(f"{tokenizer.decode(ids)!r} is {len(ids)} tokens; the first is used.")
    return notes


def _with_validations(found: list[Path], validations: dict[Links, Validation]) -> list[Path]:
    return [replace(path, validation=validations.get(path.links)) for path in found]


def _sum_of_distinct(found: list[Path]) -> float:
    """The sum of the paths' contributions. A path that both searches found counts once."""
    contributions = {path.links: path.contribution for path in found}
    return sum(contributions.values())
