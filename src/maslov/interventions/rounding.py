"""Symmetric round-to-nearest quantisation, of a block's write or of its weights, and the edits that apply it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

from maslov.core.backend import Array, Backend
from maslov.core.errors import InputError
from maslov.interventions.edit import Edit
from maslov.model.matrix import Matrix, Selection
from maslov.model.model import Model, Provenance, Rounding
from maslov.model.source import Source
from maslov.model.stored import MatrixRows
from maslov.model.taps import SiteTap, write_site

WIDTHS = range(2, 9)  # bits
GROUP = 32  # weights along the input that share a scale


def require_width(subject: str, bits: object, whole: bool = True) -> None:
    """`subject` is what the message calls the width."""
    kinds = (int,) if whole else (int, float)
    if not (isinstance(bits, kinds) and WIDTHS[0] <= bits <= WIDTHS[-1]):
        number = "a whole number of bits" if whole else "a number of bits"
        raise InputError(f"{subject} cannot be {bits!r:.40}; give {number} from {WIDTHS[0]} to {WIDTHS[-1]}")


def largest_level(bits: int) -> int:
    return 2 ** (bits - 1) - 1


def rounded(backend: Backend, x: Array, bits: int) -> Array:
    """`x` on a grid of so many bits, with one scale along the last axis."""
    spacing = backend.xp.amax(abs(x), -1)[..., None] / largest_level(bits)
    spacing[spacing == 0] = 1  # zeros stay zeros under any spacing
    levels = (x / spacing).round()
    levels *= spacing
    return levels


def rounded_in_groups(backend: Backend, weights: Array, bits: int) -> Array:
    """[rows, inputs], with one scale for each group of inputs. The last group of a row may be short."""
    count, inputs = weights.shape
    in_whole_groups = inputs - inputs % GROUP
    result = backend.empty(count, inputs)
    for rows in backend.pieces(count, inputs, scale=2):
        if in_whole_groups:
            groups = weights[rows, :in_whole_groups].reshape(-1, GROUP)
            result[rows, :in_whole_groups] = rounded(backend, groups, bits).reshape(-1, in_whole_groups)
        if in_whole_groups < inputs:
            result[rows, in_whole_groups:] = rounded(backend, weights[rows, in_whole_groups:], bits)
    return result


@dataclass(frozen=True, eq=False)
class RoundedMatrix(Matrix):
    """Another matrix, rounded each time that it is used. So a pass holds only one matrix twice at a time."""

    backend: Backend
    exact: Matrix
    bits: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.exact.shape

    def rows(self, which: Selection) -> Array:
        rows = self.exact.rows(which)
        return rounded_in_groups(self.backend, rows.reshape(-1, rows.shape[-1]), self.bits).reshape(rows.shape)

    def outputs(self, part: slice) -> "RoundedMatrix":
        return replace(self, exact=self.exact.outputs(part))


def rounded_model(model: Model, widths: tuple[int, ...], name: str) -> Model:
    """A second model, with each block's matrices rounded to its own number of bits."""
    arrays = dict(model.arrays)
    for block, bits in zip(model.kernel.weights.blocks, widths):
        for weight, matrix in block.matrices.items():
            rounded_matrix = RoundedMatrix(model.backend, matrix, bits)
            arrays[weight] = MatrixRows(rounded_matrix) if model.weights == "stored" else rounded_matrix.to_numpy()

    original = model.provenance
    provenance = Provenance(name=name, weight_names=original.weight_names, rounding=Rounding(original, widths))
    return Model(model.spec, arrays, model.tokenizer, provenance, model.backend)


def round_weights(model: Model, widths: Mapping[Source, int]) -> Edit:
    """The edit that rounds the matrices of some blocks, each block to its own number of bits."""
    weights = model.kernel.weights
    blocks = []
    for block in weights.blocks:
        if block.source in widths:
            blocks.append(block.with_matrices(partial(RoundedMatrix, model.backend, bits=widths[block.source])))
        else:
            blocks.append(block)
    return Edit(tuple(widths), weights=replace(weights, blocks=tuple(blocks)))


def round_write(backend: Backend, block: Source, bits: int) -> Edit:
    """The edit that rounds what one block writes, with one scale for each position. This is the paper's probe."""

    def round_it(site: str, layer: int, write: Array) -> Array:
        return rounded(backend, write, bits)

    return Edit([block], SiteTap([write_site(block)], round_it, layers=[block.layer]))
