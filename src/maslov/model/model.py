"""A loaded model: its engine, its tokenizer, and where it came from."""

import hashlib
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, cast, overload

import numpy as np

from maslov.core.backend import Backend, OneBatchBackend, is_accelerator
from maslov.core.errors import InputError, argument
from maslov.core.lazy_rows import pieces_of
from maslov.model.activations import Activations, chosen_places, read_activations
from maslov.model.engine import Engine
from maslov.model.generation import Generation, continue_greedily, require_room
from maslov.model.kernel import Kernel
from maslov.model.matrix import DenseMatrix
from maslov.model.native_engine import NativeEngine
from maslov.model.spec import Spec
from maslov.model.stored import MatrixRows, StoredWeight, Weight
from maslov.model.taps import NAMED_SITES, SiteTap, Tap, require_layers, sites_of
from maslov.model.unembedding import Unembedding
from maslov.model.weights import Weights, check_arrays
from maslov.text.contexts import padded
from maslov.text.prompts import PromptLike, is_one_prompt, prompt_ids, read_prompt
from maslov.text.tokenizer import Tokenizer

Sites = str | Collection[str] | None
Layers = int | Collection[int] | None


@dataclass(frozen=True)
class Provenance:
    """Where a model came from."""

    name: str  # as the user gave it
    location: str | None = None  # a hub id or absolute path that loads it again; None for a live model
    checkpoint: str | None = None  # the same, for the checkpoint that a bundle was made from
    commit: str | None = None  # of that checkpoint on the hub
    weight_hash: str | None = None  # where it is already known
    weight_names: dict[str, list[str]] = field(default_factory=dict)  # for each of maslov's, the checkpoint's own
    config_hash: str | None = None  # under the transformers engine, where no `Spec` stands for the config
    adapter: str | None = None  # what loads its adapter again; `location`, `checkpoint` and `commit` are the base's
    rounding: "Rounding | None" = None  # where a precision plan was applied; such a model has no `location`

    @property
    def revision(self) -> str | None:
        """What to load `location` at. A bundle has no revisions, though its checkpoint had a commit."""
        return self.commit if self.location == self.checkpoint else None


@dataclass(frozen=True)
class Rounding:
    """How a model was made from another, by a precision plan."""

    original: Provenance
    widths: tuple[int, ...]  # bits, for each attention block and MLP in turn


