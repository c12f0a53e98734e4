"""Integer sums as a user's compiler builds them. gcc 12 can lose terms when it vectorises several at once."""

import itertools

import numpy as np
import pytest

import harness
import integer_rule as rule
from compiler.ops.expectations import Cases


def test_products_in_plain_c(tmp_path):
    cases = Cases(10)
    for depth, zero in itertools.product((32, 64), (0, 120)):
        x, weights = rule.levels(cases.rng, (6, depth), np.uint8), rule.levels(cases.rng, (depth, 8), np.int8)
        bias = cases.rng.integers(-9999, 9999, 8, np.int32)
        sums = cases.op(
            "MatMulInteger", cases.input(x), cases.constant(weights), cases.constant(np.uint8(zero))
        )
        cases.expect(
            cases.op("Add", sums, cases.constant(bias)),
            (x.astype(np.int64) - zero) @ weights + bias,
            np.int32,
        )
    cases.check(tmp_path, target="generic", optimisation="-O2")


@pytest.mark.parametrize("target", harness.TARGETS)
def test_reductions(tmp_path, target):
    cases = Cases(12)
    for dtype, op, (shape, axis) in itertools.product(
        (np.int32, np.int64),
        ("Sum", "Prod"),
        (((32, 2), 0), ((32, 4), 0), ((64, 8), 0), ((2, 256), 1), ((4, 64), 1)),
    ):
        x = cases.rng.integers(-999, 999, shape).astype(dtype) | 1
        reduced = cases.op(f"Reduce{op}", cases.input(x), axes=[axis], keepdims=0)
        expected = getattr(x, op.lower())(axis, dtype=dtype)
        cases.expect(cases.op("Sub", cases.constant(dtype(5)), reduced), 5 - expected)
    cases.check(tmp_path, target=target, optimisation="-O2")
