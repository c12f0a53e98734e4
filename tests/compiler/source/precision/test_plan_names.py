"""Which nodes an ONNX or Ascend IR name matches, decomposed LayerNorm and Gelu included."""

import numpy as np
import pytest

from compiler.source.precision.planning import MIXED, edits, ones, plan
from graphs import Graph


def menagerie():
    graph = Graph()
    matrix, stack, image = (graph.input(ones(*shape)) for shape in ((2, 2), (2, 2, 2), (1, 2, 2, 2)))
    pair, two = graph.constant(ones(2)), graph.constant(np.float32(2))
    graph.op("Conv", stack, graph.constant(ones(2, 2, 1)), name="conv1")
    graph.op("Conv", image, graph.constant(ones(2, 2, 1, 1)), name="conv2")
    graph.op("Conv", image, graph.constant(ones(2, 1, 1, 1)), group=2, name="depthwise")
    graph.op("Conv", graph.input(ones(1, 2, 2, 2, 2)), graph.constant(ones(2, 2, 1, 1, 1)), name="conv3")
    graph.op("ConvTranspose", image, graph.constant(ones(2, 2, 1, 1)), name="transposed")
    graph.op("Gemm", matrix, matrix, name="gemm")
    graph.op("MatMul", matrix, matrix, name="flat")
    graph.op("MatMul", stack, matrix, name="batched")
    for op in ("Add", "Mul", "Pow"):
        graph.op(op, matrix, matrix, name=op.lower())
        graph.op(op, matrix, two, name=f"{op.lower()}_constant")
    for op in ("Div", "Sum", "Max", "Min"):
        graph.op(op, matrix, matrix, name=op.lower())
    for op in ("Clip", "Softmax", "ReduceSum", "Round"):
        graph.op(op, matrix, name=op.lower())
    graph.op("LayerNormalization", matrix, pair, name="layer")
    graph.op("InstanceNormalization", image, pair, pair, name="instance")
    graph.op("BatchNormalization", image, pair, pair, pair, pair, name="batch")
    graph.op("AveragePool", image, kernel_shape=[2, 2], name="pool")
    graph.op("Slice", matrix, graph.constant([0]), graph.constant([1]), name="slice")
    graph.op("Resize", image, "", graph.constant(np.float32([1, 1, 2, 2])), name="resize")
    at_least = graph.op("GreaterOrEqual", matrix, two, name="at_least")
    graph.op("Where", at_least, matrix, two, name="where")
    return graph


def kept(graph, folder, *names):
    result = plan(graph, folder, "fp16", keep="".join(f"OpType::{name}\n" for name in names))
    assert result.notices == []
    return {name for name, reason in result.reasons.items() if reason.startswith("keep_dtype")}


@pytest.mark.parametrize(
    ("names", "nodes"),
    [
        ("conv matmul ADD", "conv1 conv2 depthwise conv3 gemm flat batched add add_constant"),
        (
            "Conv2D MatMulV2 Adds Muls Square",
            "conv2 depthwise gemm flat add_constant mul_constant pow_constant",
        ),
        ("Conv3D BatchMatMul BiasAdd Deconvolution", "conv3 batched add_constant transposed"),
        ("DepthwiseConv2D BatchMatMulV2 Bias Conv2DTransposeD", "depthwise batched add_constant transposed"),
        ("Gemm RealDiv AddN Maximum Minimum Relu6 BNInfer", "gemm div sum max min clip batch"),
        ("ReduceSumD SoftmaxV2 StridedSliceV2D Round AvgPoolV3", "reducesum softmax slice round pool"),
        (
            "LayerNorm InstanceNorm BatchNorm ClipByValue ResizeBilinearV2D",
            "layer instance batch clip resize",
        ),
        ("GreaterEqual Select ResizeNearestNeighbor", "at_least where resize"),
    ],
)
def test_names_match_their_nodes_and_no_others(names, nodes, tmp_path):
    assert kept(menagerie(), tmp_path, *names.split()) == set(nodes.split())


