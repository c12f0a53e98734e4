"""Conversions between every pair of types, in kernels and on constants."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx.helper import np_dtype_to_tensor_dtype as code_of

from compiler.ops.expectations import FLOATS
from compiler.ops.per_element import INTEGERS, ExactCases, awkward

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

TYPES = (np.dtype(bool), *INTEGERS, *FLOATS)


def converted(values, dtype):
    if values.dtype in FLOATS and dtype in INTEGERS:
        limits = np.iinfo(dtype)
        exact = [
            0 if value != value else int(min(max(value, limits.min), limits.max))
            for value in map(float, values)
        ]
        return np.array(exact, dtype)
    return values.astype(dtype)


@pytest.mark.parametrize("source", ["input", "constant"])
def test_every_pair(source, tmp_path):
    g = ExactCases()
    for values in map(awkward, TYPES):
        x = getattr(g, source)(values)
        for dtype in TYPES:
            g.expect(g.op("Cast", x, to=code_of(dtype)), converted(values, dtype))
            if dtype.itemsize == values.itemsize and dtype != np.dtype(bool):
                g.expect(g.op("BitCast", x, to=code_of(dtype)), values.view(dtype))
    g.check(tmp_path, optimisation="-O0")


def test_a_chain_keeps_each_rounding(tmp_path):
    g = ExactCases()
    values = g.normal(37, scale=100)
    x = g.input(values)
    for dtype in (*FLOATS, np.dtype(np.int16)):
        there = g.op("CastLike", x, g.input(np.zeros(0, dtype)))
        g.expect(g.op("CastLike", there, x), values.astype(dtype), np.float32)
    g.check(tmp_path)


def test_errors(tmp_path):
    g = ExactCases()
    for code in (TensorProto.STRING, TensorProto.COMPLEX64, 99):
        g.op("Cast", g.random(2), to=code)
    g.op("Cast", g.random(2))
    g.op("BitCast", g.random(2), to=TensorProto.INT64)
    phrases = ["string is not", "complex64 is not", "99 is not", "to is missing", "float32 and int64 differ"]
    g.assert_refused(tmp_path, phrases)
