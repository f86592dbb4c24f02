"""The last decision in plain sentences: the token, its route, what carried it and how near it was to flipping."""

from rich.text import Text

from maslov.explanations.trace import Contrast, Decision, Target, Trace
from maslov.model.source import SHARED, Source
from maslov.views.stores import passage_text
from maslov.views.terminal import Cell, Screen, counted, quoted, route_text
from maslov.views.trace.parts import gap_parts, logit_parts, mean_logit
from maslov.views.trace.sentences import (
    contrast_sentence,
    level_sentence,
    match_passage,
    match_sentence,
    need_sentence,
    probability,
    route_sentence,
    rule_passage,
    rule_sentence,
    split_sentence,
    tap_sentence,
    target_sentence,
)
from maslov.views.trace.text import show_ending

SOURCES_NAMED = 3  # in one sentence

# By a source's kind, what its name means.
SOURCE_MEANINGS = {
    "embed": "the token embedding",
    "bias": "the output's constant",
    "attn": "layer {layer}'s attention",
    "mlp": "layer {layer}'s MLP",
    "layer": "layer {layer}",
    "head": "head {unit} of layer {layer}",
    "neuron": "neuron {unit} of layer {layer}",
    "expert": "{expert} of layer {layer}",
}
EXPERT_NEURON_MEANING = "neuron {unit} of {expert} in layer {layer}"


def show_answer(screen: Screen, trace: Trace) -> None:
    """Without a store, it says nothing of routes."""
    last = trace[-1]
    show_ending(screen, trace)
    screen.gap()
    _say_prediction(screen, last)
    _say_route(screen, trace, last, opening="It is ")
    _say_match(screen, last)
    if trace.need:
        screen.say(need_sentence(last))
    screen.gap()
    _say_what_carried(screen, trace, last, Text("What carried it. ", "bold"), _logit_sentence(last, trace.convention))
    screen.gap()
    _say_how_near_a_flip(screen, last)
    if trace.token:
        screen.gap()
        say_target(screen, trace, trace.token)
    if trace.against:
        screen.gap()
        say_contrast(screen, last, trace.against)


def show_late_routes(screen: Screen, trace: Trace) -> None:
    """What `show_answer` would have said besides, had it been given the starter store, which has no index."""
    last = trace[-1]
    if last.generated:
        screen.gap()
        show_ending(screen, trace)
    screen.gap()
    _say_route(screen, trace, last, Text.assemble(("Where it came from. ", "bold"), f"{quoted(last.token)} is "))
    if trace.token and trace.token.token_id != last.token_id:
        screen.gap()
        _say_route(screen, trace, trace.token, f"If the model picked {quoted(trace.token.token)}, it would be ")


def _say_prediction(screen: Screen, last: Decision) -> None:
    opening = f"At the end, after {quoted(last.read)}, the model" if last.generated else "The model"
    screen.say(f"{opening} predicts {quoted(last.token)}, with probability {probability(last.prob)}.", style="bold")


def _say_route(screen: Screen, trace: Trace, token: Decision | Target, opening: Cell) -> None:
    """The route and its evidence, if there is a store."""
    if token.route is not None:
        why = f": {route_sentence(token, trace.store)} {rule_sentence(token, trace.store)}"
        screen.say(opening, route_text(token.route), why)
    if passage := rule_passage(token):
        screen.say("  ", passage_text(passage, folders=False))


def _say_match(screen: Screen, token: Decision | Target) -> None:
    """Any long match, in the text itself or in the store's index."""
    if sentence := match_sentence(token):
        screen.say(sentence)
    if passage := match_passage(token):
        screen.say("  ", passage_text(passage, folders=False))


def _logit_sentence(last: Decision, convention: str) -> str:
    if convention == "centred":
        total = sum(logit_parts(last).values())
        origin = f"the vocabulary's mean of {mean_logit(last):.2f}, plus {total:.2f} from the model's parts"
    else:
        origin = "a sum over the model's parts"
    return f"Its logit (its score) of {last.logit:.2f} is {origin}. "


