"""EPI, EPI_SPLIT and the knobs of depthwise and squeeze-excitation layers: other code, and the same bits."""

import math
import re

import numpy as np
import pytest

import harness
import zoo
from graphs import Graph

EXACT = ("EPI=0", "EPI_SPLIT=0", "DW_STAGE=1", "DW_WPACK=0", "SE_KERNEL=0")


class Blocks(Graph):
    """The layers of a mobile network, with drawn weights."""

    def __init__(self):
        super().__init__()
        self.random = np.random.default_rng(6)

    def drawn(self, *shape, scale=1):
        return (scale * self.random.normal(size=shape)).astype(np.float32)

    def conv(self, x, shape, name="", **attributes):
        weights = self.constant(self.drawn(*shape, scale=math.prod(shape[1:]) ** -0.5))
        bias, pads = self.constant(self.drawn(shape[0])), [shape[2] // 2] * 4
        return self.op("Conv", x, weights, bias, name=name, pads=pads, **attributes)

    def dense(self, x, inputs, outputs, name):
        weights = self.constant(self.drawn(inputs, outputs, scale=inputs**-0.5))
        return self.op("Gemm", x, weights, self.constant(self.drawn(outputs)), name=name)

    def normalised(self, x, channels):
        scale, shift, mean = (self.constant(self.drawn(channels)) for _ in range(3))
        return self.op(
            "BatchNormalization", x, scale, shift, mean, self.constant(1 + self.drawn(channels) ** 2)
        )

    def silu(self, x, name=""):
        return self.op("Mul", x, self.op("Sigmoid", x), name=name)

    def gate(self, x, channels):
        squeezed = self.conv(self.op("GlobalAveragePool", x), (5, channels, 1, 1), "reduce")
        return self.op("Sigmoid", self.conv(self.silu(squeezed), (channels, 5, 1, 1), "restore"))

    def build(self, folder, knobs=(), flags=()):
        flags = [*flags, *(f"--knob={knob}" for knob in knobs)]
        return harness.build(self.model(), folder, flags=flags, optimisation="-O0", share_all=True)

    def run(self, folder, knobs=(), flags=()):
        return self.build(folder, knobs, flags).run(self.arrays, 2)

    def generate(self, folder, *knobs):
        return harness.generate(self.model(), folder, flags=[f"--knob={knob}" for knob in knobs])


def inverted_residual():
    net = Blocks()
    x = net.input(net.drawn(2, 6, 13, 10))
    wide = net.silu(net.normalised(net.conv(x, (19, 6, 1, 1), "expand"), 19), "activation")
    wide = net.silu(net.conv(wide, (19, 1, 3, 3), "depthwise", group=19, strides=(2, 2)))
    gated = net.op("Mul", wide, net.gate(wide, 19), name="gated")
    projected = net.op("Relu", net.conv(gated, (7, 19, 1, 1), "project"), name="rectified")
    net.output(net.op("Tanh", net.op("Add", projected, net.input(net.drawn(2, 7, 7, 5)), name="residual")))
    return net


def together(program, *names):
    return any(set(names) <= set(kernel["nodes"]) for kernel in program.manifest["kernels"])


def code(program):
    return re.sub(r"/\*.*?\*/", "", program.source, flags=re.DOTALL)


def assert_same_outputs(actual, expected, label):
    for one, other in zip(actual, expected, strict=True):
        harness.assert_same_bits(one, other, label)


def test_each_knob_changes_the_code_and_no_bit(tmp_path):
    net = inverted_residual()
    plain = net.build(tmp_path)
    expected, codes = plain.run(net.arrays), {code(plain)}
    assert zoo.relative_error(expected, net.reference()) < 1e-5
    assert "fold_batchnorm" in [each["rule"] for each in plain.manifest["rewrites"]]
    for knob in EXACT:
        program = net.build(tmp_path, [knob])
        codes.add(code(program))
        assert_same_outputs(program.run(net.arrays, 2), expected, knob)
    assert len(codes) == 1 + len(EXACT)


def test_float16_keeps_its_bits(tmp_path):
    net, flags = inverted_residual(), ["--precision_mode_v2", "fp16"]
    expected = net.run(tmp_path, flags=flags)
    assert 1e-5 < zoo.relative_error(expected, net.reference()) < 1e-2
    for knobs in (["EPI=0"], EXACT[1:]):
        assert_same_outputs(net.run(tmp_path, knobs, flags), expected, str(knobs))


@pytest.mark.parametrize("stack", ["exact", "off"])
def test_terms_are_split_as_a_layer_reads(tmp_path, stack):
    net, flags = inverted_residual(), ["--precision_mode_v2", "mixed_bfloat16"]
    terms = ["WEIGHT_TERMS=2", "ACT_TERMS=2", f"TERM_STACK={stack}"]
    program = net.build(tmp_path, terms, flags)
    expected = program.run(net.arrays)
    assert zoo.relative_error(expected, net.reference()) < 2e-4
    assert {each["kind"] for each in program.manifest["kernels"] if "gated" in each["nodes"]} == {"conv"}
    knob = "EPI_SPLIT=0" if stack == "exact" else "EPI=0"
    assert_same_outputs(net.run(tmp_path, [*terms, knob], flags), expected, knob)


@pytest.mark.parametrize(
    ("knobs", "activation", "residual"),
    [([], True, True), (["EPI_SPLIT=0"], True, False), (["EPI=0"], False, False)],
)
def test_what_a_layer_takes_in(tmp_path, knobs, activation, residual):
    program = inverted_residual().generate(tmp_path, *knobs)
    assert (
        together(program, "expand", "activation") == together(program, "project", "rectified") == activation
    )
    assert together(program, "project", "residual") == together(program, "project", "gated") == residual
    assert together(program, "reduce", "restore")


def test_depthwise_as_a_grouped_convolution(tmp_path):
    net = inverted_residual()
    program = net.build(tmp_path, ["DW_KERNEL=0"])
    assert {each["kind"] for each in program.manifest["kernels"] if "depthwise" in each["nodes"]} == {"conv"}
    assert zoo.relative_error(program.run(net.arrays), net.reference()) < 1e-5


def test_an_excitation_of_matrix_products(tmp_path):
    net = Blocks()
    x = net.input(net.drawn(3, 18, 6, 5))
    squeezed = net.op("Flatten", net.op("AveragePool", x, kernel_shape=(6, 5)))
    hidden = net.op("Relu", net.dense(squeezed, 18, 4, "reduce"))
    gate = net.op("HardSigmoid", net.dense(hidden, 4, 18, "restore"))
    gated = net.op("Mul", net.op("Unsqueeze", gate, net.constant([2, 3])), x, name="gated")
    net.output(net.conv(gated, (4, 9, 3, 3), "project", group=2), hidden)
    program = net.build(tmp_path)
    assert together(program, "reduce", "restore") and together(program, "gated", "project")
    assert not together(net.generate(tmp_path, "SE_KERNEL=0"), "reduce", "restore")
    assert zoo.relative_error(program.run(net.arrays, 2), net.reference()) < 1e-5


def test_products_that_are_no_gates_are_stored(tmp_path):
    net = Blocks()
    x = net.input(net.drawn(1, 8, 6, 5))
    by_pixel = net.op("Mul", x, net.input(net.drawn(1, 1, 6, 5)), name="by_pixel")
    shared = net.op("Mul", x, net.gate(x, 8), name="shared")
    net.output(net.conv(by_pixel, (3, 8, 1, 1), "first"), net.conv(shared, (3, 8, 1, 1), "second"))
    net.output(net.op("GlobalMaxPool", shared))
    program = net.build(tmp_path)
    assert not together(program, "by_pixel", "first") and not together(program, "shared", "second")
    assert zoo.relative_error(program.run(net.arrays), net.reference()) < 1e-5


def test_a_transposed_convolution_and_attention_without_epilogues(tmp_path):
    net = Blocks()
    weights, bias = net.constant(net.drawn(4, 5, 2, 2)), net.constant(net.drawn(5))
    grown = net.op("ConvTranspose", net.input(net.drawn(1, 4, 3, 6)), weights, bias, strides=(2, 2))
    net.output(net.op("Relu", net.op("Add", grown, net.input(net.drawn(1, 5, 6, 12)))))
    scores = net.op("MatMul", net.input(net.drawn(2, 24, 8)), net.input(net.drawn(2, 8, 20)))
    shares = net.op("Softmax", net.op("Add", scores, net.input(net.drawn(2, 24, 20))))
    net.output(net.op("MatMul", shares, net.input(net.drawn(2, 20, 8))))
    expected = net.run(tmp_path)
    assert zoo.relative_error(expected, net.reference()) < 1e-5
    for knob in EXACT[:2]:
        assert_same_outputs(net.run(tmp_path, [knob]), expected, knob)
