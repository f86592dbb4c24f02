"""What `explain` returns."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, overload

from maslov.core.result_page import ResultWithPage
from maslov.explanations.details import Detail
from maslov.readout.columns import Row
from maslov.retrieval.evidence import Evidence
from maslov.retrieval.routes import Caps
from maslov.retrieval.store_info import StoreInfo


@dataclass(frozen=True)
class Circuit:
    """One of a decision's top heads or neurons."""

    name: str  # such as L3.H2 or L3.N117
    attribution: float  # what it adds to the token's logit
    pivotality: float  # what it adds to the margin
    own_argmax: int  # the token that it would pick on its own
    own_token: str


@dataclass(frozen=True)
class ActiveExpert:
    """An expert that worked on a decision: one that its router chose, or a shared one."""

    name: str  # such as L3.E5 or L3.shared
    weight: float  # the router's, by which all that it writes is multiplied
    attribution: float  # what it adds to the token's logit
    pivotality: float  # what it adds to the margin


@dataclass(frozen=True)
class Rival:
    """One of the tokens with the highest logits."""

    token_id: int
    token: str
    logit: float
    prob: float
    candidate: bool | None  # whether the store proposes it; None without a store


@dataclass(frozen=True, kw_only=True)
class Decision(Row):
    """The model's choice after one position of a prompt: a survey's columns, and the parts behind them."""

    read: str  # the context's last token; `token` is the one predicted after it
    generated: bool  # whether the model wrote the token that was read
    store_token: str | None
    facet_token: str
    blocks: dict[str, float]  # attributions; with `bias` they sum to the convention's logit
    bias: float
    block_pivotalities: dict[str, float]  # with `bias_pivotality` they sum to the margin
    bias_pivotality: float
    circuits: list[Circuit]  # the top heads and neurons, the largest attribution first
    rivals: list[Rival]  # the highest logits, the model's own token first
    evidence: Evidence | None  # the passage behind the rule that proposes the token
    experts: list[ActiveExpert] = field(default_factory=list)  # in a mixture, the largest attribution first
    match: Evidence | None = None  # the context's longest match in the corpus, with t after it if it ever is
    tap_parts: dict[str, float] = field(default_factory=dict)  # of these `blocks`, what a tap itself added


@dataclass(frozen=True)
class Part:
    """What one head or neuron adds to a logit, or to a lead."""

    name: str
    attribution: float


@dataclass(frozen=True)
class NamedToken:
    """A token that the user named, and where it stands at the last decision."""

    text: str
    ids: list[int]  # more than one where the text splits; the first is the one that counts
    tokens: list[str]
    split: bool
    token_id: int
    token: str
    logit: float
    prob: float
    rank: int  # from 1


@dataclass(frozen=True, kw_only=True)
class Target(NamedToken):
    """A token of the user's choice at the last decision, whether or not the model picks it."""

    behind: float  # the model's token's logit, less this one's
    blocks: dict[str, float]  # attributions; with `bias` they sum to the convention's logit
    bias: float
    tap_parts: dict[str, float]  # of these `blocks`, what a tap itself added
    circuits: list[Part]  # the top heads and neurons, the largest attribution first
    opposing: list[Part]  # those that lower its logit most, the strongest first
    experts: list[Part]  # in a mixture, the largest attribution first

    # As for a decision, if the model had picked this token. All but `copied_length` are None without a store.
    route: str | None
    store_token: str | None
    candidates: int | None
    rule: str | None
    rule_rank: int | None
    evidence: Evidence | None
    match: Evidence | None
    copied_length: int | None


@dataclass(frozen=True, kw_only=True)
class Lead:
    """How far the token that is explained is ahead of another, and which sources are on each side."""

    token_id: int  # the one that is explained: the user's `token`, or else the model's own
    token: str
    size: float  # its logit less the other's, so negative where it is behind
    blocks: dict[str, float]  # with `bias` they sum to `size`
    bias: float
    tap_parts: dict[str, float]  # of these `blocks`, what a tap itself added
    for_token: list[Part]  # of all heads and neurons, those that add most to the lead, the strongest first
    for_other: list[Part]  # those that take most from it


@dataclass(frozen=True, kw_only=True)
class LensLayer:
    """What the model would predict at the last decision, if it ended after this layer."""

    layer: int
    token_id: int
    token: str
    prob: float
    entropy: float  # in nats
    rivals: list[Rival]  # the highest logits, that token first
    final_rank: int  # here, of the token that the whole model picks
    final_prob: float
    token_rank: int | None  # here, of the user's `token`
    token_prob: float | None


@dataclass(frozen=True)
class Contrast(NamedToken):
    """The last decision against a token of the user's choice."""

    margin: float  # the model's token's logit, less this one's
    blocks: dict[str, float]  # each block's part of that margin
    bias: float
    circuits: dict[str, float]  # the same for the decision's top heads and neurons
    lead: Lead | None = None  # `explain` always gives it


@dataclass(frozen=True, repr=False)
class Trace(ResultWithPage, Sequence[Decision]):
    """A prompt's decisions: `trace[i]` is the one made after the token at position i."""

    model: str
    convention: str
    store: StoreInfo | None
    caps: Caps
    ids: list[int]  # all that the model saw: any BOS, the prompt, and what it generated
    texts: list[str]  # for each position, its share of the whole text
    decisions: list[Decision]
    against: Contrast | None
    details: list[Detail] | None = None  # for the explorer, one a decision
    engine: str = "native"  # or transformers
    level: str = "circuit"  # the finest parts that the model is split into: circuit, block or layer
    level_reason: str | None = None  # why it is no finer, and so why measures of heads and neurons are null
    need: bool = False  # whether `context_needed` was measured, so that a null there means more than 32 tokens
    rules: str = "paper"  # or longest
    token: Target | None = None
    lens: list[LensLayer] | None = None  # one for each layer
    tapped: bool = False  # whether a tap ran inside the model

    @overload
    def __getitem__(self, index: int) -> Decision: ...
    @overload
    def __getitem__(self, index: slice) -> list[Decision]: ...
    def __getitem__(self, index: int | slice) -> Decision | list[Decision]:
        return self.decisions[index]

    def __len__(self) -> int:
        return len(self.decisions)

    def __repr__(self) -> str:
        return f"<Trace of {len(self)} decisions by {self.model}, ending in {self[-1].token!r} ({self[-1].route})>"

    @property
    def text(self) -> str:
        """The prompt, and what was generated after it."""
        return "".join(self.texts)

    def to_frame(self) -> Any:
        """A pandas frame with one row for each decision, and a survey's columns."""
        from maslov.core.arrow_tables import schema_of, table_of

        columns = {}
        for column in fields(Row):
            columns[column.name] = [getattr(decision, column.name) for decision in self]
        return table_of(columns, schema_of(Row)).to_pandas()

    def to_json(self) -> dict[str, Any]:
        """The fields, as plain dictionaries and lists, without the explorer's `details`."""
        document = asdict(replace(self, details=None))
        del document["details"]
        return document

    def _repr_html_(self) -> str | None:
        return super()._repr_html_() if self.details else None
