"""What older releases of Optimum wrote: masks with misleading names, and an If around the whole decoder."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import harness
import ingot
from command_support import ingot as command
from command_support import save
from compiler.plan.state import caches
from compiler.plan.state.caches import PAIR, WORDS, Decoder, Oracle, decoder
from compiler.plan.state.test_growing import TOKENS, assert_same_states, compiled
from system.python.conftest import _own_cache  # noqa: F401


@pytest.mark.parametrize(("of_mask", "of_states"), [("past + 1", "past + 1"), ("mask_length", "past + 1")])
def test_a_mask_has_the_past_and_the_new_rows(tmp_path, of_mask, of_states):
    model = decoder(caches.grouped)
    model.graph.input[1].type.tensor_type.shape.dim[1].dim_param = of_mask
    for state in model.graph.output[1:]:
        state.type.tensor_type.shape.dim[2].dim_param = of_states
    result = command(
        "inspect", save(model, tmp_path), "--dim=seq=1..4", "--dim=past=0..12", f"--state={PAIR}"
    )
    assert f"the dimension '{of_mask}' is taken as seq + past" in result.stderr
    assert result.stdout.count("; in place") == 2


def merged(appends_first: bool) -> onnx.ModelProto:
    """Both branches use the same names. An index is checked after them."""
    whole, outer = decoder(caches.concat), Decoder()
    graph = whole.graph

    def branch(nodes):
        outputs = [helper.make_tensor_value_info(port.name, TensorProto.FLOAT, None) for port in graph.output]
        return helper.make_graph(nodes, "branch", [], outputs)

    fresh = [
        helper.make_node("Identity", node.input[1:], node.output)
        if node.input[0].startswith("past.")
        else node
        for node in graph.node
    ]
    first, second = (graph.node, fresh) if appends_first else (fresh, graph.node)
    flag = outer.input("flag", [1], TensorProto.BOOL)
    results = ["rows", "present.k", "present.v"]
    outer.op("If", flag, out=results, then_branch=branch(first), else_branch=branch(second))
    outer.op("Gather", "rows", outer.input("words", [WORDS], TensorProto.INT64), axis=2, out=["logits"])
    inputs = [*graph.input, *outer.inputs]
    joined = helper.make_graph(outer.nodes, "merged", inputs, graph.output, graph.initializer)
    return helper.make_model(joined, opset_imports=whole.opset_import)


@pytest.mark.parametrize("appends_first", [True, False])
def test_a_merged_decoder_appends_in_place_or_starts_afresh(appends_first):
    model = merged(appends_first)
    built, oracle = compiled(model, 2), Oracle(model, 2)
    assert all(state["in_place"] for state in built.manifest["states"])
    assert "attention" in [kernel["kind"] for kernel in built.manifest["kernels"]]

    def inputs(start, count):
        flag = np.array([(start > 0) == appends_first])
        return {"ids": TOKENS[:2, start : start + count].copy(), "flag": flag, "words": np.arange(WORDS)}

    rows = []
    for start, count in ((0, 4), (4, 2), (0, 1), (1, 3)):
        before, feed = built.get_state(), inputs(start, count)
        with pytest.raises(ingot.RunError, match="index"):
            built.run(None, feed | {"ids": (feed["ids"] + 1) % WORDS, "words": np.full(WORDS, WORDS)})
        assert_same_states(built.get_state(), before)
        rows += built.run(None, feed)
        np.testing.assert_allclose(rows[-1], oracle.run(feed), 2e-5, 2e-5)
        for name, state in built.get_state().items():
            np.testing.assert_allclose(state, oracle.states[name], 2e-5, 2e-5)
    harness.assert_same_bits(np.hstack(rows[2:]), rows[0], "a prompt in pieces")
