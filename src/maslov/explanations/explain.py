"""`explain`: every decision of one prompt, in full."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, overload

import numpy as np

from maslov.core.errors import InputError, require_at_least
from maslov.core.progress import progress_bar
from maslov.core.result_page import ResultWithPage
from maslov.explanations.details import Detail, details_of
from maslov.model.generation import continue_greedily
from maslov.model.model import Model
from maslov.readout.attribution import block_attributions
from maslov.readout.columns import Row
from maslov.readout.reader import Anatomy, Columns, Reader
from maslov.readout.recording import Recording, record
from maslov.readout.sources import block_names, circuit_names
from maslov.retrieval.evidence import Evidence, evidence_for
from maslov.retrieval.routes import DEFAULT_CAPS, Caps, Proposals
from maslov.retrieval.starter import StoreLike, resolve_store
from maslov.retrieval.store import StoreInfo
from maslov.text.contexts import Contexts
from maslov.text.prompts import PromptLike, read_prompt, read_target

RIVALS_KEPT = 5


@dataclass(frozen=True)
class Circuit:
    name: str
    attribution: float
    pivotality: float
    own_argmax: int
    own_token: str


@dataclass(frozen=True)
class Rival:
    token_id: int
    token: str
    logit: float
    prob: float
    candidate: bool | None  # whether the store lists it


@dataclass(frozen=True, kw_only=True)
class Decision(Row):
    read: str  # the context's last token; `token` is the one predicted after it
    generated: bool  # whether the model wrote the token that was read
    store_token: str | None
    facet_token: str
    blocks: dict[str, float]  # attributions; with `bias` they sum to the convention's logit
    bias: float
    block_pivotalities: dict[str, float]  # with `bias_pivotality` they sum to the margin
    bias_pivotality: float
    circuits: list[Circuit]
    rivals: list[Rival]  # the highest logits, the model's own token first
    evidence: Evidence | None


@dataclass(frozen=True)
class Contrast:
    """The last decision against a token of the user's choice."""

    text: str
    ids: list[int]  # more than one where the text splits; the first is the one compared
    tokens: list[str]
    split: bool
    token_id: int
    token: str
    logit: float
    prob: float
    rank: int  # from 1
    margin: float  # the model's token's logit, less this one's
    blocks: dict[str, float]  # each block's part of that margin
    bias: float
    circuits: dict[str, float]  # the same for the decision's top circuits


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
        return "".join(self.texts)

    def to_frame(self) -> Any:
        """A pandas frame with a survey's columns."""
        from maslov.core.arrow_tables import schema_of, table_of

        columns = {field.name: [getattr(row, field.name) for row in self] for field in fields(Row)}
        return table_of(columns, schema_of(Row)).to_pandas()

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(replace(self, details=None)).items() if name != "details"}

    def _repr_html_(self) -> str | None:
        return super()._repr_html_() if self.details else None


def explain(
    model: Model,
    prompt: PromptLike,
    *,
    store: StoreLike = None,
    convention: str = "centred",
    generate: int = 0,
    against: str | int | None = None,
    chat: bool = False,
    caps: Caps = DEFAULT_CAPS,
    detail: bool = True,
    progress: bool = True,
) -> Trace:
    """One decision for every position of `prompt` (text or ids), and of `generate` greedy tokens after it.

    `store` is a store or its path, "none", or by default the model's starter store. With `chat`,
    generation stops at the end of the model's turn. `detail=False` saves the time that only the explorer needs.
    """
    tokenizer, context = model.tokenizer, model.spec.context
    require_at_least("generate", generate, 0)
    given = read_prompt(tokenizer, prompt, context, chat)
    if len(given.ids) + generate > context:
        raise InputError(
            f"{len(given.ids):,} tokens of prompt and {generate:,} generated exceed the model's context of "
            f"{context:,}; lower --generate"
        )
    target = None if against is None else read_target(tokenizer, against)
    reader = Reader(model, convention)
    rules = resolve_store(model, store, progress)

    with model.backend.computing():
        ids = given.ids.tolist()
        with progress_bar("Generating", generate, "tokens", progress) as bar:
            for token in continue_greedily(model.kernel, given.ids, generate, model.spec.end_ids if chat else ()):
                ids.append(token)
                bar.update()
        contexts = Contexts.of([np.array(ids)], [given.added])
        decisions: list[Decision] = []
        details: list[Detail] = []
        contrast = None
        with progress_bar("Explaining", len(contexts), "decisions", progress) as bar:
            for recording in record(model.kernel, contexts):
                anatomy = reader.read(recording, own_argmaxes=True)
                proposals = Proposals(rules, contexts.select(recording.decisions), caps) if rules else None
                prompt_length = len(given.ids) - given.added
                start = recording.decisions.start
                decisions += _decisions(model, anatomy, proposals, ids[given.added :], start, prompt_length)
                details += details_of(model, recording, anatomy, proposals, RIVALS_KEPT) if detail else ()
                if target and len(decisions) == len(contexts):
                    contrast = _contrast(model, recording, anatomy, target)
                bar.update(len(anatomy.rivals))
    decisions = [_without_bos(decision, given.added) for decision in decisions]
    texts = tokenizer.texts(ids[given.added :])
    info = rules.info() if rules else None
    return Trace(model.name, convention, info, caps, ids, texts, decisions, contrast, details or None)


