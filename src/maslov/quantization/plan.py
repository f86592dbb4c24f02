"""A precision plan: how many bits each weight matrix gets, and the JSON file that holds it."""

import logging
import math
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any

import msgspec

from maslov.core.atomic_files import check_replaceable, write_json
from maslov.core.errors import InputError, argument
from maslov.core.input_files import PathLike
from maslov.core.json_files import Count, check_format, read_object, typed
from maslov.core.version import __version__
from maslov.interventions.rounding import GROUP, WIDTHS, require_width, rounded_model
from maslov.model.model import Model, require_kernel
from maslov.model.source import Source
from maslov.quantization.allocation import mean_bits

FORMAT = "maslov-plan"
FORMAT_VERSION = 1

# The same weight is `h.0.mlp` in one checkpoint and `transformer.h.0.mlp` in another.
BEFORE_LAYER_NUMBER = re.compile(r"^\D*\.(?=\d)")

log = logging.getLogger("maslov")


@dataclass(frozen=True)
class BlockPlan:
    """One attention block or MLP in a plan: its width, and the measurements that led to it.

    Attributes:
        name: Such as "L3.mlp".
        parameters: How many weights its matrices have.
        bits: The width that the plan gives it.
        kl: For each width that was tried, the mean KL divergence in nats when this block alone is rounded. It is
            given on each route and on "all", and is None on a route that no decision took.
    """

    name: str
    parameters: int
    bits: int
    kl: dict[int, dict[str, float | None]]


@dataclass(frozen=True, repr=False)
class PrecisionPlan:
    """How many bits each attention and MLP matrix of a model gets. `maslov.quantize` makes one.

    The plan itself is `weights`. The other fields record how it was made, and a plan written by hand lacks them.

    Attributes:
        weights: The number of bits for each matrix, under the checkpoint's own name for it.
        model: The name of the model that it was measured on.
        fingerprint: That model's fingerprint.
        target_bits: The mean width that was asked for.
        mean_bits: The mean width over the weights of those matrices. Scales are not counted.
        store: The fields of the `StoreInfo` of the store that gave the routes, or None if there was none.
        decisions: How many decisions were measured, on each route and on "all".
        route_weights: How much a decision on each route counted. It is empty if there was no store.
        blocks: Each block's width and measurements, in the order in which the blocks run.
    """

    weights: dict[str, int]
    model: str | None = None
    fingerprint: str | None = None
    target_bits: float | None = None
    mean_bits: float | None = None
    store: dict[str, Any] | None = None
    decisions: dict[str, int] = field(default_factory=dict)
    route_weights: dict[str, float] = field(default_factory=dict)
    blocks: list[BlockPlan] = field(default_factory=list)

    def __repr__(self) -> str:
        return f"<PrecisionPlan for {len(self.weights)} matrices of {self.model or 'a model'}>"

    def to_json(self) -> dict[str, Any]:
        """What the plan's file holds."""
        header = {"format": FORMAT, "format_version": FORMAT_VERSION, "maslov": __version__, "group_size": GROUP}
        return header | asdict(self)

    def save(self, path: PathLike) -> None:
        """Write the plan as JSON.

        Args:
            path: The file to write. An older plan is replaced, and any other file is refused.

        Returns:
            None.

        Example:
            >>> maslov.quantize(model, "train.txt", 4.5).save("plan.json")
        """
        file = Path(path)
        check_destination(file)
        write_json(file, self.to_json())

    @classmethod
    def load(cls, path: PathLike) -> "PrecisionPlan":
        """Read a plan's file.

        Args:
            path: A file that `save` wrote, or any JSON object that has the key "weights".

        Returns:
            The plan. Whether it fits a model is checked when it is used.

        Example:
            >>> plan = maslov.PrecisionPlan.load("plan.json")
        """
        saved = _read(Path(path))
        return cls(
            weights=saved.weights,
            model=saved.model,
            fingerprint=saved.fingerprint,
            target_bits=saved.target_bits,
            mean_bits=saved.mean_bits,
            store=saved.store,
            decisions=saved.decisions,
            route_weights=saved.route_weights,
            blocks=[block.opened() for block in saved.blocks],
        )

    def widths(self, model: Model) -> tuple[int, ...]:
        """Find the width that the plan gives each block of a model.

        Args:
            model: The plan must name all its attention and MLP matrices and no others, with one width a block.

        Returns:
            The number of bits for each block, in the order L0.attn, L0.mlp, L1.attn and so on.

        Example:
            >>> first_attention, first_mlp = plan.widths(model)[:2]
        """
        unclaimed = {_without_prefix(name): name for name in self.weights}
        if len(unclaimed) < len(self.weights):
            raise InputError("the plan names a weight twice, under two prefixes; keep one")

        widths = []
        for block in model.sources.sublayers:
            names = self._claim(checkpoint_names(model, block), unclaimed)
            widths.append(self._common_width(block, names))

        if unclaimed:
            extra = next(iter(unclaimed.values()))
            raise InputError(
                f"{extra!r:.80} is in the plan, but is no attention or MLP matrix here; check {argument('model')}"
            )
        if self.fingerprint not in (None, model.fingerprint):
            log.warning("This plan was measured on other weights, or on the same from another place.")
        return tuple(widths)

    def _claim(self, wanted: list[str], unclaimed: dict[str, str]) -> list[str]:
        """The plan's own names for some of the checkpoint's matrices. They are taken out of `unclaimed`."""
        names = []
        for name in wanted:
            if _without_prefix(name) not in unclaimed:
                made_for = f" ({self.model})" if self.model else ""
                raise InputError(
                    f"the plan has no width for {name}; give the {argument('model')} that it was made for{made_for}"
                )
            names.append(unclaimed.pop(_without_prefix(name)))
        return names

    def _common_width(self, block: Source, names: list[str]) -> int:
        for name in names:
            require_width(f"the plan's width for {name}", self.weights[name])
        widths = {self.weights[name] for name in names}
        if len(widths) > 1:
            raise InputError(f"the plan gives {block} several widths; give one to all of {', '.join(names)}")
        return widths.pop()

    def apply(self, model: Model) -> Model:
        """Round a model's weights as the plan says.

        Args:
            model: The model that the plan is for. It is not changed.

        Returns:
            A second model, to explain or survey. Its rounded weights are held as float32, so it is no smaller.
            Where the weights are kept as stored, they are rounded each time that they are used.

        Example:
            >>> maslov.explain(plan.apply(model), "The capital of France is")
        """
        require_kernel(model, "a precision plan")
        widths = self.widths(model)
        return rounded_model(model, widths, name=f"{model.name} at {mean_bits(block_sizes(model), widths):.2f} bits")


