"""Scott's claims on the routes and on how a decision is carried: Table 1, and sections 3.1 to 4.3 and 4.5."""

import numpy as np

from maslov.core.intervals import Estimate
from maslov.retrieval.routes import ROUTES
from maslov.theory.claims import published
from maslov.theory.claims.claim import MOST, POSITIVE, Band, Claim
from maslov.theory.claims.evidence import NOT_MEASURED, ProbeSample
from maslov.theory.claims.measures import Measure, cell, combined, route_gap, share_of
from maslov.theory.claims.published import FACTOR, POINTS, in_table_1, on_each_qwen, on_either_qwen


def _order_of_routes(sample: ProbeSample) -> Estimate:
    """This is positive just when the shares fall in the order selected, retrieved, composed."""

    def smaller_step(n: np.ndarray, retrieved: np.ndarray, selected: np.ndarray, composed: np.ndarray) -> np.ndarray:
        return np.minimum(selected - retrieved, retrieved - composed) / n

    routes = sample.routes
    return sample.bootstrap.estimate(smaller_step, routes["retrieved"], routes["selected"], routes["composed"])


def _prose_less_code(share: Measure) -> Measure:
    def measure(sample: ProbeSample) -> Estimate:
        if sample.on_code is None:
            return NOT_MEASURED
        return combined([share(sample), share(sample.on_code)], lambda shares: shares[:, 0] - shares[:, 1])

    return measure


def _spread_of_pr(sample: ProbeSample) -> Estimate:
    """The largest of the routes' mean PR over the smallest."""

    def largest_over_smallest(n: np.ndarray, *sums: np.ndarray) -> np.ndarray:
        totals, counts = np.split(np.array(sums), 2)  # each [routes, resamples]
        means = totals / counts
        return means.max(axis=0) / means.min(axis=0)

    on_route = [sample.routes[route] for route in ROUTES]
    pr_on_route = [sample["pr"] * mask for mask in on_route]
    return sample.bootstrap.estimate(largest_over_smallest, *pr_on_route, *on_route, bounds=(1.0, np.inf))


def _effective_share_of_blocks(sample: ProbeSample) -> Estimate:
    blocks = 1 + 2 * sample.survey.layers  # the embedding, and each layer's attention and MLP
    return sample.bootstrap.mean(sample["block_pr"] / blocks, least=0.0)


