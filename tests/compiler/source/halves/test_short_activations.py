"""The activations of FIDELITY=LoFi, against ONNX's reference in float64."""

import numpy as np

import harness
from graphs import Graph

LOFI = ("--knob=FIDELITY=LoFi",)
EDGES = [0.0, -0.0, 1e-30, -1e-30, 100, -100, 3e38, -3e38]
POINTS = np.concatenate([np.linspace(-12, 12, 4001), np.linspace(-80, 80, 401), EDGES]).astype(np.float32)
# Relative errors, as in docs/numerics.md.
BOUNDS = {"Sigmoid": 2e-3, "Tanh": 7.2e-4, "Erf": 1.5e-3, "Elu": 7.2e-4, "Softplus": 2e-3, "Mish": 2e-3}


def activations(*, is_constant=False, points=POINTS):
    graph = Graph()
    x = graph.input(points)
    for op in (*BOUNDS, "Gelu"):
        graph.output(graph.op(op, graph.constant(points) if is_constant else x))
    return graph


def test_accuracy(tmp_path):
    graph = activations()
    result = harness.run(graph.model(), graph.arrays, tmp_path, flags=LOFI)
    with np.errstate(over="ignore", invalid="ignore"):
        *expected, gelu = graph.reference_in_float64()
    for (op, bound), actual, wanted in zip(BOUNDS.items(), result.outputs, expected, strict=False):
        is_known = np.isfinite(wanted)
        np.testing.assert_allclose(actual[is_known], wanted[is_known], rtol=bound, atol=1e-13, err_msg=op)
    np.testing.assert_allclose(result.outputs[-1], gelu, rtol=0, atol=2.3e-3)
    listed = [each for each in result.manifest["rewrites"] if each["rule"] == "short_activations"]
    assert {name for each in listed if not each["exact"] for name in each["nodes"]} == set(graph.outputs)


def test_the_same_bits_on_every_target_and_when_folded(tmp_path):
    points = np.append(POINTS[::8], np.float32([*EDGES, np.inf, -np.inf, np.nan]))
    folded = harness.run(
        activations(is_constant=True, points=points).model(), [points], tmp_path, flags=LOFI
    ).outputs
    assert all(np.isnan(output[-1]) for output in folded)
    assert [list(output[-3:-1]) for output in folded[:3]] == [[1, 0], [1, -1], [1, -1]]
    for target in harness.TARGETS:
        result = harness.run(
            activations(points=points).model(), [points], tmp_path, flags=LOFI, target=target
        )
        for actual, expected in zip(result.outputs, folded, strict=True):
            harness.assert_same_bits(actual, expected, target)


def test_other_functions_and_float64_keep_their_accuracy(tmp_path):
    graph = Graph()
    x = graph.input(POINTS)
    graph.output(
        graph.op("Exp", x), graph.op("Softmax", x), graph.op("Tanh", graph.input(POINTS.astype(np.float64)))
    )
    assert "short_" not in harness.generate(graph.model(), tmp_path, flags=LOFI).source
