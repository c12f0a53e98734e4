"""ArgMax, ArgMin, Hardmax and TopK: ties, NaN and infinities, every type, and older opsets."""

import numpy as np

from compiler.kernels.lanes import scalar_kernels
from compiler.ops.expectations import FLOATS
from compiler.ops.per_element import INTEGERS, ExactCases, awkward


def tied(g, dtype, *shape):
    return g.rng.choice(awkward(dtype), shape)


def one_hot(places, count):
    return np.arange(count) == places[..., None]


def test_places_on_every_type(tmp_path):
    g = ExactCases()
    for dtype in FLOATS + INTEGERS[::3]:
        values = tied(g, dtype, 19, 21)
        values[0], values[1] = -np.inf if dtype in FLOATS else 0, awkward(dtype)[-2]
        x, wide = g.input(values), values.astype(np.float64) if dtype in FLOATS else values
        g.expect(g.op("ArgMax", x, axis=-1, keepdims=0), wide.argmax(1))
        g.expect(g.op("ArgMin", x, select_last_index=1), 18 - wide[::-1].argmin(0, keepdims=True))
    g.check(tmp_path)


def test_float32_searches_in_vectors(tmp_path):
    g = ExactCases()
    for shape, axis in [((3, 1000), 1), ((21, 64), 0), ((70001,), 0)]:
        values = g.normal(*shape)
        g.expect(g.op("ArgMax", g.input(values), axis=axis, keepdims=0), values.argmax(axis))
    assert not scalar_kernels(g.check(tmp_path))


def test_a_long_axis(tmp_path):
    g = ExactCases()
    values = g.normal(300_000)
    g.expect(g.op("ArgMin", g.input(values), keepdims=0), values.argmin())
    g.check(tmp_path)


def test_hardmax_flattens_before_opset_13(tmp_path):
    for opset in (11, 13):
        g = ExactCases(opset)
        for dtype in FLOATS:
            values = g.rng.integers(0, 3, (2, 3, 4))
            rows = values.reshape(2, 12) if opset < 13 else values
            expected = one_hot(rows.argmax(-1), rows.shape[-1]).reshape(values.shape)
            g.expect(g.op("Hardmax", g.input(values.astype(dtype))), expected, dtype)
        g.expect(g.op("Hardmax", g.random(2, 0)), g.normal(2, 0))
        g.check(tmp_path)


def test_top_k_keeps_the_order_of_ties(tmp_path):
    g = ExactCases()
    for dtype, k in zip(FLOATS + INTEGERS[::3], (5, 23, 1, 7, 0, 9, 23), strict=True):
        values = tied(g, dtype, 23, 3)
        wide = values.astype(np.float64) if dtype in FLOATS else values
        ranks = np.unique(wide, return_inverse=True)[1].reshape(values.shape)
        for largest in (0, 1):
            places = np.argsort(-ranks if largest else ranks, 0, kind="stable")[:k]
            top, indices = g.op_with_outputs(
                "TopK", 2, g.input(values), g.constant([k]), axis=0, largest=largest
            )
            g.expect(top, np.take_along_axis(values, places, 0))
            g.expect(indices, places)
    g.check(tmp_path)


def test_top_k_with_k_as_an_attribute(tmp_path):
    g = ExactCases(9)
    values = g.normal(2, 9)
    for source in (g.input, g.constant):
        g.expect(g.op_with_outputs("TopK", 2, source(values), k=3)[0], -np.sort(-values)[:, :3])
    g.check(tmp_path)


def test_errors(tmp_path):
    g = ExactCases()
    g.op("ArgMax", g.random(0, 2))
    g.op("TopK", g.random(3), g.constant([4]))
    g.op("TopK", g.random(3))
    g.assert_refused(tmp_path, ["axis 0 is empty", "k is 4 but", "k must be given once"])