CLAIMS: list[Claim[ProbeSample]] = [
    Claim(
        name="store_alone",
        section="3.1",
        statement="The store alone reproduces about half of the model",
        paper="about 50%, though its Table 1 has 25 to 37%",
        quantity="share retrieved",
        measure=share_of("retrieved"),
        band=Band(above=0.4, below=0.6),
        share=True,
        controls={"any rule's first choice": share_of("any_rule_top1")},
    ),
    Claim(
        name="retrieved",
        section="Table 1",
        statement="The retrieved share is as published",
        paper="Pythia 70M to 1B: 35.6, 35.8, 36.8, 35.6%; Qwen: 26.4%",
        quantity="share retrieved",
        measure=share_of("retrieved"),
        published=in_table_1("retrieved"),
        share=True,
        published_under="corpus",
    ),
    Claim(
        name="selected",
        section="Table 1",
        statement="The selected share is as published",
        paper="Pythia 70M to 1B: 56.6, 54.2, 51.6, 49.6%; Qwen: 60.8%",
        quantity="share selected",
        measure=share_of("selected"),
        published=in_table_1("selected"),
        share=True,
        published_under="corpus",
    ),
    Claim(
        name="composed",
        section="Table 1",
        statement="The composed share is as published",
        paper="Pythia 70M to 1B: 7.8, 10.0, 11.6, 14.8%; Qwen: 12.8%",
        quantity="share composed",
        measure=share_of("composed"),
        published=in_table_1("composed"),
        share=True,
        published_under="corpus",
    ),
    Claim(
        name="composed_captured",
        section="Table 1",
        statement="Against a captured store, the split is as published",
        paper="25, 60, 15%, on Qwen",
        quantity="share composed",
        measure=share_of("composed"),
        published=on_either_qwen(0.15, 0.15, points=POINTS),
        published_under="captured",
        share=True,
    ),
    Claim(
        name="order_of_routes",
        section="Table 1",
        statement="Selected is the commonest route, and composed the rarest",
        paper="on every model",
        quantity="the smaller of selected less retrieved, and retrieved less composed",
        measure=_order_of_routes,
        band=POSITIVE,
        share=True,
    ),
    Claim(
        name="candidates",
        section="4.1",
        statement="The store proposes about 540 candidates",
        paper="540, on Qwen",
        quantity="mean candidates",
        measure=cell("coverage_by_candidates", "all", "candidates"),
        published=on_either_qwen(540, 540, factor=FACTOR),
    ),
    Claim(
        name="covered",
        section="4.1",
        statement="The candidates cover most decisions on prose",
        paper="85%, on Qwen",
        quantity="share retrieved or selected",
        measure=share_of("covered"),
        band=MOST,
        published=on_either_qwen(0.85, 0.85, points=POINTS),
        share=True,
        controls={
            "recent or frequent alone": share_of("floor_covered"),
            "frequent alone": share_of("frequency_covered"),
        },
    ),
    Claim(
        name="code",
        section="4.1",
        statement="The candidates cover less of code than of prose",
        paper="85% less 63%, on Qwen",
        quantity="share covered on prose, less on code",
        measure=_prose_less_code(share_of("covered")),
        band=POSITIVE,
        share=True,
        controls={"recent or frequent alone": _prose_less_code(share_of("floor_covered"))},
        needs="a holdout of code: --code FILES",
    ),
    Claim(
        name="selection",
        section="3.3",
        statement="Open question: the choice among the candidates is no function of which rules fired",
        paper="asked, with no figure",
        quantity="held-out accuracy of guessing the chosen rule",
        measure=cell("selection_probe", "from rules_fired", "accuracy"),
        band=Band(below=0.9),
        share=True,
        controls={"always the commonest rule": cell("selection_probe", "majority baseline", "accuracy")},
    ),
    Claim(
        name="pr_invariant",
        section="4.2",
        statement="PR is the same on all routes",
        paper="42 to 49, on Qwen",
        quantity="the largest of the routes' mean PR over the smallest",
        measure=_spread_of_pr,
        band=Band(below=FACTOR),
        needs="decisions on every route",
    ),
    Claim(
        name="pr",
        section="4.2",
        statement="PR is as published",
        paper="Pythia 70M to 1B: 13, 27, 63, 35; Qwen: 42 to 49",
        quantity="mean PR",
        measure=cell("participation", "all", "pr"),
        published=published.PR,
        published_under="paper",
    ),
    Claim(
        name="facet_retrieved",
        section="4.3",
        statement="Retrieved tokens lie further from a facet than selected ones",
        paper="2.23 against 1.34 / 2.78 against 1.45",
        quantity="mean facet distance, retrieved less selected",
        measure=route_gap("facet_distance", "retrieved", less="selected"),
        band=POSITIVE,
    ),
    Claim(
        name="facet_selected",
        section="4.3",
        statement="Selected tokens lie further from a facet than composed ones",
        paper="1.34 against 1.03 / 1.45 against 1.22; reversed on Pythia-160M",
        quantity="mean facet distance, selected less composed",
        measure=route_gap("facet_distance", "selected", less="composed"),
        band=POSITIVE,
        published={published.PYTHIA_160M: None},
    ),
    Claim(
        name="independent_axes",
        section="4.3",
        statement="Margin and mu are nearly independent",
        paper="r = 0.15",
        quantity="their correlation",
        measure=cell("correlation", "all", "margin"),
        band=Band(above=-0.3, below=0.3),
        needs="decisions that differ in mu",
    ),
    Claim(
        name="mu_selected",
        section="4.3",
        statement="Selected tokens have more circuits that pick them alone than composed ones",
        paper="mean mu on selected 1.45 / 1.06",
        quantity="mean mu, selected less composed",
        measure=route_gap("mu", "selected", less="composed"),
        band=POSITIVE,
        published=published.TOO_SMALL_FOR_MU,
        published_under="paper",
    ),
    Claim(
        name="mean_mu",
        section="4.3",
        statement="About one circuit picks a selected token alone",
        paper="1.45 / 1.06",
        quantity="mean mu on selected",
        measure=cell("separation", "selected", "mu"),
        published=on_each_qwen(coder=1.45, instruct=1.06, factor=FACTOR),
        published_under="paper",
    ),
    Claim(
        name="emergent",
        section="4.3",
        statement="Most composed tokens are emergent",
        paper="84% / 76%",
        quantity="share of composed with mu = 0",
        measure=cell("separation", "composed", "emergent"),
        band=MOST,
        published=on_each_qwen(coder=0.84, instruct=0.76, points=POINTS),
        share=True,
        controls={"the same, of retrieved": cell("separation", "retrieved", "emergent")},
        published_under="paper",
    ),
    Claim(
        name="matched_gap",
        section="4.3",
        statement="The gap in mu between covered and composed survives matching on margin",
        paper="65 and 71% against 17 and 16%",
        quantity="share with mu of 1 or more, covered less composed, at matched margin",
        measure=cell("matched_gap", "matched", "gap"),
        band=POSITIVE,
        share=True,
        published=published.TOO_SMALL_FOR_MU,
        published_under="paper",
    ),
    Claim(
        name="near_miss",
        section="4.3",
        statement="A composed token is seldom a near miss of the store's prediction",
        paper="14% / 8%",
        quantity="share of composed whose nearest facet is the store's prediction",
        measure=cell("nearest_facet", "composed", "is_store_prediction"),
        band=Band(below=0.5),
        share=True,
    ),
    Claim(
        name="reconstruction",
        section="4.5",
        statement="The blocks' attributions sum to the logit, to within rounding",
        paper="6e-6",
        quantity="mean error",
        measure=cell("blocks", "all", "reconstruction_error"),
        band=Band(below=1e-3),
    ),
    Claim(
        name="block_sparse",
        section="4.5",
        statement="A minority of the blocks carries a decision",
        paper="8 to 10 of 49",
        quantity="effective blocks, as a share of all",
        measure=_effective_share_of_blocks,
        band=Band(below=0.5),
        share=True,
    ),
    Claim(
        name="effective_blocks",
        section="4.5",
        statement="About nine blocks carry a decision",
        paper="8 to 10, on Qwen",
        quantity="mean effective blocks",
        measure=cell("blocks", "all", "block_pr"),
        published=on_either_qwen(8, 10, factor=FACTOR),
    ),
    Claim(
        name="blocks_to_flip",
        section="4.5",
        statement="Taking out a block or two flips a decision",
        paper="1.1 to 1.6, on Qwen",
        quantity="mean blocks to flip",
        measure=cell("blocks", "all", "blocks_to_flip"),
        published=on_either_qwen(1.1, 1.6, factor=FACTOR),
    ),
    Claim(
        name="mu_by_size",
        section="4.6",
        statement="mu is near 0 at 70M and 160M, and has appeared by 410M",
        paper="no figure",
        quantity="mean mu",
        measure=cell("separation", "all", "mu"),
        published=published.MU,
        published_under="paper",
    ),
]
