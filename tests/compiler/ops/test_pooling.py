"""MaxPool's indices, MaxUnpool, the Lp pools and pooling over regions."""

import itertools

import numpy as np
import pytest

import harness
from compiler.ops.expectations import FLOATS, Cases

WINDOWS = (
    ((2, 3, 9), {"kernel_shape": [3], "strides": [2], "pads": [2, 1]}),
    ((2, 2, 6, 7), {"kernel_shape": [2, 3], "strides": [2, 3], "ceil_mode": 1}),
    ((1, 2, 6, 7), {"kernel_shape": [3, 2], "dilations": [1, 2], "pads": [1, 1, 0, 1]}),
    ((1, 2, 4, 3, 5), {"kernel_shape": [2, 2, 2], "auto_pad": "SAME_LOWER"}),
)


def test_indices_are_of_the_first_largest_element(tmp_path):
    cases = Cases()
    dtypes = itertools.cycle((np.float32, np.int8, np.float64))
    for (shape, window), order in itertools.product(WINDOWS, (0, 1)):
        x = cases.input(cases.rng.integers(-3, 1, shape).astype(next(dtypes)))
        cases.output(*cases.op_with_outputs("MaxPool", 2, x, storage_order=order, **window))
    special = cases.input(np.float16([[[-np.inf, 1, np.nan, 2, 3]]]))
    largest, indices = cases.op_with_outputs(
        "MaxPool", 2, special, kernel_shape=[2], strides=[2], pads=[1, 0]
    )
    cases.expect(largest, np.float16([[[-np.inf, np.nan, 3]]]))
    cases.expect(indices, np.int64([[[0, 2, 4]]]))
    cases.check(tmp_path, sanitizers="address", optimisation="-O0")


def test_unpooling_puts_each_maximum_back(tmp_path):
    cases = Cases()
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    for shape in ((2, 3, 4, 6), (2, 3, 5, 7)):
        pooled = cases.op_with_outputs("MaxPool", 2, cases.random(*shape), **window)
        output_shape = [cases.constant(np.int64(shape))] if shape[2] % 2 else []
        cases.output(cases.op("MaxUnpool", *pooled, *output_shape, **window))
    indices = cases.input(np.int64([[[0, 3]]]))
    cases.output(cases.op("MaxUnpool", cases.random(1, 1, 2), indices, kernel_shape=[2], strides=[2]))
    program = cases.check(tmp_path)
    cases.inputs[indices] = np.int64([[[0, 4]]])
    with pytest.raises(harness.CommandError, match="index"):
        program.run(cases.arrays)


def test_lp_norms(tmp_path):
    cases = Cases(18)
    for (shape, window), p in zip(WINDOWS, (1, 2, 3, 2), strict=True):
        x = cases.random(*shape)
        cases.output(cases.op("LpPool", x, p=p, **window), cases.op("GlobalLpPool", x, p=p))
    cases.check(tmp_path)


def test_squares_do_not_overflow_a_narrow_type(tmp_path):
    cases = Cases()
    for dtype in FLOATS:
        x = cases.input(np.array([[[300, -400]]]).astype(dtype))
        for name in (cases.op("LpPool", x, kernel_shape=[2]), cases.op("GlobalLpPool", x)):
            cases.expect(name, np.array([[[500]]]), dtype)
    cases.check(tmp_path)


def regions(cases):
    """Ordinary ones, one of no size, one outside the image, and some much larger than it."""
    corners = np.sort(cases.rng.uniform(-2, 14, (5, 2, 2)), axis=1).reshape(5, 4)
    unusual = [[3, 3, 3, 3], [40, 40, 50, 50], [-150, -90, 170, 200], [-300, 2, 4, 6], [2, 2, 500, 9]]
    return np.float32([*corners, *unusual])


@pytest.mark.parametrize(("opset", "ratios"), [(10, (0,)), (16, (0, 2))])
def test_aligned_regions(opset, ratios, tmp_path):
    cases = Cases(opset)
    x, rois = cases.random(2, 9, 6, 8), cases.input(regions(cases))
    batches = cases.input(np.arange(10) % 2)
    for mode, ratio in itertools.product(("avg", "max"), ratios):
        attributes = {"output_height": 2, "output_width": 3, "spatial_scale": 0.75}
        cases.output(cases.op("RoiAlign", x, rois, batches, mode=mode, sampling_ratio=ratio, **attributes))
    program = cases.check(tmp_path, sanitizers="address,undefined", optimisation="-O0")
    cases.inputs[rois] = cases.rng.choice(np.float32([np.nan, np.inf, -np.inf, 1e30, -1e30, 2]), (10, 4))
    program.run(cases.arrays)
    cases.inputs[batches] += 1
    with pytest.raises(harness.CommandError, match="index"):
        program.run(cases.arrays)


def test_regions_of_whole_pixels(tmp_path):
    cases = Cases(21)
    x, rois = cases.random(2, 9, 6, 8), cases.input(np.insert(regions(cases), 0, np.arange(10) % 2, axis=1))
    for bins, scale in (([2, 3], 0.5), ([1, 1], 1.0), ([7, 4], 1.0)):
        cases.output(cases.op("MaxRoiPool", x, rois, pooled_shape=bins, spatial_scale=scale))
    program = cases.check(tmp_path, sanitizers="address,undefined", optimisation="-O0")
    cases.inputs[rois][:, 1:] = cases.rng.choice([np.nan, np.inf, -np.inf, 1e30, -1e30, 2], (10, 4))
    program.run(cases.arrays)


def test_faults(tmp_path):
    cases = Cases()
    x, index = cases.random(1, 1, 4, 4), cases.input(np.int64([0]))
    cases.op("LpPool", x, kernel_shape=[2, 2], p=0)
    cases.op("MaxUnpool", x, index, kernel_shape=[2, 2])
    cases.op("RoiAlign", x, cases.random(1, 5), index)
    cases.op("RoiAlign", x, cases.random(1, 4), index, sampling_ratio=-1)
    cases.op("RoiAlign", x, cases.random(1, 4), index, coordinate_transformation_mode="asymmetric")
    cases.op("MaxRoiPool", x, cases.random(1, 5), pooled_shape=[0, 2])
    phrases = [
        "p is 0",
        "indices has shape",
        "rois has shape",
        "sampling_ratio is -1",
        "output_half_pixel",
        "[0, 2]",
    ]
    cases.assert_refused(tmp_path, phrases)


def test_windows_too_long_for_the_window_kernel(tmp_path):
    cases = Cases()
    x = cases.input(cases.rng.integers(-3, 4, (1, 3, 4200)).astype(np.float32))
    window = {"kernel_shape": [4100], "strides": [7], "pads": [20, 9]}
    cases.output(cases.op("MaxPool", x, **window), cases.op("AveragePool", x, **window))
    filters = cases.constant(cases.rng.integers(-2, 3, (3, 1, 4100)).astype(np.float32))
    cases.output(cases.op("Conv", x, filters, group=3, **window))
    cases.check(tmp_path)
