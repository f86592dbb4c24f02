import runpy
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import maslov
import tiny
from maslov.theory.tropical.frozen_pass import FrozenPass
from maslov.theory.tropical.link import Link
from maslov.theory.tropical.path_validation import margins_when_cut

IDS = tiny.random_ids(4, seed=3)
EXAMPLES = Path(__file__).parents[1] / "examples"


@dataclass(frozen=True)
class Edge:
    node: tuple[int, int]  # the step and position into which it leads
    way: Link | str  # a link, "skip" or "bias"


@dataclass(frozen=True)
class ListedPath:
    part: float  # of the margin
    edges: tuple[Edge, ...]  # from the input up

    @property
    def starts_at_a_token(self):
        return self.edges[0].way != "bias"

    @property
    def links(self):
        return tuple(edge.way for edge in self.edges if isinstance(edge.way, Link))


def links_into(model, block, position):
    if not block.is_attention:
        return [Link.of(block.layer, None, position, position)]
    return [Link.of(block.layer, head, key, position) for head, key in np.ndindex(model.spec.heads, position + 1)]


def enumerate_paths(model, frozen, direction):
    """Every path, whether it starts at a token or at a bias."""
    found = []
    bias_writes = {sublayer.step: sublayer.bias_writes() for sublayer in frozen.sublayers}

    def descend(step, position, direction, edges):
        if step == 0:
            found.append(ListedPath(float(direction @ frozen.residuals[0][position]), edges))
            return
        node = (step, position)
        found.append(ListedPath(float(direction @ bias_writes[step][position]), (Edge(node, "bias"), *edges)))
        descend(step - 1, position, direction, (Edge(node, "skip"), *edges))

        block = model.sources.blocks[step]
        runs_beside_attention = model.spec.parallel and not block.is_attention
        input_step = step - 2 if runs_beside_attention else step - 1
        for link in links_into(model, block, position):
            descend(input_step, link.source, frozen.pull_back_along(direction, link), (Edge(node, link), *edges))

    descend(frozen.last_step, frozen.last_position, direction, ())
    return found


def max_plus_weights(every_path):
    """By its links, the weight of each path from a token that has a positive flow on every edge."""
    flows = defaultdict(float)
    for path in every_path:
        for edge in path.edges:
            flows[edge] += path.part

    inflows = defaultdict(float)
    for edge, flow in flows.items():
        inflows[edge.node] += max(flow, 0)

    weights = {}
    for path in every_path:
        if path.starts_at_a_token and all(flows[edge] > 0 for edge in path.edges):
            weights[path.links] = sum(np.log(flows[edge] / inflows[edge.node]) for edge in path.edges)
    return weights


@pytest.mark.slow
def test_the_best_paths_equal_enumeration(pair):
    live, model = pair
    found = maslov.paths(model, IDS, top=4, beam=4096)
    frozen = FrozenPass(model, IDS)
    readout = frozen.margin_readout(found.token_id, found.against_id)
    every_path = enumerate_paths(model, frozen, readout.direction)

    second, first = np.sort(tiny.logits(live, IDS)[-1])[-2:]
    assert sum(path.part for path in every_path) + readout.bias == pytest.approx(first - second, abs=1e-4)
    assert sum(found.from_tokens) + found.from_biases == pytest.approx(first - second, abs=1e-4)

    weights = max_plus_weights(every_path)
    assert [path.links for path in found.max_plus] == sorted(weights, key=weights.get, reverse=True)[:4]
    for path in found.max_plus:
        assert path.weight == pytest.approx(weights[path.links], abs=1e-3)

    parts = {path.links: path.part for path in every_path if path.starts_at_a_token}
    assert found.beam[0].links == max(parts, key=parts.get)
    for path in (*found.max_plus, *found.beam, found.pointer_chain):
        assert path.contribution == pytest.approx(parts[path.links], abs=1e-5)


def test_long_prompts_still_sum_to_the_margin(pair):
    live, model = pair
    found = maslov.paths(model, tiny.random_ids(30), token=7, against=9)
    logits = tiny.logits(live, found.ids)[-1]
    assert found.margin == pytest.approx(logits[7] - logits[9], abs=1e-4)
    assert found.reconstruction_error < 1e-4


