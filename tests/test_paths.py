import runpy
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

import maslov
import tiny
from maslov.theory.tropical.frozen import Frozen, Link
from maslov.theory.tropical.path_validation import margins_when_cut

IDS = tiny.random_ids(4, seed=3)


def enumerate_paths(model, frozen, direction):
    """Every path, as its part of the margin and its edges from the top: (step, target, link, "skip" or "bias")."""
    found, offsets = [], [sublayer.offsets() for sublayer in frozen.sublayers]

    def descend(node, position, direction, edges):
        if not node:
            found.append((float(direction @ frozen.residuals[0][position]), edges))
            return
        step = node - 1
        found.append((float(direction @ offsets[step][position]), (*edges, (step, position, "bias"))))
        descend(step, position, direction, (*edges, (step, position, "skip")))
        moves = [(None, position)] if step % 2 else np.ndindex(model.spec.heads, position + 1)
        for link in (Link.of(step // 2, head, key, position) for head, key in moves):
            reads = step - (step % 2 and model.spec.parallel)
            descend(reads, link.source, frozen.back_along(direction, link), (*edges, (step, position, link)))

    descend(len(frozen.sublayers), frozen.last, direction, ())
    return found


def test_the_best_paths_equal_enumeration(pair):
    live, model = pair
    found, frozen = maslov.paths(model, IDS, top=4, beam=4096), Frozen(model, IDS)
    direction, final_bias = frozen.towards(found.token_id, found.against_id)
    every, (second, first) = enumerate_paths(model, frozen, direction), np.sort(tiny.logits(live, IDS)[-1])[-2:]
    assert sum(part for part, _ in every) + final_bias == pytest.approx(first - second, abs=1e-4)
    assert sum(found.from_tokens) + found.from_biases == pytest.approx(first - second, abs=1e-4)

    flows, inflows = defaultdict(float), defaultdict(float)
    for part, edges in every:
        for edge in edges:
            flows[edge] += part
    for edge, flow in flows.items():
        inflows[edge[:2]] += max(flow, 0)
    parts, weights = {}, {}
    for part, edges in every:
        if edges[-1][2] != "bias":
            links = tuple(link for *_, link in reversed(edges) if link != "skip")
            parts[links] = part
            if all(flows[edge] > 0 for edge in edges):
                weights[links] = sum(np.log(flows[edge] / inflows[edge[:2]]) for edge in edges)
    assert [path.links for path in found.max_plus] == sorted(weights, key=weights.get, reverse=True)[:4]
    assert [path.weight for path in found.max_plus] == pytest.approx(
        [weights[p.links] for p in found.max_plus], abs=1e-3
    )
    assert found.beam[0].links == max(parts, key=parts.get)
    for path in (*found.max_plus, *found.beam, found.pointer_chain):
        assert path.contribution == pytest.approx(parts[path.links], abs=1e-5)


def test_long_prompts_still_sum_to_the_margin(pair):
    found = maslov.paths(pair[1], tiny.random_ids(30), token=7, against=9)
    logits = tiny.logits(pair[0], found.ids)[-1]
    assert found.margin == pytest.approx(logits[7] - logits[9], abs=1e-4) and found.reconstruction_error < 1e-4


@pytest.mark.parametrize("device", ["cpu", "torch-cpu"])
def test_cutting_equals_editing_the_live_model(checkpoint, device, monkeypatch):
    from transformers.models.llama import modeling_llama

    live, ids, plain = tiny.live("llama"), tiny.random_ids(9), modeling_llama.eager_attention_forward
    model = maslov.load(checkpoint, device=device)

    def attend(module, query, key, value, *arguments, **options):
        pattern = plain(module, query, key, value, *arguments, **options)[1]
        pattern[(0, *{0: (1, 5, 2), 1: (0, 0, 1), 2: (3, 8, 5)}[module.layer_idx])] = 0
        return (pattern @ value.repeat_interleave(2, 1)).transpose(1, 2), pattern

    monkeypatch.setattr(modeling_llama, "eager_attention_forward", attend)
    live.model.layers[1].mlp.register_forward_hook(lambda *given: given[2][0, 5].zero_() is None or None)
    logits = tiny.logits(live, ids)[-1]
    path = (Link.of(0, 1, 2, 5), Link.of(1, None, 5, 5), Link.of(2, 3, 5, 8))
    assert margins_when_cut(model, ids, 3, 4, [(), path])[1] == pytest.approx(logits[3] - logits[4], abs=1e-4)


def test_random_paths_are_causal(pair):
    model, path = pair[1], (Link.of(0, 1, 2, 15), Link.of(1, None, 15, 15), Link.of(2, 3, 15, 18))
    drawn, frozen = maslov.random_paths(model, path, 99), Frozen(model, tiny.random_ids(19))
    assert len(set(drawn)) > 80
    for first, mlp, last in drawn:
        assert first.target == mlp.source == last.source and last.target == 18 and mlp.name == "L1.mlp"
        assert all(frozen.sublayers[k.step].pattern[k.head, k.target, k.source] > 0 for k in (first, last))


def test_the_command(cli, checkpoint):
    arguments = ("paths", "the cat sat in the tower", "--model", checkpoint, "--validate", "--random-paths", "9")
    best = cli.json(*arguments)["beam"][0]
    tested = best["validation"]
    assert tested["rank"] == 1 + sum(drop >= tested["drop"] for drop in tested["random_drops"])
    assert best["links"][0]["name"] in cli(*arguments)
    assert "one token" in cli.refusal("paths", "--ids", "5", "--model", checkpoint)
    assert "itself" in cli.refusal(*arguments, "--token", "a", "--against", "a")


def test_gpt2_copies_from_after_the_earlier_occurrence(real):
    example = runpy.run_path(Path(__file__).parents[1] / "examples/induction_paths.py")
    assert example["measure"](real("gpt2"), sequences=6)["beam"] >= 4


def test_the_chain_of_thought_example_runs(real):
    example = runpy.run_path(Path(__file__).parents[1] / "examples/chain_of_thought.py")
    row = example["measure"](real("EleutherAI/pythia-70m"), hops=2, written_out=True, chains=3)
    assert 0 <= row["accuracy"] <= 1 and 0 < row["random"] < 1 and row["verdict"].startswith("untested")
