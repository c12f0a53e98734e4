"""Quantisation and the integer products, which must give exactly the integers that they are defined to."""

import numpy as np
from onnx import TensorProto

from compiler.ops.expectations import Cases
from graphs import BFLOAT16


def levels(cases, shape, dtype):
    limits = np.iinfo(dtype)
    return cases.rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def scales(cases, shape, largest=0.1):
    return np.asarray(cases.rng.uniform(largest / 4, largest, shape), np.float32)


def test_every_granularity_and_width(tmp_path):
    cases = Cases(21)
    granularities = [
        ((), {}),
        ((1,), {}),
        ((7,), {}),
        ((9,), {"axis": -1}),
        ((2, 3, 9), {"axis": 1, "block_size": 3}),
        ((2, 7, 3), {"axis": 2, "block_size": 3}),
    ]
    for index, dtype in enumerate((np.uint8, np.int8, np.uint16, np.int16)):
        add = cases.input if index % 3 else cases.constant
        for shape, attributes in granularities:
            parameters = add(scales(cases, shape)), add(levels(cases, shape, dtype))
            quantised = cases.op("QuantizeLinear", cases.random(2, 7, 9), *parameters, **attributes)
            stored = cases.input(levels(cases, (2, 7, 9), dtype))
            restored = [
                cases.op("DequantizeLinear", x, *parameters, **attributes) for x in (quantised, stored)
            ]
            cases.output(quantised, *restored)
    cases.check(tmp_path, optimisation="-O0")


def test_ties_infinities_and_types(tmp_path):
    cases = Cases(23)
    x = cases.input(np.float32([0.5, 1.5, -2.5, np.inf, -np.inf, np.nan, 2049]))
    one = cases.constant(np.float32(1))
    quantised = cases.op("QuantizeLinear", x, one, cases.constant(np.int8(3)))
    cases.expect(quantised, np.int8([3, 5, 1, 127, -128, 3, 127]))
    cases.expect(cases.op("DequantizeLinear", quantised, one), np.float32([3, 5, 1, 127, -128, 3, 127]))
    cases.expect(cases.op("QuantizeLinear", x, one), np.uint8([0, 2, 0, 255, 0, 0, 255]))
    for precision, last in ((TensorProto.FLOAT, 2049), (TensorProto.FLOAT16, 2048)):
        wide = cases.op("QuantizeLinear", x, one, output_dtype=TensorProto.INT16, precision=precision)
        cases.expect(wide, np.int16([0, 2, -2, 32767, -32768, 0, last]))
    whole = cases.op("QuantizeLinear", x, one, cases.constant(np.int32(1 << 30)))
    cases.expect(
        whole,
        np.clip(np.array([0, 2, -2, 1 << 32, -1 << 32, 0, 2049]) + (1 << 30), -1 << 31, 2**31 - 1),
        np.int32,
    )
    sums = cases.input(np.int32([(1 << 30) + 1, (1 << 30) - 6]))
    half, middle = cases.constant(np.float16(0.5)), cases.constant(np.int32(1 << 30))
    cases.expect(cases.op("DequantizeLinear", sums, half, middle), np.float16([0.5, -3]))
    other = cases.op("DequantizeLinear", sums, half, middle, output_dtype=TensorProto.BFLOAT16)
    cases.expect(other, np.array([0.5, -3]), BFLOAT16)
    cases.check(tmp_path, sanitizers="undefined")


def test_dynamic_ranges(tmp_path):
    cases = Cases(11)
    x = cases.normal(5, 13)
    for values in (x, np.abs(x), -np.abs(x), x * 0, x[0, 0], cases.normal(2, 3, 67), cases.normal(70000)):
        cases.output(*cases.op_with_outputs("DynamicQuantizeLinear", 3, cases.input(values)))
    cases.check(tmp_path)


def test_a_quantised_pair_stays_in_its_convolution(tmp_path):
    cases = Cases(13)
    parameters = cases.constant(np.float32(0.25)), cases.constant(np.uint8(100))
    weights = cases.op("DequantizeLinear", cases.constant(levels(cases, (8, 3, 3, 3), np.uint8)), *parameters)
    sums = cases.op("Conv", cases.input(np.round(cases.normal(1, 3, 6, 6))), weights)
    cases.output(cases.op("DequantizeLinear", cases.op("QuantizeLinear", sums, *parameters), *parameters))
    assert [kernel["kind"] for kernel in cases.check(tmp_path).manifest["kernels"]] == ["conv"]


