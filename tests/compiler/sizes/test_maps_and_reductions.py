"""Maps, scatters, reductions, searches and scans, on both sides of each vector's and each round's edge."""

import numpy as np
import pytest

from compiler.kernels.sweep import TARGETS
from ranged import Ranged

LENGTHS = [1, 2, 3, 7, 8, 9, 15, 16, 17, 31, 32, 33, 47, 48, 49, 64, 65, 100]


def sizes_of(lengths):
    return [{"batch": 1 + length % 3, "length": length} for length in lengths]


def ties(shape, _):
    """Few values, with zeros of both signs, and a first row that a search cannot tell from its start."""
    x = np.random.default_rng(shape).choice(np.float32([-1, -0.0, 0, -2]), shape)
    x[0, 0] = -np.inf
    return x


def maps():
    g = Ranged(batch=(1, 3), length=(0, 5000))
    x, row = g.tensor("batch", 3, "length"), g.tensor("batch", 1, "length")
    g.case("Add", x, row)
    g.case("Transpose", g.op("Mul", x, x), perm=[2, 1, 0])
    g.case("Where", g.op("Less", x, row), x, g.weights(3, 1))
    g.case("Cast", g.tensor("length", "batch", dtype=np.int8), to=1)
    g.case("Transpose", g.tensor(2, "length"))
    g.case("Sub", g.tensor("batch", "length", 2, 5), g.tensor("batch", 1, 2, 1))
    g.case("Neg", g.tensor("batch", "length", dtype=np.float64))
    g.case(
        "ScatterND",
        g.tensor(4, "length"),
        g.constant(np.array([[2], [0], [2]])),
        g.tensor(3, "length"),
        reduction="add",
    )
    return g


def reductions():
    g = Ranged(batch=(1, 3), length=(1, 100))
    last, first = g.tensor("batch", 3, "length"), g.tensor("length", "batch", 20)
    for x, axis in ((last, 2), (last, 1), (first, 0)):
        g.case("ReduceSum", x, g.ints(axis))
        g.case("CumSum", x, g.scalar(axis))
    g.case("ReduceMean", g.op("Mul", last, g.tensor("batch", 1, "length")), g.ints(2))
    g.case("ReduceSum", last, g.ints(0, 2))
    g.case("ReduceSum", g.tensor("batch", "length", dtype=np.int32), g.ints(1))
    g.case("ReduceSum", g.tensor("batch", "length", dtype=np.float64), g.ints(1))
    g.case("Softmax", last)
    tied = g.tensor("batch", 3, "length", fill=ties)
    g.case("ReduceMax", tied, g.ints(2))
    for prefers_last in (0, 1):
        g.case("ArgMax", tied, axis=2, select_last_index=prefers_last)
        g.case("ArgMin", first, axis=0, select_last_index=prefers_last)
    g.case("ArgMin", last, axis=2)
    return g


def test_maps(tmp_path):
    maps().check(tmp_path, sizes_of([0, 1, 7, 8, 9, 128, 129, 4096, 4097, 5000]))


def test_reductions_have_the_bits_of_a_fixed_build(tmp_path):
    g = reductions()
    program = g.check(tmp_path, sizes_of(LENGTHS))
    g.assert_fixed_builds_agree(program, tmp_path, sizes_of([15, 49]))


@pytest.mark.long
@pytest.mark.parametrize("target", TARGETS)
def test_every_target_and_bound_gives_those_bits(tmp_path, target):
    g = reductions()
    program = g.check(
        tmp_path, sizes_of(LENGTHS), same_as=[g.build(tmp_path, target=target, ranges={"length": (1, 3000)})]
    )
    g.assert_fixed_builds_agree(program, tmp_path, sizes_of([3, 16, 17]), target=target)
    g.check(tmp_path, sizes_of([1, 9, 12]), same_as=[program], target=target, ranges={"length": (1, 12)})
    maps().check(tmp_path, sizes_of([0, 15, 16, 17, 4097]), target=target)


@pytest.mark.parametrize(
    "span",
    [
        (25, 31),
        *(
            pytest.param(span, marks=pytest.mark.long)
            for span in [(1, 2), (7, 9), (15, 16), (16, 17), (47, 49), (57, 63), (64, 65)]
        ),
    ],
    ids=str,
)
def test_a_narrow_range_decides_some_branches(tmp_path, span):
    reductions().check(tmp_path, sizes_of(span), ranges={"length": span}, sanitizers="")


def test_a_reduction_of_no_terms_gives_its_identity(tmp_path):
    g = Ranged(length=(0, 40))
    for op in ("ReduceSum", "ReduceMax", "ReduceProd"):
        g.case(op, g.tensor(3, "length"), g.ints(1))
        g.case(op, g.tensor("length", 9), g.ints(0))
    g.check(tmp_path, [{"length": length} for length in (0, 1, 40)])


def test_a_search_of_no_terms_fails(tmp_path):
    g = Ranged(length=(0, 40))
    g.case("ArgMax", g.tensor("length", 9), axis=0)
    g.assert_run_fails(g.check(tmp_path, [{"length": 1}]), {"length": 0}, "SHAPE_MISMATCH")


def test_bands_end_with_a_shorter_one(tmp_path):
    g = Ranged(batch=(0, 3), length=(1, 300))
    g.case("LayerNormalization", g.tensor("batch", "length", 384), g.weights(384))
    g.case(
        "Softmax", g.op("Add", g.tensor("batch", 2, "length", "length"), g.tensor("batch", 1, 1, "length"))
    )
    program = g.check(tmp_path, [{"batch": 0, "length": 4}, *sizes_of([1, 5, 7, 41, 299])])
    assert [kernel["kind"] for kernel in program.manifest["kernels"]] == ["bands", "bands"]


def test_the_same_work_on_other_symbols_is_one_kernel(tmp_path):
    g = Ranged(length=(1, 40))
    for _ in range(3):
        found = g.op("Cast", g.op("NonZero", g.tensor(50, dtype=bool)), to=1)
        g.case("ReduceSum", g.op("Sqrt", found), g.ints(1))
    g.case("Relu", g.tensor("length"))
    sums = [
        kernel
        for kernel in g.check(tmp_path, [{"length": 5}]).manifest["kernels"]
        if kernel["kind"] == "reduce"
    ]
    assert len(sums) == 3
    assert len({kernel["function"] for kernel in sums}) == 1
