"""Small models for the Python package, and ONNX Runtime's sessions of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import onnxruntime

from command_support import make_model, node, value
from ranged import Ranged

# Only the tests of speed need the optimiser, which takes most of a build's time.
QUICK = {"cflags": "-O0"}


def session_of(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    model.ir_version = min(model.ir_version, 11)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def assert_same(actual: Sequence[Any], expected: Sequence[Any]) -> None:
    assert type(actual) is type(expected) is list
    for ours, theirs in zip(actual, expected, strict=True):
        assert type(ours) is type(theirs)
        if isinstance(theirs, list):
            assert [list(row) for row in map(sorted, ours)] == [list(row) for row in map(sorted, theirs)]
            assert_same(
                *([np.array([row[key] for row in rows for key in sorted(row)])] for rows in (ours, theirs))
            )
        elif theirs.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, 1e-4, 1e-5, strict=True)
        else:
            np.testing.assert_array_equal(ours, theirs, strict=True)


def layers() -> Ranged:
    """Large enough for its kernels to be shared among threads."""
    g = Ranged(rows=(0, 256))
    hidden = g.op("Relu", g.op("MatMul", g.tensor("rows", 64), g.weights(64, 128, scale=0.1)))
    g.case("MatMul", hidden, g.weights(128, 32, scale=0.1), name="y")
    return g


def counter(size: int = 4) -> onnx.ModelProto:
    """With --state total:state, y is the sum of all x so far."""
    nodes = [node("Add", "x state", "total"), node("Identity", "total", "y")]
    return make_model(
        nodes, *([value(name, [size]) for name in names] for names in (("x", "state"), ("y", "total")))
    )
