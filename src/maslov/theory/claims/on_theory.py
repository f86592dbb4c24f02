"""Claims that no report's table measures: Scott's sections 1, 3.1, 5.2 and 5.4, and Alpay and Senturk's."""

from typing import Any

import numpy as np

from maslov.core.intervals import Estimate
from maslov.theory.claims.claim import ALPAY, ALWAYS, MOST, NEGATIVE, POSITIVE, Band, Claim
from maslov.theory.claims.evidence import ProbeSample
from maslov.theory.claims.measures import figure

EPSILON = 0.25  # how far a tropical fit may miss each logit
NEEDS_PARIS = "a model that answers Paris"


def _tropical_over_linear(sample: ProbeSample) -> Estimate:
    """A lower bound on the logits' tropical rank over their linear rank.

    Each token that somewhere wins by more than twice EPSILON needs a tropical term of its own. The linear rank is at
    most the model's width, and one more for a bias.
    """
    is_clear_win = sample["margin"] > 2 * EPSILON
    clear_winners = np.unique(sample["token_id"][is_clear_win])
    least_ratio = len(clear_winners) / (sample.width + 1)
    return Estimate(value=least_ratio, low=least_ratio, high=None, n=len(sample))


CLAIMS: list[Claim[Any]] = [
    Claim(
        name="no_lookup",
        section="1",
        statement='"The capital of France is" is no clean lookup',
        paper="a mixture of routes",
        quantity="whether its answer is retrieved",
        measure=figure("capital_retrieved"),
        band=Band(below=0.5),
        share=True,
        exact=True,
        probe="prompts",
        needs=NEEDS_PARIS,
    ),
    Claim(
        name="one_word",
        section="1",
        statement="Asked for in one word, the capital is composed",
        paper="composed",
        quantity="share composed, of the wordings that the model answers with Paris",
        measure=figure("one_word_composed"),
        band=MOST,
        share=True,
        exact=True,
        probe="prompts",
        needs=NEEDS_PARIS,
        controls={"whether the plain prompt's is composed too": figure("capital_composed")},
    ),
    Claim(
        name="faithful",
        section="3.1",
        statement="The kernel's token is the reference's everywhere",
        paper="100%",
        quantity="agreement with transformers",
        measure=figure("top1_agreement"),
        band=ALWAYS,
        share=True,
        exact=True,
        probe="verify",
        needs="the verify extra, and the model's checkpoint",
    ),
    Claim(
        name="ranks_diverge",
        section="5.2",
        statement="The logits' tropical rank outgrows their linear rank",
        paper="no figure",
        quantity="a lower bound on the tropical rank, over an upper bound on the linear",
        measure=_tropical_over_linear,
        band=Band(above=1),
        probe="chunks",
    ),
    Claim(
        name="data_aware",
        section="5.2",
        statement="A data-aware low-rank fit beats SVD at equal rank",
        paper="no figure",
        quantity="held-out KL at an eighth of the width, less SVD's",
        measure=figure("kl_over_svd"),
        band=NEGATIVE,
        probe="geometry",
        controls={
            "its KL": figure("kl_data_aware"),
            "KL of SVD with the mean residual as a bias": figure("kl_svd_with_mean"),
        },
    ),
    Claim(
        name="pr_treewidth",
        section="5.4",
        statement="PR and treewidth move together",
        paper="said to move together; no figure",
        quantity="their rank correlation over decisions",
        measure=figure("pr_treewidth"),
        band=POSITIVE,
        probe="geometry",
        needs="decisions that differ in treewidth",
    ),
    Claim(
        name="rank_by_route",
        section="5.4",
        statement="Tropical rank is higher among composed decisions than among retrieved",
        paper="said to move together; no figure",
        quantity="the ratio of their ranks; the interval is from proved bounds",
        measure=figure("rank_by_route"),
        band=Band(above=1),
        probe="geometry",
    ),
    Claim(
        name="dequantization",
        section="Lemma 1",
        statement="log(sum(exp(beta x))) / beta tends to the maximum",
        paper="always",
        quantity="share of the model's score rows within log(n) / beta of it",
        measure=figure("dequantized"),
        band=ALWAYS,
        share=True,
        exact=True,
        probe="scores",
        source=ALPAY,
    ),
    Claim(
        name="tropical_product",
        section="Theorem 1",
        statement="Hard attention is the tropical product of scores and values",
        paper="always",
        quantity="share of the model's score rows where it is, even up to the row's top score",
        measure=figure("tropical_product"),
        band=ALWAYS,
        share=True,
        exact=True,
        probe="scores",
        controls={"attention over log-domain values, within its bound": figure("log_attention")},
        source=ALPAY,
    ),
    Claim(
        name="best_path",
        section="Corollary 1",
        statement="Two layers of hard attention take the best path of two steps",
        paper="always",
        quantity="share of the model's score rows where they do",
        measure=figure("best_path"),
        band=ALWAYS,
        share=True,
        exact=True,
        probe="scores",
        source=ALPAY,
    ),
    Claim(
        name="skeleton",
        section="Discussion",
        statement="Open question: hard attention keeps most of a real model's tokens",
        paper="not claimed, but left to future work",
        quantity="share of tokens kept when every head is hard",
        measure=figure("hard_agreement"),
        band=MOST,
        share=True,
        probe="attention",
        source=ALPAY,
    ),
    Claim(
        name="paths_matter",
        section="Discussion",
        statement="Open question: a decision rests on its best max-plus path, weighed by flow",
        paper="not claimed, but left to future work",
        quantity="share of random paths whose cutting costs less margin",
        measure=figure("max_plus_outdoes"),
        band=MOST,
        share=True,
        probe="paths",
        controls={
            "the same, for the beam's best path": figure("beam_outdoes"),
            "the path's share of the margin, a median": figure("max_plus_share"),
        },
        needs="best paths that pass through a head",
        source=ALPAY,
    ),
    Claim(
        name="chain_of_thought",
        section="Discussion",
        statement="Reasoning follows a best path",
        paper="argued, not measured",
        quantity="share of a chain's links on the beam's best path, less on random paths",
        measure=figure("links_over_random"),
        band=POSITIVE,
        share=True,
        probe="chains",
        controls={
            "right of two answers": figure("chain_accuracy"),
            "with the steps written out, where copying serves": figure("written_links_over_random"),
            "right of two, written out": figure("written_chain_accuracy"),
        },
        needs="a model that is above chance on the task",
        source=ALPAY,
    ),
]
