"""Integer lanes: arithmetic, conversions, reductions and gathers, at the types' extremes."""

import itertools

import numpy as np
import pytest

import harness
from compiler.kernels.lanes import INT32, INT64, SHORT, UINT32, Lanes
from compiler.kernels.sweep import TARGETS
from graphs import BFLOAT16


def divided(a, b):
    """Towards zero, wrapping, and 0 for a divisor of 0."""
    wide_a, wide_b = a.astype(np.int64), b.astype(np.int64)
    return (np.sign(wide_a) * np.sign(wide_b) * (abs(wide_a) // np.maximum(abs(wide_b), 1))).astype(a.dtype)


def remainder(a, b):
    return np.mod(a.astype(np.int64), np.where(b == 0, 1, b)).astype(a.dtype)


MODULAR = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "BitwiseAnd": np.bitwise_and,
    "BitwiseOr": np.bitwise_or,
    "BitwiseXor": np.bitwise_xor,
    "Equal": np.equal,
}
ORDERED = {
    "Div": divided,
    "Mod": remainder,
    "Max": np.maximum,
    "Min": np.minimum,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
}


def test_arithmetic(tmp_path):
    cases = Lanes("arithmetic")
    for dtype in (*SHORT, INT32, UINT32):
        a, b = cases.integers(dtype, 40, 1), cases.integers(dtype, 40, 16 + cases.length())
        x, y, is_ordered = cases.input(a), cases.input(b), dtype != UINT32
        for op, function in (MODULAR | ORDERED).items():
            cases.expect(cases.op(op, x, y), function(a, b), vector=is_ordered or op in MODULAR)
        # Each step must wrap before the next compares.
        product = cases.op("BitwiseNot", cases.op("Mul", x, y))
        chosen = cases.op("Where", cases.op("Less", product, y), cases.op("Abs", product), x)
        cases.expect(chosen, np.where(~(a * b) < b, abs(~(a * b)), a), vector=is_ordered)
        if dtype.kind == "i":
            cases.expect(cases.op("Neg", y), -b)
            continue
        places = cases.random.choice([0, 1, 7, 8, 15, 16, 31, 32, 33, 255], b.shape).astype(dtype)
        for direction, shift in (("LEFT", np.left_shift), ("RIGHT", np.right_shift)):
            cases.expect(cases.op("BitShift", y, cases.input(places), direction=direction), shift(b, places))
    cases.check(tmp_path)


def test_conversions(tmp_path):
    cases = Lanes("conversions")
    for source in (*SHORT, INT32, UINT32, INT64):
        values = cases.integers(source, 64 + cases.length())
        x = cases.input(values)
        for to in (*SHORT, INT32, INT64, np.dtype(np.float32), np.dtype(bool)):
            vector = source not in (UINT32, INT64) or to not in (INT64, np.float32)
            if to != source:
                cases.expect(cases.cast(x, to), values.astype(to), vector=vector)
        pixels = cases.integers(source, cases.length(), 3)
        planes = cases.op("Transpose", cases.cast(cases.input(pixels), np.int16))
        cases.expect(cases.op("Neg", planes), -pixels.astype(np.int16).T)
    sizes = [0, 0.9, 1.5, 127.5, 128, 255.9, 256, 32767.5, 32768, 65536, 2**31 - 128, 2**31, 2**32, np.inf]
    reals = np.array([np.nan, *sizes, *(-size for size in sizes)], np.float32)
    flags = cases.random.random(cases.length()) < 0.5
    for to in (*SHORT, INT32):
        bounded = np.clip(np.nan_to_num(reals.astype(np.float64)), np.iinfo(to).min, np.iinfo(to).max)
        cases.expect(cases.cast(cases.input(reals), to), bounded.astype(to))
        cases.expect(cases.cast(cases.input(flags), to), flags.astype(to))
    cases.check(tmp_path)


def test_reductions(tmp_path):
    cases = Lanes("reductions")
    reductions = {
        "ReduceSum": np.add,
        "ReduceProd": np.multiply,
        "ReduceMax": np.maximum,
        "ReduceMin": np.minimum,
    }
    for (op, combine), dtype, axis in itertools.product(reductions.items(), (*SHORT[::3], INT32), (0, 1)):
        values = cases.integers(dtype, cases.length(), 9 + cases.length()) | dtype.type(op == "ReduceProd")
        result = cases.op(op, cases.input(values), cases.constant([axis]), keepdims=0)
        cases.expect(result, combine.reduce(values, axis, dtype))
    for op, axis in itertools.product(("ReduceMax", "ReduceMin"), (0, 1)):
        flags = (cases.random.random((17, 23)) < 0.04) == (op == "ReduceMax")
        result = cases.op(op, cases.input(flags), cases.constant([axis]), keepdims=0)
        cases.expect(result, reductions[op].reduce(flags, axis))
    values = cases.integers(SHORT[2], 3, 37)
    mean = cases.op("ReduceMean", cases.input(values), cases.constant([1]), keepdims=0)
    cases.expect(mean, np.trunc(values.mean(1)).astype(values.dtype))
    cases.check(tmp_path)


def test_gathers(tmp_path):
    cases = Lanes("gathers")
    dtypes = map(np.dtype, (np.float32, np.float16, BFLOAT16, bool, np.uint8, np.int16, np.int32))
    for dtype, axis in itertools.product(dtypes, (0, 1)):
        table = cases.random.integers(0, 2 if dtype.kind == "b" else 200, (5, cases.length())).astype(dtype)
        size = table.shape[axis]
        indices = cases.random.integers(-size, size, table.shape, (INT32, INT64)[axis])
        picked = cases.op("GatherElements", cases.input(table), cases.input(indices), axis=axis)
        cases.expect(picked, np.take_along_axis(table, indices, axis))
    # The lanes beyond the end compute an index that is out of range, which is no error.
    table, indices = np.arange(5, dtype=np.float32), cases.random.integers(100, 105, 19, INT32)
    shifted = cases.op("Sub", cases.input(indices), cases.constant(np.int32(100)))
    cases.expect(cases.op("Gather", cases.input(table), shifted), table[indices - 100])
    cases.check(tmp_path)


@pytest.mark.parametrize("target", TARGETS)
def test_an_index_out_of_range_in_any_lane_is_an_error(tmp_path, target):
    cases, table = Lanes("errors"), np.arange(5, dtype=np.float32)
    cases.expect(
        cases.op("Gather", cases.input(table), cases.input(np.full(19, -5))), np.zeros(19, np.float32)
    )
    program = cases.check(tmp_path, [target])
    for place, index in ((0, 5), (7, -6), (15, 2**32), (16, -(2**32) + 1), (18, 2**31), (3, -(2**63))):
        with pytest.raises(harness.CommandError, match="out of range"):
            program.run([table, np.where(np.arange(19) == place, index, 0)])


def test_integer_work_in_epilogues(tmp_path):
    cases = Lanes("epilogues")
    a, b = (cases.random.integers(-9, 9, shape).astype(np.float32) for shape in ((7, 20), (20, 19)))
    table = cases.random.normal(size=256).astype(np.float32)
    levels = cases.cast(cases.op("MatMul", cases.input(a), cases.constant(b)), np.uint8)
    cases.expect(levels, (a @ b).clip(0, 255).astype(np.uint8))
    levels = cases.cast(cases.cast(cases.op("MatMul", cases.input(a), cases.constant(b)), np.int8), INT32)
    cases.expect(cases.op("Gather", cases.input(table), levels), table[(a @ b).clip(-128, 127).astype(int)])
    assert len(cases.check(tmp_path).manifest["kernels"]) == 2
