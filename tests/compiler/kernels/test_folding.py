"""Folding constants at build time gives the bits that the kernels give at run time."""

import numpy as np
import pytest

import harness
from compiler.kernels.sweep import SEED
from graphs import BFLOAT16, Graph

UNARY = ["Abs", "Neg", "Relu"]
UNARY_ON_FLOATS = ["Exp", "Log", "Sqrt", "Erf", "Tanh", "Sigmoid", "Elu", "LeakyRelu", "HardSwish"]
BINARY = ["Add", "Sub", "Mul", "Div"]
REDUCTIONS = ["ReduceSum", "ReduceProd", "ReduceMax", "ReduceMin", "ReduceMean"]


def awkward_values(dtype):
    if dtype.kind in "iu":
        return np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1, 2, 7, ~dtype.type(0)], dtype)
    with np.errstate(over="ignore"):
        return np.array([0, -0.0, np.inf, -np.inf, np.nan, 1e-40, -6e-8, 65504, 3e38, 1, -0.3]).astype(dtype)


def every_operation(dtype, constant):
    graph, random = Graph(), np.random.default_rng(SEED)
    operand = graph.constant if constant else graph.input
    is_float = dtype.kind not in "iu"

    def drawn(*shape):
        values = random.normal(size=shape) * 2 if is_float else random.integers(-(2**40), 2**40, shape)
        return values.astype(dtype)

    awkward = awkward_values(dtype)
    row = operand(np.concatenate([awkward, drawn(100)]))
    column = operand(np.concatenate([awkward, drawn(4)])[:, None])
    graph.output(*(graph.op(op, row) for op in UNARY + (UNARY_ON_FLOATS if is_float else [])))
    graph.output(*(graph.op(op, row, column) for op in BINARY))
    graph.output(graph.op("Sub", graph.op("Add", graph.op("Mul", row, column), row), column))
    graph.output(graph.op("Clip", row, *(graph.constant(np.array(bound, dtype)) for bound in (0, 6))))
    block = operand(drawn(3, 5, 17))
    for op in REDUCTIONS:
        graph.output(*(graph.op(op, block, graph.constant(axes)) for axes in ([1], [2], [0, 1, 2])))
        graph.output(graph.op(op, row))
    graph.output(graph.op("ReduceSum", operand(drawn(70001))))
    graph.output(graph.op("MatMul", block, operand(drawn(17, 9))))
    graph.output(graph.op("Gather", block, operand(np.array([-1, 3, 0])), axis=2))
    if is_float:
        graph.output(graph.op("Softmax", block))
        graph.output(
            graph.op("Gemm", operand(drawn(3, 50)), operand(drawn(50, 9)), operand(drawn(9)), alpha=0.3)
        )
    return graph


@pytest.mark.parametrize(
    "dtype", ["float32", "float16", BFLOAT16, "float64", "int8", "int64", "uint32"], ids=str
)
def test_folded_and_computed_values_have_the_same_bits(tmp_path, dtype):
    folded, computed = (every_operation(np.dtype(dtype), constant) for constant in (True, False))
    expected = harness.run(folded.model(), [], tmp_path, target="generic", optimisation="-O0")
    operators = {node.name for node in folded.nodes}
    assert not [kernel for kernel in expected.manifest["kernels"] if operators & set(kernel["nodes"])]
    # Folding rounds after every node, as a fused group does only without enhanced precision.
    actual = harness.run(
        computed.model(),
        computed.arrays,
        tmp_path,
        flags=["--exact"],
        sanitizers="undefined",
        optimisation="-O0",
    )
    for name, got, wanted in zip(computed.outputs, actual.outputs, expected.outputs, strict=True):
        harness.assert_same_bits(got, wanted, name)