def _without_bos(decision: Decision, added: int) -> Decision:
    """The store counts places in what the model saw, where a BOS has no position."""
    evidence = decision.evidence
    if not added or evidence is None or evidence.passage.document is not None:
        return decision
    passage = replace(evidence.passage, position=evidence.passage.position - added)
    return replace(decision, evidence=replace(evidence, passage=passage))


def _decisions(
    model: Model, anatomy: Anatomy, proposals: Proposals | None, ids: list[int], start: int, prompt_length: int
) -> Iterator[Decision]:
    backend, label, names = model.backend, model.tokenizer.label, block_names(model.spec)
    columns: Columns = anatomy.columns | (proposals.route(anatomy.columns["token_id"]) if proposals else {})
    rivals = anatomy.rivals[:, :RIVALS_KEPT]
    logits = backend.get(backend.take(anatomy.logits, backend.put(rivals))).astype(np.float64)
    probs = np.exp(model.kernel.capped(logits) - anatomy.log_partition[:, None])
    assert anatomy.own_argmaxes is not None
    for i, values in enumerate(zip(*(column.tolist() for column in columns.values()))):
        row, position = dict(zip(columns, values)), start + i
        candidates = None if proposals is None else set(proposals.candidates(i).tolist())
        circuits = zip(
            circuit_names(model.spec, anatomy.circuits[i]),
            anatomy.circuit_attributions[i].tolist(),
            anatomy.circuit_pivotalities[i].tolist(),
            anatomy.own_argmaxes[i].tolist(),
        )
        yield Decision(
            **row,
            document=0,
            position=position,
            context_length=position + 1,
            next_id=ids[position + 1] if position + 1 < len(ids) else None,
            token=label(row["token_id"]),
            read=label(ids[position]),
            generated=position >= prompt_length,
            store_token=label(row["store_token_id"]) if proposals else None,
            facet_token=label(row["facet_id"]),
            blocks=dict(zip(names, anatomy.blocks[i].tolist())),
            bias=float(anatomy.blocks[i, -1]),
            block_pivotalities=dict(zip(names, anatomy.block_pivotalities[i].tolist())),
            bias_pivotality=float(anatomy.block_pivotalities[i, -1]),
            circuits=[Circuit(*circuit, label(circuit[-1])) for circuit in circuits],
            rivals=[
                Rival(token, label(token), logit, prob, None if candidates is None else token in candidates)
                for token, logit, prob in zip(rivals[i].tolist(), logits[i].tolist(), probs[i].tolist())
            ],
            evidence=evidence_for(proposals, i, row["token_id"]) if proposals else None,
        )


def _contrast(model: Model, recording: Recording, anatomy: Anatomy, target: list[int]) -> Contrast:
    backend, tokenizer, rows = model.backend, model.tokenizer, model.unembedding.rows
    logits = backend.get(anatomy.logits[-1]).astype(np.float64)
    token, other = int(anatomy.rivals[-1, 0]), target[0]
    between = rows[backend.put(anatomy.rivals[:, 0])] - rows[other]
    blocks = block_attributions(model.kernel, recording, between)[-1].tolist()
    circuits = backend.get(anatomy.circuit_writes[-1] @ between[-1]).tolist()
    return Contrast(
        text=tokenizer.decode(target),
        ids=target,
        tokens=[tokenizer.label(part) for part in target],
        split=len(target) > 1,
        token_id=other,
        token=tokenizer.label(other),
        logit=float(logits[other]),
        prob=float(np.exp(model.kernel.capped(logits)[other] - anatomy.log_partition[-1])),
        rank=int((logits > logits[other]).sum()) + 1,
        margin=float(logits[token] - logits[other]),
        blocks=dict(zip(block_names(model.spec), blocks)),
        bias=blocks[-1],
        circuits=dict(zip(circuit_names(model.spec, anatomy.circuits[-1]), circuits)),
    )
