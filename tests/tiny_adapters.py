"""Tiny random LoRA adapters, made and saved by peft."""

import json
import warnings

import peft
import safetensors.numpy
import torch
import transformers

import tiny

IDS = tiny.random_ids(24).tolist()


def adapted(base, seed=1, **settings):
    """Whatever peft would train is moved at random, so that leaving any of it out shows."""
    with warnings.catch_warnings(action="ignore"), torch.random.fork_rng():
        torch.manual_seed(seed)
        model = peft.get_peft_model(base, peft.LoraConfig(**{"r": 2, "lora_alpha": 3} | settings))
        with torch.no_grad():
            for weight in model.parameters():
                if weight.requires_grad:
                    weight += 0.1 * torch.randn(weight.shape)
    return model.eval().requires_grad_(False)


def save(base_folder, folder, rows=None, **settings):
    """Train an adapter on a saved base, save it, and give the live model."""
    base = transformers.AutoModelForCausalLM.from_pretrained(base_folder, attn_implementation="eager")
    if rows is not None:
        base.resize_token_embeddings(rows, mean_resizing=False)
    model = adapted(base, **settings)
    with warnings.catch_warnings(action="ignore"):
        model.save_pretrained(folder)
    return model


def change_settings(folder, **changes):
    path = folder / "adapter_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def change_tensors(folder, change):
    """`change` takes the tensors by name, and gives those to save."""
    path = folder / "adapter_model.safetensors"
    safetensors.numpy.save_file(change(safetensors.numpy.load_file(path)), path)
