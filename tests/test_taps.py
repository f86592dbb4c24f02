"""A tap in `logits`, `ablate`, `explain` and `generate` does what the same edit does through hooks."""

import numpy as np
import pytest

import brute
import maslov
import tiny
import zoo
from brute_sites import disturbing, greedy, models, tapped
from checks import assert_row

IDS = tiny.random_ids(10).tolist()
NAMED_SITES = ["queries", "keys", "values", "mlp_input", "residual"]
# Between them: learned positions, parallel blocks, grouped keys, post-norms, norms of queries, and a shared expert.
VARIED = ["gpt2", "gpt_neox", "gemma3_text", "olmo2", "qwen2_moe"]


def explained(model, tap, **options):
    return maslov.explain(model, IDS, store="none", detail=False, tap=tap, **options)


def assert_parts_sum_to_the_logits(trace, logits):
    """`logits` is [positions, vocabulary]."""
    for decision, own in zip(trace, logits, strict=True):
        assert decision.token_id == own.argmax()
        assert sum(decision.blocks.values()) + decision.bias == pytest.approx(own.max() - own.mean(), abs=1e-3)


@pytest.mark.parametrize("family", tiny.FAMILIES | tiny.MIXTURES)
def test_an_edit_at_a_named_site_equals_hooks(family):
    live, model = models(family)
    plain = model.logits(IDS)
    for site in NAMED_SITES:
        for layer in (0, 2):  # the first and the last layer each have a saving of their own
            tap = disturbing(site, layer)
            with tapped(live, tap):
                expected = tiny.logits(live, IDS)
            assert abs(expected - plain).max() > 0.01, site
            np.testing.assert_allclose(model.logits(IDS, tap), expected, atol=1e-3, err_msg=site)


@pytest.mark.parametrize("scope", ["all", "position"])
@pytest.mark.parametrize("family", VARIED)
def test_ablate_reaches_the_named_sites(family, scope):
    live, model = models(family)
    edited_positions = slice(-1, None) if scope == "position" else slice(None)
    for site in NAMED_SITES:
        tap = disturbing(site, 0)
        with tapped(live, lambda site, layer, value, tap=tap: tap(site, layer, value[:, edited_positions])):
            second, best = np.sort(tiny.logits(live, IDS)[-1])[-2:]
        (result,) = maslov.ablate(model, IDS, tap=tap, scope=scope).results
        assert result.margin == pytest.approx(best - second, abs=1e-3), site


def test_a_bare_function_is_not_shown_the_named_sites(model):
    seen = set()
    explained(model, lambda site, layer, value: seen.add(site), generate=1)
    assert seen == {"embed", "scores", "pattern", "heads", "attn", "neurons", "mlp"}


@pytest.mark.parametrize(
    ("family", "engine"), [*((family, "native") for family in VARIED), ("gpt_neox", "transformers")]
)
def test_attributions_under_a_tap_equal_brute_force(family, engine):
    live, model = models(family, engine)
    for site in ("embed", "queries", "values", "heads", "attn", "mlp_input", "neurons", "mlp"):
        layer = 0 if site == "embed" else 1
        if site not in model.forward.sites_in(layer):
            continue
        tap = disturbing(site, layer)
        trace = explained(model, tap)
        with tapped(live, tap):
            assert_parts_sum_to_the_logits(trace, tiny.logits(live, IDS))
            row, blocks, _ = brute.measures(live, IDS, "centred")
        assert_row(trace[-1], {name: row[name] for name in ("margin", "facet_distance", "pr", "mu", "top_dla")})
        assert trace[-1].blocks == pytest.approx(blocks, abs=1e-3), site
        own_parts = {"embed": ["embed"], "attn": ["L1.attn"], "mlp": ["L1.mlp"]}.get(site, [])
        assert list(trace[-1].tap_parts) == own_parts


@pytest.mark.parametrize(("family", "engine"), [*((family, "native") for family in VARIED), ("gemma2", "transformers")])
def test_a_steering_vector_is_counted_in_the_block_before_it(family, engine):
    """Adding a vector after the last layer changes no other write, so its part is all that the block gains."""
    live, model = models(family, engine)
    vector = np.random.default_rng(0).normal(size=32).astype(np.float32)

    def steer(site, layer, value):
        if (site, layer) == ("mlp", 2):
            value += vector

    trace = explained(model, maslov.SiteTap(["residual"], lambda site, layer, value: value + vector, layers=[2]))
    with tapped(live, steer):
        assert_parts_sum_to_the_logits(trace, tiny.logits(live, IDS))
        _, steered, _, _ = brute.Hooked(live).sources(IDS)
    _, plain, _, _ = brute.Hooked(live).sources(IDS)

    rows = live.get_output_embeddings().weight.double().numpy()
    direction = rows[trace[-1].token_id] - rows.mean(0)
    rescaling = np.linalg.norm(steered["embed"]) / np.linalg.norm(plain["embed"])  # by the final norm
    own_part = (steered["L2.mlp"] - rescaling * plain["L2.mlp"]) @ direction
    assert trace[-1].blocks["L2.mlp"] == pytest.approx(steered["L2.mlp"] @ direction, abs=1e-3)
    assert trace[-1].tap_parts == pytest.approx({"L2.mlp": own_part}, abs=1e-3)


def test_a_barred_expert_is_not_among_those_at_work():
    model = models("qwen2_moe")[1]
    barred = maslov.Source.parse(
        next(expert.name for expert in explained(model, None)[-1].experts if "E" in expert.name)
    )

    def bar(site, layer, logits):
        logits[..., barred.expert] = -np.inf

    tap = maslov.SiteTap(["router"], bar, layers=[barred.layer])
    trace = explained(model, tap)
    assert barred.name not in [expert.name for decision in trace for expert in decision.experts]
    assert_parts_sum_to_the_logits(trace, model.logits(IDS, tap))


