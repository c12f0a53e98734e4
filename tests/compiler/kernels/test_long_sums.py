"""Products, convolutions and pools of great depth, against NumPy in float64."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import harness
from compiler.kernels.sweep import TARGETS
from graphs import Graph


def convolved(x, weights, groups=1):
    kernel = weights.shape[2:]
    windows = sliding_window_view(x.astype(np.float64), kernel, axis=tuple(range(2, x.ndim)))
    summed = [1, *range(x.ndim, windows.ndim)], list(range(1, weights.ndim))
    parts = zip(np.split(windows, groups, axis=1), np.split(weights, groups), strict=True)
    return np.moveaxis(np.concatenate([np.tensordot(*part, summed) for part in parts], axis=-1), -1, 1)


def test_deep_sums_stay_accurate_and_the_same_everywhere(tmp_path):
    graph, random, expected = Graph(), np.random.default_rng(3), []

    def drawn(*shape):
        return random.random(shape, np.float32)

    def product(op, left, right, add_right, **attributes):
        graph.output(graph.op(op, graph.input(left), add_right(right), **attributes))
        expected.append(left.astype(np.float64) @ right)

    product("MatMul", drawn(1, 1 << 22), drawn(1 << 22, 1), graph.input)
    product(
        "MatMul", np.ones((2, 1 << 18), np.float32), np.full((1 << 18, 2), 0.1, np.float32), graph.constant
    )
    for depth in (4097, 25_088):
        product(
            "MatMul", np.ones((2, depth), np.float32), np.full((depth, 3), 0.1, np.float32), graph.constant
        )
    product("Gemm", drawn(3, 100_003), drawn(100_003, 17), graph.constant)
    product("Einsum", drawn(2, 2, 70_001), drawn(2, 70_001, 3), graph.input, equation="bik,bkj->bij")
    product("MatMul", drawn(2, 5, 8193), drawn(8193, 9), graph.constant)
    for shape, taps, groups in [
        ((2, 100_001, 1, 2), (2, 100_001, 1, 1), 1),
        ((1, 2 * 20_011, 4, 3), (4, 20_011, 3, 3), 2),
        ((2, 1, 300_002), (3, 1, 300_000), 1),
        ((1, 2, 501, 502), (2, 1, 500, 500), 2),
    ]:
        x, weights = drawn(*shape), drawn(*taps)
        graph.output(graph.op("Conv", graph.input(x), graph.constant(weights), group=groups))
        expected.append(convolved(x, weights, groups))
    x = np.full((1, 2, 700, 701), 0.1, np.float32)
    graph.output(graph.op("AveragePool", graph.input(x), kernel_shape=(700, 700)))
    expected.append(x[:, :, :1, :2])

    first, *others = (
        harness.run(
            graph.model(), graph.arrays, tmp_path, target=target, threads=1 + place % 2, optimisation="-O0"
        ).outputs
        for place, target in enumerate(TARGETS)
    )
    for index, name in enumerate(graph.outputs):
        np.testing.assert_allclose(first[index], expected[index], rtol=1e-5, err_msg=name)
        for other in others:
            harness.assert_same_bits(other[index], first[index], name)
