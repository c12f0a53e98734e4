"""Whatever types a node's tensors get, it is the float32 node on rounded inputs, with its results rounded."""

import numpy as np
import pytest

import harness
from compiler.source.precision.planning import flags, plan
from graphs import Graph

IMAGE, CHANNELS, HEADS = (1, 2, 3, 4), (2,), (1, 2, 3, 4)
REPEATED = np.zeros((8, 1), np.int64)

# The operator, its number of outputs, its attributes and its inputs: a shape for data, or else a parameter.
NODES = [
    ("Add", 1, {}, [IMAGE, IMAGE]),
    ("Attention", 1, {}, [HEADS, HEADS, HEADS]),
    ("BatchNormalization", 3, {"training_mode": 1}, [IMAGE, *[CHANNELS] * 4]),
    ("ConvTranspose", 1, {"strides": [2, 2]}, [IMAGE, (2, 1, 2, 2)]),
    ("LayerNormalization", 1, {}, [IMAGE, (4,), (4,)]),
    ("MatMul", 1, {}, [(3, 1), (1, 3)]),
    ("Pad", 1, {}, [(3,), np.int64([1, 2]), ()]),
    ("RMSNormalization", 1, {}, [IMAGE, (4,)]),
    ("ScatterElements", 1, {"reduction": "mul"}, [(2, 1), REPEATED, (8, 1)]),
    ("ScatterND", 1, {"reduction": "add"}, [(2, 4), REPEATED, (8, 4)]),
    ("ScatterND", 1, {}, [(2, 4), REPEATED[:1], (1, 4)]),
]


def rounded(array, dtype):
    return array.astype(dtype).astype(np.float32)


@pytest.mark.parametrize("constant_place", [None, 0, 1])
def test_every_mixture_of_types_rounds_once(constant_place, tmp_path):
    random, narrow, wide, rules, stored = np.random.default_rng(0), Graph(23), Graph(23), [], []
    half, full = "float16", "float32"
    for first, rest, result in [
        (half, half, half),
        (half, half, full),
        (half, full, half),
        (full, half, full),
    ]:
        for op, count, attributes, operands in NODES:
            names, slots = [], []
            for place, operand in enumerate(operands):
                is_data = isinstance(operand, tuple)
                slots.append((rest if place else first) if is_data else "")
                array = random.uniform(0.5, 1.5, operand).astype(np.float32) if is_data else operand
                add = Graph.input if is_data and place != constant_place else Graph.constant
                names.append(add(narrow, array))
                add(wide, rounded(array, slots[-1]) if is_data else array)
            for graph in (narrow, wide):
                graph.output(*graph.op_with_outputs(op, count, *names, **attributes))
            stored += [result] * count
            inputs, outputs = ",".join(slots), ",".join([result] * count)
            rules.append(f"{narrow.nodes[-1].name}::InputDtype:{inputs},OutputDtype:{outputs}")
    words = flags(tmp_path, "origin", rules="\n".join(rules))
    actual, expected = (
        harness.run(
            graph.model(), graph.arrays, tmp_path, flags=["--exact", *more], optimisation="-O0"
        ).outputs
        for graph, more in ((narrow, words), (wide, []))
    )
    for name, got, wanted, dtype in zip(narrow.outputs, actual, expected, stored, strict=True):
        harness.assert_same_bits(got, rounded(wanted, dtype), name)


@pytest.mark.parametrize("op", ["MatMul", "Gemm"])
def test_weights_on_the_left_stay_narrow_for_a_wide_result(op, tmp_path):
    graph, square = Graph(), np.ones((64, 64), np.float32)
    graph.op(op, graph.constant(square), graph.input(square))
    assert plan(graph, tmp_path, "cube_fp16in_fp32out").summary["memory"]["weight_bytes"] == 2 * square.size
