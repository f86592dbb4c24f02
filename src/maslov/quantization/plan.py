"""A precision plan, and its JSON file."""

import logging
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from maslov.core.atomic_files import check_replaceable, write_json
from maslov.core.errors import InputError
from maslov.core.input_files import PathLike
from maslov.core.json_files import check_format, read_object, reading_fields
from maslov.core.version import __version__
from maslov.interventions.rounding import GROUP, WIDTHS, RoundedMatrix, largest_level, require_width
from maslov.model.model import Model, Provenance
from maslov.quantization.allocation import mean_bits

FORMAT, FORMAT_VERSION = "maslov-plan", 1

log = logging.getLogger("maslov")


@dataclass(frozen=True)
class BlockPlan:
    name: str
    parameters: int
    bits: int
    # For each width that was tried, the mean KL on each route and on `all` with this block alone rounded.
    kl: dict[int, dict[str, float | None]]


@dataclass(frozen=True, repr=False)
class PrecisionPlan:
    weights: dict[str, int]  # the plan itself: bits by the checkpoint's own weight names. The rest is how it was made
    model: str | None = None
    fingerprint: str | None = None
    target_bits: float | None = None
    mean_bits: float | None = None
    store: dict[str, Any] | None = None
    decisions: dict[str, int] = field(default_factory=dict)  # measured on each route, and `all`
    route_weights: dict[str, float] = field(default_factory=dict)
    blocks: list[BlockPlan] = field(default_factory=list)

    def __repr__(self) -> str:
        return f"<PrecisionPlan for {len(self.weights)} matrices of {self.model or 'a model'}>"

    def to_json(self) -> dict[str, Any]:
        stamp = {"format": FORMAT, "format_version": FORMAT_VERSION, "maslov": __version__, "group_size": GROUP}
        return stamp | asdict(self)

    def save(self, path: PathLike) -> None:
        check_destination(Path(path))
        write_json(Path(path), self.to_json())

    @classmethod
    def load(cls, path: PathLike) -> "PrecisionPlan":
        """A file that holds only `weights` is a plan too."""
        file = Path(path)
        saved = {"format": FORMAT, "format_version": FORMAT_VERSION, "group_size": GROUP, **read_object(file)}
        check_format(saved, "plan", FORMAT_VERSION, file)
        if not isinstance(saved.get("weights"), dict):
            raise InputError(f'{file} is not a plan: it has no "weights"; make one with quantize --bits')
        if saved["group_size"] != GROUP:
            raise InputError(f"{file} has a group_size other than {GROUP}, which is not supported; restore it")
        with reading_fields(file):
            saved["blocks"] = [_block_from_json(block) for block in saved.get("blocks", [])]
            return cls(**{name: saved[name] for name in cls.__dataclass_fields__ if name in saved})

    def widths(self, model: Model) -> tuple[int, ...]:
        """For each of the model's sublayers."""
        given = {_from_layer_on(name): (name, bits) for name, bits in self.weights.items()}
        if len(given) < len(self.weights):
            raise InputError("the plan names a weight twice, under two prefixes; keep one")
        widths = []
        for block, names in checkpoint_names(model).items():
            if missing := [name for name in names if _from_layer_on(name) not in given]:
                made_for = f" ({self.model})" if self.model else ""
                raise InputError(
                    f"the plan has no width for {missing[0]}; give the --model that it was made for{made_for}"
                )
            found = dict(given.pop(_from_layer_on(name)) for name in names)
            for name, bits in found.items():
                require_width(f"the plan's width for {name}", bits)
            if len(set(found.values())) > 1:
                raise InputError(f"the plan gives {block} several widths; give one to all of {', '.join(found)}")
            widths.append(next(iter(found.values())))
        if given:
            extra = next(iter(given.values()))[0]
            raise InputError(f"{extra!r:.80} is in the plan, but is no attention or MLP matrix here; check --model")
        if self.fingerprint not in (None, model.fingerprint):
            log.warning("This plan was measured on other weights, or on the same from another place.")
        return tuple(widths)

    def apply(self, model: Model) -> Model:
        """A second model with the rounded weights, to explain or survey. They are held as float32."""
        backend, arrays, widths = model.backend, dict(model.arrays), self.widths(model)
        for block, bits in zip(model.kernel.weights.blocks, widths):
            for name, matrix in block.matrices.items():
                arrays[name] = RoundedMatrix(backend, matrix, bits).to_numpy()
        name = f"{model.name} at {mean_bits(block_sizes(model), widths):.2f} bits"
        provenance = Provenance(name, weight_names=model.provenance.weight_names)
        return Model(model.spec, arrays, model.tokenizer, provenance, backend)


def check_destination(path: Path) -> None:
    check_replaceable(path, "plan", lambda: read_object(path).get("format") == FORMAT)


def _block_from_json(saved: dict[str, Any]) -> BlockPlan:
    kl = {int(bits): {name: kl and float(kl) for name, kl in tried.items()} for bits, tried in saved["kl"].items()}
    if not kl or not all(bits in WIDTHS and 0 <= tried["all"] < np.inf for bits, tried in kl.items()):
        raise ValueError("a block's sensitivity is missing or out of range")
    return BlockPlan(saved["name"], saved["parameters"], saved["bits"], kl)


def _from_layer_on(name: str) -> str:
    """The same weight is `h.0.mlp` in one checkpoint and `transformer.h.0.mlp` in another."""
    return re.sub(r"^\D*\.(?=\d)", "", name)


def block_sizes(model: Model) -> list[int]:
    return [sum(math.prod(matrix.shape) for matrix in block.matrices.values()) for block in model.kernel.weights.blocks]


def checkpoint_names(model: Model) -> dict[str, list[str]]:
    """For each sublayer, its matrices as the checkpoint names them."""
    names = model.provenance.weight_names
    return {
        block.source.name: list(dict.fromkeys(theirs for ours in block.matrices for theirs in names[ours]))
        for block in model.kernel.weights.blocks
    }


def predicted_costs(tried: Sequence[Mapping[int, float]]) -> np.ndarray:
    """[blocks, widths], from each block's KL at the widths tried.

    A small error's KL is proportional to its variance, so the others follow from the nearest width tried.
    """

    def cost(known: Mapping[int, float], bits: int) -> float:
        nearest = min(known, key=lambda width: abs(width - bits))
        return known[nearest] * (largest_level(nearest) / largest_level(bits)) ** 2

    return np.array([[cost(known, bits) for bits in WIDTHS] for known in tried])
