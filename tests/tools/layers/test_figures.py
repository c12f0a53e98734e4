"""The figures of each node, against NumPy and ONNX Runtime."""

import numpy as np
import pytest
from en_dtypes import hifloat8
from onnx import helper

from command_support import node, value
from graphs import BFLOAT16, Graph
from tools.layers.reports import prepare, report

RANDOM = np.random.default_rng(5)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def rel_l2(actual, reference):
    return np.linalg.norm(actual.astype(np.float64) - reference) / np.linalg.norm(reference)


@pytest.mark.parametrize(
    ("mode", "dtype"), [("fp16", np.float16), ("mixed_bfloat16", BFLOAT16), ("mixed_hif8", hifloat8)]
)
def test_errors_are_those_of_numpy(mode, dtype, tmp_path):
    def rounded(array):
        return array.astype(np.float32).astype(dtype).astype(np.float32)

    first, factors, second = normal(24, 40), normal(40), normal(40, 16)
    graph = Graph()
    x = graph.op("MatMul", graph.input(normal(8, 24)), graph.constant(first), name="first")
    x = graph.op("Mul", x, graph.constant(factors), name="scale")
    graph.output(graph.op("MatMul", x, graph.constant(second), name="second"))
    samples = [normal(8, 24) * size for size in (1, 5, 2)]
    layers = report(prepare(graph, tmp_path, samples), tmp_path, "--precision_mode_v2", mode, "--exact")
    assert layers["follows_build"]

    references = built = samples
    steps = {"first": (np.matmul, first), "scale": (np.multiply, factors), "second": (np.matmul, second)}
    for name, (compute, weights) in steps.items():
        row = layers["rows"][name]
        assert row["dtype"] == np.dtype(dtype).name
        alone, built = (
            [rounded(compute(rounded(x), rounded(weights))) for x in xs] for xs in (references, built)
        )
        references = [compute(x, weights) for x in references]
        assert row["range"] == pytest.approx([np.min(references), np.max(references)], rel=1e-5)
        for figures, results in ((row["error"], built), (row["own_error"], alone)):
            # Sums in another order move a few values across a rounding boundary.
            assert figures["rel_l2"] == pytest.approx(max(map(rel_l2, results, references)), rel=0.02)
            assert figures["max_abs"] == pytest.approx(
                np.abs(np.subtract(results, references)).max(), rel=0.02
            )


def test_follows_a_fused_build_and_counts_overflows(tmp_path):
    graph = Graph()
    x = graph.op("Conv", graph.input(normal(1, 8, 12, 12)), graph.constant(normal(16, 8, 3, 3)), name="conv")
    x = graph.op("MaxPool", graph.op("Relu", x), kernel_shape=[2, 2], strides=[2, 2])
    x = graph.op("Transpose", graph.op("Reshape", x, graph.constant([16, 25])))
    weights = graph.op("Softmax", graph.op("Mul", x, graph.op("Sigmoid", x)), name="softmax")
    graph.output(weights, graph.op("Exp", x, name="exp"))
    layers = report(prepare(graph, tmp_path), tmp_path, "--precision_mode_v2=fp16")
    assert layers["follows_build"]
    names = list(layers["rows"])
    references = dict(zip(names, graph.reference(names), strict=True))
    for name, reference in references.items():
        row = layers["rows"][name]
        assert row["range"] == pytest.approx([reference.min(), reference.max()], rel=1e-4, abs=1e-9), name
        assert sum(each["count"] for each in row["overflows"]) == np.sum(np.abs(reference) >= 65520), name
    assert layers["culprit"]["node"] == "exp"


def test_control_flow_and_shapes_that_the_data_decides(tmp_path):
    def subgraph(nodes, inputs, outputs):
        return helper.make_graph(
            nodes, "body", inputs, [helper.make_empty_tensor_value_info(n) for n in outputs]
        )

    graph = Graph()
    weights = [graph.constant(normal(1, 16, size)) for size in (6, 4)]
    states = graph.op("LSTM", graph.input(normal(5, 1, 6)), *weights, hidden_size=4, name="lstm")
    is_positive = graph.op("Greater", states, graph.constant(np.float32(0)))
    found = graph.op("NonZero", is_positive, name="found")
    carried = [value("turn", (), 7), value("more", (), 9), value("x", (5, 1, 1, 4))]
    graph.constant(np.float32(40), "factor")
    body = subgraph([node("Mul", "x factor", "y", name="grow")], carried, ["more", "y"])
    grown = graph.op("Loop", graph.constant(4), "", states, body=body, name="loop")
    branches = {
        f"{side}_branch": subgraph([node(op, grown, side, name=side)], [], [side])
        for side, op in (("then", "Neg"), ("else", "Abs"))
    }
    graph.output(graph.op("If", graph.input(np.array(True)), name="choice", **branches), found)
    flags = ["--precision_mode_v2=fp16", "--gate=rel_l2<=0.01", "--experimental_enable_jit_executor_v2=true"]
    layers = report(prepare(graph, tmp_path), tmp_path, *flags)
    rows = layers["rows"]
    assert layers["follows_build"]
    for name, reference in zip(("lstm", "loop"), graph.reference(["lstm", "loop"]), strict=True):
        assert rows[name]["range"] == pytest.approx([reference.min(), reference.max()], rel=1e-4)
    assert rows["found"]["range"] == [0, graph.reference(["found"])[0].max()]
    assert "'loop'" in rows["grow"]["note"]
    assert layers["culprit"]["node"] == "loop"
    assert layers["fix"]["passes"]
    assert any(line.startswith("grow::") for line in layers["fix"]["customize_dtypes"])


def test_a_nan_in_float32_gets_no_fix(tmp_path):
    graph = Graph()
    graph.output(graph.op("Neg", graph.op("Sqrt", graph.input(normal(32)), name="root")))
    layers = report(prepare(graph, tmp_path), tmp_path, "--precision_mode_v2=fp16")
    assert (layers["culprit"]["node"], layers["culprit"]["kind"]) == ("root", "reference_nan")
    assert not layers.get("fix")
