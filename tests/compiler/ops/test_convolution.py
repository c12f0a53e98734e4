"""ConvTranspose, against its definition in NumPy."""

import numpy as np

from compiler.ops.expectations import FLOATS, Cases


def spread(x, weights, *, strides, dilations, pads, output_padding, group):
    """Adds each tap's products into the output."""
    count, kernel = x.ndim - 2, np.array(weights.shape[2:])
    reach = (np.array(x.shape[2:]) - 1) * strides + 1
    y = np.zeros((len(x), weights.shape[1] * group, *(reach + (kernel - 1) * dilations + output_padding)))
    grouped = np.float64(x).reshape(len(x), group, -1, *x.shape[2:])
    for tap in np.ndindex(*kernel):
        matrix = np.float64(weights[..., *tap]).reshape(group, -1, weights.shape[1])
        places = map(slice, np.multiply(tap, dilations), np.multiply(tap, dilations) + reach, strides)
        y[..., *places] += np.einsum("ngc...,gcm->ngm...", grouped, matrix).reshape(
            *y.shape[:2], *x.shape[2:]
        )
    return y[..., *map(slice, pads[:count], np.subtract(y.shape[2:], pads[count:]))]


def add_case(cases, sizes, kernel, channels, dtype=np.float32, **given):
    count = len(sizes)
    attributes = {
        "dilations": [1] * count,
        "pads": [0] * 2 * count,
        "output_padding": [0] * count,
        "group": 1,
    } | given
    group, add = attributes["group"], cases.input if len(cases.outputs) % 4 == 3 else cases.constant
    x = cases.normal(1 + len(cases.outputs) % 2, channels[0] * group, *sizes, dtype=dtype)
    weights, bias = (
        cases.normal(*shape, dtype=dtype)
        for shape in ((x.shape[1], channels[1], *kernel), (channels[1] * group,))
    )
    expected = spread(x, weights, **attributes) + np.float64(bias).reshape(-1, *[1] * count)
    cases.expect(
        cases.op("ConvTranspose", cases.input(x), add(weights), add(bias), **attributes), expected, dtype
    )


def test_drawn_geometries(tmp_path):
    cases = Cases()
    for index in range(20):
        count = (1, 1, 2, 1, 2, 1, 3)[index % 7]

        def draw(lowest, highest, length=count):
            return cases.rng.integers(lowest, highest + 1, length).tolist()

        add_case(
            cases,
            draw(5, 7),
            draw(1, 6 - count),
            draw(1, 3, 2),
            FLOATS[index % 4],
            strides=draw(1, 5 - count),
            dilations=draw(1, 3),
            pads=draw(0, 2, 2 * count),
            output_padding=draw(0, 1),
            group=1 + index % 3,
        )
    cases.check(tmp_path, target="generic", sanitizers="address", optimisation="-O0")


def test_phases_with_equally_many_taps_share_a_convolution(tmp_path):
    """Only the last case has phases of two lengths."""
    cases = Cases()
    add_case(cases, [3, 4], [2, 2], [5, 9], strides=[2, 2])
    add_case(cases, [3, 4], [2, 3], [2, 3], strides=[2, 3], group=2, pads=[3, 1, 0, 2], output_padding=[1, 2])
    add_case(cases, [2, 3, 2], [2, 1, 2], [3, 2], np.float16, strides=[2, 1, 2])
    add_case(cases, [3, 2], [20, 13], [2, 2], strides=[10, 9], pads=[5, 11, 5, 0])
    kernels = cases.check(tmp_path).manifest["kernels"]
    assert [kernel["kind"] for kernel in kernels].count("conv") == len(cases.outputs) + 1


def test_each_phase_stores_its_own_sums_with_the_bias(tmp_path):
    cases = Cases()
    add_case(cases, [4, 4], [4, 4], [3, 8], strides=[2, 2], pads=[1, 1, 1, 1])
    kernels = cases.check(tmp_path).manifest["kernels"]
    assert {kernel["kind"] for kernel in kernels if kernel["nodes"]} == {"conv"}


def test_pads_that_follow_from_the_output(tmp_path):
    cases = Cases(11)
    for auto_pad in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        for more in ({}, {"output_shape": [8]}, {"output_shape": [11]}, {"output_padding": [1]}):
            x, weights = cases.random(1, 2, 5), cases.constant(cases.normal(2, 1, 3))
            cases.output(cases.op("ConvTranspose", x, weights, strides=[2], auto_pad=auto_pad, **more))
    cases.check(tmp_path, target="generic", optimisation="-O0")


def test_faults(tmp_path):
    cases = Cases()
    x, weights = cases.random(1, 4, 3), cases.random(4, 2, 2)
    cases.op("ConvTranspose", x, weights, group=3)
    cases.op("ConvTranspose", x, weights, pads=[2, 2])
    cases.op("ConvTranspose", x, weights, output_shape=[4, 4])
    cases.op("ConvTranspose", x, weights, cases.random(4))
    cases.op("ConvTranspose", cases.random(1, 4, 3, 3), cases.random(4, 2, 2, 2), strides=[1 << 30] * 2)
    phrases = [
        "in 3 groups",
        "leave nothing",
        "output_shape is [4, 4]",
        "bias has shape [4]",
        "above the limit",
    ]
    cases.assert_refused(tmp_path, phrases)