@pytest.mark.parametrize("architecture", ["mamba", "rwkv", "openai-gpt"])
def test_steering_a_model_of_a_coarser_level(architecture):
    live = zoo.live(architecture)
    model = maslov.load(live, tiny.tokenizer())
    tap = disturbing("residual")
    trace = explained(model, tap, generate=3)

    def steer(module, inputs, output):
        tap("residual", 1, (output[0] if isinstance(output, tuple | list) else output).numpy())

    layers = live.base_model.get_submodule({"mamba": "layers", "rwkv": "blocks", "openai-gpt": "h"}[architecture])
    with layers[1].register_forward_hook(steer):
        assert trace.ids[len(IDS) :] == greedy(live, IDS, 3)
        assert_parts_sum_to_the_logits(trace, tiny.logits(live, trace.ids))


def test_a_prompt_that_is_read_in_several_spans(model, monkeypatch):
    tap = disturbing("residual")
    whole = explained(model, tap, token=7, lens=True)
    monkeypatch.setattr("maslov.model.recorder.positions_at_once", lambda spec, device: 4)
    in_spans = explained(model, tap, token=7, lens=True)
    for found, expected in zip([*in_spans, in_spans.token], [*whole, whole.token], strict=True):
        assert found.blocks == pytest.approx(expected.blocks, abs=1e-4)
        assert found.tap_parts == pytest.approx(expected.tap_parts, abs=1e-4)


def test_the_context_needed_is_that_of_the_edited_model():
    live, model = models("llama")
    tap = disturbing("residual")
    trace = explained(model, tap, need=True)
    with tapped(live, tap):
        for decision in trace:
            context = IDS[: decision.position + 1]
            endings = [context[-length:] for length in (1, 2, 3, 4, 8, 16)]
            enough = next(ending for ending in endings if greedy(live, ending, 1) == [decision.token_id])
            assert decision.context_needed == len(enough)


@pytest.mark.parametrize(
    ("family", "engine"), [*((family, "native") for family in VARIED), ("gpt_neox", "transformers")]
)
def test_generation_equals_rereading_the_text_under_hooks(family, engine):
    live, model = models(family, engine)
    plain = model.generate(IDS, 5)
    assert plain.ids == greedy(live, IDS, 5)
    for site in ("keys", "residual") if engine == "native" else ("heads", "residual"):
        tap = disturbing(site)
        steered = model.generate(IDS, 5, tap=tap)
        with tapped(live, tap):
            assert steered.ids == greedy(live, IDS, 5)
    assert steered.ids != plain.ids
    assert explained(model, tap, generate=5).ids == IDS + steered.ids


def test_a_generation_prints_as_its_text(model):
    generation = model.generate("the cat", 6)
    assert str(generation) == generation.text
    assert "the cat" + generation.text == maslov.explain(model, "the cat", store="none", generate=6).text
    assert model.generate("the cat", 0) == maslov.Generation("", [])


def test_generation_shows_a_tap_the_prompt_and_then_each_token(model):
    lengths = []
    tap = maslov.SiteTap(["residual"], lambda site, layer, value: lengths.append(value.shape[1]), layers=[2])
    model.generate(IDS, 3, tap=tap)
    assert lengths == [len(IDS), 1, 1]


def test_a_tap_that_goes_by_position_gets_a_warning(model, caplog):
    def at_last_position(site, layer, value):
        value[:, -1] *= -1

    explained(model, disturbing("residual"), generate=3)
    assert not caplog.text
    explained(model, maslov.SiteTap(["residual"], at_last_position, layers=[2]), generate=3)
    assert "should treat every position alike" in caplog.text


def test_a_tap_on_pytorch_gets_tensors(checkpoint, model):
    on_torch = maslov.load(checkpoint, device="torch-cpu")
    tap = maslov.SiteTap(["keys", "mlp_input", "residual"], lambda site, layer, value: value / 2, layers=[1])
    found, expected = (explained(one, tap, token=7, against=9, lens=True, generate=2) for one in (on_torch, model))
    assert found.ids == expected.ids
    assert found.token.tap_parts == pytest.approx(expected.token.tap_parts, abs=1e-4)
    assert found.lens[0].prob == pytest.approx(expected.lens[0].prob, abs=1e-4)
    np.testing.assert_allclose(on_torch.activations(IDS)["keys"], model.activations(IDS)["keys"], atol=1e-4)


def test_refusals(model):
    widening = maslov.SiteTap(["residual"], lambda site, layer, value: value + np.ones(32))
    hooked = models("gpt_neox", "transformers")[1]
    refusals = {
        "`tap` cannot be a str": lambda: explained(model, "residual"),
        "lacks the tap's layer 3": lambda: model.generate(IDS, 1, tap=disturbing("residual", 3)),
        r"are a list; write \[2\]": lambda: maslov.SiteTap(["residual"], print, layers=2),
        "has no layers": lambda: model.generate(IDS, 1, tap=maslov.SiteTap(["residual"], print, layers=[])),
        "no site router": lambda: explained(model, disturbing("router")),
        r"returned float64 \(1, 10, 32\); return None or float32": lambda: explained(model, widening),
        "cannot reach this model's site keys": lambda: explained(hooked, maslov.SiteTap(["keys", "mlp"], print)),
        "exceed the model's context of 96; lower `count`": lambda: model.generate(IDS, 90),
        "`count`": lambda: model.generate(IDS, -1),
    }
    for message, call in refusals.items():
        with pytest.raises(maslov.InputError, match=message):
            call()
