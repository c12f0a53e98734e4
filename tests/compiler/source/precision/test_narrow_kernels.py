"""The tuned kernels handle each narrow type at sizes that stage inputs, widen panels and cut the depth."""

import en_dtypes
import numpy as np
import pytest

import harness
from graphs import BFLOAT16, Graph

TYPES = {"float16": np.float16, "bfloat16": BFLOAT16, "hifloat8": en_dtypes.hifloat8}


def large_graph():
    """Small whole numbers fit every type, and their sums are exact in float32 in any order."""
    random, graph = np.random.default_rng(0), Graph()

    def numbers(*shape):
        return random.integers(-3, 4, shape).astype(np.float32)

    for rows, depth, columns in ((1, 70, 131), (13, 901, 35), (203, 803, 49), (110, 9, 17)):
        graph.output(
            graph.op("MatMul", graph.input(numbers(rows, depth)), graph.constant(numbers(depth, columns)))
        )
    graph.output(graph.op("MatMul", graph.input(numbers(2, 9, 450)), graph.input(numbers(2, 450, 21))))
    image = graph.input(numbers(2, 51, 15, 13))
    graph.output(graph.op("Conv", image, graph.constant(numbers(19, 51, 3, 3)), pads=[1, 1, 1, 1]))
    graph.output(graph.op("Conv", image, graph.constant(numbers(33, 51, 1, 1)), strides=[2, 2]))
    graph.output(graph.op("Conv", image, graph.constant(numbers(51, 1, 3, 3)), group=51, pads=[1, 0, 1, 2]))
    graph.output(graph.op("MaxPool", image, kernel_shape=[2, 3]))
    graph.output(*(graph.op("ReduceSum", image, graph.constant(axes)) for axes in ([1], [2, 3])))
    return graph


@pytest.mark.parametrize("target", harness.TARGETS)
@pytest.mark.parametrize("name", TYPES)
@pytest.mark.long(but_one_in=6)
def test_results_are_the_exact_ones_rounded_once(name, target, tmp_path):
    graph = large_graph()
    rules = [f"OpType::{op}:InputDtype:{name},{name},OutputDtype:{name}" for op in ("MatMul", "Conv")]
    rules += [f"OpType::{op}:InputDtype:{name},OutputDtype:{name}" for op in ("MaxPool", "ReduceSum")]
    (tmp_path / "rules.cfg").write_text("\n".join(rules))
    flags = ["--customize_dtypes", tmp_path / "rules.cfg", "--exact"]
    options = {"target": target, "sanitizers": "address,undefined", "share_all": True}
    program = harness.build(graph.model(), tmp_path, flags=flags, **options)
    assert f"stage_{name}(weights, packed" in program.source
    assert {kernel["tier"] for kernel in program.manifest["kernels"]} == {"vector"}
    outputs = program.run(graph.arrays, threads=3)
    for label, actual, exact in zip(graph.outputs, outputs, graph.reference(), strict=True):
        np.testing.assert_array_equal(actual, exact.astype(TYPES[name]).astype(np.float32), label)
