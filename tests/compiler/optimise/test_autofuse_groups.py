"""What each control does to the kernels. In float32, none changes a bit of the outputs."""

import numpy as np
import pytest
from onnx import TensorProto

import zoo
from compiler.optimise.fusing import OFF, Net, assert_same_outputs, groups

NO_REDUCE, NO_CONCAT = "--autofuse_disable_pass=reduce", "--autofuse_disable_pass=concat"


def check(net, folder, expected):
    """`expected` has the groups under each flag. The values are ONNX Runtime's, and the same under all."""
    results = [net.run(folder, *flags.split()) for flags in expected]
    assert zoo.relative_error(results[0].outputs, net.reference()) < 1e-5
    for result, (flags, wanted) in zip(results, expected.items(), strict=True):
        assert groups(result.manifest) == sorted(wanted), flags
        assert_same_outputs(net, result, results[0])
    return results


def test_the_switch_and_the_size(tmp_path):
    net = Net()
    x = net.op("Mul", net.data(5, 9), net.op("Neg", net.data(9), name="a"), name="b")
    x = net.op("Transpose", net.op("Add", x, net.data(5, 1), name="c"))
    net.output(net.op("Tanh", net.op("Abs", x, name="d"), name="e"))
    expected = {
        "": ["a b c d e"],
        OFF: "abcde",
        "--autofuse_flags=--max_fusion_size=9": "abcde",
        "--max_fusion_size=0": "abcde",
        "--max_fusion_size=2": ["a", "b c", "d e"],
    }
    fused, unfused, *_ = check(net, tmp_path, expected)
    assert fused.manifest["memory"]["arena_bytes"] == 0 < unfused.manifest["memory"]["arena_bytes"]


def test_a_group_may_be_larger_than_the_default(tmp_path):
    net = Net()
    x = net.data(9)
    for index in range(200):
        x = net.op("Add", x, net.constant(net.drawn(9)), name=f"n{index}")
    net.output(x)
    for size, expected in {64: [8, 64, 64, 64], 150: [50, 150], 2**64 - 1: [200]}.items():
        assert (
            sorted(len(each.split()) for each in net.groups(tmp_path, f"--max_fusion_size={size}"))
            == expected
        )


def test_the_threshold_counts_consuming_edges(tmp_path):
    net = Net()
    twice = net.op("Exp", net.op("Neg", net.data(9), name="a"), name="b")
    net.output(net.op("Abs", twice, name="c"), net.op("Relu", twice, name="d"))
    thrice = net.op("Tanh", net.data(4, 4), name="p")
    net.output(net.op("Mul", thrice, thrice, name="q"), net.op("Neg", thrice, name="r"))
    turned = net.op("Neg", net.data(4, 4), name="x")
    net.output(net.op("Sub", turned, net.op("Transpose", turned), name="y"))
    expected = {
        "--recomputation_threshold=0": "abcdpqrxy",
        "": ["a b", *"cdpqrxy"],
        "--recomputation_threshold=2": ["a b c", "a b d", *"pqr", "x y"],
        "--recomputation_threshold=3": ["a b c", "a b d", "p q", "p r", "x y"],
    }
    check(net, tmp_path, expected)


def test_the_reduce_pass(tmp_path):
    net = Net()
    x = net.op("Abs", net.op("Add", net.data(3, 37), net.data(37), name="a"), name="b")
    x = net.op("ReduceMean", x, net.constant([1]), name="mean")
    net.output(net.op("Neg", net.op("Sqrt", x, name="c"), name="d"))
    rows = net.data(6, 40)
    net.output(net.op("Sub", rows, net.op("ReduceMax", rows, net.constant([1]), name="max"), name="e"))
    apart = ["a b", "mean", "c d", "max", "e"]
    expected = {"": ["a b mean c d", "max e"], NO_REDUCE: apart, "--autofuse_flags=--enable_autofuse": apart}
    check(net, tmp_path, expected)


