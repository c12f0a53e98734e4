"""The kernels that take a Cortex-M through a layer of bytes pixel by pixel, against NumPy's exact sums."""

import numpy as np
import pytest

import harness
import integer_rule as rule
from boards import BOARDS
from compiler.integers.convolutions import SAME, Layers


def layers() -> Layers:
    """Ragged depths, columns and counts of pixels, with each kind of window."""
    cases = Layers()

    def add(x_shape, shape, zero, dtype=np.uint8, **attributes):
        """The input has its channels last, unless it has three."""
        x, weights = rule.levels(cases.rng, x_shape, dtype), rule.levels(cases.rng, shape, np.int8)
        if x_shape[1] == 3:
            source = cases.input(x)
        else:
            order = [0, x.ndim - 1, *range(1, x.ndim - 1)]
            source = cases.op("Transpose", cases.input(np.ascontiguousarray(np.moveaxis(x, 1, -1))), perm=order)
        zero_point = cases.constant(np.array(zero, dtype))
        result = cases.op("ConvInteger", source, cases.constant(weights), zero_point, **attributes)
        cases.expect(result, rule.conv(x.astype(np.int64) - zero, weights, **attributes), np.int32)

    add((1, 5, 9, 7), (7, 5, 3, 3), 77, strides=[2, 2], **SAME)
    add((1, 3, 5, 5), (8, 3, 3, 2), 0, dilations=[2, 1], pads=[2, 0, 1, 3])
    add((2, 20, 3, 3), (12, 20, 1, 1), 255, strides=[2, 1])
    add((1, 1, 9, 5), (4, 1, 5, 4), -83, np.int8, pads=[2, 1, 2, 2])
    add((1, 36, 1, 1), (10, 36, 1, 1), 5, np.int8)
    add((1, 4, 11), (5, 4, 3), 128)
    add((2, 8, 5, 4), (8, 1, 3, 3), 0, group=8, **SAME)
    add((1, 4, 8, 9), (4, 1, 5, 3), 201, group=4, strides=[2, 1], dilations=[1, 2], pads=[1, 2, 3, 0])
    add((1, 12, 7), (12, 1, 3), 9, group=12, pads=[1, 1])
    return cases


@pytest.mark.parametrize("target", BOARDS)
@pytest.mark.parametrize("optimisation", ["-O2", pytest.param("-O0", marks=pytest.mark.long)])
def test_exact_sums(tmp_path, target, optimisation):
    cases = layers()
    program = harness.build(cases.model(), tmp_path, target=target, optimisation=optimisation, share_all=True)
    for name, actual in zip(cases.outputs, program.run(cases.arrays, threads=2), strict=True):
        np.testing.assert_array_equal(actual, cases.expected[name], name, strict=True)
    assert program.c_file.read_text().count("pixel by pixel, input") == len(cases.outputs)
