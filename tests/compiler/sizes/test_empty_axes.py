"""Runs in which an axis is empty, where the build would read an element that every other run has."""

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

from ranged import Ranged


def filled(g, shape, value):
    return g.op("ConstantOfShape", shape, value=numpy_helper.from_array(np.array([value])))


def test_a_repeated_index_is_read_only_if_it_occurs(tmp_path):
    g = Ranged(18, rows=(0, 5), picks=(0, 3))
    x, rows = g.tensor("rows", 3), g.tensor("rows")
    last = g.tensor(1, fill=lambda _, sizes: np.array([sizes["rows"] - 1]))
    invalid_unless_used = g.tensor(1, fill=lambda _, sizes: np.array([1 if sizes["picks"] else 99]))
    for op, data, indices in [
        ("Gather", x, filled(g, g.size(x), -1)),
        ("Gather", rows, g.op("Expand", last, g.size(x))),
        ("GatherElements", x, filled(g, g.op("Shape", x), 0)),
        ("GatherND", x, g.op("Expand", last, g.ints(g.size(x), 1))),
        ("Gather", g.weights(4, 2), g.op("Expand", invalid_unless_used, g.size(g.tensor("picks")))),
    ]:
        g.case("CumSum", g.case(op, data, indices), g.scalar(0))  # with two readers, it stays a kernel
    halves = g.op("Expand", g.scalar(0.5, np.float32), g.op("Shape", x))
    g.case("ScatterND", x, g.indices("rows", 1, below="rows"), halves)
    g.check(tmp_path)


def test_a_sum_of_no_terms_is_a_size_of_0(tmp_path):
    """Though every term is at least 1."""
    g = Ranged(18, count=(0, 4), perhaps=(0, 1))
    lengths = g.op("Clip", g.tensor("count", dtype=np.int64), g.scalar(1), g.scalar(3))
    total = g.op("ReduceSum", lengths)
    g.case("Range", g.scalar(0), g.op("Squeeze", total), g.scalar(1))
    g.case("ReduceSum", g.op("Slice", g.tensor(12), g.ints(0), total))
    ones = g.op("Cast", filled(g, g.size(g.tensor("perhaps")), 1), to=TensorProto.INT32)
    g.case("Expand", g.tensor(1), g.op("Cast", g.op("ReduceSum", ones), to=TensorProto.INT64))
    g.check(tmp_path)


@pytest.mark.parametrize("op", ["NegativeLogLikelihoodLoss", "RotaryEmbedding"])
def test_an_index_into_an_empty_table_ends_the_run(op, tmp_path):
    g = Ranged(23, entries=(0, 4))
    if op == "RotaryEmbedding":
        tables = g.tensor("entries", 2), g.tensor("entries", 2)
        g.case(op, g.tensor(1, 2, 3, 4), *tables, g.indices(1, 3, below="entries", signed=False))
    else:
        g.case(op, g.tensor(3, "entries"), g.indices(3, below="entries", signed=False))
    g.assert_run_fails(g.check(tmp_path, [{"entries": 3}]), {"entries": 0}, "index")