def test_a_vector_reduction_takes_no_scalar_epilogue(tmp_path):
    net = Net(np.int32)
    total = net.op("ReduceSum", net.data(40, 40), net.constant([0]), name="sum")
    net.output(net.op("Cast", total, to=TensorProto.DOUBLE, name="cast"))
    kernels = net.inspect(tmp_path)["kernels"]
    assert [(each["nodes"], each["tier"]) for each in kernels] == [(["sum"], "vector"), (["cast"], "scalar")]


def test_the_concat_pass_leaves_no_copy(tmp_path):
    net = Net()
    image = net.data(1, 4, 5, 6)
    skip = net.op("Relu", net.conv(image, "first"), name="relu")
    inner = net.op("Concat", skip, net.conv(skip, "second"), axis=1, name="in")
    pool = net.op("MaxPool", image, kernel_shape=[3, 3], pads=[1, 1, 1, 1], name="pool")
    outer = net.op("Concat", inner, net.conv(inner, "third", 8), pool, axis=1, name="out")
    net.output(net.conv(outer, "last", 16))
    product = net.op("MatMul", net.data(3, 7), net.constant(net.drawn(7, 5)), name="product")
    total = net.op("ReduceSum", net.data(3, 9), net.constant([1]), name="sum")
    net.output(
        net.op("Concat", product, net.op("Exp", net.data(3, 2), name="exp"), total, axis=1, name="cat")
    )
    # The pool's own copy puts its input's channels last.
    fused = ["first relu in out", "second in out", "third out", "pool", "pool out", "last"]
    fused += ["product cat", "exp cat", "sum cat"]
    apart = ["first relu", "second", "third", "pool", "pool", "last", "product", "exp", "sum"]
    apart += ["in"] * 2 + ["out"] * 3 + ["cat"] * 3
    result, *_ = check(net, tmp_path, {"": fused, NO_CONCAT: apart, NO_REDUCE: fused})
    assert {"rule": "fuse_concat", "nodes": ["first", "relu", "in", "out"], "exact": True} in result.manifest[
        "rewrites"
    ]


def test_a_piece_keeps_its_copy_where_it_cannot_move(tmp_path):
    net = Net()
    table = net.op("Exp", net.data(5, 3), name="table")
    net.output(net.op("Gather", table, net.input(np.array([4, 0, 2])), name="rows"))
    net.output(net.op("Concat", table, net.data(5, 2), axis=1, name="wide"))
    twice = net.op("Neg", net.data(2, 3), name="neg")
    net.output(net.op("Concat", twice, twice, axis=0, name="both"))
    check(net, tmp_path, {"": ["table", "rows", "wide", "wide", "neg both", "both"]})


@pytest.mark.parametrize("flag", [OFF, "--max_fusion_size=0", "--recomputation_threshold=0"])
def test_epilogues_operators_and_patterns_are_not_autofuse(tmp_path, flag):
    net = Net()
    x = net.conv(net.data(1, 4, 5, 6), "conv")
    gate = net.op("Tanh", net.op("Softplus", x, name="soft"), name="tanh")
    net.output(net.op("Mul", x, gate, name="mish"))
    net.output(net.op("Softmax", net.op("Neg", net.data(6, 40), name="neg"), name="softmax"))
    x, axis = net.data(6, 40), net.constant([1])
    centred = net.op("Sub", x, net.op("ReduceMean", x, axis, name="n1"), name="n2")
    variance = net.op("ReduceMean", net.op("Pow", centred, net.number(2), name="n3"), axis, name="n4")
    deviation = net.op("Sqrt", net.op("Add", variance, net.number(1e-5), name="n5"), name="n6")
    net.output(net.op("Abs", net.op("Div", centred, deviation, name="n7"), name="abs"))
    x = net.data(6, 40)
    powers = net.op("Exp", net.op("Sub", x, net.op("ReduceMax", x, axis, name="s1"), name="s2"), name="s3")
    net.output(net.op("Div", powers, net.op("ReduceSum", powers, axis, name="s4"), name="s5"))
    expected = ["conv soft tanh mish", "neg", "softmax", "n1 n2 n3 n4 n5 n6 n7", "abs", "s1 s2 s3 s4 s5"]
    check(net, tmp_path, {flag: expected})
