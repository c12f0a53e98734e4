"""mask_put_to_where, mask_zero, masked_reduce and defer_extract, against ONNX Runtime and NumPy."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import command_support
import harness
from compiler.source.masks.masking import (
    ALL_OFF,
    PARTITION,
    Masking,
    assert_alike,
    rules_by_output,
    scalar_kernels,
)

WHERE, ZERO, REDUCE, DEFER = "mask_put_to_where", "mask_zero", "masked_reduce", "defer_extract"
NO_EXTENTS = "--runtime_extents=false"


def assignments():
    g = Masking()
    for mask in (g.bools(3, 7), np.zeros((3, 7), bool), np.ones((3, 7), bool)):
        for value, rule in ((2.5, WHERE), (0.0, ZERO), (-0.0, WHERE), (np.nan, WHERE)):
            g.expect(g.assign(g.input(g.spoiled(mask)), g.input(mask), g.constant(np.float32(value))), rule)
    mask = g.bools(3, 7)
    x, m = g.input(g.spoiled(~mask, 5)), g.input(mask)
    g.expect(g.assign(x, m, g.input(np.float32(7)), [5]), WHERE)
    g.expect(g.assign(x, m, g.input(g.floats(5)), [5]), WHERE)
    g.expect(
        g.assign(x, g.input(np.where(g.bools(3, 7), g.spoiled(mask), 0)), g.constant(np.float32(0)), [5]),
        ZERO,
    )
    turned = g.op("Transpose", g.input(g.floats(7, 3)))
    g.expect(g.assign(turned, g.op("Transpose", g.input(g.bools(7, 3))), g.constant(np.float32(1))), WHERE)
    whole = g.input(g.random.integers(-99, 99, (3, 7), np.int32))
    g.expect(g.assign(whole, m, g.constant(np.int32(0))), ZERO)
    flat = g.input(g.spoiled(mask))
    g.expect(g.op("Where", m, g.constant(np.float32(0)), flat), ZERO)
    g.expect(g.op("Where", m, flat, g.constant(np.float32(0))), ZERO)
    g.expect(g.op("Where", m, g.constant(np.float32(-0.0)), g.input(g.floats(3, 7))))
    y = g.input(g.spoiled(~mask))
    g.expect(g.op("ScatterND", flat, g.coordinates(m), g.extract(y, m)), WHERE)
    g.expect(g.op("ScatterND", flat, g.coordinates(m), g.op("Neg", g.extract(y, m))), WHERE, DEFER)
    return g


def test_assignments_keep_every_bit(tmp_path):
    g = assignments()
    model = g.model()
    on = harness.run(model, g.arrays, tmp_path)
    assert rules_by_output(model, on.manifest) == g.expected_rules
    # ONNX Runtime's Where loses the sign of a zero.
    for got, wanted in zip(on.outputs, g.reference_in_float64(), strict=True):
        harness.assert_same_bits(got, wanted.astype(got.dtype))
    off = harness.run(model, g.arrays, tmp_path, flags=ALL_OFF)
    assert not any(rules_by_output(model, off.manifest))
    assert_alike(on.outputs, off.outputs, g.outputs, rounds=False)
    assert not scalar_kernels(on.manifest)


def test_reductions_ignore_what_is_not_selected(tmp_path):
    g = Masking()
    for mask in (g.bools(5, 9), np.ones((5, 9), bool), np.zeros((5, 9), bool)):
        x, m = g.input(g.spoiled(~mask, 3)), g.input(mask)
        # ONNX Runtime has no mean of nothing.
        for op in ("ReduceSum", "ReduceMax", "ReduceMin", "ReduceProd", *["ReduceMean"] * int(mask.any())):
            g.expect(g.op(op, g.extract(x, m), keepdims=0), REDUCE)
        g.expect(g.op("ReduceSum", g.extract(x, m), g.constant([-2])), REDUCE)
    mask = g.bools(5, 9)
    x, m = g.input(g.spoiled(~mask, 3)), g.input(mask)
    rows = g.op("ReduceMax", g.extract(x, m), g.constant([1]), keepdims=0)
    g.expect(g.op("ReduceMean", rows), DEFER, REDUCE)
    scaled = g.op("Mul", g.op("Transpose", g.extract(x, m)), g.input(g.floats(3, 1)))
    g.expect(g.op("ReduceMean", scaled, g.constant([1]), keepdims=0), DEFER, REDUCE)
    g.expect(g.op("ReduceMean", g.op("Reshape", g.extract(x, m), g.constant([-1]))), REDUCE)
    g.expect(g.op("ReduceSum", g.op("Gather", g.extract(x, m), g.constant(2), axis=1)), REDUCE)
    g.expect(g.op("ReduceSum", g.extract(g.input(g.floats(6, 11)), m)), REDUCE)
    whole = g.input(g.random.integers(-99, 99, (5, 9), np.int32))
    for op in ("ReduceSum", "ReduceMax", "ReduceMean"):
        g.expect(g.op(op, g.extract(whole, m)), REDUCE)
    on = g.check(tmp_path, rounds=True)
    off = harness.run(g.model(), g.arrays, tmp_path, flags=ALL_OFF)
    assert_alike(on.outputs, off.outputs, g.outputs, rounds=True)


def test_a_selected_nan_spreads_and_the_mean_of_nothing_is_nan(tmp_path):
    g = Masking()
    x = g.input(np.array([1, np.nan, 3, np.inf], np.float32))
    for op in ("ReduceSum", "ReduceMax", "ReduceMin"):
        g.output(g.op(op, g.extract(x, g.input(np.array([True, True, False, False])))))
    g.output(g.op("ReduceMean", g.extract(x, g.input(np.zeros(4, bool)))))
    assert np.isnan(harness.run(g.model(), g.arrays, tmp_path).outputs).all()


def test_extraction_comes_last(tmp_path):
    g = Masking()
    for mask in (g.bools(4, 5), np.zeros((4, 5), bool)):
        x, y, m = g.input(g.spoiled(~mask, 3)), g.input(g.floats(4, 5, 3)), g.input(mask)
        g.expect(g.op("Relu", g.op("Mul", g.extract(x, m), g.extract(y, m))), DEFER)
        g.expect(g.op("Sub", g.input(g.floats(2, 1, 3)), g.extract(x, m)), DEFER)
        divisor = g.input(np.where(mask, 3, 0).astype(np.int32))
        g.expect(g.op("Div", g.constant(np.int32(100)), g.extract(divisor, m)), DEFER)
    on = g.check(tmp_path, PARTITION)
    off = harness.run(g.model(), g.arrays, tmp_path, flags=ALL_OFF)
    assert_alike(on.outputs, off.outputs, g.outputs, rounds=False)


def test_what_only_looks_like_a_pattern_is_left_alone(tmp_path):
    g = Masking()
    mask = np.array([[1, 0, 0], [1, 0, 1], [0, 0, 1]], bool)
    x, m, other = g.input(g.floats(3, 3)), g.input(mask), g.input(mask[::-1].copy())
    one = g.constant(np.float32(1))
    g.expect(g.assign(x, m, one, reduction="add"))
    g.expect(g.op("ScatterND", x, g.coordinates(m), g.extract(x, other)))
    g.expect(g.op("Add", g.extract(x, m), g.extract(x, other)))
    few = g.input(np.eye(3, dtype=bool))
    g.expect(g.op("Where", other, g.extract(x, few), x))
    swapped = g.op("Gather", g.coordinates(m), g.constant([1, 0]), axis=1)
    g.expect(g.op("ScatterND", x, swapped, g.extract(x, m)))
    positive, large = (g.op("Greater", g.input(np.float32(at)), one) for at in ([2, 0, 2], [0, 2, 2]))
    g.expect(g.op("Sub", g.extract(x, positive), g.extract(x, large)))
    # The last place is not selected, so no index is out of range, but the full form would be.
    following = g.op("Add", g.coordinates(g.input(np.array([True, True, False]))), g.constant(1))
    g.output(g.op("ReduceMax", g.op("GatherND", x, following)))
    g.output(g.op("ReduceMax", g.op("Slice", g.extract(x, m), g.constant([0]), g.constant([2]))))
    g.expected_rules += [set(), set()]
    g.check(tmp_path, PARTITION)


def count(g, mask):
    return g.op("ReduceSum", g.op("Cast", g.op("Reshape", mask, g.constant([-1])), to=TensorProto.INT64))


def assign_counted(g, x, mask, value, *sizes):
    """As the dynamo exporter does: the mask has the shape of x, and the updates are flat."""
    indices = g.coordinates(mask)
    shape = g.op("Concat", *sizes, axis=0) if len(sizes) > 1 else sizes[0]
    return g.op("ScatterND", x, indices, g.op("Reshape", g.op("Expand", value, shape), g.constant([-1])))


def test_a_sum_of_the_mask_is_its_count(tmp_path):
    g = Masking()
    two, zero = g.constant(np.float32(2)), g.constant(np.float32(0))
    for mask in (g.bools(3, 7), np.zeros((3, 7), bool), np.ones((3, 7), bool)):
        x, m = g.input(g.floats(3, 7)), g.input(mask)
        g.expect(assign_counted(g, x, m, two, count(g, m)), WHERE)
        turned = g.op("Transpose", g.input(mask.T.copy()))
        g.expect(assign_counted(g, x, turned, zero, count(g, turned)), ZERO)
        x = g.input(g.floats(3, 7, 4))
        rows = g.op("Expand", g.op("Unsqueeze", m, g.constant([-1])), g.constant([3, 7, 4]))
        g.expect(assign_counted(g, x, rows, g.input(g.floats(4)), count(g, m), g.constant([4])), WHERE)
        negated = g.op("Neg", g.extract(x, m))
        g.expect(assign_counted(g, x, rows, negated, count(g, m), g.constant([4])), WHERE, DEFER)
    # The count is still a number to its other readers.
    x, m = g.input(g.random.integers(-99, 99, 9)), g.input(g.bools(9))
    total = count(g, m)
    g.expect(assign_counted(g, x, m, g.op("Add", g.extract(x, m), total), total), WHERE, DEFER)
    g.expect(total)
    g.check(tmp_path)


@pytest.mark.parametrize("summed", ["another mask", "before broadcasting", "one column", "integers"])
def test_other_sums_are_not_the_count(summed, tmp_path):
    g = Masking()
    x, m = g.input(g.floats(3, 3)), g.input(g.bools(3, 3))
    if summed == "another mask":
        counted = g.input(g.bools(3, 3))
    elif summed == "integers":
        m = counted = g.input(np.eye(3, dtype=np.int32) * 2)
    else:
        counted = g.input(g.bools(3, 1) if summed == "one column" else g.bools(1, 3))
        m = g.op("Expand", counted, g.constant([3, 3]))
    g.output(assign_counted(g, x, m, g.constant(np.float32(2)), count(g, counted)))
    assert "(NonZero)" in command_support.refusal(command_support.save(g.model(), tmp_path), NO_EXTENTS)


def test_a_where_is_an_assignment_only_if_onnx_agrees(tmp_path):
    g = Masking()
    for mask, rules in (
        ([1, 1, 1], [WHERE]),
        ([0, 1, 0], [WHERE]),
        ([[0, 1, 0]], [WHERE]),
        ([0], [DEFER]),
        ([[0, 1, 1], [1, 0, 0]], []),
        ([[1], [1]], [DEFER]),
    ):
        m, x, y = (g.input(each) for each in (np.array(mask, bool), *g.floats(2, *np.shape(mask))))
        g.expect(g.op("Where", m, g.extract(y, m), x), *rules)
    g.check(tmp_path, PARTITION)


def test_a_nonzero_survives_for_its_other_uses(tmp_path):
    g = Masking()
    indices = g.coordinates(g.input(g.bools(4, 5)))
    taken = g.op("GatherND", g.input(g.floats(4, 5)), indices)
    g.expect(g.op("ReduceMax", g.op("GatherND", g.input(g.floats(4, 5)), indices)), REDUCE)
    g.expect(g.op("ReduceMax", taken))
    g.expect(indices)
    g.expect(taken)
    g.check(tmp_path, PARTITION)
    assert "'nonzero0' (NonZero)" in command_support.refusal(
        command_support.save(g.model(), tmp_path), NO_EXTENTS
    )


def test_each_pattern_may_feed_the_next(tmp_path):
    g = Masking()
    x = g.input(g.floats(6, 7))
    for _ in range(5):
        mean = g.op("ReduceMean", g.extract(x, g.op("Less", x, g.constant(np.float32(9)))), keepdims=0)
        x = g.assign(x, g.op("Greater", x, mean), mean)
    g.expect(x, REDUCE, WHERE)
    g.check(tmp_path, rounds=True)


def test_patterns_inside_branches_and_loops(tmp_path):
    g = Masking()
    x, m, zero = g.input(g.floats(4, 5)), g.input(g.bools(4, 5)), g.constant(np.float32(0))

    def body(build, inputs=()):
        """Moves the nodes that `build` adds into a graph of their own."""
        start = len(g.nodes)
        outputs = [helper.make_empty_tensor_value_info(name) for name in build()]
        nodes, g.nodes[start:] = g.nodes[start:], [None] * (len(g.nodes) - start)
        return helper.make_graph(nodes, "body", inputs, outputs)

    then = body(lambda: [g.assign(x, m, zero)])
    otherwise = body(lambda: [g.op("Add", x, g.op("ReduceMax", g.extract(x, m)))])
    g.expect(g.op("If", g.input(np.array(True)), then_branch=then, else_branch=otherwise), ZERO, REDUCE)

    def turn():
        largest = g.op("ReduceMax", g.extract("state", m), keepdims=0)
        return [
            g.op("Identity", "going"),
            g.assign("state", g.op("Equal", "state", largest), g.op("Neg", largest)),
        ]

    declared = [
        command_support.value("turn", (), TensorProto.INT64),
        command_support.value("going", (), TensorProto.BOOL),
        command_support.value("state", (4, 5)),
    ]
    g.expect(g.op("Loop", g.input(np.array(3)), "", x, body=body(turn, declared)), REDUCE, WHERE)
    g.nodes = [node for node in g.nodes if node]
    g.check(tmp_path)


def masked(op, dtype=np.float32):
    g = Masking()
    g.output(g.op(op, g.extract(g.input(g.floats(40, dtype=dtype)), g.input(g.bools(40))), name="reduce"))
    return g


@pytest.mark.parametrize(
    ("op", "dtype", "is_exact"),
    [("ReduceMax", np.float32, True), ("ReduceSum", np.int32, True), ("ReduceMean", np.float32, False)],
)
def test_exact_turns_off_only_the_reductions_that_round(op, dtype, is_exact, tmp_path):
    model = masked(op, dtype).model()

    def listed(*flags):
        rewrites = harness.generate(model, tmp_path, flags=flags).manifest["rewrites"]
        return {entry["exact"] for entry in rewrites if entry["rule"] == REDUCE}

    assert listed() == {is_exact}
    assert listed("--exact", PARTITION) == ({True} if is_exact else set())


@pytest.mark.parametrize(
    ("off", "fired"), [("mask_zero", {WHERE}), ("mask_put_to_where", {ZERO}), (f"{ZERO},{WHERE}", set())]
)
def test_either_rule_removes_a_masked_zeroing(off, fired, tmp_path):
    g = Masking()
    g.output(g.assign(g.input(g.floats(40)), g.input(g.bools(40)), g.constant(np.float32(0))))
    program = harness.generate(g.model(), tmp_path, flags=["--disable_rewrite", off, PARTITION])
    assert rules_by_output(g.model(), program.manifest) == [fired]


def test_reports_speak_only_of_the_users_nodes(tmp_path):
    g = Masking()
    g.output(g.assign(g.input(g.floats(40)), g.input(g.bools(40)), g.constant(np.float32(2))))
    assignment = [node.name for node in g.nodes]
    g.output(g.op("Exp", g.extract(g.input(g.floats(40)), g.input(g.bools(40)))))
    manifest = harness.generate(g.model(), tmp_path, flags=[PARTITION]).manifest
    assert [(node["name"], node["op"]) for node in manifest["nodes"]] == [
        (n.name, n.op_type) for n in g.nodes
    ]
    assert assignment in [kernel["nodes"] for kernel in manifest["kernels"]]
    assert {name for kernel in manifest["kernels"] for name in kernel["nodes"]} == {n.name for n in g.nodes}


def test_precision_rules_reach_the_replaced_nodes(tmp_path):
    g = Masking()
    x, mask = g.floats(40), g.bools(40)
    g.output(g.op("ReduceMax", g.op("GatherND", g.input(x), g.coordinates(g.input(mask)), name="take")))
    g.output(g.op("Neg", g.op("GatherND", "x0", g.coordinates("x1"), name="wide"), name="negate"))
    (tmp_path / "keep.cfg").write_text("wide\nnegate\ntranspose1\n")
    flags = [PARTITION, "--precision_mode", "force_fp16", "--keep_dtype", tmp_path / "keep.cfg"]
    result = harness.run(g.model(), g.arrays, tmp_path, flags=flags)
    assert result.outputs[0] == x[mask].astype(np.float16).max() != x[mask].max()
    harness.assert_same_bits(result.outputs[1], -x[mask])
    dtypes = {node["name"]: node["dtype"] for node in result.manifest["nodes"]}
    assert (dtypes["take"], dtypes["wide"], dtypes["negate"]) == ("float16", "float32", "float32")
    path = command_support.save(g.model(), tmp_path)
    assert "no node is named" not in command_support.ingot("inspect", path, *flags).stderr


def test_a_half_precision_mean_counts_in_float32(tmp_path):
    g = Masking()
    x, mask = np.full(200_000, 3, np.float16), g.bools(200_000)
    g.output(g.op("ReduceMean", g.extract(g.input(x), g.input(mask)), keepdims=0))
    harness.assert_same_bits(harness.run(g.model(), g.arrays, tmp_path).outputs[0], np.array(x[0]))


def test_a_model_cannot_name_the_rewrites_own_operator(tmp_path):
    model = command_support.make_model([command_support.node("rewritten node", "x", "y")])
    assert "not supported" in command_support.refusal(command_support.save(model, tmp_path))
