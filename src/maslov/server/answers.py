"""What the API computes for a text. Each answer comes from the function that the command of that name calls."""

from dataclasses import asdict, dataclass, replace

import numpy as np

from maslov.core.errors import InputError
from maslov.explanations.continuation import GeneratedToken
from maslov.explanations.explain import explain
from maslov.interventions.ablate import ablate
from maslov.interventions.scaling import scaling_tap
from maslov.model.model import Model
from maslov.model.recorder import positions_at_once
from maslov.model.taps import Tap
from maslov.readout.context_needed import context_needed
from maslov.retrieval.routes import Caps
from maslov.retrieval.store import Store
from maslov.server.requests import DecisionRequest, Edits, TextRequest
from maslov.server.responses import Document, Emit
from maslov.text.contexts import Contexts
from maslov.views.pages.explorer import explorer_data
from maslov.views.pages.spellings import as_shown
from maslov.views.terminal import quoted
from maslov.views.trace.sentences import need_sentence

DECISION_KEYS = ("position", "token_id", "token", "prob", "margin", "route", "rule", "top_source")


@dataclass(frozen=True)
class Answers:
    """Nothing here changes from one request to the next, so no tab can disturb another."""

    model: Model
    store: Store | None
    convention: str
    caps: Caps
    rules: str

    def explain(self, request: TextRequest, emit: Emit) -> Document:
        """A line for each token as it is written, and then the whole text as the explorer shows it."""

        def on_token(token: GeneratedToken) -> None:
            emit({"token": asdict(token), "shown": as_shown(token.text)})

        trace = explain(
            self.model,
            request.prompt,  # type: ignore[arg-type]
            store=self.store or "none",
            convention=self.convention,
            generate=request.generate,
            continuation=request.continuation,
            caps=self.caps,
            rules=self.rules,
            tap=self._tap(request.edits),
            on_token=on_token,
            progress=False,
        )
        decisions = [{name: getattr(decision, name) for name in DECISION_KEYS} for decision in trace]
        return {"ids": trace.ids, "decisions": decisions, "explorer": explorer_data(trace)}

    def inspect(self, request: DecisionRequest, emit: Emit) -> Document:
        """The lens, and the context that the decision needs."""
        tap = self._tap(request.edits)
        trace = explain(self.model, request.ids, store="none", lens=True, detail=False, tap=tap, progress=False)
        assert trace.lens is not None

        # `explain` would find this for every decision of the text, which takes many times as long.
        bos = list(self.model.tokenizer.bos)
        bos_length = len(bos) if request.ids[: len(bos)] == bos and request.ids != bos else 0
        last = Contexts.of_prompt(np.array(request.ids), bos_length).only(slice(-1, None))
        positions = positions_at_once(self.model.spec, self.model.backend.batch_bytes())
        with self.model.backend.computing():
            (needed,) = context_needed(self.model, last, np.array([trace[-1].token_id]), positions, tap).tolist()

        decision = replace(trace[-1], context_needed=needed, context_length=len(request.ids) - bos_length)
        return {
            "context_needed": needed,
            "need_sentence": need_sentence(decision),
            "lens": [asdict(layer) | {"shown": quoted(layer.token)} for layer in trace.lens],
        }

    def ablate(self, request: DecisionRequest, emit: Emit) -> Document:
        """The decision with and without the edits."""
        if not request.edits:
            raise InputError("there is nothing to rerun; give some `edits`")
        ablation = ablate(self.model, request.ids, tap=self._tap(request.edits), progress=False)
        shown = {"token": quoted(ablation.token), "edited": quoted(ablation.results[0].token)}
        return ablation.to_json() | {"shown": shown}

    def effects(self, request: DecisionRequest, emit: Emit) -> Document:
        """Each head knocked out in turn, or each block of a model that has no heads."""
        if request.edits:
            raise InputError("total effects are those of the unedited model; leave out `edits`")
        each = "head" if self.model.sources.heads else "block"
        ablation = ablate(self.model, request.ids, each=each, progress=False)
        return ablation.to_json() | {"shown": {"token": quoted(ablation.token)}}

    def _tap(self, edits: Edits) -> Tap | None:
        if not edits:
            return None
        return scaling_tap(self.model, [(edit.source, edit.factor) for edit in edits])
