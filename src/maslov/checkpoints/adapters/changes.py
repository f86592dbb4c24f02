"""From an adapter's tensors and settings, to a change for each parameter of the base that it touches.

peft passes over a tensor that has no place in the base, and a layer that has no tensors. Either means that the logits
are not those of the model that was trained, so here both are refused.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from maslov.checkpoints.adapters.adapter import Adapter
from maslov.checkpoints.adapters.low_rank import LowRank
from maslov.checkpoints.adapters.settings import MERGE_IT
from maslov.checkpoints.adapters.tensor_names import WHOLE, bare, parse
from maslov.checkpoints.translate import read_finite
from maslov.core.errors import InputError

LAYER_NUMBER = re.compile(r"(?<=\.)\d+(?=\.)")  # the first such number in a name
VISION = ("vision_tower.", "multi_modal_projector.")  # the parts that read images, which change no logit of a text

Roles = dict[str, np.ndarray]  # the tensors of one low-rank change, by their roles


@dataclass(frozen=True)
class Base:
    """All that is needed of a base model, to match an adapter's names to its own."""

    name: str
    parameters: Sequence[str]  # their bare names, with those of one module in that module's order
    embedding: str
    head: str
    is_tied: bool


@dataclass(eq=False)
class Change:
    """What becomes of one parameter. The steps are taken in this order."""

    name: str  # the parameter, as the adapter calls it
    whole: np.ndarray | None = None  # stands in for the base's, and is laid out as a checkpoint has it
    token_rows: tuple[list[int], np.ndarray] | None = None  # tokens, and their new rows: [tokens, width]
    low_rank: LowRank | None = None
    added: np.ndarray | None = None  # to a bias: [outputs]

    def put_token_rows(self, matrix: np.ndarray) -> None:
        """Write any trained tokens' rows into a matrix [vocabulary, width], in place."""
        if self.token_rows is None:
            return
        tokens, rows = self.token_rows
        if rows.shape[1:] != matrix.shape[1:] or not all(0 <= token < len(matrix) for token in tokens):
            rows_needed = max(len(matrix), max(tokens, default=0) + 1)
            raise Misfit(self.name, (rows_needed, *rows.shape[1:]))
        matrix[tokens] = rows


class Misfit(Exception):
    """A change that was made for a parameter of another shape."""

    def __init__(self, name: str, shape: tuple[int, ...]) -> None:
        super().__init__(f"its {name:.120} is {shape}, and that model's has another shape")


Changes = dict[str, Change]  # by the parameters' bare names


def read_changes(adapter: Adapter, base: Base) -> Changes:
    return _Reader(adapter, base).read()


def whole_embedding(changes: Changes, base: Base) -> np.ndarray | None:
    """The embedding of an adapter that brings a whole one and a whole head, as it does if tokens were added."""
    for parameter in (base.embedding, base.head):
        if parameter not in changes or changes[parameter].whole is None:
            return None
    return changes[base.embedding].whole


def digest_of(changes: Changes) -> str:
    """Tells two adapters apart by what they do, wherever they lie and however their settings are spelled."""
    digest = hashlib.sha256()
    for parameter, change in sorted(changes.items()):
        arrays = [change.whole, change.added, *(change.token_rows or ())]
        if change.low_rank is not None:
            arrays += [change.low_rank.left, change.low_rank.right, change.low_rank.magnitude]
        for place, array in enumerate(arrays):
            if array is not None:
                digest.update(f"{parameter} {place}".encode())
                digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


