"""`geometry`, in the terminal or on a page."""

from maslov.algebra import RankBounds
from maslov.theory.tropical.geometry import Geometry
from maslov.theory.tropical.neighbours import Neighbourhood
from maslov.theory.tropical.polytope import Polytope
from maslov.theory.tropical.token_graphs import Treewidth
from maslov.views.estimates import INTERVALS_NOTE, estimate_text
from maslov.views.plots.fidelity import AGREEMENT, KL, FidelityMeasure
from maslov.views.plots.geometry import (
    fits_by_method,
    low_rank_curves,
    plane_section,
    rank_curves,
    spectrum_curves,
    treewidth_bands,
)
from maslov.views.terminal import Screen, counted, numeric, quoted, store_line

TOKENS_SHOWN = 8
CONTEXT_SHOWN = 60  # characters, from its end


def show_geometry(screen: Screen, geometry: Geometry) -> None:
    screen.say(f"Model: {geometry.model}, {geometry.convention} convention")
    if geometry.n:
        screen.say(store_line(geometry.store))
        screen.say(f"Decisions: {geometry.n:,}")
        screen.note(INTERVALS_NOTE)
    _show_spectrum(screen, geometry)
    if geometry.polytope:
        _show_polytope(screen, geometry.polytope)
    if geometry.neighbourhood:
        _show_neighbourhood(screen, geometry.neighbourhood)
    _show_treewidths(screen, geometry)
    if geometry.ranks:
        _show_ranks(screen, geometry)
    if geometry.low_rank:
        _show_low_rank(screen, geometry, KL, "KL in nats")
        _show_low_rank(screen, geometry, AGREEMENT, "tokens kept")
        screen.note("  SVD plus mean is a control: it gives the mean residual's logits for free.")
    if geometry.walls:
        _show_walls(screen, geometry)
    screen.notes(geometry.notes)


def _bounds_text(bounds: Treewidth | RankBounds | None) -> str:
    if bounds is None:
        return "no decisions"
    if bounds.lower == bounds.upper:
        return f"{bounds.lower:g}"
    return f"{bounds.lower:g} to {bounds.upper:g}"


def _show_spectrum(screen: Screen, geometry: Geometry) -> None:
    rows = []
    for name, spectrum in geometry.spectrum.items():
        decay = "" if spectrum.decay is None else f"{spectrum.decay:.2f}"
        rows.append([name, f"{spectrum.effective_rank:.1f}", f"{spectrum.top_share:.1%}", decay])
    screen.heading(f"The spectrum of the unembedding, {geometry.vocabulary:,} by {geometry.width:,}")
    screen.table(["", ">effective rank", ">largest eigenvalue's share", ">power-law decay"], rows)
    screen.figures(spectrum_curves(geometry))


def _show_polytope(screen: Screen, polytope: Polytope) -> None:
    screen.heading("The Newton polytope")
    screen.say(
        f"Tokens that can never win outright: {_count_with_examples(polytope.never_win)}. "
        f"Undecided in the time limit: {_count_with_examples(polytope.undecided)}. "
        f"Each of the other {polytope.vertices:,} wins for some residual, "
        "though perhaps for none that the final norm lets through."
    )


def _count_with_examples(tokens: dict[int, str]) -> str:
    if not tokens:
        return "none"
    examples = [quoted(token) for token in list(tokens.values())[:TOKENS_SHOWN]]
    if len(tokens) > TOKENS_SHOWN:
        examples.append("...")
    return f"{len(tokens):,} ({', '.join(examples)})"


def _show_neighbourhood(screen: Screen, neighbourhood: Neighbourhood) -> None:
    rows = [
        [quoted(rival.token), f"{rival.distance:.3f}", f"{rival.margin:.3f}", "yes" if rival.touches else "unproved"]
        for rival in neighbourhood.neighbours
    ]
    context = neighbourhood.context[-CONTEXT_SHOWN:]
    screen.heading(f"The cell of {quoted(neighbourhood.token)}, after {quoted(context)}")
    screen.table(["rival", ">distance", ">margin", "shares a facet"], rows)

    section = neighbourhood.section
    tokens = ", ".join(quoted(cell.token) for cell in section.cells)
    screen.figures(plane_section(section))
    screen.say(f"The plane through the two nearest facets meets, within {section.reach:.3g}: {tokens}")


def _show_treewidths(screen: Screen, geometry: Geometry) -> None:
    rows = [[f"{row.tau:g}", _bounds_text(row.candidates), _bounds_text(row.random)] for row in geometry.treewidth]
    screen.heading(f"Treewidth bounds, joining two of {geometry.top} tokens whose centred cosine exceeds tau")
    screen.table([">tau", ">a decision's top tokens", ">random tokens"], rows)
    screen.figures(treewidth_bands(geometry))
    screen.note(f"  Medians over {counted(geometry.treewidth[0].graphs, 'graph')}.")


def _show_ranks(screen: Screen, geometry: Geometry) -> None:
    rows = [
        [str(rank.rows), f"{rank.epsilon:g}", _bounds_text(rank), str(rank.linear_upper), str(rank.linear_rank)]
        for rank in geometry.ranks
    ]
    screen.heading("Terms that give every logit of N decisions to within epsilon")
    screen.table([">N", ">epsilon", ">tropical bounds", ">linear, at most", ">exact linear rank"], rows)
    screen.figures(*rank_curves(geometry))


def _show_low_rank(screen: Screen, geometry: Geometry, measure: FidelityMeasure, title: str) -> None:
    methods = fits_by_method(geometry)
    rows = []
    for place, fit in enumerate(geometry.low_rank):
        estimates = [measure.of(fidelities[place]) for fidelities in methods.values()]
        figures = [estimate_text(estimate, share=measure.is_share) for estimate in estimates]
        rows.append([str(fit.rank), *figures])

    held_out = geometry.low_rank[0].svd.kl.n
    screen.heading(f"Low-rank unembeddings on {held_out:,} held-out decisions: {title}")
    screen.table([">rank", *numeric(methods)], rows)
    screen.figures(low_rank_curves(geometry, measure))


def _show_walls(screen: Screen, geometry: Geometry) -> None:
    first_route = next(iter(geometry.walls.values()))
    header = ["", ">n", ">PR", ">sigma", f">treewidth at {geometry.tau:g}"]
    header += [f">rank to {rank.epsilon:g}" for rank in first_route.ranks]
    rows = []
    for route, complexity in geometry.walls.items():
        medians = [f"{complexity.pr:.1f}", f"{complexity.sigma:g}"]
        ranks = [_bounds_text(rank) for rank in complexity.ranks]
        rows.append([route, str(complexity.n), *medians, _bounds_text(complexity.treewidth), *ranks])
    screen.heading("One wall or three: medians and bounds by route")
    screen.table(header, rows)

    correlations = [
        [pair.replace("_", " and "), estimate_text(correlation)] for pair, correlation in geometry.correlations.items()
    ]
    screen.say("Rank correlations over those decisions, with treewidth's upper bound and the static sigma of blocks:")
    screen.table(["", ">"], correlations)
