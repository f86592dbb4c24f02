"""`verify`: maslov's logits against those of float32 `transformers`.

No fixed tolerance serves. Pythia-70M's logits move by hundredths when only the order of rounding
changes, and on another model a wrong rope base moves them no more. So the reference measures its
own noise: it runs again with each input embedding off by one rounding error.
"""

import copy
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from maslov.checkpoints.adapters.adapter import find_adapter
from maslov.checkpoints.gguf.names import names_gguf
from maslov.core.errors import InputError, argument, first_line, missing_extra
from maslov.model.model import Model, require_loaded
from maslov.text.chat import render_chat
from maslov.text.prompts import PromptLike, prompt_ids

# The default prompt: prose, dialogue, code, and characters of several bytes.
TEXT = (
    "The capital of France is Paris, and the river that runs through it is the Seine. In 1889 the city "
    "built an iron tower, 300 metres tall, that was meant to stand for twenty years.\n\n"
    '"Will it fall?" asked the child. "No," said her aunt, "it will not fall; it will only be painted, '
    'again and again." The child looked at the tower, and then the child looked at her aunt.\n\n'
    "def mean(values):\n    total = 0\n    for value in values:\n        total += value\n"
    "    return total / len(values)\n\nCaf\u00e9, na\u00efve, \u6771\u4eac: the river that runs through it is the"
)
# The user's turn for the chat template, with white space at both ends, which some templates trim.
MESSAGE = ' Is "caf\u00e9" a <b>French</b> word?\n'
RANDOM_IDS = 128  # the default prompt's length for a model that has no tokenizer

ROUNDING_ERROR = 2**-23  # of float32, as a share of the number
NOISE_TRIALS = 3
NOISE_FACTOR = 8  # the tolerance is this many times the noise
LEAST_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Verification:
    """How closely maslov's logits match those of `transformers`, on one prompt.

    Attributes:
        model: The name of the model that was checked.
        reference: The name of the model that `transformers` ran.
        device: The device that maslov ran on. The reference always runs on the CPU.
        positions: How many positions were compared.
        max_error: The largest difference between the two in any logit at any position.
        noise: The same measure between the reference and itself, with its input off by one rounding error.
        tolerance: The largest `max_error` that passes: eight times the noise, and at least 0.0001.
        top1_agreement: The share of positions at which both predict the same token.
        same_ids: Whether both tokenizers gave the prompt the same ids. None where no text was tokenised by both.
        ids: The token ids that both models read.
        same_chat_ids: Whether a built-in message, put through the chat template, has the ids that
            `apply_chat_template` gives. None where neither tokenizer can apply a template.
        engine: What ran the model for maslov: "native" or "transformers".
        level: The finest parts that the model is split into: "circuit", "block" or "layer".
    """

    model: str
    reference: str
    device: str
    positions: int
    max_error: float
    noise: float
    tolerance: float
    top1_agreement: float
    same_ids: bool | None
    ids: list[int]
    same_chat_ids: bool | None = None
    engine: str = "native"
    level: str = "circuit"

    @property
    def passed(self) -> bool:
        """Whether the error is within the tolerance, and neither the tokenizers nor the templates disagreed."""
        return self.max_error <= self.tolerance and False not in (self.same_ids, self.same_chat_ids)

    def to_json(self) -> dict[str, Any]:
        """The fields, and `passed`, as plain JSON values."""
        document = asdict(self)
        document["passed"] = self.passed
        return document


@dataclass(frozen=True)
class _Reference:
    name: str
    model: Any  # a `transformers` model, in float32 on the CPU
    tokenizer: Any  # a `transformers` tokenizer, or None


