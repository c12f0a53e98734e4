"""What opsets 27 to 29 add, on the values that ONNX's own tests leave out."""

import itertools

import numpy as np

from compiler.ops.expectations import FLOATS, Cases
from compiler.ops.per_element import SIGNED, ExactCases, awkward


def test_signed_shifts_and_floored_remainders(tmp_path):
    g = ExactCases(28)
    for dtype, (direction, shift) in itertools.product(
        SIGNED, (("LEFT", np.left_shift), ("RIGHT", np.right_shift))
    ):
        x, places = awkward(dtype)[:, None], awkward(dtype)
        g.expect(g.op("BitShift", g.input(x), g.input(places), direction=direction), shift(x, places))
    for dtype in FLOATS[:3]:
        x, y = awkward(dtype)[:, None], awkward(dtype)
        with np.errstate(all="ignore"):
            g.expect(g.op("Mod", g.input(x), g.input(y)), np.mod(x, y))
    g.check(tmp_path, sanitizers="undefined")


def test_expm1_and_log1p_keep_small_results(tmp_path):
    g = ExactCases(29)
    for dtype, (op, function) in itertools.product(FLOATS, (("Expm1", np.expm1), ("Log1p", np.log1p))):
        x = np.concatenate(
            [awkward(dtype), g.normal(200, dtype=dtype), g.normal(50, dtype=dtype, scale=1e-7)]
        )
        with np.errstate(all="ignore"):
            g.expect_near(g.op(op, g.input(x)), function(x.astype(np.float64)), dtype, 4)
    zeros = np.float32([0.0, -0.0, 1e-45, -1e-45])
    for op in ("Expm1", "Log1p"):
        g.expect(g.op(op, g.input(zeros)), zeros)
    g.check(tmp_path)


def test_a_scattered_mean_fits_where_its_sum_does_not(tmp_path):
    g = Cases(29)
    for dtype in map(np.dtype, (np.int8, np.uint8, np.int64, np.uint64, np.float32)):
        values = np.float32([3e38, 2e38, -1e38]) if dtype.kind == "f" else awkward(dtype)
        x, updates = (g.input(g.rng.choice(values, (rows, 8))) for rows in (3, 6))
        tuples, elements = np.int32([[0], [0], [-1], [0], [2], [0]]), g.rng.integers(-3, 2, (6, 8))
        for op, indices in (("ScatterND", tuples), ("ScatterElements", elements)):
            g.expect_reference(dtype, g.op(op, x, g.input(indices), updates, reduction="mean"))
    g.check(tmp_path)


def test_space_to_depth_of_a_map_with_its_channels_last(tmp_path):
    g = Cases(28)
    x = g.op("Conv", g.random(2, 3, 4, 6), g.constant(g.normal(16, 3, 1, 1)))
    g.expect_reference(
        np.float32, *(g.op("SpaceToDepth", x, blocksize=2, mode=mode) for mode in ("CRD", "DCR"))
    )
    g.check(tmp_path)


def test_what_is_left_out_is_refused_by_name(tmp_path):
    g = Cases(29)
    g.op("Range", *(g.constant(np.float16(value)) for value in (0, 4, 1)), stash_type=10)
    g.op("Cast", g.random(2), to=15)
    g.assert_refused(tmp_path, ["attribute stash_type is '10'", "complex128 is not supported"])
