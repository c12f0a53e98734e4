"""GridSample, AffineGrid and DeformConv."""

import itertools

import numpy as np

from compiler.ops.expectations import FLOATS, Cases

PADDINGS = ("zeros", "border", "reflection")


def test_every_mode_and_padding_stays_in_the_image(tmp_path):
    cases = Cases(20)
    x, grid = cases.random(2, 3, 4, 5), cases.input(cases.normal(2, 6, 7, 2, scale=1.5))
    for mode, padding, aligned in itertools.product(("nearest", "linear", "cubic"), PADDINGS, (0, 1)):
        cases.output(cases.op("GridSample", x, grid, mode=mode, padding_mode=padding, align_corners=aligned))
    program = cases.check(tmp_path, sanitizers="address,undefined", optimisation="-O0")
    cases.inputs[grid] = cases.rng.choice(np.float32([np.inf, -np.inf, 1e30, -1e30]), (2, 6, 7, 2))
    outputs = program.run(cases.arrays)
    assert np.isfinite(outputs).all()
    assert not np.any(outputs[::6])
    cases.inputs[grid][:] = np.nan
    program.run(cases.arrays)


def test_other_ranks_and_types(tmp_path):
    cases = Cases(22)
    shapes = ((5,), (3, 1), (2, 3, 2), (4,))
    for dtype, sizes, mode in zip(FLOATS, shapes, ("cubic", "linear", "linear", "nearest"), strict=True):
        # Few digits, because the reference rounds positions to float32.
        points = cases.normal(1, *[3] * len(sizes), len(sizes), dtype=np.float16)
        x = cases.random(1, 2, *sizes, dtype=dtype)
        cases.expect_reference(dtype, cases.op("GridSample", x, cases.input(points.astype(dtype)), mode=mode))
    x, grid = np.int64([[[1 << 60, 7, 10]]]), cases.input(np.float16([[[-1], [0.25], [5]]]))
    nearest = cases.op("GridSample", cases.input(x + 1), grid, mode="nearest", align_corners=1)
    cases.expect(nearest, np.int64([[[(1 << 60) + 1, 8, 0]]]))
    cases.expect(
        cases.op("GridSample", cases.input(np.uint8(x)), grid, align_corners=1), np.uint8([[[0, 8, 0]]])
    )
    single = cases.input(np.float32([[[4]]]))
    mirrored = cases.op("GridSample", single, grid, padding_mode="reflection", align_corners=1)
    cases.expect(mirrored, np.float32([[[4, 4, 4]]]))
    cases.check(tmp_path)


def test_affine_grids(tmp_path):
    cases = Cases(20)
    for size, aligned in itertools.product(([2, 1, 3, 5], [1, 3, 2, 4, 3]), (0, 1)):
        theta = cases.random(size[0], len(size) - 2, len(size) - 1)
        cases.output(cases.op("AffineGrid", theta, cases.constant(np.int64(size)), align_corners=aligned))
    cases.check(tmp_path)


def test_an_axis_of_one_point_lies_at_the_centre_as_in_pytorch(tmp_path):
    cases = Cases(20)
    identity = cases.input(np.eye(2, 3, dtype=np.float32)[None])
    for size, grid in (([1, 3], [[[-1, 0], [0, 0], [1, 0]]]), ([2, 1], [[[0, -1]], [[0, 1]]])):
        name = cases.op("AffineGrid", identity, cases.constant([1, 1, *size]), align_corners=1)
        cases.expect(name, np.float32([grid]))
    cases.check(tmp_path)


def test_deformed_windows(tmp_path):
    cases = Cases(19)
    for group, offset_group, dtype in ((1, 1, np.float32), (2, 3, np.float32), (6, 2, np.float16)):
        shapes = [
            (2, 6, 5, 4),
            (6, 6 // group, 3, 2),
            (2, offset_group * 12, 2, 3),
            (6,),
            (2, offset_group * 6, 2, 3),
        ]
        inputs = [cases.random(*shape, dtype=dtype) for shape in shapes]
        attributes = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 0, 1]}
        name = cases.op("DeformConv", *inputs, group=group, offset_group=offset_group, **attributes)
        cases.expect(name, cases.reference([name])[0], dtype)
    x, weights = cases.random(1, 2, 3, 3, 4), cases.random(3, 2, 2, 2, 2)
    unmoved = cases.op("DeformConv", x, weights, cases.input(np.zeros((1, 24, 2, 2, 3), np.float32)))
    plain = Cases()
    plain.output(plain.op("Conv", plain.input(cases.inputs[x]), plain.input(cases.inputs[weights])))
    cases.expect(unmoved, plain.reference()[0])
    cases.check(tmp_path, sanitizers="address", optimisation="-O0")


def test_faults(tmp_path):
    cases = Cases()
    x, weights = cases.random(1, 4, 3, 3), cases.random(2, 4, 2, 2)
    cases.op("GridSample", x, cases.random(1, 2, 2, 3))
    cases.op("GridSample", cases.random(1, 1, *[2] * 5), cases.random(*[1] * 6, 5), mode="cubic")
    cases.op("AffineGrid", cases.random(1, 2, 3), cases.constant(np.int64([1, 1, 4])))
    cases.op("DeformConv", x, weights, cases.random(1, 8, 3, 3))
    cases.op("DeformConv", x, weights, cases.random(1, 8, 2, 2), offset_group=3)
    phrases = ["grid has shape", "limit of 256", "4 or 5 elements", "offset has shape", "3 offset groups"]
    cases.assert_refused(tmp_path, phrases)
