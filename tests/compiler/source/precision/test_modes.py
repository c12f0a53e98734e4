"""Every mode: the values that it gives, bit for bit against a NumPy model, and the storage that it takes."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import harness
from compiler.source.precision import rounding_model
from compiler.source.precision.planning import flags, ones, plan
from graphs import BFLOAT16, Graph

# The bytes of an element of: what a product reads, and a black node's result.
WIDTHS = {
    "origin": (4, 4),
    "fp16": (2, 2),
    "cube_fp16in_fp32out": (2, 4),
    "mixed_float16": (2, 4),
    "mixed_bfloat16": (2, 4),
    "mixed_hif8": (1, 4),
    "cube_hif8": (1, 4),
    "allow_fp32_to_fp16": (2, 4),
    "allow_fp32_to_bf16": (4, 4),
}
SYNONYMS = {
    "must_keep_origin_dtype": "origin",
    "force_fp16": "fp16",
    "force_fp32": "cube_fp16in_fp32out",
    "allow_mix_precision": "mixed_float16",
    "allow_mix_precision_fp16": "mixed_float16",
    "allow_mix_precision_bf16": "mixed_bfloat16",
}


def add_layers(graph, random, dtype):
    """Products whose sums are exact in any order, then a seeded tail of operators without sums."""

    def fine(*shape):
        """13 bits, which every narrow type must round, within one binade."""
        return (random.integers(4096, 8192, shape) * random.choice([-1, 1], shape) / 4096).astype(dtype)

    def coarse(*shape):
        return (random.integers(1, 8, shape) * random.choice([-1, 1], shape) / 4).astype(dtype)

    def normal(*shape):
        return random.standard_normal(shape).astype(dtype)

    weights, bias = graph.constant(coarse(5, 2, 2, 2)), graph.constant(normal(5))
    conv = graph.op("Conv", graph.input(fine(1, 2, 4, 4)), weights, bias)
    graph.output(graph.op("MaxPool", graph.op("Relu", conv), kernel_shape=[2, 2]))

    x = graph.input(fine(3, 6))
    product = graph.op("MatMul", x, graph.constant(coarse(6, 11)))
    folded = graph.op("Transpose", graph.constant(fine(11, 6)))
    gemm = graph.op("Gemm", graph.input(coarse(3, 6)), folded, graph.constant(normal(11)))
    embedding = graph.op("Gather", graph.constant(normal(7, 11)), graph.input(np.array([6, 0, 3])))
    total = graph.op("ReduceSum", x, graph.constant([-1]))
    pool = [product, gemm, embedding, graph.op("Add", total, product), graph.input(normal(3, 11))]
    for _ in range(10):
        a, b = (pool[index] for index in random.choice(len(pool), 2, replace=False))
        match op := str(random.choice(["Add", "Sub", "Mul", "Div", "Pow", "Sqrt", "Where", "Cast"])):
            case "Pow":
                pool.append(graph.op(op, a, graph.constant(np.array(2, dtype))))
            case "Sqrt":
                pool.append(graph.op(op, graph.op("Abs", a)))
            case "Where":
                pool.append(graph.op(op, graph.op("Less", a, b), b, a))
            case "Cast":
                narrow = graph.op(op, a, to=TensorProto.BFLOAT16)
                pool.append(graph.op(op, narrow, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype))))
            case _:
                pool.append(graph.op(op, a, b if random.random() < 0.6 else graph.constant(normal(11))))
    graph.output(*pool[:4], *pool[5:], graph.op("Concat", product, pool[4], axis=0))


@pytest.mark.parametrize("target", harness.TARGETS)
@pytest.mark.parametrize("mode", WIDTHS)
def test_values_and_types_match_the_rounding_model(mode, target, tmp_path):
    graph = Graph()
    random = np.random.default_rng([list(WIDTHS).index(mode), harness.TARGETS.index(target)])
    for dtype in (np.float32, np.float16 if target == "generic" else BFLOAT16):
        add_layers(graph, random, dtype)
    outputs, dtypes = rounding_model.evaluate(graph, mode)
    words = ["--exact", *flags(tmp_path, mode)]
    result = harness.run(
        graph.model(), graph.arrays, tmp_path, target=target, flags=words, optimisation="-O0"
    )
    assert {node["name"]: node["dtype"] for node in result.manifest["nodes"]} == dtypes
    for name, actual, expected in zip(graph.outputs, result.outputs, outputs, strict=True):
        harness.assert_same_bits(actual, expected, name)


@pytest.mark.parametrize("mode", [*WIDTHS, *SYNONYMS])
def test_weights_and_buffers_are_really_narrow(mode, tmp_path):
    graph = Graph()
    product = graph.op("MatMul", graph.input(ones(48, 64)), graph.constant(ones(64, 64)), name="product")
    graph.op("MatMul", product, graph.input(ones(64, 64)))
    black = graph.op("Log", graph.input(ones(48, 64)), name="black")
    graph.op("CumSum", black, graph.constant(0))
    graph.op("CumSum", black, graph.constant(1))
    summary = plan(graph, tmp_path, mode).summary
    sizes = {buffer["name"]: buffer["bytes"] / (48 * 64) for buffer in summary["buffers"]}
    operand, other = WIDTHS[SYNONYMS.get(mode, mode)]
    assert summary["memory"]["weight_bytes"] == 64 * 64 * operand
    assert sizes["product"] == operand
    assert sizes["black"] == other
    assert {port["dtype"] for port in summary["inputs"] + summary["outputs"]} == {"float32"}


def test_what_steers_or_is_no_float32_is_never_narrowed(tmp_path):
    graph = Graph()
    # In float16 the scale would be 1.5, the length 2048 and the index 2052.
    scales = graph.constant(np.float32([1, 1, 1, 1.4999]))
    resized = graph.op("Resize", graph.input(ones(1, 1, 1, 4)), "", scales)
    long = graph.input(ones(2049))
    length = graph.op("Cast", graph.op("Shape", long), to=TensorProto.FLOAT)
    same = graph.op("Cast", graph.op("Mul", length, graph.constant(ones(1))), to=TensorProto.INT64)
    depth, values = graph.constant(np.float32(2053)), graph.constant(np.float32([0, 1]))
    hot = graph.op("OneHot", graph.input(np.float32([2051])), depth, values)
    doubles, integers = graph.input(np.array([1 + 2.0**-40])), graph.input(np.array([2**40 + 1]))
    quantised = graph.op("QuantizeLinear", graph.input(np.float32([100.51])), graph.constant(np.float32(1)))
    graph.output(resized, graph.op("Reshape", long, same), hot, quantised)
    graph.output(graph.op("Neg", doubles), graph.op("Neg", integers))
    result = harness.run(graph.model(), graph.arrays, tmp_path, flags=flags(tmp_path, "fp16"))
    for actual, expected in zip(result.outputs, graph.reference(), strict=True):
        harness.assert_same_bits(actual, expected)