def test_matrix_sums_are_exact_at_any_depth(tmp_path):
    cases = Cases(10)
    for depth in (0, 1, 258, 259, 1000, 20000):
        left, right = (255 - levels(cases, shape, np.uint8) % 2 for shape in ((3, depth), (depth, 5)))
        cases.expect(
            cases.op("MatMulInteger", cases.input(left), cases.input(right)), np.int64(left) @ right, np.int32
        )
    for shapes in (
        ((4, 4), (4, 4), (4,), (4,)),
        ((2, 3, 300), (2, 300, 5), (2, 3, 1), (2, 1, 5)),
        ((7,), (2, 7, 3), (), (3,)),
        ((3, 7), (7,), (3,), ()),
    ):
        arrays = [
            levels(cases, shape, dtype) for shape, dtype in zip(shapes, (np.uint8, np.int8) * 2, strict=True)
        ]
        left, right, left_zero, right_zero = map(np.int64, arrays)
        expected = (left - (left_zero[:, None] if left_zero.ndim == 1 else left_zero)) @ (right - right_zero)
        cases.expect(cases.op("MatMulInteger", *map(cases.input, arrays)), expected, np.int32)
    cases.check(tmp_path)


def test_convolution_sums_are_exact_at_any_depth(tmp_path):
    cases = Cases(10)
    for x_shape, weight_shape, attributes in (
        ((1, 70, 12, 12), (16, 70, 3, 3), {"pads": [1, 1, 1, 1]}),
        ((2, 64, 5, 6), (4, 32, 3, 3), {"group": 2, "strides": [2, 1]}),
        ((1, 9, 5, 6), (9, 1, 3, 3), {"group": 9, "auto_pad": "SAME_UPPER"}),
        ((1, 2, 303), (3, 2, 301), {"pads": [2, 0]}),
    ):
        x, weights = (255 - levels(cases, shape, np.uint8) % 8 for shape in (x_shape, weight_shape))
        zero_points = cases.input(np.uint8(2)), cases.constant(np.uint8(1))
        cases.output(
            cases.op("ConvInteger", cases.input(x), cases.constant(weights), *zero_points, **attributes)
        )
    cases.check(tmp_path)


def test_requantised_products_saturate(tmp_path):
    cases = Cases(10)
    for dtype in (np.uint8, np.int8):
        # Small weights, because ONNX Runtime's own 8-bit products saturate on some processors.
        def factors(x_shape, weight_shape, per_channel, dtype=dtype):
            return (
                cases.input(levels(cases, x_shape, dtype)),
                cases.constant(scales(cases, ())),
                cases.constant(dtype(7)),
                cases.constant(levels(cases, weight_shape, np.int8) // 4),
                cases.constant(scales(cases, per_channel)),
                cases.constant(np.zeros(per_channel, np.int8)),
                cases.constant(np.float32(0.2)),
                cases.constant(dtype(31)),
            )

        bias = cases.constant(levels(cases, (6,), np.int16).astype(np.int32))
        cases.output(
            cases.op("QLinearConv", *factors((2, 40, 5, 5), (6, 40, 3, 3), (6,)), bias, pads=[1, 0, 0, 1]),
            cases.op("QLinearConv", *factors((1, 4, 9), (6, 2, 3), ()), group=2, dilations=[2]),
            cases.op("QLinearMatMul", *factors((2, 5, 300), (300, 9), (9,))),
        )
    cases.check(tmp_path)


def test_faults(tmp_path):
    cases = Cases(23)
    x, one, small = cases.random(2, 6), cases.constant(np.float32(1)), cases.input(np.ones((2, 3), np.uint8))
    cases.op("QuantizeLinear", x, one, output_dtype=TensorProto.FLOAT8E8M0)
    cases.op("QuantizeLinear", x, one, output_dtype=TensorProto.COMPLEX64)
    cases.op("QuantizeLinear", x, one, cases.constant(np.uint8(0)), output_dtype=TensorProto.INT8)
    cases.op("QuantizeLinear", x, cases.random(5))
    cases.op("QuantizeLinear", x, cases.random(2, 2), block_size=2)
    cases.op("QuantizeLinear", x, one, block_size=-1)
    cases.op("DequantizeLinear", small, one, cases.constant(np.int8(0)))
    cases.op("MatMulInteger", small, small)
    phrases = [
        "output is float8e8m0 but must be",
        "complex64 is not supported",
        "unlike its zero point",
        "scale has shape [5] but must have [6]",
        "scale has shape [2, 2] but must have [2, 3]",
        "block_size is -1",
        "zero point is int8",
        "inner sizes",
    ]
    cases.assert_refused(tmp_path, phrases)
