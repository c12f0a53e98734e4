"""Activations on every type, where they overflow or cancel if written as defined, and in older opsets."""

import math

import numpy as np
import pytest

from compiler.kernels.lanes import scalar_kernels
from compiler.ops.expectations import FLOATS
from compiler.ops.per_element import INTEGERS, ExactCases, awkward

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SELU_ALPHA, SELU_GAMMA = float(np.float32(1.67326319)), float(np.float32(1.05070102))

DEFINITIONS = [
    ("Elu", {"alpha": 2.0}, lambda x: np.where(x < 0, 2 * np.expm1(x), x)),
    ("Selu", {}, lambda x: SELU_GAMMA * np.where(x < 0, SELU_ALPHA * np.expm1(x), x)),
    ("Celu", {"alpha": 2.0}, lambda x: np.where(x < 0, 2 * np.expm1(x / 2), x)),
    ("Celu", {"alpha": -2.0}, lambda x: np.where(x < 0, -2 * np.expm1(x / -2), x)),
    ("LeakyRelu", {}, lambda x: np.where(x < 0, x * float(np.float32(0.01)), x)),
    ("ThresholdedRelu", {"alpha": 1.5}, lambda x: np.where(x > 1.5, x, 0)),
    ("Shrink", {"bias": 0.25}, lambda x: np.where(abs(x) > 0.5, x - 0.25 * np.sign(x), 0)),
    ("Softplus", {}, lambda x: np.logaddexp(x, 0)),
    ("Softsign", {}, lambda x: x / (1 + abs(x))),
    ("Mish", {}, lambda x: x * np.tanh(np.logaddexp(x, 0))),
    ("Swish", {"alpha": 0.5}, lambda x: x / (1 + np.exp(-x / 2))),
]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_floats(dtype, tmp_path):
    g = ExactCases()
    values = np.concatenate([awkward(dtype), g.normal(200, dtype=dtype, scale=5)])
    x, wide = g.input(values), values.astype(np.float64)
    for op, attributes, definition in DEFINITIONS:
        g.expect_near(g.op(op, x, **attributes), definition(wide), dtype, 4)
    gates = {
        "none": np.vectorize(math.erf)(wide / math.sqrt(2)),
        "tanh": np.tanh(math.sqrt(2 / math.pi) * (wide + 0.044715 * wide**3)),
    }
    for form, gate in gates.items():
        g.expect_near(g.op("Gelu", x, approximate=form), wide * (1 + gate) / 2, dtype, 2, scale=abs(wide))
    slope = np.array([[0.5], [-2]], dtype)
    rows = np.stack([values, values])
    g.expect(g.op("PRelu", g.input(rows), g.input(slope)), np.where(rows < 0, rows * slope, rows))
    program = g.check(tmp_path)
    assert dtype == np.float64 or not scalar_kernels(program)


def test_integers(tmp_path):
    g = ExactCases()
    for dtype in INTEGERS:
        values = awkward(dtype)
        x, low, high = g.input(values), dtype.type(2), values[-2]
        g.expect(g.op("Clip", x, g.input(low), g.constant(high)), np.clip(values, low, high))
        g.expect(g.op("Clip", x, g.constant(high), g.constant(low)), np.full_like(values, low))
        g.expect(g.op("PRelu", x, g.input(low)), np.where(values < 0, values * low, values))
        g.expect(
            g.op("Shrink", g.input(np.array([0, 2, 3, 9], dtype)), lambd=2.0, bias=1.5),
            np.array([0, 0, 1, 7], dtype),
        )
    g.check(tmp_path)


def test_opset_9(tmp_path):
    g = ExactCases(9)
    values = np.float32([-np.inf, 1, np.inf])
    x = g.input(values)
    g.expect(g.op("Clip", x, min=0.0), np.float32([0, 1, np.finfo(np.float32).max]))
    kept, mask = g.op_with_outputs("Dropout", 2, x, ratio=0.9)
    g.expect(kept, values)
    g.expect(mask, np.ones_like(values))
    g.check(tmp_path)


def test_errors(tmp_path):
    g = ExactCases()
    g.op("Celu", g.random(2), alpha=0.0)
    g.op("Gelu", g.random(2), approximate="fast")
    g.op("PRelu", g.random(2), g.random(3, 2))
    g.op("Dropout", g.random(2), "", g.constant(np.True_))
    g.op("Dropout", g.random(2), "", g.input(np.False_))
    phrases = ["alpha is 0", "none, tanh", "does not broadcast", "is random", "training_mode must be known"]
    g.assert_refused(tmp_path, phrases)
    g = ExactCases(6)
    g.op("Dropout", g.random(2))
    g.assert_refused(tmp_path, ["is random"])
