"""All that decides a survey's rows, apart from the model, the store and the text."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from maslov.core import defaults
from maslov.core.defaults import CONVENTIONS
from maslov.core.errors import InputError, require_at_least, require_choice, require_seconds
from maslov.core.json_files import require_types
from maslov.interventions.experiments import SCOPES
from maslov.interventions.rounding import require_width
from maslov.readout.decomposition import LEVELS
from maslov.retrieval.routes import DEFAULT_CAPS, Caps


@dataclass(frozen=True)
class SurveyOptions:
    chunk: int | None = None
    window: int | None = None
    stride: int = 1
    limit: int | None = None
    sample: int | None = None
    seed: int = 0
    convention: str = "centred"
    caps: Caps = DEFAULT_CAPS
    ablate: bool = False
    repair: bool = False
    head_sweep: bool = False
    quant: int | None = None
    scope: str | None = None  # of ablations
    certify: str | None = None  # a level
    time_limit: float | None = None  # for certifying one decision

    def __post_init__(self) -> None:
        for name in ("chunk", "window", "stride", "limit", "sample"):
            require_at_least(name, getattr(self, name), 1)
        require_at_least("seed", self.seed, 0)
        require_choice("convention", self.convention, CONVENTIONS)
        if self.chunk and self.window:
            raise InputError("--chunk and --window are two ways to cut the text; give one or the other")
        if self.stride != 1 and not self.window:
            raise InputError("--stride steps between windows; give --window too")
        if self.limit and self.sample:
            raise InputError("--limit takes the first decisions and --sample spreads them; give one or the other")
        if self.quant is not None:
            require_width("--quant", self.quant)
        if self.scope is not None:
            require_choice("scope", self.scope, SCOPES)
        if self.certify is not None:
            require_choice("level", self.certify, LEVELS)
        if self.time_limit is not None:
            require_seconds(self.time_limit)
            if self.certify is None:
                raise InputError("--time-limit is the time to certify one decision; give --certify too")

    @property
    def suspects(self) -> list[str]:
        """The kinds of source that are tried for undoing a rescue."""
        return ["block"] * self.repair + ["head"] * self.head_sweep

    @property
    def length(self) -> int:
        """Of a chunk or window."""
        return self.window or self.chunk or defaults.CHUNK

    def fitted(self, room: int) -> "SurveyOptions":
        """With the defaults filled in, for a model that can read `room` tokens of text."""
        if (self.window or self.chunk or 0) > room:
            name = "--window" if self.window else "--chunk"
            raise InputError(f"{name} {self.length} is longer than the model's context; use at most {room}")
        ablate = self.ablate or bool(self.suspects)
        if self.scope == "position" and self.quant and not ablate:
            raise InputError("--scope is for ablations, and --quant rounds at every position; leave out --scope")
        if self.scope and not (ablate or self.quant):
            raise InputError("--scope says where to ablate; give --ablate too")
        scope = (self.scope or ("all" if self.window else "position")) if ablate else None
        time_limit = (self.time_limit or defaults.SURVEY_CERTIFY_SECONDS) if self.certify else None
        chunk = None if self.window else min(self.length, room)
        return replace(self, chunk=chunk, ablate=ablate, scope=scope, time_limit=time_limit)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "SurveyOptions":
        require_types(fields, (int | None, "chunk window limit sample quant"), (int, "stride seed"))
        require_types(fields, (bool, "ablate repair head_sweep"))
        return cls(**{**fields, "caps": Caps(**fields["caps"])})
