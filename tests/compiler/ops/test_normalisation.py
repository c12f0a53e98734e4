"""Softmax and the normalisations: older opsets, every float type, and inputs that cancel."""

import numpy as np
import pytest
from onnx import TensorProto

from compiler.ops.expectations import FLOATS, Cases

EPSILON = 2.0**-10


def wide(*arrays):
    return [array.astype(np.float64) for array in arrays]


def standardised(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + EPSILON)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_every_float_type(dtype, tmp_path):
    g = Cases(23)
    arrays = [g.normal(*shape, dtype=dtype) for shape in [(2, 6, 19), (19,), (6, 1), (6,), (6,)]]
    x, row, column, scale, bias = map(g.input, arrays)
    vx, vrow, vcolumn, vscale, vbias = wide(*arrays)

    def affine(value):
        return value * vscale[:, None] + vbias[:, None]

    y, mean, inverse = g.op_with_outputs("LayerNormalization", 3, x, row, column, axis=1, epsilon=EPSILON)
    g.expect(y, standardised(vx, (1, 2)) * vrow + vcolumn, dtype)
    g.expect(mean, vx.mean((1, 2), keepdims=True), np.float32)
    g.expect(inverse, (vx.var((1, 2), keepdims=True) + EPSILON) ** -0.5, np.float32)
    rms = np.sqrt((vx * vx).mean(-1, keepdims=True) + EPSILON)
    g.expect(g.op("RMSNormalization", x, row, epsilon=EPSILON), vx / rms * vrow, dtype)
    g.expect(
        g.op("InstanceNormalization", x, scale, bias, epsilon=EPSILON), affine(standardised(vx, 2)), dtype
    )
    grouped = standardised(vx.reshape(2, 2, -1), 2).reshape(vx.shape)
    g.expect(
        g.op("GroupNormalization", x, scale, bias, num_groups=2, epsilon=EPSILON), affine(grouped), dtype
    )
    trained = g.op("BatchNormalization", x, scale, bias, scale, bias, training_mode=1, epsilon=EPSILON)
    g.expect(trained, affine(standardised(vx, (0, 2))), dtype)
    g.expect(g.op("LogSoftmax", x, axis=1), vx - np.log(np.exp(vx).sum(1, keepdims=True)), dtype)
    g.expect(g.op("LpNormalization", x, p=1, axis=0), vx / np.abs(vx).sum(0), dtype)
    sums = np.stack([(vx[:, max(c - 1, 0) : c + 3] ** 2).sum(1) for c in range(6)], 1)
    g.expect(g.op("LRN", x, size=4, alpha=0.5), vx / (1 + sums / 8) ** 0.75, dtype)
    kernels = g.check(tmp_path).manifest["kernels"]
    assert dtype == np.float64 or all(kernel["tier"] == "vector" for kernel in kernels)


def test_mixed_types_and_hard_values(tmp_path):
    g = Cases(23)
    far = g.rng.integers(-8, 8, (3, 32)).astype(np.float32) + 30000
    ones = np.ones(32, np.float32)
    for stash in (TensorProto.FLOAT, TensorProto.DOUBLE):
        y = g.op("LayerNormalization", g.input(far), g.constant(ones), epsilon=EPSILON, stash_type=stash)
        g.expect(y, standardised(*wide(far), 1), np.float32)
    half = far.astype(np.float16)
    rms = np.sqrt((wide(half)[0] ** 2).mean(1, keepdims=True))
    g.expect(g.op("RMSNormalization", g.input(half), g.constant(ones)), half / rms, np.float32)
    g.expect(g.op("LpNormalization", g.input(0 * far)), 0 * far)
    parameters = [g.constant(np.array([value], np.float64)) for value in (2, 1, 3, 4)]
    g.expect(g.op("BatchNormalization", g.input(ones), *parameters, epsilon=0.0), -ones)
    g.expect(g.op("LayerNormalization", g.input(far[:0]), g.constant(ones)), far[:0])
    g.expect(g.op("LRN", g.input(ones[None]), size=2**62, bias=-2.0, beta=1.0), ones[None] / -2)
    g.check(tmp_path)


def test_after_a_convolution(tmp_path):
    g = Cases(18)
    x = g.op("Conv", g.random(2, 3, 5, 7), g.constant(g.normal(12, 3, 1, 1)))
    for groups in (1, 4, 12):
        g.output(g.op("GroupNormalization", x, g.random(groups), g.random(groups), num_groups=groups))
    g.output(g.op("InstanceNormalization", x, g.random(12), g.random(12)), g.op("LRN", x, size=5, alpha=0.3))
    g.output(g.op("MeanVarianceNormalization", x), g.op("MeanVarianceNormalization", x, axes=[1, 3]))
    g.check(tmp_path, sanitizers="address")


def test_opset_7(tmp_path):
    g = Cases(7)
    vx, variance = g.normal(4, 3, 5), np.full((3, 5), 2, np.float32)
    x = g.input(vx)
    g.output(g.op("LogSoftmax", x))
    g.output(g.op("BatchNormalization", x, *(g.random(3, 5) for _ in range(3)), g.input(variance), spatial=0))
    g.check(tmp_path)

    g = Cases(7)
    ones = g.constant(np.ones(3, np.float32))
    outputs = g.op_with_outputs(
        "BatchNormalization", 5, g.input(vx), *[ones] * 4, momentum=0.5, epsilon=EPSILON
    )
    mean, variance = vx.mean((0, 2)), vx.var((0, 2))
    values = [standardised(vx, (0, 2)) + 1, (1 + mean) / 2, (1 + variance) / 2, mean, variance]
    for name, value in zip(outputs, values, strict=True):
        g.expect(name, value, np.float32)
    g.check(tmp_path)


def test_refusals(tmp_path):
    g = Cases(21)
    x, six = g.random(2, 6, 3), g.random(6)
    g.op("GroupNormalization", x, six, six, num_groups=0)
    g.op("GroupNormalization", x, g.random(2), six, num_groups=2)
    g.op("LayerNormalization", x, six)
    g.op("LayerNormalization", x, x, stash_type=TensorProto.INT32)
    g.op("LRN", x, size=0)
    g.op_with_outputs("BatchNormalization", 3, x, six, six, six, six)
    phrases = ["do not make 0 groups", "scale has shape [2] but must have [6]", "[6] does not broadcast"]
    g.assert_refused(tmp_path, [*phrases, "must be a float type", "size is 0", "no output 1"])


def test_image_scaler(tmp_path):
    g = Cases(opset=8)
    g.output(g.op("ImageScaler", g.random(2, 3, 4, 5), scale=0.25, bias=[1.0, -2.0, 3.0]))
    g.check(tmp_path)
    g.output(g.op("ImageScaler", g.random(1, 3, 2, 2), bias=[1.0]))
    g.assert_refused(tmp_path, ["it has 1 biases for 3 channels"])
