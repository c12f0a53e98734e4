"""Every rung of every ladder: an operator that lacks the rungs above it, and nothing else, lands on it."""

import itertools

import numpy as np
import pytest

import harness
from compiler.source.precision.planning import MIXED, flags, ones, plan, refusal
from graphs import BFLOAT16, Graph

NAMES = {"f32": "float32", "f16": "float16", "bf16": "bfloat16", "hif8": "hifloat8"}
MODEL_TYPES = {"f32": np.float32, "f16": np.float16, "bf16": BFLOAT16}
# A rung is a type, or two for the input and the output; "s:" marks the scalar tier.
EVERY_FORM = [*NAMES, "f16>f32", *(f"s:{name}" for name in NAMES)]

PLAIN_MODES = {
    "origin": "original",
    "fp16": "float16",
    "cube_fp16in_fp32out": "float16_product_inputs",
    "allow_fp32_to_fp16": "float16_products",
    "allow_fp32_to_bf16": "bfloat16_fallback",
    "mixed_hif8": "mixed_hifloat8",
    "cube_hif8": "hifloat8_products",
}

# MatMul is cube and white, Relu is gray, Log is black.
LADDERS = [
    ("origin", "Relu", "f32", "f32 s:f32"),
    ("origin", "Relu", "f16", "f16 f32 s:f16"),
    ("origin", "MatMul", "bf16", "bf16 f32 s:bf16"),
    ("fp16", "Relu", "f32", "f16 f32 s:f32 s:f16"),
    ("fp16", "MatMul", "bf16", "f16 bf16 f32 s:bf16 s:f16"),
    ("cube_fp16in_fp32out", "MatMul", "f32", "f16>f32 f32 f16 s:f32"),
    ("cube_fp16in_fp32out", "Relu", "f16", "f32 f16 s:f32"),
    ("cube_fp16in_fp32out", "Relu", "bf16", "f32 bf16 f16 s:f32"),
    ("cube_fp16in_fp32out", "Log", "f16", "f32 s:f32"),
    ("allow_fp32_to_fp16", "MatMul", "f32", "f16 f32 s:f32"),
    ("allow_fp32_to_fp16", "MatMul", "bf16", "bf16 f32 f16 s:bf16"),
    ("allow_fp32_to_fp16", "Relu", "f32", "f32 f16 s:f32"),
    ("allow_fp32_to_fp16", "Relu", "bf16", "bf16 f32 f16 s:bf16"),
    ("allow_fp32_to_bf16", "MatMul", "f32", "f32 bf16 s:f32"),
    ("allow_fp32_to_bf16", "Relu", "bf16", "bf16 f32 s:bf16"),
    ("mixed_float16", "MatMul", "bf16", "f16 bf16 f32 s:bf16 s:f16"),
    ("mixed_float16", "Log", "f32", "f32 s:f32"),
    ("mixed_float16", "Relu", "f32", "f32 s:f32"),
    ("mixed_bfloat16", "MatMul", "f32", "bf16 f32 s:f32 s:bf16"),
    ("mixed_bfloat16", "MatMul", "f16", "f16 f32 s:f16"),
    ("mixed_hif8", "MatMul", "f16", "hif8 f16 f32 s:f16 s:hif8"),
    ("cube_hif8", "MatMul", "bf16", "hif8 bf16 f32 s:bf16 s:hif8"),
    ("cube_hif8", "Relu", "f16", "f16 f32 s:f16"),
]


def entry(forms):
    vector = [form.split(">") for form in forms if not form.startswith("s:")]
    return {
        "input0": {"dtype": ",".join(NAMES[form[0]] for form in vector)},
        "output0": {"dtype": ",".join(NAMES[form[-1]] for form in vector)},
        "scalar": {"dtype": ",".join(NAMES[form[2:]] for form in forms if form.startswith("s:"))},
    }


def lacking(rungs):
    return entry([form for form in EVERY_FORM if form not in rungs])