class Model:
    """A language model, ready to run. `maslov.load` makes one, and nothing in maslov ever changes it.

    Attributes:
        spec: Its architecture: `layers`, `heads`, `neurons`, `width`, `vocabulary`, `context` and the rest.
        weights: How its matrices are held: "float32", or "stored" if they are widened as they are used.
        arrays: Its weights as NumPy arrays, under the names that a bundle gives them. Where `weights` is "stored", a
            matrix is an object that gives float32 rows when it is indexed, and all of them to `np.asarray`.
        tokenizer: Turns text into ids, and back.
        provenance: Where it came from.
        sources: Its `blocks` and `heads`, as `Source` objects.
        backend: NumPy or PyTorch, on its device.
        forward: The engine that runs it.
        kernel: The native forward pass. Under the transformers engine, a model has no `kernel` and no `arrays`.
    """

    def __init__(
        self, spec: Spec, arrays: Mapping[str, Weight], tokenizer: Tokenizer, provenance: Provenance, backend: Backend
    ) -> None:
        check_arrays(spec, arrays)
        self.spec = spec
        is_stored = any(isinstance(array, StoredWeight) for array in arrays.values())
        self.weights = "stored" if is_stored else "float32"
        self.tokenizer = tokenizer
        self.provenance = provenance
        if is_stored and backend.device == "cpu":
            backend = OneBatchBackend()
        self.backend = backend
        try:
            with backend.computing():
                self._held = {name: _as_held(array, backend) for name, array in arrays.items()}
                weights = Weights.of(spec, self._held, backend)
        except MemoryError as error:
            remedy = "use cpu" if self.weights == "stored" else f"use cpu, or {argument('weights', 'stored')}"
            raise InputError(f"the weights need more memory than {backend.device} has; {remedy}") from error
        self.kernel = Kernel(spec, weights, backend)
        self.forward: Engine = NativeEngine(self.kernel)
        self.sources = self.forward.sources

    def __repr__(self) -> str:
        spec = self.spec
        return f"<Model {self.name}: {spec.family}, {spec.layers} layers, {spec.heads} heads, on {self.device}>"

    @property
    def name(self) -> str:
        """As it was given to `load`."""
        return self.provenance.name

    @property
    def device(self) -> str:
        return self.backend.device

    @property
    def engine(self) -> str:
        """What runs it: "native", or "transformers"."""
        return self.forward.name

    @property
    def load_options(self) -> dict[str, Any]:
        """The keywords with which `load` gives this model again, from its location and revision."""
        return {
            "engine": self.engine,
            "weights": "stored" if self.weights == "stored" else "auto",
            "adapter": self.provenance.adapter,
        }

    @property
    def level(self) -> str:
        """The finest parts that it is split into: "circuit" for heads and neurons, "block", or "layer"."""
        return self.spec.level

    @property
    def level_reason(self) -> str | None:
        """Why its level is no finer, and so why measures of heads and neurons are null. None at level `circuit`."""
        return self.spec.level_reason

    @property
    def parameters(self) -> int:
        """How many weights it has."""
        return sum(array.size for array in self._held.values())

    @cached_property
    def arrays(self) -> dict[str, Weight]:
        """On an accelerator, float32 matrices come back to the host only when this is first asked for."""
        if self.weights == "float32":
            self._held = {name: np.asarray(weight) for name, weight in self._held.items()}
        return self._held

    @cached_property
    def host_unembedding(self) -> Weight:
        """The unembedding on the host, [vocabulary, width], in the same form as the matrices among `arrays`."""
        matrix = self.forward.unembed.matrix
        return MatrixRows(matrix) if self.weights == "stored" else matrix.to_numpy()

    @cached_property
    def unembedding(self) -> Unembedding:
        """The unembedding on the device, with its mean row."""
        with self.backend.computing():
            return Unembedding(self.forward.unembed.matrix, self.spec.logit_cap, self.forward.unembed.bias)

    @cached_property
    def host_weights(self) -> Weights:
        """The weights for NumPy, whatever the device. They share their memory with `arrays`."""
        return Weights.of(self.spec, self.arrays, Backend())

    @cached_property
    def weight_hash(self) -> str | None:
        """A hash of the weights. None where there is a commit, which names them without reading them."""
        if self.provenance.commit or self.provenance.weight_hash:
            return self.provenance.weight_hash
        digest = hashlib.sha256()
        for name in sorted(self._held):
            for piece in pieces_of(self._held[name]):
                digest.update(piece.data)
        return digest.hexdigest()[:32]

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the weights or the architecture, and is the same for a checkpoint and its bundle."""
        architecture = replace(self.spec, end_ids=()).to_json()
        identity = (self.provenance.commit, self.weight_hash, architecture)
        return hashlib.sha256(repr(identity).encode()).hexdigest()[:16]

    def describe(self) -> dict[str, Any]:
        """The model's name, fingerprint and sizes, as a survey records them."""
        return {
            "name": self.name,
            "commit": self.provenance.commit,
            "adapter": self.provenance.adapter,
            "weight_hash": self.weight_hash,
            "fingerprint": self.fingerprint,
            "family": self.spec.family,
            "layers": self.spec.layers,
            "heads": self.spec.heads,
            "heads_by_layer": [self.spec.heads_in(layer) for layer in range(self.spec.layers)],
            "neurons": self.spec.neurons,
            "engine": self.engine,
            "level": self.level,
            "level_reason": self.level_reason,
        }

    def logits(self, prompt: PromptLike, tap: Tap | None = None) -> np.ndarray:
        """Run the model on one prompt.

        Args:
            prompt: Text, token ids, or a list of messages.
            tap: A function that sees, and may replace, values inside the pass. See `SiteTap`.

        Returns:
            The logits after each token, [tokens, vocabulary], with a row for a BOS too if the tokenizer adds one.
            As in `transformers`, any soft-cap is applied; a decision's `logit` is taken before it.

        Example:
            next_token = model.logits("The capital of France is")[-1].argmax()
        """
        return self.batch_logits([prompt], tap)[0]

    def batch_logits(self, prompts: Sequence[PromptLike], tap: Tap | None = None) -> list[np.ndarray]:
        """Run the model on several prompts in one pass.

        Args:
            prompts: Each is text, token ids, or a list of messages.
            tap: As for `logits`. It sees the shorter prompts padded on the right.

        Returns:
            What `logits` gives, for each prompt.

        Example:
            france, italy = model.batch_logits(["The capital of France is", "The capital of Italy is"])
        """
        require_tap_fits(self, tap)
        texts = [prompt_ids(self.tokenizer, prompt, self.spec.context) for prompt in prompts]
        if not texts:
            return []
        if self._need_different_ropes(texts):
            return [self.logits(text, tap) for text in texts]

        engine = self.forward
        with self.backend.computing():
            capped = engine.capped(engine.logits(padded(texts), tap))
            logits = self.backend.get(capped)  # [prompts, longest, vocabulary]
        return [logits[row, : len(text)] for row, text in enumerate(texts)]

    def _need_different_ropes(self, texts: Sequence[np.ndarray]) -> bool:
        """Then they cannot share a batch."""
        return min(map(len, texts)) <= self.spec.long_after < max(map(len, texts))

    @overload
    def activations(  # type: ignore[overload-overlap]
        self, prompt: PromptLike, sites: Sites = None, layers: Layers = None, *, tap: Tap | None = None
    ) -> Activations: ...
    @overload
    def activations(
        self, prompt: Sequence[PromptLike], sites: Sites = None, layers: Layers = None, *, tap: Tap | None = None
    ) -> list[Activations]: ...
    def activations(
        self,
        prompt: PromptLike | Sequence[PromptLike],
        sites: Sites = None,
        layers: Layers = None,
        *,
        tap: Tap | None = None,
    ) -> Activations | list[Activations]:
        """Run the model, and keep the values inside it as NumPy arrays.

        Args:
            prompt: Text, token ids, or a list of messages. A list of prompts is run in one pass.
            sites: One or some of a tap's sites, such as residual, queries, keys, values, pattern, heads and neurons.
                By default, all that the model has.
            layers: One layer or some. By default, all of them.
            tap: As for `logits`. The arrays are those that it left.

        Returns:
            An `Activations`, which gives an array for a site and a layer. For a list of prompts, a list of them.

        Example:
            residual = model.activations("The capital of France is")["residual", 3]  # [tokens, width]
        """
        require_tap_fits(self, tap)
        places = chosen_places(self.forward, sites, layers)
        prompts = cast(Sequence[PromptLike], [prompt] if is_one_prompt(prompt) else prompt)
        texts = [prompt_ids(self.tokenizer, one, self.spec.context) for one in prompts]
        if not texts:
            raise InputError("the prompt is empty; give some text or ids")

        batches = [[text] for text in texts] if self._need_different_ropes(texts) else [texts]
        results = []
        with self.backend.computing():
            for batch in batches:
                for text, arrays in zip(batch, read_activations(self.forward, batch, places, tap)):
                    ids = text.tolist()
                    results.append(Activations(ids, [self.tokenizer.label(token) for token in ids], arrays))
        return results[0] if is_one_prompt(prompt) else results

    def generate(self, prompt: PromptLike, count: int, *, tap: Tap | None = None, chat: bool = False) -> Generation:
        """Continue a prompt greedily, keeping the keys and values of what was already read.

        Args:
            prompt: Text, token ids, or a list of messages.
            count: How many tokens to add. After messages or with `chat`, the end of the model's turn stops it sooner.
            tap: As for `logits`. It sees the whole prompt first, and then each new token alone, as one position.
            chat: Wrap the prompt in the model's chat template.

        Returns:
            A `Generation`, with the new `text` and its `ids`.

        Example:
            print(model.generate("The capital of France is", 8))
        """
        require_tap_fits(self, tap)
        if isinstance(prompt, list) and prompt and not is_one_prompt(prompt):
            raise InputError("generate takes one prompt; call it once for each")
        given = read_prompt(self.tokenizer, prompt, self.spec.context, chat)
        require_room(self.spec.context, len(given.ids), count, "count")
        stop_at = self.spec.end_ids if given.is_chat else ()
        with self.backend.computing():
            new_ids = list(continue_greedily(self.forward, given.ids, count, stop_at, tap))
        # Decoded alone, the first new token might lose its leading space.
        texts = self.tokenizer.texts(given.ids.tolist() + new_ids)
        return Generation("".join(texts[len(given.ids) :]), new_ids)


