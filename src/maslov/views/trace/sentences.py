"""What the terminal and the explorer both say about a decision."""

from maslov.explanations.trace import Contrast, Decision, NamedToken, Target
from maslov.readout.context_needed import LENGTHS
from maslov.retrieval.evidence import Passage
from maslov.retrieval.longest import SHORTEST
from maslov.retrieval.store_info import StoreInfo
from maslov.views.stores import evidence_sentence
from maslov.views.terminal import counted, quoted, visible

STORE = "a store of simple rules, such as what usually follows these words,"
RULE_MEANINGS = {
    "longest": "what follows the longest match",
    "induction": "repeat what followed before",
    "quad": "what follows the last 3 tokens",
    "tri": "what follows the last 2 tokens",
    "bi": "what follows the last token",
    "grammar": "what follows these function words",
    "recent": "any recent token",
    "uni": "any common token",
}


def origin_phrase(decision: Decision) -> str:
    """Where the token came from, in brief. It follows "It is selected", and is empty without a store."""
    if decision.route is None:
        return ""
    if decision.rule is None:
        return "" if decision.route == "retrieved" else ", since no rule proposes it"
    if decision.rule == "closed":
        return " among the function words"
    how = "by" if decision.route == "retrieved" else "among the candidates of"
    return f" {how} the {decision.rule} rule ({RULE_MEANINGS[decision.rule]})"


def route_sentence(decision: Decision | Target, store: StoreInfo | None) -> str:
    """Why the decision has its route. This completes "It is selected: ", and is empty without a store."""
    if decision.route is None or store is None:
        return ""
    if decision.route == "retrieved":
        return f"{STORE} predicts this very token."
    prediction = f"{STORE} predicts {quoted(decision.store_token or '')}"
    candidates = counted(decision.candidates or 0, "candidate")
    if decision.route == "selected":
        return f"{prediction}, but has this token among its {candidates}."
    return (
        f"{prediction}, and does not even have this token among its {candidates}. "
        f"That is relative to one store: {visible(str(store))}. Another may have it."
    )


def rule_sentence(decision: Decision | Target, store: StoreInfo | None) -> str:
    """Which rule lists the token, and on what evidence. It is empty where no rule does."""
    if decision.rule is None:
        return ""
    if decision.rule == "closed":
        return "It is a function word or a punctuation mark, and those are always candidates."
    listing = f"The {decision.rule} rule ({RULE_MEANINGS[decision.rule]}) lists it"
    if decision.rule_rank:
        listing += f" in place {decision.rule_rank}"
    if decision.evidence is None:
        return f"{listing}."
    sentence = f"{listing}: {evidence_sentence(decision.evidence, store)}"
    if decision.rule == "induction" and decision.evidence.span == 1 and decision.route == "selected":
        sentence += " A match of only one token makes a candidate, and never the prediction."
    return sentence


def match_sentence(decision: Decision | Target) -> str:
    """The matches that are too long for the paper's rules to see. It is empty if there are none."""
    sentences = []
    match = decision.match
    if match is not None and match_passage(decision) is not None:
        occurs = f"The last {match.span:,} tokens occur {counted(match.total, 'time')} in the store's corpus"
        if match.token_id == decision.token_id:
            sentences.append(f"{occurs}, and this token follows {counted(match.count, 'time')}.")
        else:
            sentences.append(f"{occurs}, but never before this token. The commonest there is {quoted(match.token)}.")
    if (decision.copied_length or 0) > SHORTEST:
        sentences.insert(0, f"It ends a repeat of {decision.copied_length:,} tokens from earlier in this text.")
    return " ".join(sentences)


def rule_passage(decision: Decision | Target) -> Passage | None:
    """The passage behind the rule. It is left out where the match's passage shows the same place."""
    if decision.evidence is None:
        return None
    passage = decision.evidence.passage
    match = match_passage(decision)
    if match is not None and (match.document, match.position) == (passage.document, passage.position):
        return None
    return passage


def match_passage(decision: Decision | Target) -> Passage | None:
    """The passage that `match_sentence` speaks of. There is none where the rule's own evidence is that match."""
    match = decision.match
    if match is None or match.span < SHORTEST or match == decision.evidence:
        return None
    return match.passage


def need_sentence(decision: Decision) -> str:
    """For a decision whose `context_needed` was measured."""
    needed = decision.context_needed
    if needed is None:
        return f"It needs more than the last {max(LENGTHS)} tokens: shown only those, the model picks another."
    if needed == decision.context_length:
        return f"It needs its whole context of {counted(needed, 'token')}: no shorter one that was tried gives it."
    ending = "token" if needed == 1 else f"{needed} tokens"
    return f"It needs only the last {ending}: shown nothing else, the model still picks it."


def contrast_sentence(decision: Decision, against: Contrast) -> str:
    """Where the other token stands, beside the one that is explained."""
    lead = against.lead
    assert lead is not None
    if against.token_id == lead.token_id:
        whose = "the model's own token" if against.token_id == decision.token_id else "the very token that is explained"
        return f"{quoted(against.token)} is {whose}."
    return _standing_sentence(against, lead.token, lead.size)


def target_sentence(decision: Decision, target: Target) -> str:
    if target.token_id == decision.token_id:
        return f"{quoted(target.token)} is the model's own token."
    return _standing_sentence(target, decision.token, target.behind)


def _standing_sentence(named: NamedToken, other_token: str, behind: float) -> str:
    verb = "trails" if behind >= 0 else "leads"
    return (
        f"{quoted(named.token)} ranks {named.rank:,}, with probability {probability(named.prob)}. "
        f"Its logit is {named.logit:.2f}, which {verb} {quoted(other_token)} by {abs(behind):.2f}."
    )


def split_sentence(named: NamedToken, done: str) -> str:
    """It is empty where the user's text is one token. `done` says what becomes of the first, as "compared"."""
    if not named.split:
        return ""
    tokens = ", ".join(quoted(token) for token in named.tokens)
    return f"It splits into {len(named.ids)} tokens, {tokens}. The first is {done}. "


def tap_sentence(parts: dict[str, float]) -> str:
    """How much of the blocks' parts no head or neuron wrote. It is empty where a tap added nothing of its own."""
    if not parts:
        return ""
    return f"The tap's own edits add {sum(parts.values()):+.2f} to the logit, which is counted in {', '.join(parts)}. "


def level_sentence(level: str, reason: str | None) -> str:
    """Why no head or neuron is named. It is empty where they are."""
    if level == "circuit":
        return ""
    return f"Heads and neurons are not measured: the model splits only into {level}s, since {reason}."


def probability(prob: float) -> str:
    """As a percentage, unless it is tiny. A small one never reads as zero."""
    if prob >= 0.001:
        return f"{prob:.1%}"
    if prob >= 0.000_001:
        return f"{100 * prob:.2g}%"
    return f"{prob:.2g}"
