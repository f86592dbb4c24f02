"""A checkpoint or a live model, as a `Model` that `transformers` runs under hooks.

No code from a checkpoint runs. `transformers` builds one of its own classes, from the config's settings and the
weights, which maslov reads and hands over. So it never sees the folder's scripts or adapters, and fetches no kernels.
"""

import hashlib
import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from maslov.checkpoints.checkpoint import Checkpoint
from maslov.checkpoints.families import FAMILIES, OWN_CODE_NOT_RUN, needs_remote_code, own_classes
from maslov.checkpoints.families.layout import end_ids, layer_count
from maslov.checkpoints.live_model import live_config, live_tokenizer, unwrapped
from maslov.checkpoints.memory import Size, bytes_a_weight, keeps_stored
from maslov.checkpoints.translate import BUFFER
from maslov.checkpoints.weight_names import without_wrappers
from maslov.core.backend import Backend, backend_for
from maslov.core.errors import InputError, argument, first_line
from maslov.model.hooked.float32 import HALF_TYPES, has_half_weights
from maslov.model.hooked.found_spec import score_cap_of
from maslov.model.hooked.model import HookedModel, hooked_engine
from maslov.model.model import Model, Provenance
from maslov.text.tokenizer import Tokenizer

# With these a config could name code to fetch, or choose how maslov's passes run.
UNHEEDED_SETTINGS = {
    "auto_map",
    "attn_implementation",
    "_attn_implementation",
    "_attn_implementation_internal",
    "experts_implementation",
    "_experts_implementation",
    "_experts_implementation_internal",
    "fusion_config",
    "output_attentions",
    "output_hidden_states",
    "output_router_logits",
    "return_dict",
}
UNHASHED_SETTINGS = {"transformers_version", "_name_or_path", "dtype", "torch_dtype", "eos_token_id", "use_cache"}
LAYER_COUNTS = ("num_hidden_layers", "n_layer", "n_layers", "num_layers", "decoder_layers")
TOKENIZER_FILES = ["tokenizer.json", "tokenizer.model", "spiece.model", "vocab.json", "vocab.txt"]

log = logging.getLogger("maslov")


def hooked_checkpoint(name: str, checkpoint: Checkpoint, backend: Backend, weights: str = "auto") -> Model:
    """`weights` is "float32", "stored", or "auto" for float32 where that fits."""
    settings = checkpoint.config()
    with quietly():
        # A model that cannot be built, or is too large, is refused before any weights are downloaded.
        config, model_class = _built_in(settings)
        as_stored = keeps_stored(name, weights, _size(config, model_class, settings), backend.device)
        state = _state_dict(checkpoint)
        dtype = _stored_type(name, state) if as_stored else torch.float32
        root = _with_weights(name, config, model_class, state, dtype)
        if backend.device != "cpu":
            root = _moved(root, backend.device)
        engine = hooked_engine(name, root, backend, end_ids(settings))
    provenance = Provenance(
        name=name,
        location=checkpoint.location,
        checkpoint=checkpoint.location,
        commit=checkpoint.commit,
        config_hash=_hash_of(settings),
    )
    return HookedModel(engine, root, _tokenizer(checkpoint, config, engine.spec.vocabulary), provenance)


def hooked_live(name: str, live_model: Any, its_tokenizer: Any, backend: Backend, weights: str = "auto") -> Model:
    """The model stays where it is, and maslov computes there too."""
    root = unwrapped(live_model)
    devices = [weight.device for weight in root.parameters()]
    if any(device.type == "meta" for device in devices):
        raise InputError(f"some weights of {name} are not in memory; load the model whole, with no offloading")
    if weights == "float32" and has_half_weights(root):
        raise InputError(
            f"the live model is in half precision, and is never copied; call its float(), or omit {argument('weights')}"
        )
    device = str(devices[-1])
    if backend.device == "cpu":  # the default, so it may not have been asked for
        backend = backend_for(device.removesuffix(":0") if device.startswith("mps") else device)
    elif not device.startswith(backend.device.removeprefix("torch-")):
        raise InputError(f"the live model is on {device}, and is never copied; move it, or omit {argument('device')}")

    settings = live_config(live_model)
    with quietly():
        engine = hooked_engine(name, root, backend, end_ids(settings), is_live=True)
    provenance = Provenance(name=name, config_hash=_hash_of(settings))
    return HookedModel(engine, root, live_tokenizer(its_tokenizer, engine.spec.vocabulary), provenance)


