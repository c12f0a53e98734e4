"""Fusion, the folding of batch normalisation and --exact, through the manifest and the values."""

import re

import numpy as np
import pytest

import harness
import zoo
from command_support import ROOT
from graphs import Graph

TOLERANCE = 2e-6


class Network(Graph):
    def __init__(self):
        super().__init__()
        self.random = np.random.default_rng(0)

    def drawn(self, *shape):
        return self.random.normal(size=shape).astype(np.float32)

    def conv(self, name="conv", group=1, constant=True):
        weights = (self.constant if constant else self.input)(self.drawn(10, 10 // group, 3, 3))
        x, bias = self.input(self.drawn(1, 10, 6, 7)), self.constant(self.drawn(10))
        return self.op("Conv", x, weights, bias, group=group, name=name)

    def batch_norm(self, x, name="norm"):
        statistics = [self.drawn(10), self.drawn(10), self.drawn(10), np.abs(self.drawn(10)) + 1]
        return self.op("BatchNormalization", x, *map(self.constant, statistics), name=name)

    def check(self, folder, *flags):
        result = harness.run(self.model(), self.arrays, folder, flags=flags, optimisation="-O0")
        assert zoo.relative_error(result.outputs, self.reference()) < TOLERANCE
        return result

    def check_against_unfused(self, folder, *flags):
        """A tensor that is an output must be stored, so asking for all of them prevents epilogues too."""
        result = self.check(folder, *flags)
        self.output(*(node.name for node in self.nodes if node.name not in self.outputs))
        flags = (*flags, "--enable_autofuse=false")
        apart = harness.run(self.model(), self.arrays, folder, flags=flags, optimisation="-O0")
        assert all(len(each["nodes"]) <= 1 for each in apart.manifest["kernels"])
        for fused, unfused in zip(result.outputs, apart.outputs, strict=False):
            harness.assert_same_bits(fused, unfused)
        return result


def groups(result):
    return [kernel["nodes"] for kernel in result.manifest["kernels"] if kernel["nodes"]]


def rewritten(result, rule):
    return [
        (entry["nodes"], entry["exact"]) for entry in result.manifest["rewrites"] if entry["rule"] == rule
    ]


def test_a_chain_of_elementwise_nodes_is_one_kernel_without_buffers(tmp_path):
    net = Network()
    x = net.op("Mul", net.input(net.drawn(5, 9)), net.input(net.drawn(9)), name="scale")
    x = net.op("Transpose", net.op("Add", x, net.input(net.drawn(5, 1)), name="shift"), name="turn")
    net.output(net.op("Mul", x, net.op("Tanh", x, name="gate"), name="gated"))
    result = net.check_against_unfused(tmp_path, "--recomputation_threshold=2")
    assert groups(result) == [["scale", "shift", "gate", "gated"]]
    assert rewritten(result, "fuse_elementwise") == [(["scale", "shift", "gate", "gated"], True)]
    assert result.manifest["memory"]["arena_bytes"] == 0


def test_a_residual_and_an_activation_join_the_later_convolution(tmp_path):
    net = Network()
    net.output(net.op("Relu", net.op("Add", net.conv("first"), net.conv("second"), name="add"), name="relu"))
    result = net.check_against_unfused(tmp_path)
    assert groups(result) == [["first"], ["second", "add", "relu"]]
    assert (groups(result)[1], True) in rewritten(result, "fuse_epilogue")


def test_a_reduction_takes_its_producer_and_its_consumer(tmp_path):
    net = Network()
    x = net.input(net.drawn(3, 37))
    total = net.op("ReduceSum", net.op("Mul", x, x, name="square"), net.constant([1]), name="sum")
    net.output(net.op("Sqrt", total, name="root"))
    result = net.check_against_unfused(tmp_path)
    assert groups(result) == [["square", "sum", "root"]]
    assert rewritten(result, "fuse_reduction") == [(["square", "sum", "root"], True)]


def test_work_is_not_repeated_for_two_readers_or_along_a_broadcast(tmp_path):
    net = Network()
    shared = net.op("Exp", net.input(net.drawn(9)), name="shared")
    net.output(net.op("Neg", shared, name="one"), net.op("Abs", shared, name="other"))
    small = net.op("Tanh", net.input(net.drawn(9)), name="small")
    net.output(net.op("Add", small, net.input(net.drawn(7, 9)), name="large"))
    assert sorted(groups(net.check(tmp_path))) == [["large"], ["one"], ["other"], ["shared"], ["small"]]


def test_a_long_chain_is_cut_into_bounded_kernels(tmp_path):
    net = Network()
    x = net.input(net.drawn(9))
    for _ in range(150):
        x = net.op("Neg", x)
    net.output(x)
    sizes = [len(group) for group in groups(net.check(tmp_path))]
    assert (sum(sizes), max(sizes)) == (150, 64)


def test_unused_and_constant_nodes_get_no_kernel_and_equal_kernels_share_a_function(tmp_path):
    net = Network()
    net.op("Exp", net.input(net.drawn(9)), name="unused")
    offset = net.op("Tanh", net.constant(net.drawn(9)), name="folded")
    net.output(*(net.op("Add", net.input(net.drawn(9)), offset, name=name) for name in ("a", "b")))
    result = net.check(tmp_path)
    assert groups(result) == [["a"], ["b"]]
    assert len({kernel["function"] for kernel in result.manifest["kernels"]}) == 1
    assert result.manifest["memory"]["weight_bytes"] == 9 * 4


@pytest.mark.parametrize("layer", ["conv", "grouped", "depthwise", "gemm"])
def test_batch_normalisation_folds_into_the_weights_unless_exact(tmp_path, layer):
    net = Network()
    if layer == "gemm":
        x = net.op("Gemm", net.input(net.drawn(7, 9)), net.constant(net.drawn(9, 10)), name=layer)
    else:
        x = net.conv(layer, group={"conv": 1, "grouped": 2, "depthwise": 10}[layer])
    net.output(net.op("Relu", net.batch_norm(x), name="relu"))
    folded = net.check(tmp_path)
    exact = net.check_against_unfused(tmp_path, "--exact")
    assert rewritten(folded, "fold_batchnorm") == [([layer, "norm", "relu"], False)]
    assert [layer, "norm", "relu"] in groups(exact)
    assert all(entry["exact"] for entry in exact.manifest["rewrites"])
    assert not np.array_equal(folded.outputs[0], exact.outputs[0])


def test_a_knob_keeps_a_layers_weights_as_they_are(tmp_path):
    net = Network()
    net.output(net.batch_norm(net.conv()))
    kept = net.check(tmp_path, "--knob", "FOLD_BN=0")
    assert rewritten(kept, "fold_batchnorm") == []
    harness.assert_same_bits(kept.outputs[0], net.check(tmp_path, "--exact").outputs[0])


def test_what_must_not_fold(tmp_path):
    net = Network()
    net.output(net.batch_norm(net.conv("variable", constant=False), "after_variable"))
    net.output(net.batch_norm(net.op("Relu", net.conv("rectified")), "after_relu"))
    net.output(net.op("Mul", net.conv("by_column"), net.constant(net.drawn(5))))
    bypassed = net.conv("bypassed")
    net.output(net.op("Add", net.batch_norm(bypassed, "beside_bypass"), bypassed))
    assert rewritten(net.check(tmp_path), "fold_batchnorm") == []


def test_an_infinite_scale_does_not_meet_weights_of_zero(tmp_path):
    net = Network()
    product = net.op(
        "MatMul", net.input(np.ones((1, 2), np.float32)), net.constant(np.eye(2, dtype=np.float32))
    )
    net.output(net.op("Mul", product, net.constant(np.float32([np.inf, 2]))))
    assert harness.run(net.model(), net.arrays, tmp_path).outputs[0].tolist() == [[np.inf, 2]]


def test_layers_that_share_weights_fold_their_own_scales(tmp_path):
    net = Network()
    x, weights = net.input(net.drawn(1, 3, 4, 4)), net.constant(net.drawn(10, 3, 1, 1))
    net.output(*(net.batch_norm(net.op("Conv", x, weights), name) for name in ("one", "other")))
    net.output(net.op("Conv", x, weights))
    assert len(rewritten(net.check(tmp_path), "fold_batchnorm")) == 2


def test_the_manual_lists_every_rule():
    sources = "".join(path.read_text() for path in (ROOT / "gen").rglob("*.lua"))
    declared = dict(re.findall(r'name = "(\w+)",\s+exact = (true|false)', sources))
    declared |= dict.fromkeys(re.findall(r'rule = "(\w+)",\s+rounds = true', sources), "false")
    declared |= dict.fromkeys(re.findall(r'\bRULE = "(\w+)"', sources), "true")
    table = (ROOT / "docs" / "numerics.md").read_text().split("## Rewrites")[1]
    listed = {
        name: "true" if exact == "yes" else "false"
        for names, exact in re.findall(r"(?m)^\| (.+?) \| (yes|no) \|", table)
        for name in re.findall(r"`(\w+)`", names)
    }
    assert "winograd" in declared and listed == declared
