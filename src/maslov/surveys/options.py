"""All that decides a survey's rows, apart from the model, the store and the text."""

from dataclasses import asdict, dataclass, replace
from typing import Any, get_type_hints

import msgspec

from maslov.core import defaults
from maslov.core.errors import InputError, argument, require_at_least, require_choice, require_seconds
from maslov.core.json_files import plain_number, typed
from maslov.interventions.edit import SCOPES
from maslov.interventions.rounding import require_width
from maslov.readout.decomposition import LEVELS
from maslov.retrieval.routes import DEFAULT_CAPS, Caps


@dataclass(frozen=True)
class SurveyOptions:
    """The settings that decide a survey's rows, in one flat record. A survey resumes only with the same ones.

    Attributes:
        chunk: The tokens in each chunk, or None if the survey takes windows.
        window: The tokens in each window, or None if the survey takes chunks.
        stride: The tokens from the start of one window to the start of the next.
        limit: If set, the survey takes only the first so many decisions.
        sample: If set, the survey takes about this many decisions, spread over the text.
        seed: The seed of the sample, and of the random draws in certifying.
        convention: How attributions are reckoned: "centred" or "paper".
        caps: How many candidates each of the store's rules may propose.
        ablate: Whether each decision is rerun without its top heads and neurons.
        repair: Whether later blocks are tried for undoing a rescue.
        head_sweep: Whether later heads are tried for undoing a rescue.
        quant: If set, each block's write is rounded in turn to this many bits.
        scope: Where ablations act: at "all" positions, or at the deciding "position".
        certify: If set, the level at which support and flip numbers are found.
        time_limit: The seconds that certifying may take on each decision.
        replies: Whether the survey keeps to the assistant's replies.
        passages: The fewest passages that the sample is spread over. It is None in a survey of format version 1,
            whose sample has whole passages.
        need: Whether it finds how many tokens of context each decision needs.
        rules: Which rules decide the routes: "paper" or "longest".
        watch: The heads and neurons that have columns of their own.
        tap: If the model ran under a tap, the sites and layers at which it was called.
    """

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
    scope: str | None = None
    certify: str | None = None
    time_limit: float | None = None
    replies: bool = False
    passages: int | None = None
    need: bool = False
    rules: str = "paper"
    watch: tuple[str, ...] = ()
    tap: str | None = None

    def __post_init__(self) -> None:
        self._check_sampling()
        require_choice("convention", self.convention, defaults.CONVENTIONS)
        require_choice("set of rules", self.rules, defaults.RULE_SETS)
        self._check_probes()

    @property
    def suspects(self) -> list[str]:
        """The kinds of source that are tried for undoing a rescue."""
        kinds = []
        if self.repair:
            kinds.append("block")
        if self.head_sweep:
            kinds.append("head")
        return kinds

    @property
    def length(self) -> int:
        """The tokens in a chunk or a window."""
        return self.window or self.chunk or defaults.CHUNK

    def fitted(self, room: int) -> "SurveyOptions":
        """Fills in the defaults that depend on the model or on other options.

        Args:
            room: How many tokens of text the model can read at once.

        Returns:
            A copy in which `chunk`, `passages`, `ablate`, `scope` and `time_limit` say what the survey will do.

        Example:
            run.options.fitted(1024)
        """
        return replace(
            self,
            chunk=self._fitted_chunk(room),
            passages=(self.passages or defaults.SURVEY_PASSAGES) if self.sample else None,
            ablate=self._ablates,
            scope=self._fitted_scope(),
            time_limit=self._fitted_time_limit(),
        )

    def to_json(self) -> dict[str, Any]:
        """The options as plain values."""
        return asdict(self) | {"watch": list(self.watch)}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "SurveyOptions":
        """Reads what `to_json` gave.

        Args:
            fields: The options as plain values.

        Returns:
            The options, with every value checked.

        Example:
            run.options.from_json(run.options.to_json())
        """
        return typed(fields, cls, "the record of a survey's options")

    def _check_sampling(self) -> None:
        require_at_least("chunk", self.chunk, 1)
        require_at_least("window", self.window, 1)
        require_at_least("stride", self.stride, 1)
        require_at_least("limit", self.limit, 1)
        require_at_least("sample", self.sample, 1)
        require_at_least("passages", self.passages, 1)
        require_at_least("seed", self.seed, 0)
        if self.passages and not self.sample:
            raise InputError(f"{argument('passages')} spreads a sample; give {argument('sample')} too")
        if self.replies and self.window:
            raise InputError(
                f"{argument('replies', True)} reads each reply after its whole conversation; "
                f"leave out {argument('window')}"
            )
        if self.chunk and self.window:
            raise InputError(
                f"{argument('chunk')} and {argument('window')} are two ways to cut the text; give one or the other"
            )
        if self.stride != 1 and not self.window:
            raise InputError(f"{argument('stride')} steps between windows; give {argument('window')} too")
        if self.limit and self.sample:
            raise InputError(
                f"{argument('limit')} takes the first decisions and {argument('sample')} spreads them; "
                "give one or the other"
            )

    def _check_probes(self) -> None:
        if self.quant is not None:
            require_width(argument("quant"), self.quant)
        if self.scope is not None:
            require_choice("scope", self.scope, SCOPES)
        if self.certify is not None:
            require_choice("level", self.certify, LEVELS)
        if self.time_limit is not None:
            require_seconds(self.time_limit)
            if self.certify is None:
                raise InputError(
                    f"{argument('time_limit')} is the time to certify one decision; give {argument('certify')} too"
                )

    @property
    def _ablates(self) -> bool:
        """Looking for a repair starts with an ablation."""
        return self.ablate or bool(self.suspects)

    def _fitted_chunk(self, room: int) -> int | None:
        """The default chunk shrinks to fit the model. A length that was asked for must fit as it is."""
        asked = self.window or self.chunk
        if asked and asked > room:
            name = "window" if self.window else "chunk"
            raise InputError(f"{argument(name, asked)} is longer than the model's context; use at most {room}")
        if self.window:
            return None
        if self.replies:  # a reply cannot be understood without what it answers
            return self.chunk or room
        return min(self.length, room)

    def _fitted_scope(self) -> str | None:
        if self._ablates:
            default = "all" if self.window else "position"
            return self.scope or default

        if self.scope and not self.quant:
            raise InputError(f"{argument('scope')} says where to ablate; give {argument('ablate', True)} too")
        if self.scope == "position":
            raise InputError(
                f"{argument('scope')} is for ablations, and {argument('quant')} rounds at every position; "
                f"leave out {argument('scope')}"
            )
        return None

    def _fitted_time_limit(self) -> float | None:
        if not self.certify:
            return None
        return self.time_limit or defaults.SURVEY_CERTIFY_SECONDS


def with_checked_types(options: SurveyOptions) -> SurveyOptions:
    """The options with NumPy's scalars as plain ones. Any other value that run.json could not hold is refused."""
    plain: dict[str, Any] = {}
    for name, kind in get_type_hints(SurveyOptions).items():
        value = getattr(options, name)
        plain[name] = plain_number(value)
        try:
            msgspec.convert(plain[name], kind)
        except msgspec.ValidationError as error:
            raise InputError(f"{argument(name)} cannot be {value!r:.40} ({error}); give that type") from error
    return SurveyOptions(**plain)