def hooked_tokenizer(checkpoint: Checkpoint) -> Tokenizer:
    """The tokenizer that `hooked_checkpoint` gives, with no weights read."""
    with quietly():
        config, _ = _built_in(checkpoint.config())
    text_config = config.get_text_config()
    vocabulary = getattr(text_config, "unpadded_vocab_size", None) or text_config.vocab_size
    return _tokenizer(checkpoint, config, vocabulary)


def _built_in(settings: dict[str, Any]) -> tuple[Any, Any]:
    """The config, as one of transformers' own classes, and its class of language model."""
    family = str(settings.get("model_type"))
    carried = [name.rpartition(".")[2] for name in own_classes(settings)]  # classes whose code the checkpoint holds
    is_known = family in transformers.CONFIG_MAPPING
    if carried and not (is_known and all(hasattr(transformers, name) for name in carried)):
        raise needs_remote_code(family)
    if not is_known:
        raise InputError(
            f"model_type {family!r:.40} is not supported by the kernel or by transformers {transformers.__version__}; "
            "upgrade transformers"
        )
    if carried:
        log.info(OWN_CODE_NOT_RUN, family)

    with _blaming_the_config():
        config = transformers.CONFIG_MAPPING[family].from_dict(_heeded(settings))
        model_class = _language_model_class(config)
    is_text_alone = model_class.config_class is type(config.get_text_config())
    if is_text_alone:
        config = config.get_text_config()
    return config, model_class


def _language_model_class(config: Any) -> Any:
    for models in (transformers.MODEL_FOR_CAUSAL_LM_MAPPING, transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING):
        if type(config) in models:
            return models[type(config)]
    # A larger model's text part, saved alone, is known only by the name of its class.
    for name in config.architectures or ():
        if name in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.values():
            return getattr(transformers, name)
    raise InputError(f"model_type {config.model_type!r} does not predict the next token; use a causal language model")


