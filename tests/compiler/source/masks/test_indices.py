"""index_to_gather and index_put_to_mask, against ONNX Runtime."""

import numpy as np
import pytest

import harness
from compiler.source.masks.masking import ALL_OFF, Masking, assert_alike, rules_by_output, scalar_kernels

GATHER, PUT = "index_to_gather", "index_put_to_mask"
MANY = np.array([3, -1, 0, 3, 7, -20, 11, 19, 3, 8])


def check_on_and_off(g, folder):
    on = g.check(folder)
    off = harness.run(g.model(), g.arrays, folder, flags=ALL_OFF)
    assert not any(rules_by_output(g.model(), off.manifest))
    assert_alike(on.outputs, off.outputs, g.outputs, rounds=False)
    return on.manifest


def test_whole_rows_are_gathered_as_blocks(tmp_path):
    g = Masking()
    x, cube = g.input(g.spoiled(g.bools(20, 9))), g.input(g.floats(2, 20, 9))
    g.expect(g.op("GatherND", x, g.input(MANY[:, None])), GATHER)
    g.expect(g.op("GatherND", x, g.input(MANY.reshape(2, 5, 1))), GATHER)
    g.expect(g.op("GatherND", g.input(g.floats(20)), g.input(MANY[:, None])), GATHER)
    g.expect(g.op("GatherElements", x, g.op("Expand", g.input(MANY[:, None]), g.constant([10, 9]))), GATHER)
    g.expect(g.op("GatherElements", x, g.constant(np.tile(MANY[:, None], 6))), GATHER)
    batched = g.op("Expand", g.input(MANY.reshape(2, 5, 1)), g.constant([2, 5, 9]))
    g.expect(g.op("GatherElements", cube, batched, axis=1), GATHER)
    nearly = np.tile(MANY[:, None], 9)
    nearly[-1, -1] = 2
    g.expect(g.op("GatherElements", x, g.constant(nearly)))
    g.expect(g.op("GatherElements", x, g.input(np.tile(MANY[:, None], 9))))
    g.expect(g.op("GatherND", cube, g.input(np.array([[4], [-2]])), batch_dims=1))
    manifest = check_on_and_off(g, tmp_path)
    rewritten = [entry["nodes"] for entry in manifest["rewrites"] if entry["rule"] == GATHER]
    assert not [nodes for nodes in scalar_kernels(manifest) if nodes in rewritten]


def test_many_indices_with_one_value_become_a_mask(tmp_path):
    g = Masking()
    vector, rows = g.input(g.spoiled(g.bools(20))), g.input(g.floats(20, 9))
    threes = np.full(10, 3, np.float32)

    def put(x, indices, updates, **attributes):
        return g.op("ScatterND", x, g.input(indices[:, None]), updates, **attributes)

    def repeated(value, *shape):
        return g.op("Expand", g.input(value), g.constant(shape))

    g.expect(put(vector, MANY, g.constant(threes)), PUT)
    g.expect(put(vector, MANY, g.constant(threes * np.nan)), PUT)
    g.expect(put(vector, MANY, g.constant(threes * 0)), PUT, "mask_zero")
    g.expect(put(vector, MANY, repeated(np.float32(5), 10)), PUT)
    g.expect(put(rows, MANY, repeated(g.floats(9), 10, 9)), PUT)
    spread = repeated(MANY[:, None], 10, 9)
    g.expect(g.op("ScatterElements", rows, spread, repeated(np.float32(5), 10, 9)), PUT)
    narrower = repeated(MANY[:, None], 10, 4)
    g.expect(g.op("ScatterElements", rows, narrower, repeated(np.float32(5), 10, 4)), PUT)
    folded = g.op("ScatterND", rows, g.constant(MANY[:, None]), repeated(np.float32(5), 10, 9))
    g.expect(folded, PUT)

    distinct = np.arange(10) * 2
    g.expect(put(vector, MANY[:3], g.constant(threes[:3])))
    g.expect(put(g.input(g.floats(1000)), MANY, g.constant(threes)))
    g.expect(put(vector, MANY, g.constant(threes), reduction="add"))
    g.expect(put(vector, distinct, g.input(threes)))
    g.expect(put(vector, distinct, g.constant(np.array([0.0, -0.0] * 5, np.float32))))
    manifest = check_on_and_off(g, tmp_path)
    assert not [nodes for nodes in scalar_kernels(manifest) if folded in nodes]


@pytest.mark.parametrize("rule", [GATHER, PUT])
def test_an_index_out_of_range_is_still_an_error(rule, tmp_path):
    g = Masking()
    operands = g.input(g.floats(20, 4)), g.input(MANY[:, None])
    updates = g.constant(np.ones((10, 4), np.float32))
    g.output(g.op("GatherND", *operands) if rule == GATHER else g.op("ScatterND", *operands, updates))
    program = harness.build(g.model(), tmp_path, sanitizers="address")
    assert rules_by_output(g.model(), program.manifest) == [{rule}]
    for index in (20, -21, 2**32):
        with pytest.raises(harness.CommandError, match="out of range"):
            program.run([g.arrays[0], np.where(MANY == 7, index, MANY)[:, None]])
