"""Arithmetic on every type and on awkward values, constant exponents, and broadcasting before opset 7."""

import numpy as np
import pytest

from compiler.kernels.lanes import scalar_kernels
from compiler.ops.expectations import FLOATS
from compiler.ops.per_element import INTEGERS, ExactCases, awkward

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

EXPONENTS = [0, 1, 2, 3, 4, 7, 16, -1, -2, -3, 0.5, -0.5, 0.25, 0.75, 1.5, 2.2, -0.3, -7.5]


def test_floats(tmp_path):
    g = ExactCases()
    for dtype in FLOATS:
        values = awkward(dtype)
        x, column = g.input(values), g.input(values[:, None])
        wide = values.astype(np.float64)
        for op, function in {"Ceil": np.ceil, "Floor": np.floor, "Round": np.rint}.items():
            g.expect(g.op(op, x), function(wide), dtype)
        g.expect(g.op("Reciprocal", x), 1 / wide, dtype)
        g.expect(g.op("Mod", x, column, fmod=1), np.fmod(wide, wide[:, None]), dtype)
        g.expect_near(g.op("Sign", x), np.sign(wide), dtype, 0)
        g.expect_near(g.op("Max", x, column, x), np.maximum(wide, wide[:, None]), dtype, 0)
        g.expect_near(g.op("Mean", x, x, x), wide, dtype, 1)
        g.expect_near(g.op("Asinh", x), np.arcsinh(wide), dtype, 2)
        g.expect_near(g.op("Pow", x, column), wide ** wide[:, None], dtype, 2)
        g.expect(g.op("Sum", x), values)
    g.check(tmp_path)


def test_integers(tmp_path):
    g = ExactCases()
    for dtype in INTEGERS:
        values = awkward(dtype)
        x, column = g.input(values), g.input(values[:, None])
        g.expect(g.op("Mod", x, column), np.mod(values, values[:, None]))
        g.expect(g.op("Mod", x, column, fmod=1), np.fmod(values, values[:, None]))
        g.expect(g.op("Min", x, column), np.minimum(values, values[:, None]))
        g.expect(g.op("Sign", x), np.sign(values))
    g.check(tmp_path, sanitizers="undefined")


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16])
def test_constant_exponents(dtype, tmp_path):
    g = ExactCases()
    special = np.array([0, -0.0, 1, -1, np.inf, -np.inf, np.nan], dtype)
    values = np.concatenate([awkward(dtype), np.exp(g.rng.uniform(-80, 80, 300)).astype(dtype)])
    x, edges = g.input(values), g.input(special)
    for exponent in np.array(EXPONENTS, dtype):
        # With a single exponent of 0.5, NumPy takes a square root.
        exact = [
            np.float64(bases) ** np.full(len(bases), np.float64(exponent)) for bases in (values, special)
        ]
        g.expect_near(g.op("Pow", x, g.constant(exponent)), exact[0], dtype, 2 + abs(float(exponent)))
        g.expect(g.op("Pow", edges, g.constant(exponent)), exact[1], dtype)
    program = g.check(tmp_path)
    assert dtype == np.float64 or not scalar_kernels(program)


def test_powers_of_mixed_types(tmp_path):
    g = ExactCases()
    bases, exponents = np.array([-3, -1, 0, 1, 2, 5]), np.array([[0], [1], [3]])
    for base_type in (np.int32, np.int64, np.float16, np.float32, np.float64):
        x = g.input(bases.astype(base_type))
        for exponent_type in (np.uint8, np.int64, np.float16, np.float64):
            g.expect(g.op("Pow", x, g.input(exponents.astype(exponent_type))), bases**exponents, base_type)
        for exponent in (0, 1, 2):
            repeated = np.full((1, 1), exponent)
            g.expect(g.op("Pow", x, g.constant(repeated)), bases**repeated, base_type)
    g.expect(g.op("Pow", g.input(np.int64(3)), g.input(np.int32(39))), np.int64(3**39))
    g.expect(g.op("Pow", g.input(np.int32([9, 10])), g.constant(np.float32(0.5))), np.int32([3, 3]))
    g.expect(g.op("Pow", g.input(np.float32(-1)), g.constant(np.int64(2**24 + 1))), np.float32(-1))
    g.check(tmp_path)


def test_erf_of_integers_in_opset_9(tmp_path):
    g = ExactCases(9)
    g.expect(g.op("Erf", g.input(np.int32([-9, -1, 0, 1, 9]))), np.int32([-1, 0, 0, 0, 1]))
    g.check(tmp_path)


def test_broadcasting_in_opset_6(tmp_path):
    g = ExactCases(6)
    x, y = g.normal(2, 3, 3), g.normal(3)
    g.expect(g.op("Sub", g.input(x), g.input(y), broadcast=1, axis=1), x - y[:, None])
    g.expect(g.op("Less", g.input(x), g.input(y), broadcast=1), x < y)
    g.check(tmp_path)


def test_errors(tmp_path):
    g = ExactCases()
    g.op("Mod", g.random(2), g.random(2))
    g.op("Add", g.random(2), g.random(2), broadcast=1)
    g.op("Sum", g.random(2), g.random(2), g.random(3))
    g.op("Sqrt", g.input(np.int32([4])))
    g.assert_refused(
        tmp_path, ["needs fmod=1", "ended with opset 6", "do not broadcast", "must be a float type"]
    )
    g = ExactCases(6)
    g.op("Add", g.random(2, 3), g.random(3))
    g.op("Add", g.random(2, 3), g.random(2, 3), broadcast=1, axis=1)
    g.assert_refused(tmp_path, ["needs broadcast=1", "from axis 1"])
