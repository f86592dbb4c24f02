"""Section 4.1: the split, what covers it, and how it moves with the context."""

import numpy as np

from maslov.core.intervals import Estimate
from maslov.reports.sample import Sample
from maslov.reports.table import Cells, ReportTable
from maslov.retrieval.routes import NUMBERED_RULES, RULES

FOLDS = 5


def split(sample: Sample) -> ReportTable:
    flags = {
        **sample.routes,
        "covered": ~sample.routes["composed"],
        "floor_covered": sample["floor_covered"],
        "frequency_covered": sample["frequency_covered"],
        "any_rule_top1": sample["any_rule_top1"],
    }
    return ReportTable.of_shares(
        "The split, and its controls",
        "Covered is retrieved plus selected. The controls use no n-gram: floor_covered is the recent and the most "
        "frequent tokens alone, and frequency_covered as many frequent tokens as there are candidates. "
        "any_rule_top1 is the paper's looser wording of retrieved.",
        {name: {"share": sample.bootstrap.share(flag)} for name, flag in flags.items()},
    )


def coverage_by_rule(sample: Sample) -> ReportTable:
    share, rule = sample.bootstrap.share, sample.rule
    rows = {
        name: {
            "first_to_list": share(rule == code),
            "cumulative": share((rule >= 0) & (rule <= code)),
            "of_selected": share(rule == code, sample.routes["selected"]),
        }
        for code, name in enumerate(RULES)
    }
    note = "How often each rule is the first, by precedence, to list the model's token."
    return ReportTable.of_shares("Coverage by rule", note, rows)


def coverage_by_candidates(sample: Sample) -> ReportTable:
    bootstrap, candidates = sample.bootstrap, sample["candidates"]

    def cells(where: np.ndarray | None) -> Cells:
        return {
            "candidates": bootstrap.mean(candidates, where),
            "covered": bootstrap.share(~sample.routes["composed"], where),
            "frequency_covered": bootstrap.share(sample["frequency_covered"], where),
        }

    rows = {f"{name} third": cells(where) for name, where in sample.terciles("candidates").items()}
    note = "Decisions in thirds by how many candidates the store proposed, beside as many frequent tokens."
    return ReportTable(
        "Coverage by number of candidates", note, rows | {"all": cells(None)}, ("covered", "frequency_covered")
    )


def selection_probe(sample: Sample) -> ReportTable:
    bootstrap, selected = sample.bootstrap, sample.routes["selected"]
    fold, state, rule = bootstrap.group % FOLDS, sample.firing_state, sample.rule
    shape = (FOLDS, 1 << len(NUMBERED_RULES), len(RULES))
    cells = np.ravel_multi_index((fold[selected], state[selected], rule[selected]), shape)
    counts = np.bincount(cells, minlength=np.prod(shape)).reshape(shape)
    elsewhere = counts.sum(0) - counts  # what each fold may learn from
    majority = elsewhere.sum(1).argmax(1)
    guesses = np.where(elsewhere.any(2), elsewhere.argmax(2), majority[:, None])
    tested = selected & elsewhere.any((1, 2))[fold]
    informed, blind = guesses[fold, state] == rule, majority[fold] == rule
    rows: dict[str, Estimate] = {
        "from rules_fired": bootstrap.share(informed, tested),
        "majority baseline": bootstrap.share(blind, tested),
        "gain": bootstrap.mean(informed.astype(int) - blind, tested),
    }
    return ReportTable.of_shares(
        "Does the choice follow from which rules fired?",
        f"On selected decisions: the accuracy of guessing the rule that lists the token, held out over {FOLDS} folds "
        "of passages.",
        {name: {"accuracy": estimate} for name, estimate in rows.items()},
    )


def split_by_context(sample: Sample) -> ReportTable:
    lengths, rows = sample["context_length"], {}
    low, high = 1, 4
    while low <= lengths.max(initial=0):
        if (where := (lengths >= low) & (lengths <= high)).any():
            flags = sample.routes | {"floor_covered": sample["floor_covered"]}
            rows[f"{low}-{high}"] = {name: sample.bootstrap.share(flag, where) for name, flag in flags.items()}
        low, high = high + 1, 4 * high
    return ReportTable.of_shares("The split by context length", "Rows are the number of tokens read.", rows)


def accuracy(sample: Sample) -> ReportTable:
    truth = sample["next_id"]
    known = ~np.isnan(truth)
    guesses = {"model": "token_id"} | ({"store": "store_token_id"} if sample.store else {})
    rows = {
        group: {
            name: sample.bootstrap.share(sample[column] == truth, where & known) for name, column in guesses.items()
        }
        for group, where in sample.groups.items()
    }
    note = "How often the model's token, and the store's prediction, is the text's own next token."
    return ReportTable.of_shares("Accuracy against the text", note, rows)