def test_a_link_knows_its_block_and_counts_sublayers_from_zero():
    head = Link.of(layer=3, head=2, source=1, target=4)
    mlp = Link.of(layer=3, head=None, source=4, target=4)
    assert (head.name, head.block.name, head.step) == ("L3.H2", "L3.attn", 6)
    assert (mlp.name, mlp.block.name, mlp.step) == ("L3.mlp", "L3.mlp", 7)


@pytest.mark.parametrize("name", ["token", "against"])
def test_an_empty_token_is_blamed_on_its_own_argument(model, name):
    with pytest.raises(maslov.InputError, match=f"`{name}` is empty"):
        maslov.paths(model, IDS, **{name: ""})


@pytest.mark.parametrize("device", ["cpu", "torch-cpu"])
def test_cutting_equals_editing_the_live_model(checkpoint, device, monkeypatch):
    from transformers.models.llama import modeling_llama

    live = tiny.live("llama")
    model = maslov.load(checkpoint, device=device)
    ids = tiny.random_ids(9)
    plain_attention = modeling_llama.eager_attention_forward
    # By layer, a head, a query and a key. Layer 1's weight is masked, so that cutting it changes nothing.
    cut_weights = {0: (1, 5, 2), 1: (0, 0, 1), 2: (3, 8, 5)}

    def cut_attention(module, query, key, value, *arguments, **options):
        _, pattern = plain_attention(module, query, key, value, *arguments, **options)
        pattern[0][cut_weights[module.layer_idx]] = 0
        heads = pattern @ value.repeat_interleave(2, 1)
        return heads.transpose(1, 2), pattern

    def cut_mlp(module, inputs, write):
        write[0, 5] = 0

    monkeypatch.setattr(modeling_llama, "eager_attention_forward", cut_attention)
    live.model.layers[1].mlp.register_forward_hook(cut_mlp)
    logits = tiny.logits(live, ids)[-1]

    path = (
        Link.of(layer=0, head=1, source=2, target=5),
        Link.of(layer=1, head=None, source=5, target=5),
        Link.of(layer=2, head=3, source=5, target=8),
    )
    _, cut_margin = margins_when_cut(model, ids, token=3, rival=4, paths=[(), path])
    assert cut_margin == pytest.approx(logits[3] - logits[4], abs=1e-4)


def test_random_paths_are_causal(pair):
    _, model = pair
    path = (
        Link.of(layer=0, head=1, source=2, target=15),
        Link.of(layer=1, head=None, source=15, target=15),
        Link.of(layer=2, head=3, source=15, target=18),
    )
    drawn = maslov.random_paths(model, path, 99)
    frozen = FrozenPass(model, tiny.random_ids(19))

    assert len(set(drawn)) > 80
    for first, mlp, last in drawn:
        assert first.target == mlp.source == last.source
        assert last.target == 18
        assert mlp.name == "L1.mlp"
        for link in (first, last):
            pattern = frozen.sublayer_at(link.block.step).pattern
            assert pattern[link.head, link.target, link.source] > 0


def test_the_command(cli, checkpoint):
    arguments = ("paths", "the cat sat in the tower", "--model", checkpoint, "--validate", "--random-paths", "9")
    best = cli.json(*arguments)["beam"][0]
    tested = best["validation"]
    assert tested["rank"] == 1 + sum(drop >= tested["drop"] for drop in tested["random_drops"])
    assert best["links"][0]["name"] in cli(*arguments)
    assert "one token" in cli.refusal("paths", "--ids", "5", "--model", checkpoint)
    assert "itself; give --against" in cli.refusal(*arguments, "--token", "a", "--against", "a")


def test_gpt2_copies_from_after_the_earlier_occurrence(real):
    example = runpy.run_path(EXAMPLES / "induction_paths.py")
    assert example["measure"](real("gpt2"), sequences=6)["beam"] >= 4


def test_the_chain_of_thought_example_runs(real):
    example = runpy.run_path(EXAMPLES / "chain_of_thought.py")
    row = example["measure"](real("EleutherAI/pythia-70m"), hops=2, written_out=True, chains=3)
    assert 0 <= row["accuracy"] <= 1
    assert 0 < row["random"] < 1
    assert row["verdict"].startswith("untested")
