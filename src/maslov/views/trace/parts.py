"""A decision's logit and its leads, each as parts by name: the blocks, and `bias`."""

from maslov.explanations.trace import Decision, Lead, Target

DECIMALS = 2  # of every logit shown


def logit_parts(decision: Decision | Target) -> dict[str, float]:
    return decision.blocks | {"bias": decision.bias}


def margin_parts(decision: Decision) -> dict[str, float]:
    return decision.block_pivotalities | {"bias": decision.bias_pivotality}


def gap_parts(lead: Lead) -> dict[str, float]:
    return lead.blocks | {"bias": lead.bias}


def mean_logit(decision: Decision) -> float:
    """What the centred convention leaves out of the parts: the mean logit of the vocabulary.

    It is the difference of the two numbers as they are shown, so that all three add up to the last digit.
    """
    total = sum(logit_parts(decision).values())
    return round(decision.logit, DECIMALS) - round(total, DECIMALS)
