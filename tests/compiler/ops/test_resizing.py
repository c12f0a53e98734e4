"""Resize and Upsample."""

import itertools

import numpy as np
import pytest

from compiler.ops.expectations import FLOATS, Cases

TRANSFORMATIONS = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric")
ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
METHODS = (
    *({"nearest_mode": rounding} for rounding in ROUNDINGS),
    *(
        {"mode": mode, "antialias": antialias, "exclude_outside": exclude}
        for mode, antialias, exclude in itertools.product(("linear", "cubic"), (0, 1), (0, 1))
        if mode == "cubic" or antialias or not exclude  # which the reference cannot run, and changes nothing
    ),
)


def scaled(cases, x, scales, **attributes):
    return cases.op("Resize", x, "", cases.constant(np.float32(scales)), **attributes)


def sized(cases, x, sizes, roi="", **attributes):
    return cases.op("Resize", x, roi, "", cases.constant(np.int64(sizes)), **attributes)


def test_every_method_with_every_transformation(tmp_path):
    cases = Cases(19)
    x, names = cases.random(8, 10), []
    for index, (method, transformation) in enumerate(itertools.product(METHODS, TRANSFORMATIONS)):
        attributes = method | {"coordinate_transformation_mode": transformation}
        if index % 2:
            names.append(scaled(cases, x, cases.rng.choice([0.375, 0.75, 1, 1.25, 2], 2), **attributes))
        else:
            names.append(
                sized(cases, x, [cases.rng.choice([2, 4, 14]), cases.rng.choice([2, 5, 16])], **attributes)
            )
    cases.expect_reference(np.float32, *names)
    cases.check(tmp_path, sanitizers="address", optimisation="-O0")


def test_where_a_float32_scale_stands_for_a_fraction(tmp_path):
    cases = Cases(13)
    x = cases.random(1, 2, 10, 9)
    for scales in ([0.7, 1 / 3], [0.6, 2 / 3], [1.1, 3]):
        attributes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        cases.output(scaled(cases, x, [1, 1, *scales], **attributes))
    for transformation in ("pytorch_half_pixel", "align_corners"):
        cases.output(
            sized(cases, x, [1, 2, 1, 1], mode="cubic", coordinate_transformation_mode=transformation)
        )
    cases.check(tmp_path)


def test_fractional_sizes_as_in_onnx_runtime(tmp_path):
    cases = Cases(19)
    x = cases.random(1, 2, 9, 7)
    for mode, transformation in itertools.product(("nearest", "linear", "cubic"), TRANSFORMATIONS):
        attributes = {"mode": mode, "coordinate_transformation_mode": transformation}
        cases.output(scaled(cases, x, [1, 1, 0.703125, 1.78125], **attributes))
        if mode != "cubic":
            cases.output(scaled(cases, x, [1, 1, 1.1, 1.1], **attributes))  # No size changes.
    fitted = {"mode": "linear", "axes": [2, 3], "keep_aspect_ratio_policy": "not_larger"}
    cases.output(sized(cases, x, [13, 20], coordinate_transformation_mode="align_corners", **fitted))
    roi, scales = (
        cases.constant(np.float32(values)) for values in ([0, 0, 0.1, 0, 1, 1, 0.8, 1], [1, 1, 0.6, 1.5])
    )
    cropping = {"mode": "linear", "coordinate_transformation_mode": "tf_crop_and_resize"}
    cases.expect_reference(np.float32, cases.op("Resize", x, roi, scales, **cropping))
    cases.check(tmp_path, optimisation="-O0")


@pytest.mark.parametrize(("op", "opset"), [("Upsample", 7), ("Upsample", 9), ("Resize", 10), ("Resize", 11)])
def test_older_opsets(op, opset, tmp_path):
    cases = Cases(opset)
    x = cases.random(1, 2, 5, 7)
    for mode, sides in itertools.product(("nearest", "linear"), ([2, 3], [1.5, 2.25], [0.75, 0.5])):
        scales = np.float32([1, 1, *sides])
        if op == "Upsample" and min(sides) < 1:
            continue
        if opset == 7:
            cases.output(cases.op(op, x, mode=mode, scales=scales.tolist()))
        elif opset < 11:
            cases.output(cases.op(op, x, cases.constant(scales), mode=mode))
        else:
            transformation = "tf_half_pixel_for_nn" if mode == "nearest" else "half_pixel"
            inputs = x, cases.constant(np.float32([])), cases.constant(scales)
            cases.output(cases.op(op, *inputs, mode=mode, coordinate_transformation_mode=transformation))
    cases.check(tmp_path)