def _as_held(weight: Weight, backend: Backend) -> Weight:
    """A float32 matrix moves to an accelerator, and the host keeps no copy of it."""
    if is_accelerator(backend.device) and isinstance(weight, np.ndarray) and weight.ndim == 2:
        return MatrixRows(DenseMatrix.of(backend, weight))
    return weight


def room_for_text(model: Model) -> int:
    """The most tokens of a text that the model can read at once, after any BOS."""
    return model.spec.context - len(model.tokenizer.bos)


def require_loaded(model: object, name: str = "model") -> None:
    """The command line takes a model's name, so it is an easy slip to give one in Python too."""
    if isinstance(model, str | os.PathLike):
        raise InputError(f"{argument(name)} is a name; give the model itself, as maslov.load({str(model)!r:.80})")


def require_kernel(model: Model, job: str) -> None:
    """Refuse a job that needs more than an `Engine` offers, unless the kernel runs the model."""
    require_loaded(model)
    if not isinstance(model.forward, NativeEngine):
        raise without_kernel(model, job)


def without_kernel(model: Model, job: str) -> InputError:
    return InputError(
        f"{job} needs the native engine, and this {model.spec.family} model runs in transformers; "
        "use a model that the native engine runs"
    )


def require_tap_fits(model: Model, tap: Tap | None) -> None:
    """A tap that is never called would look like an edit that changes nothing."""
    if tap is not None and not callable(tap):
        raise InputError(f"{argument('tap')} cannot be a {type(tap).__name__}; give a function or a maslov.SiteTap")
    if not isinstance(tap, SiteTap):
        return
    require_layers(tap, model.spec.layers)
    every_layer = range(model.spec.layers)
    its_layers = every_layer if tap.layers is None else tap.layers
    sites = set(sites_of(tap))
    if sites and not any(sites & model.forward.sites_in(layer) for layer in its_layers):
        is_elsewhere = any(sites & model.forward.sites_in(layer) for layer in every_layer)
        where = " in those layers" if is_elsewhere else ""
        engine = "" if model.engine == "native" else f" under the {model.engine} engine"
        raise InputError(
            f"this model has no site {min(sites)}{where}{engine}, so the tap would never be called; choose another"
        )
    # A tap may list sites that only some families have, such as the scales. These, though, are in every model.
    for site in NAMED_SITES:
        if site in sites and site not in model.forward.sites_in(0):
            raise InputError(
                f"the {model.engine} engine cannot reach this model's site {site}; leave it out of the tap"
            )
