"""`geometry` in the terminal."""

from maslov.algebra import RankBounds
from maslov.theory.tropical.complexity import Treewidth
from maslov.theory.tropical.geometry import Geometry, Polytope
from maslov.theory.tropical.low_rank import METHODS
from maslov.theory.tropical.neighbours import Neighbourhood
from maslov.views.plots import tropical as plots
from maslov.views.surveys import INTERVALS, figure
from maslov.views.terminal import Screen, counted, quoted

TOKENS_SHOWN = 8
METHOD_NAMES = {"data_aware": "data-aware", "svd": "SVD", "svd_with_mean": "SVD plus mean"}


def between(bounds: Treewidth | RankBounds | None) -> str:
    if bounds is None:
        return "no decisions"
    return f"{bounds.lower:g}" if bounds.lower == bounds.upper else f"{bounds.lower:g} to {bounds.upper:g}"


def show_geometry(screen: Screen, found: Geometry) -> None:
    screen.say(f"Model: {found.model}, {found.convention} convention")
    if found.n:
        screen.say(f"Store: {found.store or 'none, so there are no routes'}")
        screen.say(f"Decisions: {found.n:,}")
        screen.note(INTERVALS)
    screen.heading(f"The spectrum of the unembedding, {found.vocabulary:,} by {found.width:,}")
    screen.table(
        ["", ">effective rank", ">largest eigenvalue's share", ">power-law decay"],
        (
            [name, f"{s.effective_rank:.1f}", f"{s.top_share:.1%}", "" if s.decay is None else f"{s.decay:.2f}"]
            for name, s in found.spectrum.items()
        ),
    )
    screen.figures(plots.spectrum(found))
    if found.polytope:
        screen.heading("The Newton polytope")
        screen.say(polytope_verdict(found.polytope))
    if found.neighbourhood:
        _neighbourhood(screen, found.neighbourhood)
    screen.heading(f"Treewidth bounds, joining two of {found.top} tokens whose centred cosine exceeds tau")
    screen.table(
        [">tau", ">a decision's top tokens", ">random tokens"],
        ([f"{row.tau:g}", between(row.candidates), between(row.random)] for row in found.treewidth),
    )
    screen.figures(plots.treewidths(found))
    screen.note(f"  Medians over {counted(found.treewidth[0].graphs, 'graph')}.")
    if found.ranks:
        screen.heading("Terms that give every logit of N decisions to within epsilon")
        screen.table(
            [">N", ">epsilon", ">tropical bounds", ">linear, at most", ">exact linear rank"],
            ([str(r.rows), f"{r.epsilon:g}", between(r), str(r.linear_upper), str(r.linear_rank)] for r in found.ranks),
        )
        screen.figures(*plots.rank_curves(found))
    if found.low_rank:
        _low_rank(screen, found)
    if found.walls:
        _walls(screen, found)
    screen.notes(found.notes)


def polytope_verdict(polytope: Polytope) -> str:
    def some(tokens: dict[int, str]) -> str:
        listed = ", ".join(quoted(token) for token in list(tokens.values())[:TOKENS_SHOWN])
        return f"{len(tokens):,} ({listed}{', ...' if len(tokens) > TOKENS_SHOWN else ''})" if tokens else "none"

    return (
        f"Tokens that can never win outright: {some(polytope.never_win)}. Undecided in the time limit: "
        f"{some(polytope.undecided)}. Each of the other {polytope.vertices:,} wins for some residual, though "
        "perhaps for none that the final norm lets through."
    )


def _neighbourhood(screen: Screen, around: Neighbourhood) -> None:
    screen.heading(f"The cell of {quoted(around.token)}, after {quoted(around.context[-60:])}")
    screen.table(
        ["rival", ">distance", ">margin", "shares a facet"],
        (
            [quoted(n.token), f"{n.distance:.3f}", f"{n.margin:.3f}", "yes" if n.touches else "unproved"]
            for n in around.neighbours
        ),
    )
    screen.figures(plots.section(around.section))
    cells = ", ".join(quoted(cell.token) for cell in around.section.cells)
    screen.say(f"The plane through the two nearest facets meets, within {around.section.reach:.3g}: {cells}")


def _low_rank(screen: Screen, found: Geometry) -> None:
    held_out = f"on {found.low_rank[0].svd.kl.n:,} held-out decisions"
    for title, measure in (("KL in nats", "kl"), ("tokens kept", "agreement")):
        screen.heading(f"Low-rank unembeddings {held_out}: {title}")
        screen.table(
            [">rank", *(f">{METHOD_NAMES[method]}" for method in METHODS)],
            (
                [str(fit.rank), *(figure(getattr(getattr(fit, m), measure), measure != "kl") for m in METHODS)]
                for fit in found.low_rank
            ),
        )
        screen.figures(plots.low_rank(found, measure, METHOD_NAMES))
    screen.note("  SVD plus mean is a control: it gives the mean residual's logits for free.")


def _walls(screen: Screen, found: Geometry) -> None:
    epsilons = [rank.epsilon for rank in next(iter(found.walls.values())).ranks]
    screen.heading("One wall or three: medians and bounds by route")
    screen.table(
        ["", ">n", ">PR", ">sigma", f">treewidth at {found.tau:g}", *(f">rank to {epsilon:g}" for epsilon in epsilons)],
        (
            [route, str(w.n), f"{w.pr:.1f}", f"{w.sigma:g}", between(w.treewidth), *map(between, w.ranks)]
            for route, w in found.walls.items()
        ),
    )
    screen.say("Rank correlations over those decisions, with treewidth's upper bound and the static sigma of blocks:")
    screen.table(["", ">"], ([name.replace("_", " and "), figure(r, False)] for name, r in found.correlations.items()))
