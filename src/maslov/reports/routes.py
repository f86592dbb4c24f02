"""Section 4.1: the split, what covers it, and how it moves with the context."""

import numpy as np

from maslov.reports.by_route import shares_by_route
from maslov.reports.sample import NO_RULE, Sample
from maslov.reports.table import Cells, ReportTable
from maslov.retrieval.routes import NUMBERED_RULES, RULES

FOLDS = 5
FIRING_STATES = 1 << len(NUMBERED_RULES)  # each rule fires or does not
CONTEXT_GROWTH = 4  # the rows by context length are 1-4, 5-16, 17-64 and so on


def split(sample: Sample) -> ReportTable:
    flags = sample.routes | {
        "covered": ~sample.routes["composed"],
        "floor_covered": sample["floor_covered"],
        "frequency_covered": sample["frequency_covered"],
        "any_rule_top1": sample["any_rule_top1"],
    }
    rows = {name: {"share": sample.bootstrap.share(flag)} for name, flag in flags.items()}
    note = (
        "Covered is retrieved plus selected. The controls use no n-gram: floor_covered is the recent and the most "
        "frequent tokens alone, and frequency_covered as many frequent tokens as there are candidates. "
        "any_rule_top1 is the paper's looser wording of retrieved."
    )
    return ReportTable.of_shares("The split, and its controls", note, rows)


def coverage_by_rule(sample: Sample) -> ReportTable:
    bootstrap = sample.bootstrap
    listed = sample.rule != NO_RULE
    rows = {}
    for precedence, rule in enumerate(RULES):
        if rule == "longest" and sample.rules == "paper":
            continue
        is_first = sample.rule == precedence
        rows[rule] = {
            "first_to_list": bootstrap.share(is_first),
            "cumulative": bootstrap.share(listed & (sample.rule <= precedence)),
            "of_selected": bootstrap.share(is_first, where=sample.routes["selected"]),
        }
    note = "How often each rule is the first, by precedence, to list the model's token."
    return ReportTable.of_shares("Coverage by rule", note, rows)


def coverage_by_candidates(sample: Sample) -> ReportTable:
    def cells(where: np.ndarray | None) -> Cells:
        return {
            "candidates": sample.bootstrap.mean(sample["candidates"], where),
            "covered": sample.bootstrap.share(~sample.routes["composed"], where),
            "frequency_covered": sample.bootstrap.share(sample["frequency_covered"], where),
        }

    rows = {f"{tercile} third": cells(where) for tercile, where in sample.terciles("candidates").items()}
    rows["all"] = cells(where=None)
    note = "Decisions in thirds by how many candidates the store proposed, beside as many frequent tokens."
    return ReportTable("Coverage by number of candidates", note, rows, shares=("covered", "frequency_covered"))


def selection_probe(sample: Sample) -> ReportTable:
    """Guess which rule lists a selected token from which rules fired, by what was commonest in the other folds."""
    bootstrap = sample.bootstrap
    fold = bootstrap.group % FOLDS  # [decisions]; a passage stays within one fold
    seen = _counts_in_other_folds(sample, fold)  # [folds, firing states, rules]

    commonest = seen.sum(axis=1).argmax(axis=1)  # [folds]
    commonest_in_state = seen.argmax(axis=2)  # [folds, firing states]
    state_was_seen = seen.any(axis=2)  # [folds, firing states]
    guesses = np.where(state_was_seen, commonest_in_state, commonest[:, None])  # [folds, firing states]

    has_training_data = seen.sum(axis=(1, 2)) > 0  # [folds]
    tested = sample.routes["selected"] & has_training_data[fold]  # [decisions]
    probe_is_right = guesses[fold, sample.firing_state] == sample.rule  # [decisions]
    baseline_is_right = commonest[fold] == sample.rule  # [decisions]
    gain = probe_is_right.astype(int) - baseline_is_right
    rows = {
        "from rules_fired": {"accuracy": bootstrap.share(probe_is_right, tested)},
        "majority baseline": {"accuracy": bootstrap.share(baseline_is_right, tested)},
        "gain": {"accuracy": bootstrap.mean(gain, tested)},
    }
    note = (
        f"On selected decisions: the accuracy of guessing the rule that lists the token, held out over {FOLDS} folds "
        "of passages."
    )
    return ReportTable.of_shares("Does the choice follow from which rules fired?", note, rows)


def _counts_in_other_folds(sample: Sample, fold: np.ndarray) -> np.ndarray:
    """For each fold, the selected decisions outside it, counted by state and rule: [folds, firing states, rules]."""
    selected = sample.routes["selected"]
    shape = (FOLDS, FIRING_STATES, len(RULES))
    cells = np.ravel_multi_index((fold[selected], sample.firing_state[selected], sample.rule[selected]), shape)
    counts = np.bincount(cells, minlength=np.prod(shape)).reshape(shape)
    return counts.sum(axis=0) - counts


def split_by_context(sample: Sample) -> ReportTable:
    lengths = sample["context_length"]
    flags = sample.routes | {"floor_covered": sample["floor_covered"]}
    rows = {}
    shortest = 1
    longest = CONTEXT_GROWTH
    while shortest <= lengths.max(initial=0):
        where = (lengths >= shortest) & (lengths <= longest)
        if where.any():
            rows[f"{shortest}-{longest}"] = {name: sample.bootstrap.share(flag, where) for name, flag in flags.items()}
        shortest = longest + 1
        longest *= CONTEXT_GROWTH
    return ReportTable.of_shares("The split by context length", "Rows are the number of tokens read.", rows)


def accuracy(sample: Sample) -> ReportTable:
    next_ids = sample["next_id"]
    has_next = ~np.isnan(next_ids)  # a document's last token has none
    is_right = {"model": sample["token_id"] == next_ids}
    if sample.store:
        is_right["store"] = sample["store_token_id"] == next_ids
    rows = shares_by_route(sample, is_right, among=has_next)
    note = "How often the model's token, and the store's prediction, is the text's own next token."
    return ReportTable.of_shares("Accuracy against the text", note, rows)
