"""What a forward pass measured at one decision, as Datalog facts."""

from dataclasses import dataclass

import numpy as np

from maslov.core.errors import InputError
from maslov.model.model import Model
from maslov.readout.decomposition import last_decision, source_names, source_vectors
from maslov.theory.programs.program_file import Facts

UNIT = 1e-6  # weights are written to six places
ROUNDING_ALLOWED = 1e-4  # as a share of the terms' sizes, which is far more than float32 loses
UNDERFLOW = 800  # exp(-800) is 0 even in float64


@dataclass(frozen=True, eq=False)
class MeasuredDecision:
    """One forward pass's last decision. The *listed* tokens are those with the highest logits."""

    logits: np.ndarray  # [vocabulary]
    capped_logits: np.ndarray  # [vocabulary], as the softmax sees them
    listed: np.ndarray  # [listed], the highest logit first
    others: np.ndarray  # [vocabulary - listed], the highest logit first
    source_names: list[str]
    source_vectors: np.ndarray  # [sources, width]
    rows: np.ndarray  # [listed, width], of the unembedding
    mean_row: np.ndarray | None  # [width], the whole unembedding's; None unless the convention is centred
    logit_biases: np.ndarray | None  # [listed], in a model that adds a bias to its logits

    @classmethod
    def of(cls, model: Model, ids: np.ndarray, listed_count: int, level: str, convention: str) -> "MeasuredDecision":
        recording, logits = last_decision(model, ids)
        by_logit = np.argsort(-logits, kind="stable")
        listed = by_logit[:listed_count]
        mean_row = None
        if convention == "centred":
            mean_row = model.backend.get(model.unembedding.mean).astype(np.float64)
        bias = model.unembedding.bias
        return cls(
            logits=logits,
            capped_logits=model.forward.capped(logits),
            listed=listed,
            others=by_logit[listed_count:],
            source_names=source_names(model, level),
            source_vectors=next(source_vectors(model, recording, level)),
            rows=model.host_unembedding[listed].astype(np.float64),
            mean_row=mean_row,
            logit_biases=None if bias is None else model.backend.get(bias)[listed].astype(np.float64),
        )

    @property
    def token(self) -> int:
        """The model's greedy token."""
        return int(self.listed[0])

    @property
    def logit(self) -> float:
        return float(self.logits[self.token])

    @property
    def directions(self) -> np.ndarray:
        """The listed tokens' rows under the convention: [listed, width]."""
        return self.rows if self.mean_row is None else self.rows - self.mean_row

    def masses(self, temperature: float) -> np.ndarray:
        """Each token's probability before it is normalised: [vocabulary]."""
        return np.exp((self.capped_logits - self.capped_logits[self.token]) / temperature)


def label_facts(model: Model, decision: MeasuredDecision) -> Facts:
    labels = [model.tokenizer.label(token) for token in decision.listed.tolist()]
    return Facts(
        name="label",
        attributes="tok:number, text:symbol",
        columns=[decision.listed, labels],
        comment="The tokens that compete. No rule reads this.",
        inline=True,
    )


def contribution_facts(decision: MeasuredDecision) -> tuple[Facts, float]:
    """What each source adds to each listed token's logit, and the most by which float32 made their sum miss it."""
    comment = (
        "THE DENSE REMAINDER. No rule explains these: they are what each source adds to each token's logit.\n"
        '"rounding" is what float32 lost, so that the sum is the logit of the forward pass.'
    )
    names = list(decision.source_names)
    contributions = decision.directions @ decision.source_vectors.T  # [listed, sources]
    if decision.logit_biases is not None:
        contributions[:, names.index("bias")] += decision.logit_biases
    if decision.mean_row is not None:  # centring took the same amount from every logit, and one more source returns it
        comment += '\n"common" is the part that all tokens share, which changes no probability.'
        names.append("common")
        common = decision.source_vectors.sum(axis=0) @ decision.mean_row
        contributions = np.column_stack([contributions, np.full(len(decision.listed), common)])

    largest_gap = _checked_gap(decision, contributions)
    weights = _rounded_to_add_up(contributions, decision.logits[decision.listed])
    names.append("rounding")

    source_column = names * len(decision.listed)
    token_column = np.repeat(decision.listed, len(names))
    facts = Facts(
        name="contrib",
        attributes="source:symbol, tok:number, w:float",
        columns=[source_column, token_column, weights.ravel()],
        comment=comment,
    )
    return facts, largest_gap


def _checked_gap(decision: MeasuredDecision, contributions: np.ndarray) -> float:
    """The largest gap between a logit and the sum of its [listed, sources] contributions, if rounding explains it."""
    gaps = abs(decision.logits[decision.listed] - contributions.sum(axis=1))  # [listed]
    term_sizes = abs(decision.rows) @ abs(decision.source_vectors).sum(axis=0)  # [listed]
    if (gaps > ROUNDING_ALLOWED * term_sizes).any():
        raise InputError(f"the sources miss the model's logits by {gaps.max():.2g}; check the model with maslov verify")
    return float(gaps.max())


def _rounded_to_add_up(contributions: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """Round [listed, sources] contributions, and add a column that makes each row's sum its logit, [listed]."""
    units = np.round(contributions / UNIT)
    targets = np.round(logits / UNIT)
    # The winner leads by at least one unit, or a tie would be left to the order in which the weights are added.
    targets[1:] = np.minimum(targets[1:], targets[0] - 1)
    remainders = targets - units.sum(axis=1)
    return np.column_stack([units, remainders]) * UNIT + 0.0  # adding 0.0 turns -0.0 into 0.0


def rest_facts(decision: MeasuredDecision, temperature: float) -> list[Facts]:
    """What the softmax needs to know of the tokens that are not listed."""
    logits = decision.capped_logits[decision.others]  # [others], the highest first
    if len(logits):
        highest = float(logits[0])
        mass = highest + temperature * np.log(np.exp((logits - highest) / temperature).sum())
    else:  # a program cannot spell minus infinity, so their mass is one that underflows to 0
        highest = decision.capped_logits[decision.token] - UNDERFLOW * temperature
        mass = highest

    return [
        Facts(name="temperature", attributes="t:float", columns=[[temperature]], inline=True),
        Facts(
            name="rest",
            attributes="l:float",
            columns=[[mass]],
            comment="All other tokens: temperature times the log of their summed exp(logit / temperature).",
            inline=True,
        ),
        Facts(
            name="rest_extent",
            attributes="n:number, highest:float",
            columns=[[len(logits)], [highest]],
            comment="How many they are, and their highest logit, which bound that mass at any other temperature.",
            inline=True,
        ),
    ]


def gram_facts(decision: MeasuredDecision) -> Facts:
    directions = decision.directions
    gram = directions @ directions.T  # [listed, listed]
    first, second = np.triu_indices(len(gram))
    return Facts(
        name="gram",
        attributes="a:number, b:number, g:float",
        columns=[decision.listed[first], decision.listed[second], gram[first, second]],
        comment="Inner products of the tokens' rows, each pair once.",
    )
