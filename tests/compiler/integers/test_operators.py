"""ConvInteger, MatMulInteger and their QLinear forms, with any zero points and at any depth."""

import itertools

import numpy as np

import harness
import integer_rule as rule
from compiler.ops.expectations import Cases
from integer_rule import Quantised

BYTES = (np.uint8, np.int8)


def test_convolutions_with_any_zero_points(tmp_path):
    cases = Cases(10)
    layers = itertools.cycle([((6, 6, 3, 3), 1), ((4, 3, 3, 2), 2), ((6, 1, 3, 3), 6)])
    for x_type, weight_type, axis in itertools.product(BYTES, BYTES, (None, 0)):
        shape, group = next(layers)
        x, weights = (
            Quantised.random(cases.rng, (2, 6, 5, 4), x_type),
            Quantised.random(cases.rng, shape, weight_type, axis),
        )
        bias = cases.rng.integers(-9999, 9999, shape[0], np.int32)
        cases.expect(*rule.qlinear(cases, "Conv", x, weights, bias, x_type, group=group, pads=[1, 0, 2, 1]))
        inputs = map(cases.input, (x.levels, weights.levels, x.zero, weights.zero))
        sums = rule.conv(x.centred, weights.centred, group, pads=[1, 1, 1, 1])
        cases.expect(cases.op("ConvInteger", *inputs, group=group, pads=[1, 1, 1, 1]), sums, np.int32)
    cases.check(tmp_path, optimisation="-O0")


def test_either_factor_may_be_the_constant(tmp_path):
    cases = Cases(10)
    for left_type, right_type, is_left in itertools.product(BYTES, BYTES, (False, True)):
        left = Quantised.random(cases.rng, (5, 19), left_type, 0 if left_type == right_type else None)
        right = Quantised.random(cases.rng, (19, 7), right_type, 1 if left_type == np.uint8 else None)
        first, second = (cases.constant, cases.input) if is_left else (cases.input, cases.constant)
        inputs = first(left.levels), second(right.levels), first(left.zero), second(right.zero)
        cases.expect(cases.op("MatMulInteger", *inputs), left.centred @ right.centred, np.int32)
    cases.check(tmp_path, optimisation="-O0")


def test_sums_beyond_32_bits(tmp_path):
    cases = Cases(10)

    def extreme(shape, level, zero):
        levels = np.full(shape, level) ^ cases.rng.integers(0, 2, shape, type(level))
        return Quantised(levels, np.asarray(np.float32(0.01)), np.asarray(zero))

    for op, x_shape, shape, bias in (
        ("MatMul", (3, 70000), (70000, 2), None),
        ("Conv", (1, 8000, 3, 4), (2, 8000, 3, 3), None),
        ("Conv", (1, 1, 70001), (2, 1, 70000), None),
        ("Conv", (1, 64, 3, 3), (2, 64, 1, 1), np.int32([-(2**31) + 5, 2**31 - 1])),
    ):
        x = extreme(x_shape, np.uint8(255), np.uint8(0))
        for weights in (
            extreme(shape, np.int8(-128), np.int8(0)),
            extreme(shape, np.uint8(0), np.uint8(255)),
        ):
            assert rule.layer(op, x, weights, bias)[0].min() < -(2**31)
            cases.expect(*rule.qlinear(cases, op, x, weights, bias))
    cases.check(tmp_path, sanitizers="undefined", optimisation="-O0")


def test_biases_at_the_ends_of_int32_stay_in_vectors(tmp_path):
    cases = Cases(13)
    bias = np.int32([2**31 - 1, -(2**31), 2**31 - 70001, 12345, -(2**30) - 4097, 2**24 + 1, -1, 0])
    for depth in (9, 4000):
        x, weights = (
            Quantised.random(cases.rng, (1, depth, 7), np.uint8),
            Quantised.weights(cases.rng, (8, depth, 1)),
        )
        sums, scale = rule.layer("Conv", x, weights, bias)
        offset = Quantised(bias, np.asarray(scale), np.asarray(np.int32(0))).as_constant(cases)
        product = cases.op("Conv", x.as_input(cases), weights.as_constant(cases), offset)
        cases.expect(product, np.float32(sums) * scale)
    result = harness.run(cases.model(), cases.arrays, tmp_path)
    for name, actual in zip(cases.outputs, result.outputs, strict=True):
        harness.assert_same_bits(actual, cases.expected[name])
    assert {kernel["tier"] for kernel in result.manifest["kernels"]} == {"vector"}
