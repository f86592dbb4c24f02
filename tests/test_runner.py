"""The runner's branches against whole passes under the same edit."""

from dataclasses import replace

import numpy as np
import pytest

import maslov
import tiny
from maslov.interventions.edit import Edit, OneExperiment
from maslov.interventions.rounding import round_weights, round_write
from maslov.interventions.runner import PLAIN, DecidingPositions, Runner
from maslov.model.attention import Memory
from maslov.model.recorder import record
from maslov.model.taps import activation_site
from maslov.text.contexts import Contexts

TEXTS = [tiny.random_ids(9, seed=1), tiny.random_ids(9, seed=2)]


def halve(site, layer, value):
    return value / 2


def edits_of(model):
    """One of each kind, starting at each block."""
    edits = [PLAIN]
    for block in model.sources.blocks:
        edits.append(round_write(model.backend, block, 3))
    for block in model.sources.sublayers:
        edits.append(Edit([block], maslov.SiteTap([activation_site(block)], halve, layers=[block.layer])))
        edits.append(round_weights(model, {block: 3}))
        if block.is_attention:
            edits.append(Edit([block], maslov.SiteTap(["scores"], halve, layers=[block.layer])))
    return edits


def whole_pass(model, contexts, edit):
    kernel = replace(model.kernel, weights=edit.weights or model.kernel.weights)
    state = kernel.advance(kernel.embed(contexts.tokens, edit.tap), tap=edit.tap)
    return kernel.weights.norm(state.residual[contexts.rows, contexts.columns])


@pytest.mark.parametrize("first_deciding", [0, 8], ids=["chunks", "windows"])
def test_a_branch_equals_a_whole_pass(pair, first_deciding):
    _, model = pair
    contexts = Contexts.of(TEXTS, [first_deciding, first_deciding])
    edits = edits_of(model)
    finals = dict(Runner(model, contexts, threads=True).under_each(edits))
    assert len(finals) == len(edits)
    for number, edit in enumerate(edits):
        np.testing.assert_allclose(finals[number], whole_pass(model, contexts, edit), atol=2e-4)


def test_an_experiment_equals_a_whole_pass(pair):
    _, model = pair
    contexts = Contexts.of(TEXTS, [5, 5])
    for edit in edits_of(model)[1:]:
        final = Runner(model, contexts, batch_tokens=64).run(OneExperiment(edit))
        np.testing.assert_allclose(final, whole_pass(model, contexts, edit)[:1], atol=2e-4)


def test_whoever_needs_every_position_sees_them_in_the_last_layer(model):
    contexts = Contexts.of(TEXTS, [8, 8])
    last_block = model.sources.blocks[-1]
    lengths = []

    class Watcher(Memory):
        def attend(self, attention, queries, keys, values, positions):
            lengths.append(queries.shape[2])
            return super().attend(attention, queries, keys, values, positions)

    list(Runner(model, contexts).under_each([PLAIN], Watcher()))
    tap = maslov.SiteTap(["mlp"], lambda site, layer, value: lengths.append(value.shape[1]))
    Runner(model, contexts).run(OneExperiment(Edit([last_block], tap, needs_every_position=True)))
    assert lengths == [9] * (model.spec.layers + 1)


def test_scope_position_refuses_an_edit_of_weights(model):
    contexts = Contexts.of(TEXTS[:1], [8])
    keys = model.kernel.cache(1, 9)
    (recording,) = record(model, contexts, keys=keys)
    runner = Runner(model, contexts, deciding=DecidingPositions(recording, keys))
    with pytest.raises(ValueError, match="leave the weights alone"):
        runner.run(OneExperiment(round_weights(model, {model.sources.blocks[1]: 3})))
