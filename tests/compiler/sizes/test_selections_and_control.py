"""Selections, masks and control flow on tensors with ranges."""

import numpy as np
import pytest
from onnx import TensorProto

import harness
from compiler.ops.test_control_flow import YES, branch, loop, scan
from compiler.source.masks.masking import RULES
from ranged import Ranged


def test_selections(tmp_path):
    g = Ranged(18, rows=(0, 19), columns=(1, 11))
    x, few = g.tensor("rows", "columns"), g.tensor("rows", "columns", dtype=np.int64)
    g.case("NonZero", few)
    g.case("NonZero", g.op("Transpose", g.tensor("columns", 2, "rows", dtype=bool)))
    g.case("NonZero", g.op("Expand", g.scalar(1), g.size(x)))
    g.case("Compress", x, g.tensor("columns", dtype=bool), axis=1)
    g.case("Compress", x, g.tensor("rows", dtype=bool))
    g.case("Compress", x, g.constant([True]), axis=1)
    g.output(*g.op_with_outputs("Unique", 4, few, sorted=0))
    g.output(
        *g.op_with_outputs("Unique", 4, g.op("Sign", g.tensor("columns", "columns", dtype=np.int64)), axis=0)
    )
    y = g.tensor("columns", "columns")
    g.output(*g.op_with_outputs("TopK", 2, y, g.op("Min", g.size(y), g.ints(4)), axis=0))
    k = g.tensor(1, fill=lambda _, sizes: np.array([sizes["columns"] // 2 + 1]))
    g.output(*g.op_with_outputs("TopK", 2, y, k, largest=0))
    g.case("ArgMax", x, axis=1)
    g.case("Hardmax", y, axis=0)
    g.check(tmp_path, share_all=True)


def test_branches(tmp_path):
    g = Ranged(18, rows=(0, 7), columns=(1, 5))
    x, flag = g.tensor("rows", "columns"), g.tensor(dtype=bool)
    is_short = g.op("Less", g.size(x), g.ints(3))

    def turned(b):
        return [b.op("Transpose", x), b.op("Neg", b.op("Transpose", x))]

    def doubled(b):
        return [b.op("Concat", x, x, axis=0), b.op("Concat", x, b.op("Abs", x), axis=0)]

    for condition in (flag, is_short):
        g.case("Add", *branch(g, condition, turned, doubled))
        g.case("Mul", x, *branch(g, condition, lambda b: [b.op("Neg", x)], lambda b: [x]))
    g.output(*branch(g, is_short, lambda b: [b.op("NonZero", x)], lambda b: [b.constant([[1], [2]])]))
    program = g.check(tmp_path)
    assert [part["op"] for part in program.manifest["partitions"]] == ["If", "NonZero", "If"]


def test_a_bound_on_a_branch(tmp_path):
    g = Ranged(18, rows=(0, 40))
    x = g.tensor("rows", 2)
    flag = g.tensor(fill=lambda _, sizes: np.array(sizes["rows"] % 2 == 1))
    g.output(
        *branch(g, flag, lambda b: [b.op("Neg", x)], lambda b: [b.constant(np.ones((1, 2), np.float32))])
    )
    program = g.check(tmp_path, [{"rows": 5}, {"rows": 40}], flags=[f"--max_extent={g.nodes[-1].name}=5"])
    g.assert_run_fails(program, {"rows": 39}, "EXTENT_EXCEEDED")


def test_loops(tmp_path):
    g = Ranged(18, time=(1, 9), batch=(1, 4))
    x, start, weights = g.tensor("time", "batch", 3), g.tensor("batch", 3), g.weights(3, 3)
    time, yes = g.op("Squeeze", g.size(x)), g.constant(YES)

    def step(b, state, row):
        return [b.op("Tanh", b.op("Add", b.op("MatMul", state, weights), row))] * 2

    def turn(b, i, going, state):
        return [going, *step(b, state, b.op("Gather", x, i))]

    def early(b, i, _, state):
        return [b.op("Less", i, b.constant(3)), *step(b, state, b.op("Gather", x, i))]

    def until_negative(b, i, _, state):
        state, row = step(b, state, b.op("Gather", x, i))
        return [b.op("Less", b.constant(np.float32(0)), b.op("ReduceSum", state, keepdims=0)), state, row]

    def prefixes(b, i, going, total):
        prefix = b.op("Slice", x, b.constant([0]), b.op("Unsqueeze", i, b.constant([0])))
        return [going, b.op("Add", total, b.op("ReduceSum", prefix, b.constant([0]), keepdims=0))]

    for body in (turn, early, until_negative, prefixes):
        g.output(*loop(g, time, yes, [start], body))
    chosen = g.op("Compress", start, g.tensor("batch", fill=lambda shape, _: np.arange(*shape) != 1), axis=0)
    g.output(*loop(g, time, yes, [chosen], lambda b, _, going, state: [going, *step(b, state, state)]))
    g.output(*scan(g, [start], [x], step, ["batch", 3], scan_input_directions=[1], scan_output_axes=[1]))
    program = g.check(tmp_path)
    assert [part["op"] for part in program.manifest["partitions"]] == ["Loop", "Slice", "Compress"]


def test_a_loop_without_turns_gives_empty_scan_outputs(tmp_path):
    g = Ranged(18, time=(0, 3))
    x, start = g.tensor("time", 2), g.tensor(2)
    g.output(*scan(g, [start], [x], lambda b, total, row: [b.op("Add", total, row)] * 2))
    program = g.build(tmp_path)
    for time in (0, 3):
        g.resize({"time": time})
        sums = np.cumsum(np.vstack([g.inputs[start], g.inputs[x]]), 0)
        for actual, wanted in zip(program.run(g.arrays), (sums[-1], sums[1:]), strict=True):
            np.testing.assert_array_equal(actual, wanted, strict=True)


@pytest.mark.parametrize(("flags", "makers"), [([], []), (["--runtime_extents"], ["Slice"])])
def test_a_long_loop_is_unrolled_unless_extents_are_asked_for(flags, makers, tmp_path):
    g = Ranged(18)
    x = g.tensor(130)

    def prefixes(b, i, going, total):
        prefix = b.op("Slice", x, b.constant([0]), b.op("Unsqueeze", i, b.constant([0])))
        return [going, b.op("Add", total, b.op("ReduceSum", prefix))]

    g.output(*loop(g, g.scalar(130), g.constant(YES), [g.tensor(1)], prefixes))
    manifest = harness.generate(g.model(), tmp_path, flags=flags).manifest
    assert [part["op"] for part in manifest.get("partitions", [])] == makers


def test_mask_rewrites_leave_no_extent(tmp_path):
    g = Ranged(18, rows=(1, 9), columns=(1, 20))
    x, rows = g.tensor("rows", "columns"), g.tensor("rows", dtype=bool)
    mask, zero = g.op("Less", x, g.scalar(0, np.float32)), g.scalar(0, np.float32)

    def places(of):
        return g.op("Transpose", g.op("NonZero", of))

    def filled(value, indices, *row):
        return g.case("ScatterND", x, indices, g.op("Expand", value, g.ints(g.size(indices), *row)))

    filled(zero, places(mask))
    filled(g.scalar(2, np.float32), places(rows), g.size(x, 1))
    taken = g.op("GatherND", x, places(rows))
    g.case("ScatterND", x, places(rows), g.op("Reshape", g.op("Exp", taken), g.ints(-1, g.size(x, 1))))
    g.case("ReduceSum", g.op("GatherND", x, places(mask)))
    count = g.op("ReduceSum", g.op("Cast", g.op("Reshape", mask, g.ints(-1)), to=TensorProto.INT64))
    g.case("ScatterND", x, places(mask), g.op("Expand", g.scalar(3, np.float32), count))
    program = g.check(tmp_path, flags=["--runtime_extents=false"])
    fired = {entry["rule"] for entry in program.manifest["rewrites"]}
    assert fired & RULES == {"mask_zero", "mask_put_to_where", "defer_extract", "masked_reduce"}