def test_the_narrower_name_decides(tmp_path):
    mixlist = edits("add black MatMul", "add white MatMulV2", "add black Conv", "remove black Conv3D")
    result = plan(menagerie(), tmp_path, MIXED, mixlist=mixlist)
    assert (result.nodes_in("float16"), result.notices) == ({"gemm", "flat", "transposed"}, [])
    assert "gray-list (mix.json:1)" in result.reasons["conv3"]


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        ("MatMu1V2", "(did you mean 'MatMulV2'?)"),
        ("SoftnaxV2", "(did you mean 'Softmax'?)"),
        ("DynamicRNN", "no effect"),
        ("ConfusionTransposeD", "no effect"),
    ],
)
def test_a_name_that_matches_nothing_gets_a_warning(name, ending, tmp_path):
    result = plan(menagerie(), tmp_path, MIXED, mixlist=edits(f"add black {name}"))
    result.assert_warning(f"mix.json:1: operator '{name}' matches no node")
    assert result.notices[0].endswith(ending)


# Each is an expression of x, with the two parameters of LayerNorm as g and b.
MEAN = ("ReduceMean", "x")
CENTRED = ("Sub", "x", MEAN)
NORMAL = ("Div", CENTRED, ("Sqrt", ("Add", ("ReduceMean", ("Pow", CENTRED, 2)), 1e-5)))
FACTOR = ("Mul", ("Reciprocal", ("Sqrt", ("Add", ("ReduceMean", ("Mul", CENTRED, CENTRED)), 1e-3))), "g")
ERF_GATE = ("Add", ("Erf", ("Div", "x", 1.4142135)), 1)


def tanh_gate(cube):
    return ("Add", 1, ("Tanh", ("Mul", 0.7978846, ("Add", "x", ("Mul", 0.044715, cube)))))


PATTERNS = {
    "LayerNorm": [
        ("Add", ("Mul", NORMAL, "g"), "b"),
        NORMAL,
        ("Add", ("Mul", "x", FACTOR), ("Sub", "b", ("Mul", MEAN, FACTOR))),
    ],
    "Gelu": [
        ("Mul", ("Mul", "x", ERF_GATE), 0.5),
        ("Mul", ("Mul", 0.5, "x"), ("Add", 1, ("Erf", ("Mul", "x", 0.70710677)))),
        ("Mul", ("Mul", "x", 0.5), tanh_gate(("Pow", "x", 3))),
        ("Mul", 0.5, ("Mul", "x", tanh_gate(("Mul", "x", ("Mul", "x", "x"))))),
    ],
}
LOOKALIKES = [
    ("Mul", ("Mul", "x", ERF_GATE), 0.25),
    ("Mul", ("Mul", ("Neg", "x"), ERF_GATE), 0.5),
    ("Div", "x", ("Sqrt", ("Add", ("ReduceMean", ("Pow", "x", 2)), 1e-5))),
]


def add_expression(graph, expression):
    """Gives the names of its nodes, between two that are no part of it."""
    known = {"x": graph.op("Abs", graph.input(ones(2, 8))), **{key: graph.constant(ones(8)) for key in "gb"}}
    start = len(graph.nodes)

    def build(term):
        if term not in known and isinstance(term, tuple):
            axes = [graph.constant([-1])] if term[0] == "ReduceMean" else []
            known[term] = graph.op(term[0], *map(build, term[1:]), *axes)
        return known.get(term) or graph.constant(np.float32(term))

    graph.op("Add", build(expression), known["x"])
    return [node.name for node in graph.nodes[start:-1]]


@pytest.mark.parametrize("name", PATTERNS)
def test_a_pattern_s_name_matches_its_decomposed_forms(name, tmp_path):
    graph, members = Graph(), {}
    for key, forms in (PATTERNS | {"neither": LOOKALIKES}).items():
        members[key] = {node for form in forms for node in add_expression(graph, form)}
    assert kept(graph, tmp_path, name) == members[name]


def test_a_pattern_s_list_beats_those_of_its_operators(tmp_path):
    graph = Graph()
    members = add_expression(graph, PATTERNS["LayerNorm"][0])
    result = plan(graph, tmp_path, MIXED, mixlist=edits("add white LayerNorm", "add black Add"))
    assert result.nodes_in("float16") == set(members)


def test_a_rule_for_a_pattern_speaks_of_its_edges(tmp_path):
    graph = Graph()
    members = add_expression(graph, PATTERNS["LayerNorm"][0])
    rule = "OpType::LayerNorm:InputDtype:float16,float16,float16,OutputDtype:bfloat16"
    result = plan(graph, tmp_path, "origin", rules=rule)
    assert (result.nodes_in("float16"), result.nodes_in("bfloat16")) == (set(members[:-1]), {members[-1]})
    assert result.notices == []
