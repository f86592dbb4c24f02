"""`verify`: the kernel's logits against those of float32 `transformers`.

No fixed tolerance serves. Pythia-70M's logits move by hundredths when only the order of rounding
changes, and on another model a wrong rope base moves them no more. So the reference measures its
own noise: it runs again with each input embedding off by one rounding error.
"""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from maslov.core.errors import InputError, first_line, missing_extra
from maslov.model.model import Model
from maslov.text.prompts import PromptLike, read_prompt

TEXT = (
    "The capital of France is Paris, and the river that runs through it is the Seine. In 1889 the city "
    "built an iron tower, 300 metres tall, that was meant to stand for twenty years.\n\n"
    '"Will it fall?" asked the child. "No," said her aunt, "it will not fall; it will only be painted, '
    'again and again." The child looked at the tower, and then the child looked at her aunt.\n\n'
    "def mean(values):\n    total = 0\n    for value in values:\n        total += value\n"
    "    return total / len(values)\n\nCaf\u00e9, na\u00efve, \u6771\u4eac: the river that runs through it is the"
)
NOISE_TRIALS = 3
NOISE_FACTOR = 8
LEAST_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Verification:
    model: str
    reference: str
    device: str
    positions: int
    max_error: float  # the largest difference of any logit at any position
    noise: float  # the same, between the reference and itself
    tolerance: float
    top1_agreement: float
    same_ids: bool | None  # None where no text was tokenised by both
    ids: list[int]

    @property
    def passed(self) -> bool:
        return self.max_error <= self.tolerance and self.same_ids is not False

    def to_json(self) -> dict[str, Any]:
        return {**asdict(self), "passed": self.passed}


def verify(model: Model, prompt: PromptLike | None = None, *, reference: Any = None) -> Verification:
    """Compare every logit at every position. `reference` is a hub id, a folder or a live model;
    by default, the checkpoint that `model` came from."""
    try:
        import torch
        import transformers  # noqa: F401
    except ImportError as error:
        raise missing_extra("verify", "PyTorch and transformers", "verify") from error

    name, peer, peer_tokenizer = _reference(model, reference)
    text = TEXT if prompt is None and model.tokenizer.definition else prompt
    if text is None:
        ids = np.random.default_rng(0).integers(model.spec.vocabulary, size=min(128, model.spec.context))
    elif prompt is None:
        ids = np.array(model.tokenizer.encode(TEXT, special_tokens=True)[: model.spec.context])
    else:
        ids = read_prompt(model.tokenizer, text, model.spec.context).ids
    same_ids = None
    if isinstance(text, str) and peer_tokenizer is not None:
        same_ids = peer_tokenizer(text)["input_ids"] == model.tokenizer.encode(text, special_tokens=True)

    ours = model.logits(ids)
    if peer.get_input_embeddings().weight.shape[0] != model.spec.vocabulary:
        raise InputError(f"the reference {name} has another vocabulary; name this model's own checkpoint")
    with torch.no_grad():
        exact = peer.get_input_embeddings()(torch.from_numpy(ids)[None])
        generator = torch.Generator().manual_seed(0)
        nudged = [exact * (1 + 2**-23 * torch.randn(exact.shape, generator=generator)) for _ in range(NOISE_TRIALS)]
        runs = (peer(inputs_embeds=x, use_cache=False).logits[0].numpy() for x in [exact, *nudged])
        theirs = next(runs)
        noise = max(float(np.abs(run - theirs).max()) for run in runs)
    difference = float(np.abs(ours - theirs).max())
    if not np.isfinite(difference + noise):
        raise InputError("the logits are NaN or infinite, so they cannot be compared; check the weights")
    agreement = float((ours.argmax(1) == theirs.argmax(1)).mean())
    tolerance = max(LEAST_TOLERANCE, NOISE_FACTOR * noise)
    return Verification(
        model.name, name, model.device, len(ids), difference, noise, tolerance, agreement, same_ids, ids.tolist()
    )


def _reference(model: Model, reference: Any) -> tuple[str, Any, Any]:
    """Its name, the model in float32 on the CPU, and its tokenizer."""
    import copy

    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    if isinstance(reference, torch.nn.Module):
        return type(reference).__name__, copy.deepcopy(reference).cpu().float().eval(), None
    name = reference or model.provenance.checkpoint
    if name is None:
        raise InputError("this model came from no checkpoint on disk; name one to compare with, as --reference")
    options = {"revision": None if reference else model.provenance.commit, "trust_remote_code": False}
    try:
        peer = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32, weights_only=True, **options)
        if model.spec.score_cap:
            peer.set_attn_implementation("eager")  # the default leaves the cap out
        tokenizer = AutoTokenizer.from_pretrained(name, **options) if model.tokenizer.definition else None
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"transformers cannot load {name} ({first_line(error)}); name it with --reference") from error
    return str(name), peer.eval(), tokenizer
