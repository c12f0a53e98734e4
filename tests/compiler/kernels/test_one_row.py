"""A single row against large weights, whose panels it takes from several shares at once."""

import ml_dtypes
import numpy as np
import pytest

from compiler.integers.test_blocks import F32, Blocks, chain

# The second run has three threads, which cut the shares unevenly.
SIZES = [{"rows": rows} for rows in (1, 1, 3)]


@pytest.mark.long
def test_floats_with_panels_that_do_not_fill_the_shares(tmp_path):
    g = Blocks(21, rows=(1, 20))
    for rows, depth, columns in ((1, 260, 531), (1, 1700, 81), (1, 4000, 40), ("rows", 1500, 100)):
        weights = g.random(depth, columns).astype(ml_dtypes.bfloat16 if columns > 100 else F32).astype(F32)
        x = g.tensor(rows, depth)
        y = g.op("MatMul", x, g.constant(weights))
        g.expect(y, lambda x=x, weights=weights: chain(g.inputs[x], weights), (rows, depth, columns))
    g.check_exactly(tmp_path, ["4 panels at once", "3 panels at once"], SIZES)


def test_levels_with_panels_that_do_not_fill_the_shares(tmp_path):
    g = Blocks(21, rows=(1, 20))
    g.n_bits((1,), 256, 531, 4, 32, "packed", 4, bias=True)
    g.n_bits(("rows",), 330, 410, 4, 32, "none", 4)
    g.n_bits(("rows",), 1024, 131, 8, 64, "packed", 0)
    g.check_exactly(tmp_path, [r"multiply_bytes_by\w+_in_panels_of", r"multiply_by\w+_in_panels_of"], SIZES)


@pytest.mark.long
def test_bytes_around_any_zero_point(tmp_path):
    g = Blocks(21, rows=(1, 20))
    for rows, depth, columns, zero in ((1, 2048, 2067, 0), ("rows", 2592, 203, 131)):
        weights = g.generator.integers(-128, 128, (depth, columns), np.int8)
        x = g.tensor(
            rows, depth, dtype=np.uint8, fill=lambda shape, _: g.generator.integers(0, 256, shape, np.uint8)
        )
        y = g.op("MatMulInteger", x, g.constant(weights), g.constant(np.array(zero, np.uint8)))
        g.expect(
            y, lambda x=x, weights=weights, zero=zero: (g.inputs[x].astype(np.int32) - zero) @ weights, zero
        )
    source = g.check_exactly(tmp_path, ["int8_panels_streaming"], SIZES)
    assert source.count("lines_of_words(lines, &row") == len(g.rules)
