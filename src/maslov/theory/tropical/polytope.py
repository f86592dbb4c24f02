"""The Newton polytope, which is the convex hull of the unembedding's rows. Only its vertices can win outright."""

from dataclasses import dataclass

from maslov.algebra import hull_vertices
from maslov.core.progress import progress_bar
from maslov.model.model import Model


@dataclass(frozen=True)
class Polytope:
    """Which tokens can win, judged by the unembedding alone.

    The final norm confines the residual further, so a vertex may still never win.

    Attributes:
        vertices: How many tokens win outright at some residual.
        self_witnessed: How many of those win at their own whitened row.
        never_win: The text, by id, of each token whose row equals another or lies in the hull of the others.
        undecided: The same for the tokens that were not settled.
    """

    vertices: int
    self_witnessed: int
    never_win: dict[int, str]
    undecided: dict[int, str]


def newton_polytope(model: Model, time_limit: float, progress: bool) -> Polytope:
    with progress_bar("Newton polytope", model.spec.vocabulary, "tokens", progress) as bar:
        hull = hull_vertices(model.host_unembedding, time_limit, bar.update)
    label = model.tokenizer.label
    return Polytope(
        vertices=hull.vertices,
        self_witnessed=hull.self_witnessed,
        never_win={token: label(token) for token in hull.inside},
        undecided={token: label(token) for token in hull.undecided},
    )