@pytest.mark.parametrize(("mode", "op", "model_type", "ladder"), LADDERS)
def test_each_rung_and_then_the_error(mode, op, model_type, ladder, tmp_path):
    graph, rungs = Graph(), ladder.split()
    square = ones(16, 16, dtype=MODEL_TYPES[model_type])
    graph.op(op, graph.input(square), *([graph.constant(square)] if op == "MatMul" else []), name="n")
    for index, rung in enumerate(rungs):
        result = plan(graph, tmp_path, mode, op_info={op: lacking(rungs[:index])})
        types = [NAMES[name] for name in rung.removeprefix("s:").split(">")]
        assert result.dtypes["n"] == types[-1], rung
        assert ("; reads float16" in result.reasons["n"]) == (len(types) == 2), rung
        assert result.tier("n") == ("scalar" if rung.startswith("s:") else "vector"), rung
        assert ("no vector form for" in result.reasons["n"]) == (index > 0), rung
        assert ("(ops.json:1)" in result.reasons["n"]) == (index > 0), rung
    message = refusal(graph, tmp_path, mode, op_info={op: lacking(rungs)})
    for phrase in (
        f"node 'n' ({op})",
        "ops.json:1",
        PLAIN_MODES.get(mode, mode),
        "in the scalar tier",
        "--node_dtypes",
    ):
        assert phrase in message


def test_a_gray_node_that_cannot_follow_keeps_its_type_and_leads_the_next(tmp_path):
    graph = Graph()
    product = graph.op("MatMul", graph.input(ones(4, 4)), graph.constant(ones(4, 4)), name="product")
    graph.op("Neg", graph.op("Relu", product, name="relu"), name="neg")
    result = plan(graph, tmp_path, MIXED, op_info={"Relu": {"input0": {"dtype": "float"}}})
    assert result.nodes_in("float16") == {"product"}
    assert result.reasons["relu"] == (
        "mixed_float16: gray-list (built in), follows 'product'; "
        "no vector form for float16 (ops.json:1), so float32"
    )


def test_a_condition_or_a_truth_value_does_not_count_as_a_type(tmp_path):
    graph = Graph()
    x = graph.input(ones(8))
    graph.op("Where", graph.op("Less", x, graph.input(ones(8)), name="less"), x, x, name="where")
    op_info = {
        "Less": {"input0": {"dtype": "float16"}, "output0": {"dtype": "bool"}},
        "Select": {"input0": {"dtype": "bool"}, "output0": {"dtype": "float16"}},
    }
    result = plan(graph, tmp_path, "allow_fp32_to_fp16", op_info=op_info)
    assert result.dtypes == {"less": "bool", "where": "float16"}
    assert result.reasons["less"].endswith("so float16; reads float16")


@pytest.mark.parametrize("target", harness.TARGETS)
def test_the_scalar_rung_gives_the_vector_tier_s_values(target, tmp_path):
    random, graph = np.random.default_rng(1), Graph()

    def whole(*shape):
        return random.integers(-3, 4, shape).astype(np.float16)

    image, matrix = graph.input(whole(1, 3, 6, 6)), graph.input(whole(5, 19))
    graph.output(
        graph.op("Conv", image, graph.constant(whole(9, 3, 3, 3)), graph.constant(whole(9))),
        graph.op("MaxPool", image, kernel_shape=[2, 2]),
        graph.op("MatMul", matrix, graph.constant(whole(19, 17))),
        graph.op("ReduceSum", matrix, graph.constant([1])),
        graph.op("Relu", matrix),
    )
    op_info = {node.op_type: entry(["bf16", "s:f16"]) for node in graph.nodes}
    words = flags(tmp_path, "origin", op_info=op_info)
    result = harness.run(graph.model(), graph.arrays, tmp_path, target=target, flags=words)
    for actual, expected in zip(result.outputs, graph.reference(), strict=True):
        np.testing.assert_array_equal(actual, expected.astype(np.float16), strict=True)
    for node, kernel in itertools.product(graph.outputs, result.manifest["kernels"]):
        if node in kernel["nodes"]:
            assert kernel["tier"] == "scalar", kernel
            assert "no vector form for float16" in kernel["reason"]
