"""The claims that rest on surveys, computed from the surveys' Parquet files with pandas, NumPy and SciPy alone.

Each table maps a claim's name, or its name and a control's label, to a function that gives the value.
"""

import itertools

import numpy as np
import pandas as pd
from scipy.optimize import minimize

LAYERS = 5  # of the model that the tables are applied to
HEADS = 4
WIDTH = 32


def on(rows, route):
    return rows[rows.route == route]


def share(rows, route):
    return (rows.route == route).mean()


def gap(rows, column, route, less):
    return on(rows, route)[column].mean() - on(rows, less)[column].mean()


def matched_gap(first, second, column, reference):
    """The mean of `first` less that of `second`, within tenths of the margins of `reference`, and weighed as it is."""
    edges = reference.margin.quantile(np.arange(1, 10) / 10).to_numpy()

    def by_tenth(rows):
        tenths = (rows.margin.to_numpy()[:, None] > edges).sum(axis=1)
        return rows[column].groupby(tenths)

    gaps = (by_tenth(first).mean() - by_tenth(second).mean()).dropna()
    return np.average(gaps, weights=by_tenth(reference).size()[gaps.index])


def composed_at_matched_margin(rows, column, less):
    composed = on(rows, "composed")
    return matched_gap(composed, on(rows, less), column, reference=composed)


def gap_in_mu(rows):
    rows = rows.assign(supported=rows.mu >= 1)
    composed = on(rows, "composed")
    return matched_gap(rows[rows.route != "composed"], composed, "supported", reference=composed)


def protection_by_backups(rows):
    with_backup = rows.query("top_supports and mu >= 2")
    return matched_gap(rows.query("top_supports and mu == 1"), with_backup, "flip_1", reference=with_backup)


def lowest_less_highest(rows, column, by, parts):
    """A column's mean absolute value in the lowest of so many parts, less that in the highest."""
    lowest = rows[rows[by] <= rows[by].quantile(1 / parts)]
    highest = rows[rows[by] > rows[by].quantile((parts - 1) / parts)]
    return lowest[column].abs().mean() - highest[column].abs().mean()


def order_of_routes(rows):
    shares = rows.route.value_counts(normalize=True)
    return min(shares.selected - shares.retrieved, shares.retrieved - shares.composed)


def spread_of_pr(rows):
    means = rows.groupby("route").pr.mean()
    return means.max() / means.min()


def accuracy_of_guessing_the_rule(rows, informed):
    precedence = ["induction", "quad", "tri", "bi", "grammar", "recent", "closed", "uni"]
    passage_numbers, _ = pd.factorize(rows.passage, sort=True)
    rows = on(rows.assign(fold=passage_numbers % 5, state=rows.rules_fired.map(" ".join)), "selected")
    hits = 0
    for (fold, state), tested in rows.groupby(["fold", "state"]):
        others = rows[rows.fold != fold]
        alike = others[others.state == state]
        taught = alike if informed and len(alike) else others
        guess = min(taught.rule.mode(), key=precedence.index)
        hits += (tested.rule == guess).sum()
    return hits / len(rows)


def logistic_fit(rows, with_mu=True):
    """The weights by feature, and the mean log-loss under the key "loss"."""
    features = pd.DataFrame({"margin": rows.margin, "pivotality": rows.pivotality_1})
    if with_mu:
        features["mu"] = rows.mu >= 2
    features = features.astype(float)
    standardised = ((features - features.mean()) / features.std(ddof=0)).to_numpy()
    flipped = rows.flip_1.to_numpy()

    def losses(weights):
        probability = 1 / (1 + np.exp(-weights[0] - standardised @ weights[1:]))
        return -np.log(np.where(flipped, probability, 1 - probability))

    def with_ridge(weights):
        return losses(weights).sum() + 0.005 * weights @ weights

    weights = minimize(with_ridge, np.zeros(1 + features.shape[1]), jac="3-point", tol=1e-10).x
    return dict(zip(features.columns, weights[1:]), loss=losses(weights).mean())


