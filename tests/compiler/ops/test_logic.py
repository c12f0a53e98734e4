"""Comparisons, bitwise operations and Where, on every type and at the ends of its range."""

import numpy as np
import pytest

from compiler.ops.expectations import FLOATS
from compiler.ops.per_element import INTEGERS, UNSIGNED, ExactCases, awkward

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def test_comparisons_and_choice(tmp_path):
    g = ExactCases()
    for dtype in FLOATS + INTEGERS:
        row = awkward(dtype)
        x, y, column = g.input(row), g.input(row[:, None]), row[:, None]
        g.expect(g.op("Xor", g.op("Equal", x, y), g.op("LessOrEqual", x, y)), row < column)
        g.expect(g.op("Where", g.op("Greater", x, y), x, y), np.where(row > column, row, column))
    g.check(tmp_path)


def test_classes_of_floats(tmp_path):
    g = ExactCases()
    for dtype in FLOATS:
        values = awkward(dtype)
        x = g.input(values)
        g.expect(g.op("IsNaN", x), np.isnan(values))
        g.expect(g.op("IsInf", x), np.isinf(values))
        g.expect(g.op("IsInf", x, detect_positive=0), values == -np.inf)
        g.expect(g.op("IsInf", x, detect_positive=0, detect_negative=0), np.zeros(values.shape, bool))
    g.check(tmp_path)


def test_bits(tmp_path):
    g = ExactCases()
    for dtype in INTEGERS:
        row = awkward(dtype)
        x, y, column = g.input(row), g.input(row[:, None]), row[:, None]
        mixed = g.op("BitwiseXor", g.op("BitwiseAnd", g.op("BitwiseNot", x), y), g.op("BitwiseOr", x, y))
        g.expect(mixed, (~row & column) ^ (row | column))
        if dtype in UNSIGNED:
            g.expect(g.op("BitShift", x, y, direction="LEFT"), row << column)
            g.expect(g.op("BitShift", x, y, direction="RIGHT"), row >> column)
    g.check(tmp_path, sanitizers="undefined")


def test_errors(tmp_path):
    g = ExactCases()
    signed, unsigned = g.input(np.int32([1])), g.input(np.uint8([1]))
    g.op("BitShift", unsigned, unsigned, direction="UP")
    g.op("Where", signed, signed, signed)
    g.op("Equal", signed, unsigned)
    g.assert_refused(tmp_path, ["LEFT, RIGHT", "must be bool", "must be int32"])