def test_types(tmp_path):
    cases = Cases(19)
    for dtype in FLOATS:
        cases.expect_reference(dtype, sized(cases, cases.random(4, 5, dtype=dtype), [8, 10], mode="cubic"))
    for dtype in (np.bool_, np.uint8, np.int16, np.int64):
        x = cases.rng.integers(0, 2 if dtype == np.bool_ else np.iinfo(dtype).max, (2, 4)).astype(dtype)
        cases.expect(sized(cases, cases.input(x), [4, 3]), x[[0, 0, 1, 1]][:, [0, 1, 3]])
    edge = np.array([0, 0, 255, 255])
    cases.expect(
        scaled(cases, cases.input(np.uint8(edge)), [2], mode="cubic"),
        np.uint8([0, 0, 0, 58, 197, 255, 255, 255]),
    )
    large = cases.input(np.int32([1 << 30, (1 << 30) + 4]))
    cases.expect(scaled(cases, large, [2], mode="linear"), np.int32([0, 1, 3, 4]) + (1 << 30))
    cases.expect(sized(cases, cases.random(0, 3), [0, 6], mode="linear"), np.zeros((0, 6), np.float32))
    cases.check(tmp_path)


def test_a_region_that_is_known_only_when_running(tmp_path):
    cases = Cases(19)
    x, roi = cases.random(2, 6, 7), cases.input(np.float32([0.1, -0.3, 0.8, 1.2]))
    attributes = {
        "axes": [2, 1],
        "coordinate_transformation_mode": "tf_crop_and_resize",
        "extrapolation_value": 9.0,
    }
    outputs = (("nearest", [7, 6]), ("linear", [1, 11]), ("cubic", [4, 8]))
    names = [sized(cases, x, sizes, roi, mode=mode, **attributes) for mode, sizes in outputs]
    cases.expect_reference(np.float32, *names)
    program = cases.check(tmp_path, sanitizers="address,undefined", optimisation="-O0")
    cases.inputs[roi] = np.float32([np.nan, -1e30, 1, np.inf])
    assert all((output == 9).all() for output in program.run(cases.arrays))


def test_channels_stay_last_between_convolutions(tmp_path):
    cases = Cases(19)
    weights = cases.constant(cases.normal(16, 16, 1, 1))
    x = cases.op("Conv", cases.random(1, 16, 6, 6), weights)
    for mode, scale in (("nearest", 2), ("nearest", 1.5), ("linear", 2), ("cubic", 0.5)):
        cases.output(cases.op("Conv", scaled(cases, x, [1, 1, scale, scale], mode=mode), weights))
    assert {kernel["tier"] for kernel in cases.check(tmp_path).manifest["kernels"]} == {"vector"}


def test_faults(tmp_path):
    cases = Cases(19)
    x = cases.random(2, 3)
    cases.op("Resize", x)
    cases.op("Resize", x, "", cases.random(2))
    for scales in ([2], [1, np.nan], [1, 1e30]):
        scaled(cases, x, scales)
    sized(cases, x, [2, -1])
    sized(cases, x, [2, 2], axes=[0, -2])
    sized(cases, x, [2, 2], coordinate_transformation_mode="tf_crop_and_resize")
    phrases = [
        "either scales or sizes",
        "--const_input",
        "1 scales for 2 axes",
        "positive and finite",
        "far too long",
        "an axis of 3 to -1",
        "name one twice",
        "needs the input roi",
    ]
    cases.assert_refused(tmp_path, phrases)
    old = Cases(10)
    old.op("Resize", old.random(2), old.constant(np.float32([2])), nearest_mode="ceil")
    old.assert_refused(tmp_path, ["nearest_mode needs opset 11"])