def predicted_flips(rows):
    return rows[rows.pivotality_1 > rows.margin]


def joint_flips(rows):
    flips = rows.flip_3.groupby(rows.pivotality_3 > rows.margin).mean()
    return flips[True] - flips[False]


def early_rescues(rows):
    """The rescues before the last layer, with how many heads come later."""
    rescued = rows[rows.rescued]
    layers = rescued.top_source.str.extract(r"L(\d+)", expand=False).astype(int)
    return rescued.assign(later_heads=HEADS * (LAYERS - 1 - layers)).query("later_heads > 0")


def undo_rate(rows):
    rescues = early_rescues(rows)
    return rescues.undoing_heads.sum() / rescues.later_heads.sum()


def clustering(rows):
    """Pairs of undoing heads in one layer, over as many pairs drawn from all pairs of the later heads."""
    observed = 0
    by_chance = 0
    for rescue in early_rescues(rows).itertuples():
        layers = [source.split(".")[0] for source in rescue.undoing_sources if ".H" in source]
        undoing_pairs = list(itertools.combinations(layers, 2))
        all_pairs = itertools.combinations(np.arange(rescue.later_heads) // HEADS, 2)
        observed += sum(first == second for first, second in undoing_pairs)
        by_chance += len(undoing_pairs) * np.mean([first == second for first, second in all_pairs])
    return observed / by_chance


def slope_per_doubling(models, value_of):
    sizes = np.log2([model.parameters for model in models])
    return np.polyfit(sizes, [value_of(model.rows("windows")) for model in models], deg=1)[0]


def pr_follows_heads(models):
    table = pd.DataFrame(
        {
            "pr": [model.rows("windows").pr.mean() for model in models],
            "heads": [model.heads for model in models],
            "parameters": [model.parameters for model in models],
        }
    )
    with_pr = np.log(table).corr().pr
    return with_pr.heads - with_pr.parameters


ON_WINDOWS = {
    "store_alone": lambda rows: share(rows, "retrieved"),
    ("store_alone", "any rule's first choice"): lambda rows: rows.any_rule_top1.mean(),
    "retrieved": lambda rows: share(rows, "retrieved"),
    "selected": lambda rows: share(rows, "selected"),
    "composed": lambda rows: share(rows, "composed"),
    "composed_captured": lambda rows: share(rows, "composed"),
    "order_of_routes": order_of_routes,
    "candidates": lambda rows: rows.candidates.mean(),
    "covered": lambda rows: share(rows, "retrieved") + share(rows, "selected"),
    ("covered", "recent or frequent alone"): lambda rows: rows.floor_covered.mean(),
    ("covered", "frequent alone"): lambda rows: rows.frequency_covered.mean(),
    "selection": lambda rows: accuracy_of_guessing_the_rule(rows, informed=True),
    ("selection", "always the commonest rule"): lambda rows: accuracy_of_guessing_the_rule(rows, informed=False),
    "pr_invariant": spread_of_pr,
    "pr": lambda rows: rows.pr.mean(),
    "facet_retrieved": lambda rows: gap(rows, "facet_distance", "retrieved", less="selected"),
    "facet_selected": lambda rows: gap(rows, "facet_distance", "selected", less="composed"),
    "independent_axes": lambda rows: rows.margin.corr(rows.mu),
    "mu_selected": lambda rows: gap(rows, "mu", "selected", less="composed"),
    "mean_mu": lambda rows: on(rows, "selected").mu.mean(),
    "emergent": lambda rows: (on(rows, "composed").mu == 0).mean(),
    ("emergent", "the same, of retrieved"): lambda rows: (on(rows, "retrieved").mu == 0).mean(),
    "matched_gap": gap_in_mu,
    "near_miss": lambda rows: on(rows, "composed").eval("facet_id == store_token_id").mean(),
    "reconstruction": lambda rows: rows.reconstruction_error.mean(),
    "block_sparse": lambda rows: rows.block_pr.mean() / (2 * LAYERS + 1),
    "effective_blocks": lambda rows: rows.block_pr.mean(),
    "blocks_to_flip": lambda rows: rows.blocks_to_flip.mean(),
    "mu_by_size": lambda rows: rows.mu.mean(),
    "flips_selected": lambda rows: gap(rows, "flip_1", "selected", less="retrieved"),
    "flips_composed": lambda rows: gap(rows, "flip_1", "composed", less="selected"),
    ("flips_composed", "the same, at matched margin"): lambda rows: composed_at_matched_margin(
        rows, "flip_1", less="selected"
    ),
    "margin_redundant": lambda rows: lowest_less_highest(rows.query("mu >= 2"), "flip_1", by="margin", parts=3),
    "margin_emergent": lambda rows: lowest_less_highest(rows.query("mu == 0"), "flip_1", by="margin", parts=3),
    "backups": protection_by_backups,
    "misses": lambda rows: rows.eval("flip_1 and pivotality_1 <= margin").mean(),
    ("misses", "share of flips that are predicted"): lambda rows: (
        predicted_flips(rows).flip_1.sum() / rows.flip_1.sum()
    ),
    "weight_margin": lambda rows: logistic_fit(rows)["margin"],
    "weight_pivotality": lambda rows: logistic_fit(rows)["pivotality"],
    "weight_mu": lambda rows: logistic_fit(rows)["mu"],
    "dropping_mu": lambda rows: logistic_fit(rows, with_mu=False)["loss"] - logistic_fit(rows)["loss"],
    "coherence_pivotality": lambda rows: lowest_less_highest(rows, "pivotality_1", by="coherence", parts=4),
    "coherence_flips": lambda rows: lowest_less_highest(rows, "flip_1", by="coherence", parts=4),
    "rescued": lambda rows: 1 - predicted_flips(rows).flip_1.mean(),
    "rescue_by_margin": lambda rows: -lowest_less_highest(predicted_flips(rows), "rescued", by="margin", parts=2),
    "joint_flips": joint_flips,
    "joint_accuracy": lambda rows: ((rows.pivotality_3 > rows.margin) == rows.flip_3).mean(),
}

ON_REPAIR = {
    "no_block_undoes": lambda rows: (early_rescues(rows).undoing_blocks == 0).mean(),
    "one_over_pr": lambda rows: undo_rate(rows) * early_rescues(rows).pr.mean(),
    ("one_over_pr", "the rate times the heads"): lambda rows: undo_rate(rows) * LAYERS * HEADS,
    "shared_layers": clustering,
}

ON_QUANT = {
    "int4": lambda rows: gap(rows, "quant_flip_rate", "composed", less="retrieved"),
    ("int4", "the same, at matched margin"): lambda rows: composed_at_matched_margin(
        rows, "quant_flip_rate", less="retrieved"
    ),
}

ON_CHUNKS = {
    "ranks_diverge": lambda rows: rows.query("margin > 0.5").token_id.nunique() / (WIDTH + 1),
}

# By the folder of the survey whose rows each function takes.
ON_ONE_SURVEY = {"windows": ON_WINDOWS, "repair": ON_REPAIR, "quant": ON_QUANT, "chunks-paper": ON_CHUNKS}

ON_PROSE_AND_CODE = {
    "code": lambda prose, code: share(code, "composed") - share(prose, "composed"),
    ("code", "recent or frequent alone"): lambda prose, code: prose.floor_covered.mean() - code.floor_covered.mean(),
}

ACROSS_MODELS = {
    "pr_follows_heads": pr_follows_heads,
    "composed_grows": lambda models: slope_per_doubling(models, lambda rows: share(rows, "composed")),
    ("composed_grows", "the same, of tokens recent or frequent"): lambda models: slope_per_doubling(
        models, lambda rows: rows.floor_covered.mean()
    ),
    "mu_grows": lambda models: slope_per_doubling(models, lambda rows: rows.mu.mean()),
}