class _Reader:
    def __init__(self, adapter: Adapter, base: Base) -> None:
        self._adapter = adapter
        self._settings = adapter.settings
        self._base = base
        self._parameters = set(base.parameters)
        self._changes: Changes = {}

    def read(self) -> Changes:
        originals: dict[str, np.ndarray] = {}  # saved in place of the base's own, and so shared by a tied pair
        copies: dict[str, np.ndarray] = {}  # trained apart from the base's own
        token_rows = {}
        low_ranks: dict[str, dict[int, Roles]] = defaultdict(lambda: defaultdict(dict))  # by module, and then depth
        for saved_name in sorted(self._adapter.tensors):
            name = parse(saved_name)
            if bare(name.target).startswith(VISION):
                continue
            tensor = read_finite(self._adapter.tensors, saved_name).astype(np.float32)
            if name.role == WHOLE:
                is_copy = self._settings.saves(name.target.rpartition(".")[0]) and not name.is_original
                (copies if is_copy else originals)[name.target] = tensor
            elif name.role == "token rows":
                token_rows[name.target] = tensor
            else:
                low_ranks[name.target][name.depth][name.role] = tensor

        for module, by_depth in low_ranks.items():
            self._add_low_ranks(module, [by_depth[depth] for depth in sorted(by_depth, reverse=True)])
        for parameter, tensor in originals.items():
            self._change_to(parameter).whole = tensor
        self._add_token_rows(token_rows)
        if self._base.is_tied:
            self._share_between_tied()
        for parameter, tensor in copies.items():
            change = self._change_to(parameter)
            change.whole = tensor
            change.token_rows = None  # a copy is not tied, so the embedding's trained rows do not reach it

        if not self._changes:
            raise self._adapter.damaged("has no weights for a language model")
        self._require_saved_modules()
        self._require_every_layer()
        return self._changes

    def _change_to(self, parameter: str) -> Change:
        if bare(parameter) not in self._parameters:
            raise self._adapter.does_not_fit(self._base.name, f"that model has no {parameter:.120}")
        return self._changes.setdefault(bare(parameter), Change(parameter))

    def _add_low_ranks(self, module: str, innermost_first: list[Roles]) -> None:
        """peft adapts either some of a module's own parameters, with one wrapper for each, or else its weight."""
        prefix = f"{bare(module)}."
        own = [name.removeprefix(prefix) for name in self._base.parameters if name.startswith(prefix)]
        parameters = [f"{module}.{name}" for name in own if "." not in name]
        targeted = [parameter for parameter in parameters if self._settings.targets_parameter(parameter)]
        if len(targeted) == len(innermost_first):
            for parameter, roles in zip(targeted, innermost_first):
                self._change_to(parameter).low_rank = self._low_rank(parameter, roles, may_be_stacked=True)
            return

        change = self._change_to(f"{module}.weight")
        follows_embedding = self._settings.ensure_weight_tying and bare(change.name) == self._base.head
        if len(innermost_first) > 1 or not (self._settings.targets_module(module) or follows_embedding):
            raise self._adapter.damaged(f"has weights for {module:.120}, which its settings do not target")
        (roles,) = innermost_first
        change.low_rank = self._low_rank(module, roles, may_be_stacked=False)
        if "B bias" in roles:
            if f"{bare(module)}.bias" not in self._parameters:
                raise InputError(
                    f"the adapter {self._adapter.name} sets 'lora_bias' on {module:.120}, which can have no bias; "
                    "load it with peft, and give that live model to the transformers engine"
                )
            self._change_to(f"{module}.bias").added = roles["B bias"] * self._settings.scale(module)

    def _low_rank(self, target: str, roles: Roles, may_be_stacked: bool) -> LowRank:
        is_embedding = "embedding A" in roles
        expected = {"embedding A", "embedding B"} if is_embedding else {"A", "B"}
        if self._settings.use_dora:
            expected.add("magnitude")
        if self._settings.lora_bias and not may_be_stacked:
            expected.add("B bias")
        if roles.keys() != expected:
            role = min(expected ^ roles.keys())
            fault = "lacks" if role in expected else "has, though its settings do not call for it,"
            raise self._adapter.damaged(f"{fault} the {role} of {target:.120}")

        # An embedding's rows are its inputs, so its factors are the other way round.
        left, right = (roles["embedding A"].T, roles["embedding B"].T) if is_embedding else (roles["B"], roles["A"])
        rank = self._settings.rank(target)
        are_matrices = left.ndim == right.ndim == 2 and left.size > 0 and right.size > 0
        experts = max(1, len(right) // rank) if are_matrices and may_be_stacked else 1
        if not are_matrices or not left.shape[1] == len(right) == experts * rank:
            raise self._adapter.damaged(f"has factors for {target:.120} that are not of its settings' rank, {rank}")

        # In a stack, the experts take turns in the columns of B, and follow one another in the rows of A.
        by_expert = left.reshape(-1, rank, experts).transpose(2, 0, 1)  # [experts, outputs, rank]
        left = by_expert.reshape(-1, rank)  # [experts * outputs, rank]
        right = right.reshape(experts, rank, -1)  # [experts, rank, inputs]
        magnitude = roles.get("magnitude")
        if magnitude is not None:
            if magnitude.size != (right.shape[-1] if is_embedding else len(left)):
                raise self._adapter.damaged(f"has a magnitude for {target:.120} of another size than its factors")
            magnitude = magnitude.reshape((1, -1) if is_embedding else (-1, 1))

        with np.errstate(all="ignore"):
            left = left * np.float32(self._settings.scale(target))
        if not np.isfinite(left).all():
            raise self._adapter.damaged(f"has an alpha for {target:.120} that makes its weights NaN or infinite")
        return LowRank(left, right, magnitude)

    def _add_token_rows(self, rows_by_module: dict[str, np.ndarray]) -> None:
        for module, rows in rows_by_module.items():
            tokens = self._settings.trained_tokens(module)
            if tokens is None and self._base.is_tied and len(rows_by_module) > 1:
                continue  # the head's are the embedding's, saved a second time
            if tokens is None or rows.shape[:1] != (len(tokens),):
                raise self._adapter.damaged(f"has other rows of {module:.120} than trainable_token_indices lists")
            self._change_to(f"{module}.weight").token_rows = (tokens, rows)
        if self._settings.trainable_token_indices and not rows_by_module:
            raise self._adapter.damaged("lacks the rows that trainable_token_indices lists")

    def _share_between_tied(self) -> None:
        """New values for the shared matrix reach both its uses. A low-rank change stays with its own module."""
        pair = (self._base.embedding, self._base.head)
        if self._changes.keys().isdisjoint(pair):
            return
        embedding, head = (self._change_to(parameter) for parameter in pair)
        if embedding.whole is not None and head.whole is not None and not np.array_equal(embedding.whole, head.whole):
            raise InputError(
                f"the adapter {self._adapter.name} has an embedding and a head that differ, "
                f"and {self._base.name} ties them; {MERGE_IT}"
            )
        if embedding.whole is None:
            embedding.whole = head.whole
        head.whole = embedding.whole
        head.token_rows = head.token_rows or embedding.token_rows

    def _require_saved_modules(self) -> None:
        for ending in self._settings.modules_to_save or ():
            its_parameters = [name for name in self._base.parameters if f"{ending}." in name]
            if its_parameters and self._changes.keys().isdisjoint(its_parameters):
                raise self._adapter.damaged(f"lacks {ending:.120}, which modules_to_save lists")

    def _require_every_layer(self) -> None:
        """An adapter for a shallower model of the same width fits in every other way."""
        examples = {}  # a changed parameter of each kind
        for parameter, change in self._changes.items():
            if change.low_rank is not None:
                examples[LAYER_NUMBER.sub("", parameter, count=1)] = change.name
        for parameter in self._base.parameters:
            example = examples.get(LAYER_NUMBER.sub("", parameter, count=1))
            layer = LAYER_NUMBER.search(parameter)
            if example is None or layer is None or parameter in self._changes:
                continue
            name = LAYER_NUMBER.sub(layer[0], example, count=1)
            module = name.removesuffix(".weight")
            if self._settings.targets_module(module) or self._settings.targets_parameter(name):
                raise self._adapter.does_not_fit(
                    self._base.name, f"it targets {module:.120}, and has no weights for it"
                )