def _say_what_carried(screen: Screen, trace: Trace, token: Decision | Target, heading: Text, opening: str) -> None:
    blocks = logit_parts(token)
    circuits = {circuit.name: circuit.attribution for circuit in token.circuits}
    experts = {expert.name: expert.attribution for expert in token.experts}
    of_experts = ""
    if experts:
        of_experts = f"Among the {counted(len(experts), 'expert')} at work, they are {_largest_in_words(experts)}. "
    of_circuits = level_sentence(trace.level, trace.level_reason)
    if circuits:
        of_circuits = f"Among single heads and neurons, they are {_largest_in_words(circuits)}."
    screen.say(
        heading,
        opening,
        f"The largest are {_largest_in_words(blocks)}. ",
        tap_sentence(token.tap_parts),
        of_experts,
        of_circuits,
    )


def _say_how_near_a_flip(screen: Screen, last: Decision) -> None:
    runner_up = last.rivals[1]
    screen.say(
        Text("How near it was to flipping. ", "bold"),
        f"The runner-up is {quoted(runner_up.token)}, with probability {probability(runner_up.prob)}, ",
        f"behind by a margin of {last.margin:.2f} logits. ",
        f"The nearest flip is to {quoted(last.facet_token)}: ",
        f"it takes a change of length {last.facet_distance:.3g} in the model's final vector (the residual).",
    )


def say_target(screen: Screen, trace: Trace, target: Target) -> None:
    opening = Text("Your token. ", "bold")
    screen.say(opening, split_sentence(target, "explained"), target_sentence(trace[-1], target))
    if target.token_id != trace[-1].token_id:
        _say_route(screen, trace, target, opening="If the model picked it, it would be ")
        _say_match(screen, target)
        heading = Text(f"What carries {quoted(target.token)}. ", "bold")
        total = sum(logit_parts(target).values())
        _say_what_carried(screen, trace, target, heading, f"The model's parts add {total:.2f} to its logit. ")


def say_contrast(screen: Screen, last: Decision, against: Contrast) -> None:
    lead = against.lead
    assert lead is not None
    opening = Text(f"Against {quoted(against.text)}. ", "bold")
    screen.say(opening, split_sentence(against, "compared"), contrast_sentence(last, against))
    if against.token_id == lead.token_id:
        return

    parts = gap_parts(lead)
    for token, sign, circuits in [(lead.token, 1, lead.for_token), (against.token, -1, lead.for_other)]:
        sentences = []
        if blocks := {name: sign * part for name, part in parts.items() if sign * part > 0}:
            sentences.append(f"The largest parts on its side are {_largest_by_name(blocks)}.")
        if single := {circuit.name: sign * circuit.attribution for circuit in circuits}:
            sentences.append(f"Among single heads and neurons, they are {_largest_by_name(single)}.")
        screen.say(Text(f"For {quoted(token)}. ", "bold"), " ".join(sentences) or "No part is on its side.")
    if lead.tap_parts:
        screen.say(f"The tap's own edits add {sum(lead.tap_parts.values()):+.2f} to the lead of {quoted(lead.token)}.")


def _largest_in_words(parts: dict[str, float]) -> str:
    """Such as "layer 5's MLP (L5.mlp, +7.62) and layer 0's attention (L0.attn, +0.67)"."""
    return _joined([f"{_meaning_of(name)} ({name}, {parts[name]:+.2f})" for name in _largest(parts)])


def _largest_by_name(parts: dict[str, float]) -> str:
    """Such as "L5.mlp (+7.62) and L0.attn (+0.67)", where earlier sentences have shown how to read a name."""
    return _joined([f"{name} ({parts[name]:+.2f})" for name in _largest(parts)])


def _largest(parts: dict[str, float]) -> list[str]:
    return sorted(parts, key=lambda name: -parts[name])[:SOURCES_NAMED]


def _joined(phrases: list[str]) -> str:
    if len(phrases) == 1:
        return phrases[0]
    return f"{', '.join(phrases[:-1])} and {phrases[-1]}"


def _meaning_of(name: str) -> str:
    source = Source.parse(name)
    is_expert_neuron = source.is_circuit and source.expert is not None
    meaning = EXPERT_NEURON_MEANING if is_expert_neuron else SOURCE_MEANINGS[source.kind]
    expert = "the shared expert" if source.expert == SHARED else f"expert {source.expert}"
    return meaning.format(layer=source.layer, unit=source.unit, expert=expert)
