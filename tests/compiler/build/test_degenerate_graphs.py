"""Graphs with nothing to compute: empty tensors, outputs that are inputs, inputs that nothing reads."""

import numpy as np
import pytest

import harness
from graphs import Graph

pytestmark = pytest.mark.parametrize("compiler", ["gcc", "clang"])


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def check(graph, folder, compiler):
    result = harness.run(graph.model(), graph.arrays, folder, compiler=compiler)
    for name, actual, expected in zip(
        graph.outputs, result.outputs, graph.reference_in_float64(), strict=True
    ):
        np.testing.assert_array_equal(actual.astype(expected.dtype), expected, name, strict=True)
    return result


def test_a_model_without_kernels(tmp_path, compiler):
    graph = Graph()
    graph.input(ramp(3), "unread")
    graph.output(graph.op("Relu", graph.input(ramp(0, 3))))
    assert check(graph, tmp_path, compiler).manifest["kernels"] == []


def test_outputs_that_are_other_tensors(tmp_path, compiler):
    graph = Graph()
    x, flags = graph.input(ramp(2, 3)), graph.input(np.arange(11) % 3 == 0)
    negated = graph.op("Neg", x)
    graph.output(
        x, flags, graph.constant(ramp(4)), graph.op("Shape", x), negated, graph.op("Identity", negated)
    )
    graph.output(graph.op("Transpose", negated), graph.op("Add", negated, negated))
    check(graph, tmp_path, compiler)


def test_empty_operands(tmp_path, compiler):
    graph = Graph()
    wide, tall, full = (graph.input(ramp(*shape)) for shape in ((3, 0), (0, 5), (3, 5)))
    graph.output(graph.op("MatMul", wide, tall), graph.op("MatMul", tall, graph.input(ramp(5, 2))))
    graph.output(
        *(graph.op(op, wide, graph.constant([1])) for op in ("ReduceSum", "ReduceProd", "ReduceMax"))
    )
    graph.output(
        graph.op("ReduceSum", wide, graph.constant([0])), graph.op("Concat", wide, full, wide, axis=1)
    )
    graph.output(graph.op("Gather", graph.input(ramp(3)), graph.input(np.zeros(0, np.int64))))
    check(graph, tmp_path, compiler)
