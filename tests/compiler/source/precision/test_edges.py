"""Where a plan meets the graph's edges, its constants and its reports."""

import numpy as np
import pytest
from onnx import helper

import command_support
import harness
from compiler.source.precision.planning import MIXED, flags, ones, plan
from graphs import BFLOAT16, Graph

FINE = np.float32([1.0001, -2.3456, 0.33333, 777.77])


def rounded(array, dtype=np.float16):
    return array.astype(dtype).astype(np.float32)


def assert_outputs(graph, arrays, folder, words, expected):
    result = harness.run(graph.model(), arrays, folder, flags=["--exact", *words], optimisation="-O0")
    for name, actual, wanted in zip(graph.outputs, result.outputs, expected, strict=True):
        harness.assert_same_bits(actual, wanted, name)


def test_only_the_named_inputs_become_float16(tmp_path):
    graph = Graph()
    half, full = graph.input(FINE, "half"), graph.input(FINE, "full")
    graph.output(graph.op("Mul", half, full), half)
    arrays, expected = [FINE.astype(np.float16), FINE], [rounded(FINE) * FINE, rounded(FINE)]
    assert_outputs(graph, arrays, tmp_path, ["--input_fp16_nodes", "half"], expected)


@pytest.mark.parametrize(
    ("words", "dtypes"),
    [
        (["--precision_mode_v2=fp16"], [np.float32] * 3),
        (["--output_type=FP16"], [np.float16] * 3),
        (["--output_type=BF16"], [BFLOAT16] * 3),
        (["--output_type=copy:0:FP16;table:0:BF16"], [np.float16, np.float32, BFLOAT16]),
    ],
)
def test_outputs_that_are_results_inputs_or_constants(words, dtypes, tmp_path):
    graph = Graph()
    x, exact = graph.input(FINE), np.float32([1, 2])
    copy = graph.op("Identity", graph.input(exact), name="copy")
    graph.output(copy, x, graph.constant(FINE, "table"), graph.op("Shape", x))
    expected = [array.astype(dtype) for array, dtype in zip([exact, FINE, FINE], dtypes, strict=True)]
    assert_outputs(graph, graph.arrays, tmp_path, words, [*expected, np.int64([4])])


@pytest.mark.parametrize(
    ("mode", "largest"), [(MIXED, 65504), ("mixed_bfloat16", 255 * 2.0**120), ("mixed_hif8", 32768)]
)
@pytest.mark.parametrize("clips", [1, 0])
def test_a_weight_that_overflows_is_named_and_clipped(mode, largest, clips, tmp_path):
    graph = Graph()
    table = graph.constant(np.float32([3.4e38, -3.4e38, np.inf, 1]), "huge")
    graph.output(graph.op("Gather", table, graph.input(np.arange(4))))
    switch = f"--is_weight_clip={clips}"
    plan(graph, tmp_path, mode, switch).assert_warning("'huge'", "2 values", "clip" if clips else "infinity")
    limit = largest if clips else np.inf
    expected = [np.float32([limit, -limit, np.inf, 1])]
    assert_outputs(graph, graph.arrays, tmp_path, [*flags(tmp_path, mode), switch], expected)


def test_a_weight_shared_by_a_narrow_and_a_wide_node(tmp_path):
    graph = Graph()
    x, weights = graph.input(ones(1, 1)), graph.constant(FINE[None])
    graph.output(*(graph.op("MatMul", x, weights, name=name) for name in ("narrow", "wide")))
    words = flags(tmp_path, MIXED, keep="wide")
    assert_outputs(graph, graph.arrays, tmp_path, words, [rounded(FINE[None]), FINE[None]])


def test_nodes_in_subgraphs_follow_the_mode(tmp_path):
    def subgraph(inputs, outputs, *nodes):
        ports = [[helper.make_empty_tensor_value_info(name) for name in side] for side in (inputs, outputs)]
        return helper.make_graph([helper.make_node(*node) for node in nodes], "body", *ports)

    graph = Graph()
    x = graph.input(FINE / 64, "x")
    square, same = ("Mul", ["x", "x"], ["square"]), ("Identity", ["x"], ["same"])
    branches = {"then_branch": subgraph([], ["square"], square), "else_branch": subgraph([], ["same"], same)}
    graph.output(graph.op("If", graph.input(np.array(True)), **branches))
    step = ("Add", ["sum", "x"], ["next"])
    body = subgraph(["trip", "go", "sum"], ["go", "next"], step)
    graph.output(graph.op("Loop", graph.constant(40), "", x, body=body))
    body = subgraph(["sum", "row"], ["next"], ("Add", ["sum", "row"], ["next"]))
    rows = graph.input(np.tile(FINE / 64, (40, 1)))
    graph.output(graph.op("Scan", x, rows, body=body, num_scan_inputs=1))
    # What a body only hands on is not written back, so other readers still find it unrounded.
    body = subgraph(["trip", "go", "kept"], ["go", "next"], ("Identity", ["kept"], ["next"]))
    graph.output(graph.op("Loop", graph.constant(3), "", x, body=body))
    body = subgraph(["kept", "row"], ["next"], ("Identity", ["kept"], ["next"]))
    graph.output(graph.op("Scan", x, rows, body=body, num_scan_inputs=1))
    total = half = rounded(FINE / 64)
    for _ in range(40):
        total = rounded(total + half)
    expected = [rounded(half * half), total, total, FINE / 64, FINE / 64]
    assert_outputs(graph, graph.arrays, tmp_path, flags(tmp_path, "fp16"), expected)


def test_reasons_are_in_the_manifest_the_c_and_inspect(tmp_path):
    graph = Graph()
    product = graph.op("MatMul", graph.input(ones(2, 2)), graph.constant(ones(2, 2)), name="product")
    graph.output(graph.op("Log", graph.op("Exp", graph.op("Neg", graph.op("Relu", product)), name="ruled")))
    words = flags(tmp_path, MIXED, rules="\nruled::OutputDtype:float32")
    program = harness.generate(graph.model(), tmp_path, flags=words)
    report = command_support.ingot("inspect", command_support.save(graph.model(), tmp_path), *words).stdout
    phrases = ("white-list (built in)", "follows 'product'", "follows", "rules.cfg:2", "black-list")
    for node, phrase in zip(program.manifest["nodes"], phrases, strict=True):
        assert phrase in node["reason"]
        assert node["reason"] in " ".join(program.source.replace("\n * ", " ").split())
        assert node["reason"] in report