def _heeded(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings that transformers is given, in the config and in any that it holds, such as `text_config`."""

    def heed(entries: dict[str, Any]) -> Any:
        if entries.keys() == {"__float__"}:  # how transformers writes infinity
            return float(entries["__float__"])
        for name in LAYER_COUNTS:
            if type(entries.get(name)) is int and entries[name] > 0:
                layer_count(entries[name])  # building a billion layers would never end
        return {name: value for name, value in entries.items() if name not in UNHEEDED_SETTINGS}

    return json.loads(json.dumps(settings), object_hook=heed)


def _size(config: Any, model_class: Any, settings: dict[str, Any]) -> Size:
    with _blaming_the_config(), torch.device("meta"):
        parameters = model_class._from_config(config).num_parameters()
    # transformers copies the weights that it rearranges, so they cannot be counted on to stay in their file.
    return Size(parameters, stored_bytes=parameters * bytes_a_weight(settings), can_be_mapped=False)


def _stored_type(name: str, state: dict[str, Any]) -> Any:
    """That of the largest tensor, since a config may name the wrong one. transformers casts all weights to it."""
    floats = {key: tensor for key, tensor in state.items() if tensor.is_floating_point()}
    largest = max(floats.values(), key=torch.numel, default=None)
    if largest is None or largest.dtype not in HALF_TYPES:
        return torch.float32
    for key, tensor in floats.items():
        is_rounded = tensor.dtype != largest.dtype and not torch.equal(tensor.to(largest.dtype).to(tensor), tensor)
        if is_rounded and not BUFFER.search(key):
            raise InputError(
                f"{name} stores {key} more finely than its other weights, and transformers holds all in one type; "
                f"use {argument('weights', 'float32')}"
            )
    return largest.dtype


def _state_dict(checkpoint: Checkpoint) -> dict[str, Any]:
    """The saved tensors, mapped from their files."""
    checkpoint.tensors()  # which refuses a damaged file, and a pickle that holds more than weights
    state: dict[str, Any] = {}
    for file in checkpoint.weight_files():
        state |= transformers.modeling_utils.load_state_dict(str(file), weights_only=True)
    return {without_wrappers(name): tensor for name, tensor in state.items()}


def _with_weights(name: str, config: Any, model_class: Any, state: dict[str, Any], dtype: Any) -> Any:
    with _blaming_the_config():
        root, report = model_class.from_pretrained(
            None,
            config=config,
            state_dict=state,
            dtype=dtype,
            attn_implementation="eager" if score_cap_of(config) else None,
            use_kernels=False,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
    # transformers fills such weights with random numbers.
    if report["missing_keys"]:
        raise InputError(f"{name} lacks the weight {min(report['missing_keys'])}; fetch or save it again")
    if report["mismatched_keys"]:
        weight, saved_shape, shape = min(report["mismatched_keys"])
        raise InputError(
            f"the weight {weight} is {tuple(saved_shape)}, but the config implies {tuple(shape)}; "
            "check that config and weights belong together"
        )
    unused = sorted(key for key in report["unexpected_keys"] if not BUFFER.search(key))
    if unused:
        log.warning("transformers does not use %s of the weights of %s, such as %s.", len(unused), name, unused[0])
    return root.requires_grad_(False)


def _moved(root: Any, device: str) -> Any:
    try:
        return root.to(device.removeprefix("torch-"))
    except torch.OutOfMemoryError as error:
        raise InputError(f"the weights need more memory than {device} has; use cpu") from error


def _tokenizer(checkpoint: Checkpoint, config: Any, rows: int) -> Tokenizer:
    """maslov knows the tokenizer classes of the kernel's families. For the others, transformers is asked."""
    if checkpoint.config().get("model_type") in FAMILIES:
        return checkpoint.tokenizer(rows)
    if checkpoint.snapshot and not (checkpoint.folder / "tokenizer.json").is_file():
        checkpoint.snapshot.fetch_optional(TOKENIZER_FILES)
    if any((checkpoint.folder / file).is_file() for file in TOKENIZER_FILES):
        try:
            with quietly():
                tokenizer = transformers.AutoTokenizer.from_pretrained(
                    checkpoint.folder, config=config, trust_remote_code=False, local_files_only=True
                )
            return live_tokenizer(tokenizer, rows)
        except Exception as error:  # it needs the checkpoint's code, or another package, or its files are damaged
            log.warning("transformers cannot give the tokenizer (%s), so its file is read as it is.", first_line(error))
    return checkpoint.tokenizer(rows)


def _hash_of(settings: dict[str, Any]) -> str:
    kept = {name: value for name, value in _heeded(settings).items() if name not in UNHASHED_SETTINGS}
    return hashlib.sha256(json.dumps(kept, sort_keys=True).encode()).hexdigest()[:32]


@contextmanager
def _blaming_the_config() -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # a model's own checks raise errors of many kinds
        cause = first_line(error.__cause__ or error)
        raise InputError(f"transformers cannot build this model ({cause}); check its config.json") from error


@contextmanager
def quietly() -> Iterator[None]:
    """Without transformers' bars and advice, which are about its own interface. The caller's choices are put back."""
    logs = transformers.logging
    verbosity = logs.get_verbosity()
    logs.set_verbosity(logging.CRITICAL)
    tqdm_hook = logs.set_tqdm_hook(lambda bar, arguments, keywords: bar(*arguments, **keywords | {"disable": True}))
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logs.set_verbosity(verbosity)
        logs.set_tqdm_hook(tqdm_hook)
