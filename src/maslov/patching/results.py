"""What `patch` returns. An `estimate` is a prediction. An `effect` comes from a real rerun, and is None without one."""

from dataclasses import asdict, dataclass, fields
from typing import Any

from maslov.core.errors import require_choice
from maslov.core.result_page import ResultWithPage


@dataclass(frozen=True)
class SourceEffect:
    """What patching one source at every position does to the gap, as a mean over the pairs."""

    source: str
    estimate: float
    direct: float  # the change in the final sum alone, with no later layer reacting and the final norm frozen
    effect: float | None
    low: float | None  # of the effect's 95% interval over the pairs; None for a single pair too
    high: float | None
    by_position: list[float] | None = None  # the estimate at each of `Patching.tokens`; they sum to `estimate`


@dataclass(frozen=True)
class PositionEffect:
    """The same for one source at one position."""

    source: str
    position: int  # in `Patching.tokens`
    estimate: float
    effect: float | None
    low: float | None
    high: float | None


@dataclass(frozen=True)
class EdgeEffect:
    """The same for one edge: only `target` reads the source's stand-in."""

    source: str  # the embedding, a head or an MLP
    target: str  # a head, an MLP or "logits"; heads that share a key and a value are named like L3.H0-H2
    input: str | None  # where the target is a head: query, key or value
    estimate: float
    effect: float | None
    low: float | None
    high: float | None


def rank_by_size(row: SourceEffect | PositionEffect | EdgeEffect) -> tuple[bool, float]:
    """A key that sorts the confirmed rows first, and so never weighs an estimate against an effect."""
    if row.effect is None:
        return True, -abs(row.estimate)
    return False, -abs(row.effect)


@dataclass(frozen=True)
class CurvePoint:
    """The faithfulness of the `size` heads or edges that rank first."""

    size: int
    faithfulness: float | None  # over all the pairs
    held_out: float | None


@dataclass(frozen=True)
class Subgraph:
    """A set of heads, or of edges, that keeps the behaviour while all the others are patched. It is all from reruns."""

    sources: list[str]  # the heads; or with edges, all that they join
    edges: list[EdgeEffect] | None  # None for a set of heads
    out_of: int  # how many heads, or edges, the model has
    wanted: float  # the faithfulness that was sought
    faithfulness: float | None  # over all the pairs
    low: float | None  # of its 95% interval
    high: float | None
    held_out: float | None  # over the pairs that had no say in the search; None if there were too few to spare any
    held_out_pairs: list[str]  # their names
    control: float | None  # the mean faithfulness of a few random sets of the same size
    curve: list[CurvePoint]

    @property
    def size(self) -> int:
        """How many heads, or edges, it has."""
        return len(self.sources if self.edges is None else self.edges)


@dataclass(frozen=True)
class Remark:
    """Something that the user should know about one pair."""

    pair: str  # such as "line 7"
    kind: str  # lengths_differ, same_answers, several_tokens, same_prompts, spacing, id_answer or model_is_wrong
    text: str
    left_out: bool


@dataclass(frozen=True, repr=False)
class Patching(ResultWithPage):
    """What each source, and perhaps each edge, does for a behaviour."""

    model: str
    n: int  # the pairs that were used
    stand_in: str  # what was put in a source's place: its activations on the "corrupt" prompt, or its "mean"
    source_kind: str  # head, block or neuron
    prompt: str  # the first pair's clean prompt,
    answer: str  # its answer
    wrong: str  # and its wrong token
    clean_gap: float
    corrupt_gap: float | None  # with means, the gap under the empty subgraph, and so None without a search
    sources: list[SourceEffect]  # every one, in the model's order
    tokens: list[str | None] | None  # by position, with the prompts aligned at their ends; None where they differ
    example_tokens: list[str] | None  # by position, those of one of the longest clean prompts
    positions: list[PositionEffect] | None  # those of the largest estimates
    edges: list[EdgeEffect] | None  # those of the largest estimates
    subgraph: Subgraph | None
    no_subgraph: str | None  # why there is none
    remarks: list[Remark]
    engine: str  # native or transformers
    level: str  # the finest parts that the model is split into: circuit, block or layer
    level_reason: str | None  # why it is no finer

    def __repr__(self) -> str:
        confirmed = sum(source.effect is not None for source in self.sources)
        return (
            f"<Patching of {self.model}, n={self.n}: {confirmed} of {len(self.sources)} {self.source_kind}s confirmed>"
        )

    def largest(self, count: int = 10) -> list[SourceEffect]:
        """The sources that matter most, whichever way they push.

        Args:
            count: How many.

        Returns:
            The confirmed ones first, by the size of their effects, and then the others by the size of their estimates.

        Example:
            >>> names = [head.source for head in maslov.patch(model, "The capital of France is").largest(5)]
        """
        return sorted(self.sources, key=rank_by_size)[:count]

    def to_frame(self, table: str = "sources") -> Any:
        """One of its lists as a table.

        Args:
            table: "sources", "positions", "edges" or "remarks".

        Returns:
            A pandas frame with a row for each entry. It is empty where that list was not asked for.

        Example:
            >>> heads = maslov.patch(model, "The capital of France is").to_frame().set_index("source")
        """
        import pandas as pd

        kinds = {"sources": SourceEffect, "positions": PositionEffect, "edges": EdgeEffect, "remarks": Remark}
        require_choice("table", table, tuple(kinds))
        columns = [field.name for field in fields(kinds[table])]
        return pd.DataFrame([asdict(row) for row in getattr(self, table) or []], columns=columns)

    def to_json(self) -> dict[str, Any]:
        """The fields, as plain dictionaries and lists."""
        return asdict(self)
