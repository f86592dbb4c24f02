"""What a store adds to an explanation: routes, and the evidence for them.

None of it runs the model. So a trace can be made and shown without a store, and be given its routes afterwards.
"""

from dataclasses import replace

import numpy as np

from maslov.core.backend import row_slices
from maslov.explanations.trace import Decision, Target, Trace
from maslov.retrieval.evidence import Evidence, evidence_for, match_evidence
from maslov.retrieval.routes import Proposals, check_rules, retrieval_columns
from maslov.retrieval.store import Store
from maslov.text.contexts import Contexts
from maslov.text.tokenizer import Tokenizer

DECISIONS_AT_ONCE = 1024  # bounds the rules' lists, which may be as long as the prompt


def with_routes(trace: Trace, tokenizer: Tokenizer, store: Store) -> Trace:
    """What `explain` gives with this store, from what it gave with none. Both are without the explorer's details."""
    check_rules(store, trace.rules)
    bos_length = len(trace.ids) - len(trace)
    contexts = Contexts.of_prompt(np.array(trace.ids), bos_length)

    decisions = []
    for span in row_slices(len(trace), DECISIONS_AT_ONCE):
        proposals = Proposals(store, contexts.select(span), trace.caps, trace.rules)
        decisions += routed_decisions(trace[span], tokenizer, proposals, bos_length)
    # The last span holds the last decision.
    target = None if trace.token is None else routed_target(trace.token, tokenizer, proposals, bos_length)
    return replace(trace, store=store.info(), decisions=decisions, token=target, details=None)


def routed_decisions(
    decisions: list[Decision], tokenizer: Tokenizer, proposals: Proposals, bos_length: int
) -> list[Decision]:
    """`proposals` are for these same decisions."""
    tokens = np.array([decision.token_id for decision in decisions])  # [decisions]
    columns = retrieval_columns(proposals.contexts, proposals, tokens)
    matches = match_evidence(proposals, columns | {"token_id": tokens})
    values = {name: column.tolist() for name, column in columns.items()}

    routed = []
    for index, decision in enumerate(decisions):
        row = {name: column[index] for name, column in values.items()}
        candidates = set(proposals.candidates(index).tolist())
        with_route = replace(
            decision,
            **row,
            store_token=tokenizer.label(row["store_token_id"]),
            rivals=[replace(rival, candidate=rival.token_id in candidates) for rival in decision.rivals],
            evidence=_rule_evidence(proposals, index, decision.token_id, bos_length),
            match=matches[index],
        )
        routed.append(with_route)
    return routed


def routed_target(target: Target, tokenizer: Tokenizer, proposals: Proposals, bos_length: int) -> Target:
    """As if the model had picked the user's token, at the last of the decisions that `proposals` are for."""
    tokens = np.full(len(proposals.contexts), target.token_id)  # [decisions]
    columns = retrieval_columns(proposals.contexts, proposals, tokens)
    row = {name: column.tolist()[-1] for name, column in columns.items()}
    return replace(
        target,
        route=row["route"],
        store_token=tokenizer.label(row["store_token_id"]),
        candidates=row["candidates"],
        rule=row["rule"],
        rule_rank=row["rule_rank"],
        evidence=_rule_evidence(proposals, len(tokens) - 1, target.token_id, bos_length),
        match=match_evidence(proposals, columns | {"token_id": tokens})[-1],
    )


def _rule_evidence(proposals: Proposals, index: int, token: int, bos_length: int) -> Evidence | None:
    evidence = evidence_for(proposals, index, token)
    if evidence is None or evidence.passage.document is not None:
        return evidence
    # The passage is in the prompt itself. The store counts places in what the model saw, but a BOS has no position.
    passage = replace(evidence.passage, position=evidence.passage.position - bos_length)
    return replace(evidence, passage=passage)