def verify(model: Model, prompt: PromptLike | None = None, *, reference: Any = None) -> Verification:
    """Compare maslov's logits with those of `transformers`, for every token at every position of a prompt.

    The prompt's token ids are compared too, and so are those of a message in the chat template.
    This needs PyTorch and transformers, which the `verify` extra installs.

    Args:
        model: The model to check.
        prompt: Text or token ids. By default a short text of prose and code, or random ids for a model that has no
            tokenizer.
        reference: What `transformers` runs: a hub id, a checkpoint folder or a live model. By default, the
            checkpoint that `model` came from, with any adapter put on by peft.

    Returns:
        The largest difference, the tolerance that it is held to, and whether it passed.

    Example:
        >>> maslov.verify(maslov.load("gpt2")).passed
        True
    """
    require_loaded(model)
    _require_transformers()
    peer = _load_reference(model, reference)
    ids = _prompt_ids(model, prompt)  # [positions]

    ours = model.logits(ids)  # [positions, vocabulary]
    has_every_id = peer.model.get_input_embeddings().weight.shape[0] > ids.max()
    theirs, noise = _logits_and_noise(peer.model, ids) if has_every_id else (None, 0.0)
    if theirs is None or theirs.shape != ours.shape:
        raise InputError(f"the reference {peer.name} has another vocabulary; name this model's own checkpoint")
    max_error = _largest_difference(ours, theirs)
    if not np.isfinite([max_error, noise]).all():
        raise InputError("the logits are NaN or infinite, so they cannot be compared; check the weights")

    same_prediction = ours.argmax(axis=1) == theirs.argmax(axis=1)  # [positions]
    return Verification(
        model=model.name,
        reference=peer.name,
        device=model.device,
        positions=len(ids),
        max_error=max_error,
        noise=noise,
        tolerance=max(LEAST_TOLERANCE, NOISE_FACTOR * noise),
        top1_agreement=float(same_prediction.mean()),
        same_ids=_tokenizers_agree(model, peer, prompt),
        ids=ids.tolist(),
        same_chat_ids=_templates_agree(model, peer),
        engine=model.engine,
        level=model.level,
    )


def _require_transformers() -> None:
    try:
        import torch  # noqa: F401
        import transformers  # noqa: F401
    except ImportError as error:
        raise missing_extra("verify", "PyTorch and transformers", "verify") from error


def _load_reference(model: Model, reference: Any) -> _Reference:
    import torch

    if isinstance(reference, torch.nn.Module):
        float32_copy = copy.deepcopy(reference).cpu().float().eval()
        return _Reference(name=type(reference).__name__, model=float32_copy, tokenizer=None)
    if reference:
        return _load_named_reference(model, reference, revision=None)
    if model.provenance.checkpoint is None:
        raise InputError(
            f"this model came from no checkpoint on disk; name one to compare with, as {argument('reference')}"
        )
    if names_gguf(model.provenance.checkpoint):
        remedy = "the merged model" if model.provenance.adapter else "the one it was made from"
        raise InputError(f"a GGUF file is no checkpoint for transformers; give {remedy} as {argument('reference')}")
    own = _load_named_reference(model, model.provenance.checkpoint, revision=model.provenance.commit)
    if getattr(own.model, "peft_config", None):  # transformers also applies an adapter that lies beside whole weights
        own.model.disable_adapters()
    return own if model.provenance.adapter is None else _with_peft(own, model, model.provenance.adapter)


def _with_peft(base: _Reference, model: Model, adapter_name: str) -> _Reference:
    """The adapter is put on by peft, unmerged, so none of maslov's arithmetic is in the reference."""
    from transformers import AutoTokenizer

    try:
        import peft
    except ImportError as error:
        raise missing_extra("verifying an adapter", "peft", "verify") from error

    adapter = find_adapter(adapter_name)
    assert adapter.files is not None
    try:
        if base.model.get_input_embeddings().weight.shape[0] != model.spec.vocabulary:
            base.model.resize_token_embeddings(model.spec.vocabulary, mean_resizing=False)
        peer = peft.PeftModel.from_pretrained(base.model, adapter.files.folder, adapter_name="verified")
        tokenizer = base.tokenizer
        if adapter.tokenizer_folder is not None:
            tokenizer = AutoTokenizer.from_pretrained(adapter.tokenizer_folder, trust_remote_code=False)
    except (OSError, LookupError, ValueError, RuntimeError) as error:
        raise InputError(
            f"peft cannot load {adapter_name} ({first_line(error)}); give the merged model as {argument('reference')}"
        ) from error
    return _Reference(name=f"{base.name} + {adapter_name}", model=peer.eval(), tokenizer=tokenizer)


