"""Sources' names, order and numbers, against a plain enumeration."""

import numpy as np
import pytest

import maslov
from maslov import Source


def test_every_source_has_one_name_and_one_number(pair):
    _, model = pair
    spec = model.spec
    layers = range(spec.layers)
    heads = [f"L{layer}.H{head}" for layer in layers for head in range(spec.heads)]
    neurons = [f"L{layer}.N{neuron}" for layer in layers for neuron in range(spec.neurons)]
    blocks = ["embed", *(f"L{layer}.{kind}" for layer in layers for kind in ("attn", "mlp"))]
    names = heads + neurons + blocks

    assert model.sources.names(np.arange(len(names))) == names
    assert [model.sources.number(model.sources.find(name)) for name in names] == list(range(len(names)))
    assert [Source.parse(name).step for name in blocks] == list(range(len(blocks)))
    assert [head.name for head in model.sources.heads] == heads


@pytest.mark.parametrize(
    ("typed", "name", "kind", "layer", "unit", "block"),
    [
        (" l3.h2 ", "L3.H2", "head", 3, 2, "L3.attn"),
        ("L12.N0117", "L12.N117", "neuron", 12, 117, "L12.mlp"),
        ("L0.MLP", "L0.mlp", "mlp", 0, None, "L0.mlp"),
        ("L4.attn.bias", "L4.attn.bias", "attn.bias", 4, None, "L4.attn"),
        ("Embed", "embed", "embed", 0, None, "embed"),
        ("bias", "bias", "bias", 0, None, "bias"),
    ],
)
def test_parsing(typed, name, kind, layer, unit, block):
    source = Source.parse(typed)
    assert (source.name, source.kind, source.layer, source.unit, source.block.name) == (name, kind, layer, unit, block)


@pytest.mark.parametrize("name", ["", "L", "L3.", "L3.H", "L-1.H0", "L3.H2.bias", "H2", "L\u0663.H2"])
def test_what_is_no_name_is_refused(name):
    with pytest.raises(maslov.InputError, match="unknown source"):
        Source.parse(name)


def test_ablate_takes_sources_as_well_as_names(model):
    by_name = maslov.ablate(model, "the cat sat", ["L1.H2", "L0.mlp"])
    assert maslov.ablate(model, "the cat sat", [Source("head", 1, 2), Source.parse("L0.mlp")]) == by_name
    assert maslov.ablate(model, "the cat sat", Source.parse("L1.H2")).results[0].source == "L1.H2"


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: Source("L1.H2"),
        lambda: Source("head", 1),
        lambda: Source.parse("bias").step,
        lambda: Source.parse("embed").circuit(0),
        lambda: Source.parse("L1.H2").output_bias,
    ],
)
def test_what_is_no_source_is_refused(mistake):
    with pytest.raises(maslov.InputError):
        mistake()
