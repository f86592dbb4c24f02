"""The user's PyTorch settings neither reach maslov's arithmetic nor are changed by it."""

from contextlib import ExitStack, suppress

import pytest
import torch

import maslov

PROMPT = "the cat sat on the"
BACKENDS = [torch.backends, torch.backends.cuda.matmul, torch.backends.mkldnn.matmul]


@pytest.fixture(scope="module")
def on_torch(checkpoint):
    return maslov.load(checkpoint, device="torch-cpu")


@pytest.fixture(autouse=True)
def pristine():
    yield
    reset()


def reset():
    torch.set_float32_matmul_precision("highest")
    for backend in BACKENDS:
        backend.fp32_precision = "none"


def settings():
    found = [backend.fp32_precision for backend in BACKENDS]
    with suppress(RuntimeError):  # PyTorch refuses to say, where its older and newer settings disagree
        found.append(torch.get_float32_matmul_precision())
    return found


CALLS = {
    "logits": lambda model, book, out: model.logits([1, 2, 3]).tolist(),
    "explain": lambda model, book, out: maslov.explain(
        model, PROMPT, store="none", generate=1, against="cat"
    ).to_html(),
    "ablate": lambda model, book, out: maslov.ablate(model, PROMPT, "L0.H0", mode="mean").to_json(),
    "certify": lambda model, book, out: maslov.certify(model, PROMPT, controls=0).to_json(),
    "export": lambda model, book, out: maslov.export(model, PROMPT, out, store="none", gram=True).probs,
    "paths": lambda model, book, out: maslov.paths(model, PROMPT, top=1, validate=True, random_paths=2).to_json(),
    "attention": lambda model, book, out: maslov.attention(model, PROMPT, betas=[2], store="none").to_json(),
    "geometry": lambda model, book, out: maslov.geometry(
        model, book, store="none", sample=16, chunk=8, top=4, polytope=False
    ).to_json(),
    "quantize": lambda model, book, out: maslov.quantize(model, book, 4, store="none", sample=16).to_json(),
    "capture": lambda model, book, out: maslov.Store.capture(model, tokens=64).info(),
    "survey": lambda model, book, out: (
        maslov.survey(model, book, store="none", limit=4, ablate=True, out=out).to_frame().to_json()
    ),
}


@pytest.mark.parametrize("call", CALLS)
def test_autocast_changes_no_result(call, on_torch, book, tmp_path):
    plain = CALLS[call](on_torch, book, tmp_path / "plain")
    with torch.autocast("cpu", dtype=torch.bfloat16):
        assert CALLS[call](on_torch, book, tmp_path / "autocast") == plain
        assert torch.is_autocast_enabled("cpu")


@pytest.mark.parametrize(
    "choose",
    [
        lambda: None,
        lambda: setattr(torch.backends, "fp32_precision", "tf32"),
        lambda: setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32"),
        lambda: setattr(torch.backends.cuda.matmul, "allow_tf32", True),
        lambda: torch.set_float32_matmul_precision("medium"),
    ],
)
def test_the_settings_behave_as_if_maslov_had_not_run(choose, on_torch):
    def history(between):
        reset()
        choose()
        between()
        chosen = settings()
        torch.backends.fp32_precision = "ieee"  # which whatever inherits must still follow
        return chosen, settings()

    def compute():
        with on_torch.backend.computing():
            assert settings()[1:3] == ["ieee", "ieee"]

    assert history(compute) == history(lambda: None)


def test_calls_that_overlap(on_torch):
    torch.set_float32_matmul_precision("high")
    chosen = settings()
    first, second = ExitStack(), ExitStack()
    with torch.autocast("cpu", enabled=False):  # each thread has its own autocast, and this is only one
        first.enter_context(on_torch.backend.computing())
        second.enter_context(on_torch.backend.computing())
        first.close()
        assert settings()[1:3] == ["ieee", "ieee"]
        second.close()
    assert settings() == chosen


def test_autocast_spoils_nothing_that_a_model_keeps(checkpoint):
    model = maslov.load(checkpoint, device="torch-cpu")
    with torch.autocast("cpu", torch.bfloat16):
        maslov.explain(model, "the cat", store="none")
    assert model.unembedding.centred_norms.dtype == torch.float32