def block_sizes(model: Model) -> list[int]:
    """How many weights the matrices of each sublayer have."""
    sizes = []
    for block in model.kernel.weights.blocks:
        sizes.append(sum(math.prod(matrix.shape) for matrix in block.matrices.values()))
    return sizes


def checkpoint_names(model: Model, block: Source) -> list[str]:
    """A block's matrices, as the checkpoint names them. It may have joined or split those that maslov holds."""
    names = []
    for own_name in model.kernel.weights.block(block).matrices:
        names += model.provenance.weight_names[own_name]
    return list(dict.fromkeys(names))


def _without_prefix(name: str) -> str:
    return BEFORE_LAYER_NUMBER.sub("", name)


def check_destination(path: Path) -> None:
    """Refuse a `path` that cannot be written, or that holds anything but an older plan."""
    check_replaceable(path, "plan", lambda: read_object(path).get("format") == FORMAT)


Nats = Annotated[float, msgspec.Meta(ge=0)]
WidthKey = Annotated[str, msgspec.Meta(pattern=f"^[{WIDTHS[0]}-{WIDTHS[-1]}]$")]  # JSON's keys are text


class _SavedBlock(msgspec.Struct):
    name: str
    parameters: Count
    bits: int
    kl: Annotated[dict[WidthKey, dict[str, Nats | None]], msgspec.Meta(min_length=1)]

    def __post_init__(self) -> None:
        if any(by_route.get("all") is None for by_route in self.kl.values()):
            raise ValueError("a block's KL on all decisions is missing")

    def opened(self) -> BlockPlan:
        kl = {int(bits): by_route for bits, by_route in self.kl.items()}
        return BlockPlan(name=self.name, parameters=self.parameters, bits=self.bits, kl=kl)


class _SavedPlan(msgspec.Struct):
    weights: dict[str, Any]  # people write these by hand, so `widths` checks them, and says which one to mend
    model: str | None = None
    fingerprint: str | None = None
    target_bits: float | None = None
    mean_bits: float | None = None
    store: dict[str, Any] | None = None
    decisions: dict[str, Count] = {}
    route_weights: dict[str, float] = {}
    blocks: list[_SavedBlock] = []


def _read(path: Path) -> _SavedPlan:
    # A plan written by hand needs no header.
    assumed = {"format": FORMAT, "format_version": FORMAT_VERSION, "group_size": GROUP}
    content = assumed | read_object(path)
    check_format(content, "plan", FORMAT_VERSION, path)
    if not isinstance(content.get("weights"), dict):
        raise InputError(f'{path} is not a plan: it has no "weights"; make one with quantize {argument("bits")}')
    if content["group_size"] != GROUP:
        raise InputError(f"{path} has a group_size other than {GROUP}, which is not supported; restore it")
    return typed(content, _SavedPlan, path)
