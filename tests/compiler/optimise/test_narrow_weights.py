"""Float32 weights that 16 bits hold exactly, and single rows that read theirs as a stream."""

import json

import ml_dtypes
import numpy as np
import pytest

import harness
from compiler.integers.test_blocks import Blocks, chain

F32 = np.float32


def held_by(values, dtype):
    return values.astype(dtype).astype(F32)


def product(g, rows, weights):
    x = g.tensor(rows, len(weights))
    name = g.constant(weights)
    g.expect(g.op("MatMul", x, name), lambda: chain(g.inputs[x], weights), weights.shape)
    return name


def bytes_for_each(g, folder, weights):
    harness.generate(g.model(), folder, flags=[*g.flags(), "--weights=incbin"])
    (manifest,) = folder.rglob("manifest.json")
    return json.loads(manifest.read_text())["memory"]["weight_bytes"] // weights.size


def test_one_row_and_many_keep_the_bits_of_float32(tmp_path):
    g = Blocks(21, rows=(1, 20))
    for dtype, shape in ((ml_dtypes.bfloat16, (290, 1001)), (np.float16, (1030, 257)), (F32, (515, 520))):
        weights = held_by(g.random(*shape), dtype)
        weights[0, :2] = -0.0, ml_dtypes.finfo(dtype).smallest_subnormal
        product(g, "rows", weights)
    streams = [rf"_{dtype}_panels_streaming" for dtype in ("bfloat16", "float16", "float32")]
    g.check_exactly(tmp_path, streams, [{"rows": rows} for rows in (1, 1, 20, 2)])


@pytest.mark.parametrize(
    ("rows", "last", "wanted"),
    [(1, 1.0, 2), (1, np.inf, 2), (1, 1 + 2.0**-23, 4), (1, 2.0**-140, 4), (1, np.nan, 4), (64, 1.0, 4)],
)
def test_only_exact_weights_of_few_rows_are_narrow(tmp_path, rows, last, wanted):
    g = Blocks(21)
    weights = held_by(g.random(256, 384), ml_dtypes.bfloat16)
    weights[-1, -1] = last
    product(g, rows, weights)
    assert bytes_for_each(g, tmp_path, weights) == wanted


@pytest.mark.long
def test_a_table_is_narrow_for_all_its_readers(tmp_path):
    g = Blocks(21, rows=(1, 5))
    table = held_by(g.random(4608, 240), ml_dtypes.bfloat16)
    name, places = g.constant(table), g.indices("rows", below=len(table))
    rows = g.op("Gather", name, places)
    logits = g.op("MatMul", rows, g.op("Transpose", name))
    g.expect(rows, lambda: table[g.inputs[places]], "the rows")
    g.expect(logits, lambda: chain(table[g.inputs[places]], table.T), "the logits")
    assert bytes_for_each(g, tmp_path, table) <= 4
    assert "const float *weights;" not in g.check_exactly(tmp_path, sizes=[{"rows": 1}, {"rows": 5}])


@pytest.mark.parametrize(("dtype", "scale"), [(np.float16, 1), (ml_dtypes.bfloat16, 2.0**-30), (F32, 1)])
def test_scales_are_as_narrow_as_their_values_allow(tmp_path, dtype, scale):
    g = Blocks(21)
    g.scales = lambda shape, _: held_by(g.random(*shape) * F32(scale), dtype)
    g.n_bits((1,), 64, 20, 4, 32, "none", 4)
    g.check_exactly(tmp_path, [f"_in_32_{np.dtype(dtype).name}_zero_8"])
