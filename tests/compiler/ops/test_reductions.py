"""Reductions and running combinations: every type, empty sets, and values that overflow a plain formula."""

import itertools

import numpy as np
import pytest

from compiler.kernels.lanes import scalar_kernels
from compiler.ops.expectations import FLOATS, Cases
from compiler.ops.per_element import ExactCases

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

DEFINITIONS = {
    "ReduceSum": np.sum,
    "ReduceProd": np.prod,
    "ReduceMean": np.mean,
    "ReduceMax": lambda x, axes: x.max(axes, initial=-np.inf),
    "ReduceMin": lambda x, axes: x.min(axes, initial=np.inf),
    "ReduceL1": lambda x, axes: abs(x).sum(axes),
    "ReduceL2": lambda x, axes: np.sqrt((x * x).sum(axes)),
    "ReduceSumSquare": lambda x, axes: (x * x).sum(axes),
    "ReduceLogSum": lambda x, axes: np.log(x.sum(axes)),
    "ReduceLogSumExp": lambda x, axes: np.log(np.exp(x).sum(axes)),
}


def test_every_type_with_axes_as_an_attribute(tmp_path):
    g = Cases(11)
    values = g.rng.integers(1, 5, (2, 3, 3))
    for dtype in (*FLOATS, np.int32, np.uint64):
        x = g.input(values.astype(dtype))
        for op, definition in DEFINITIONS.items():
            g.expect(g.op(op, x, axes=[-1, 0], keepdims=0), definition(np.float64(values), (0, 2)), dtype)
    g.check(tmp_path, optimisation="-O0")


def test_empty_sets_and_no_axes(tmp_path):
    g = Cases(18)
    empty, values = g.normal(3, 0), g.normal(2, 5)
    nothing, x = g.input(empty), g.input(values)
    for op, definition in DEFINITIONS.items():
        g.expect(g.op(op, nothing, g.constant([1]), keepdims=0), definition(empty, 1))
        g.expect(g.op(op, x, noop_with_empty_axes=1), definition(values, ()))
    for dtype, lowest, highest in [(bool, False, True), (np.int8, -128, 127), (np.uint64, 0, 2**64 - 1)]:
        g.expect(g.op("ReduceMax", g.input(empty.astype(dtype)), keepdims=0), np.array(lowest, dtype))
        g.expect(g.op("ReduceMin", g.input(empty.astype(dtype)), keepdims=0), np.array(highest, dtype))
    g.check(tmp_path)


def test_float32_stays_in_vectors(tmp_path):
    g = Cases(18)
    x = g.input(g.rng.uniform(0.5, 1.5, (5, 37)).astype(np.float32))
    g.output(*(g.op(op, x, g.constant([index % 2])) for index, op in enumerate(DEFINITIONS)))
    assert not scalar_kernels(g.check(tmp_path))


def test_values_that_overflow(tmp_path):
    g = ExactCases()
    inf = np.inf
    rows = np.float32(
        [[1e3, 1e3], [-1e3, -1e3], [-inf, -inf], [-inf, 2], [inf, 1e3], [inf, inf], [np.nan, inf]]
    )
    last = g.constant([1])
    expected = np.logaddexp(rows[:, 0], rows[:, 1])
    g.expect_near(g.op("ReduceLogSumExp", g.input(rows), last, keepdims=0), expected, np.float32, 2)
    large = g.input(np.int32([[2**31 - 1, 2**31 - 1], [-3, -4]]))
    g.expect(g.op("ReduceMean", large, last, keepdims=0), np.int32([2**31 - 1, -3]))
    halves = g.input(np.full((1, 4), 30000, np.float16))
    g.expect(g.op("ReduceL2", halves, last, keepdims=0), np.float16([60000]))
    g.check(tmp_path)


def test_running_combinations(tmp_path):
    g = ExactCases()
    values = g.rng.integers(1, 3, (4, 1, 3))
    forms = list(itertools.product((0, 1, -1), (0, 1), (0, 1)))
    types = itertools.cycle((*FLOATS, np.int32, np.uint64, np.int64))
    for op, function in {"CumSum": np.add, "CumProd": np.multiply}.items():
        for (axis, exclusive, reverse), dtype in zip(forms, types, strict=False):
            terms = np.flip(values, axis) if reverse else values
            running = function.accumulate(np.insert(terms, 0, function.identity, axis), axis)
            running = np.delete(running, -1 if exclusive else 0, axis)
            y = g.op(
                op, g.input(values.astype(dtype)), g.constant(axis), exclusive=exclusive, reverse=reverse
            )
            g.expect(y, np.flip(running, axis) if reverse else running, dtype)
        g.expect(g.op(op, g.random(0, 2), g.constant(0), exclusive=1), g.normal(0, 2))
    g.check(tmp_path)


def test_errors(tmp_path):
    g = Cases()
    g.op("ReduceSum", g.random(2, 3), g.constant([1, -1]))
    g.op("ReduceL2", g.random(2, 3), g.constant([2]))
    g.op("ReduceMean", g.input(np.array([True])))
    g.op("CumSum", g.random(2), g.input(np.int64(0)))
    g.assert_refused(
        tmp_path, ["name one twice", "axis 2 is out of range", "a numeric type", "--const_input"]
    )