def _load_named_reference(model: Model, name: Any, revision: str | None) -> _Reference:
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    try:
        peer, loading = AutoModelForCausalLM.from_pretrained(
            name,
            revision=revision,
            dtype=torch.float32,
            weights_only=True,
            trust_remote_code=False,
            output_loading_info=True,
            # The default attention leaves a cap out. One that the config names may be code to fetch.
            attn_implementation="eager" if model.spec.score_cap else None,
            use_kernels=False,
        )
        tokenizer = None
        if model.tokenizer.definition:
            tokenizer = AutoTokenizer.from_pretrained(name, revision=revision, trust_remote_code=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"transformers cannot load {name} ({first_line(error)}); name it with {argument('reference')}"
        ) from error
    if loading["missing_keys"]:  # it would run with random ones, and maslov would get the blame
        raise InputError(
            f"transformers does not find the weight {min(loading['missing_keys'])} in {name}; "
            f"give a copy that it can load as {argument('reference')}"
        )
    return _Reference(name=str(name), model=peer.eval(), tokenizer=tokenizer)


def _prompt_ids(model: Model, prompt: PromptLike | None) -> np.ndarray:
    """The ids that both models read, [positions]. A default prompt is cut to fit the context."""
    context = model.spec.context
    if prompt is not None:
        return prompt_ids(model.tokenizer, prompt, context)
    if model.tokenizer.definition:
        ids = model.tokenizer.encode(TEXT, special_tokens=True)[:context]
        return model.tokenizer.checked(ids, "the built-in text")
    return np.random.default_rng(0).integers(model.spec.vocabulary, size=min(RANDOM_IDS, context))


def _tokenizers_agree(model: Model, peer: _Reference, prompt: PromptLike | None) -> bool | None:
    text = TEXT if prompt is None else prompt
    if peer.tokenizer is None or not isinstance(text, str):
        return None
    return peer.tokenizer(text)["input_ids"] == model.tokenizer.encode(text, special_tokens=True)


def _templates_agree(model: Model, peer: _Reference) -> bool | None:
    """A template that only one of the two can apply is a disagreement."""
    if peer.tokenizer is None:
        return None
    try:
        ours = model.tokenizer.encode(render_chat(model.tokenizer, MESSAGE))
    except InputError:
        ours = None
    try:
        messages = [{"role": "user", "content": MESSAGE}]
        theirs = peer.tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
    except Exception:  # there is no template, or it fails as any program may
        theirs = None
    if ours is None and theirs is None:
        return None
    return ours == theirs


def _logits_and_noise(peer: Any, ids: np.ndarray) -> tuple[np.ndarray, float]:
    """The reference's logits, [positions, vocabulary], and the most that a rounding error in its input moves one."""
    import torch

    generator = torch.Generator().manual_seed(0)

    def run() -> np.ndarray:
        with torch.no_grad():
            return peer(torch.from_numpy(ids)[None], use_cache=False).logits[0].numpy()

    def nudge(module: Any, arguments: Any, embeddings: Any) -> Any:
        return embeddings * (1 + ROUNDING_ERROR * torch.randn(embeddings.shape, generator=generator))

    logits = run()
    with peer.get_input_embeddings().register_forward_hook(nudge):
        shifts = [_largest_difference(run(), logits) for _ in range(NOISE_TRIALS)]
    return logits, max(shifts)


def _largest_difference(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.abs(a - b).max())
