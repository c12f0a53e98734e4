"""NaN, signed zeros, infinities and denormals have one result on every target."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import harness
from compiler.kernels.sweep import SEED
from graphs import BFLOAT16, Graph

pytestmark = pytest.mark.parametrize("target", harness.FLOAT_TARGETS)
each_dtype = pytest.mark.parametrize("dtype", [np.dtype("float32"), np.dtype("float16"), BFLOAT16], ids=str)


def drawn(values, shape, dtype):
    return np.random.default_rng(SEED).choice(values, shape).astype(dtype)


def last_largest(windows):
    """Along the last axis: any NaN, or else the last of the largest, which decides between 0 and -0."""
    backwards = windows[..., ::-1]
    places = backwards.astype(np.float32).argmax(-1, keepdims=True)
    return np.take_along_axis(backwards, places, -1)[..., 0]


@each_dtype
def test_relu_and_max_pool_keep_nan_and_the_sign_of_zero(tmp_path, target, dtype):
    x = drawn([np.nan, 1, np.inf, *[0.0, -0.0, -1, -np.inf] * 6], (1, 11, 5, 19), dtype)
    graph = Graph()
    name = graph.input(x)
    graph.output(graph.op("Relu", name), graph.op("MaxPool", name, kernel_shape=(2, 2)))
    graph.output(graph.op("Relu", graph.op("MaxPool", name, kernel_shape=(1, 9), pads=(0, 4, 0, 4))))
    graph.output(*(graph.op(op, name, graph.constant([3]), keepdims=0) for op in ("ReduceMax", "ReduceMin")))
    relu, square, wide, largest, smallest = harness.run(graph.model(), [x], tmp_path, target=target).outputs

    def rectified(values):
        return np.where(values.astype(np.float32) < 0, dtype.type(0), values)

    harness.assert_same_bits(relu, rectified(x))
    windows = sliding_window_view(x, (2, 2), (2, 3))
    harness.assert_same_bits(square, last_largest(windows.reshape(*square.shape, 4)))
    padded = np.pad(x, [(0, 0)] * 3 + [(4, 4)], constant_values=-np.inf)
    harness.assert_same_bits(wide, rectified(last_largest(sliding_window_view(padded, 9, 3))))
    np.testing.assert_array_equal(largest.astype(np.float32), x.astype(np.float32).max(3))
    np.testing.assert_array_equal(smallest.astype(np.float32), x.astype(np.float32).min(3))


def test_infinities_stay_in_their_own_rows_and_columns(tmp_path, target):
    """Lanes and rows beyond an edge compute 0 x inf, which must reach no output."""
    a, b = np.ones((7, 5), np.float32), np.ones((5, 11), np.float32)
    a[6, 4], b[4, 10] = np.inf, np.nan
    graph = Graph()
    graph.output(*(graph.op("MatMul", graph.input(a), add(b)) for add in (graph.constant, graph.input)))
    for output in harness.run(graph.model(), graph.arrays, tmp_path, target=target).outputs:
        harness.assert_same_bits(output, (a[:, :, None] * b).sum(1))


@pytest.mark.parametrize("dtype", [np.dtype("float16"), BFLOAT16], ids=str)
def test_every_narrow_value_widens_and_rounds_as_in_numpy(tmp_path, target, dtype):
    x = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    # Ties, overflow, and results that are denormal.
    factors = np.array([[1], [1.5], [0.75], [1 + 2**-7], [2**-9], [3 * 2**-14]], dtype)
    graph = Graph()
    graph.output(graph.op("Mul", graph.input(x), graph.input(factors)))
    with np.errstate(all="ignore"):
        expected = (x.astype(np.float32) * factors.astype(np.float32)).astype(dtype)
    harness.assert_same_bits(
        harness.run(graph.model(), graph.arrays, tmp_path, target=target).outputs[0], expected
    )
