"""Up-blocks as sub-pixel convolutions, against ONNX Runtime. The biases are large, so wrong borders show."""

import math

import numpy as np
import pytest
from onnx import TensorProto, helper

import harness
import zoo
from graphs import Graph

TOLERANCE = 1e-5


class Decoder(Graph):
    def __init__(self):
        super().__init__()
        self.random = np.random.default_rng(1)

    def drawn(self, *shape, scale=1):
        return (scale * self.random.normal(size=shape)).astype(np.float32)

    def layer(self, op, x, shape, *, bias=True, **attributes):
        weights = self.constant(self.drawn(*shape, scale=math.prod(shape[1:]) ** -0.5))
        biases = [self.constant(self.drawn(shape[op == "ConvTranspose"]))] if bias else []
        return self.op(op, x, weights, *biases, **attributes)

    def block(
        self, size, *, batch=1, skip=0, joined=0, zeros=(0, 0, 0, 0), pads=(1, 1, 1, 1), bias=True, **up
    ):
        """Names the 3x3 convolution. `skip` and `joined` count the channels added and concatenated."""
        small, doubled, large = 11, 9, [2 * extent for extent in size]
        x = self.input(self.drawn(batch, small, *size))
        x = self.layer("ConvTranspose", x, (small, doubled, 2, 2), bias=bias, **({"strides": (2, 2)} | up))
        if skip:
            x = self.op(
                "Add",
                self.layer("Conv", self.input(self.drawn(batch, skip, *large)), (doubled, skip, 1, 1)),
                x,
            )
        if any(zeros):
            x = self.op("Pad", x, self.constant([0, 0, *zeros[:2], 0, 0, *zeros[2:]]))
        if joined:
            padded = [extent + zeros[axis] + zeros[axis + 2] for axis, extent in enumerate(large)]
            x = self.op("Concat", self.input(self.drawn(batch, joined, *padded)), x, axis=1)
        conv = self.layer("Conv", x, (19, doubled + joined, 3, 3), bias=bias, pads=pads)
        self.output(self.op("Gelu", conv))
        return conv

    def check(self, folder, *flags, tolerance=TOLERANCE):
        """Gives the nodes that the rule took."""
        result = harness.run(
            self.model(), self.arrays, folder, flags=flags, sanitizers="address", optimisation="-O0"
        )
        for actual, expected in zip(result.outputs, self.reference(), strict=True):
            assert zoo.relative_error([actual], [expected]) < tolerance
        self.rules = {each["rule"] for each in result.manifest["rewrites"]}
        self.kernels = result.manifest["kernels"]
        return {
            name
            for each in result.manifest["rewrites"]
            if each["rule"] == "subpixel"
            for name in each["nodes"]
        }


def test_every_kind_of_block(tmp_path):
    decoder = Decoder()
    convs = {
        decoder.block((3, 5)),
        decoder.block((1, 1), bias=False),
        decoder.block((4, 3), batch=2, skip=3),
        decoder.block((3, 2), joined=6, zeros=(0, 1, 1, 0)),
        decoder.block((3, 4), joined=4, pads=(0, 0, 0, 0)),
        decoder.block((2, 3), skip=3, zeros=(2, 0, 1, 3), pads=(2, 1, 0, 2)),
    }
    taken = decoder.check(tmp_path)
    assert convs <= taken
    assert {node.name for node in decoder.nodes if node.op_type == "ConvTranspose"} <= taken


def test_a_u_net_with_odd_sizes(tmp_path):
    net, skips = Decoder(), []

    def convs(x, channels, filters):
        for shape in ((filters, channels, 3, 3), (filters, filters, 3, 3)):
            x = net.op("Relu", net.layer("Conv", x, shape, pads=(1, 1, 1, 1)))
        return x

    x, channels = net.input(net.drawn(1, 3, 45, 39)), 3
    for filters in (14, 22):
        skips.append(convs(x, channels, filters))
        x, channels = net.op("MaxPool", skips[-1], kernel_shape=(2, 2), strides=(2, 2)), filters
    x, channels = convs(x, channels, 36), 36
    for filters, zeros in ((22, (0, 1)), (14, (1, 1))):
        x = net.layer("ConvTranspose", x, (channels, filters, 2, 2), strides=(2, 2))
        x = net.op("Pad", x, net.constant([0, 0, 0, 0, 0, 0, *zeros]))
        x, channels = convs(net.op("Concat", skips.pop(), x, axis=1), 2 * filters, filters), filters
    net.output(x)
    taken = net.check(tmp_path, "--knob", "CONV_L1=64")
    assert {node.name for node in net.nodes if node.op_type == "ConvTranspose"} <= taken
    assert {"winograd", "band_layers"} <= net.rules


@pytest.mark.parametrize("sliced", ["up", "up_bias", "taps", "bias"])
def test_each_turn_of_an_unrolled_loop_has_its_own_weights(tmp_path, sliced):
    net = Decoder()
    for name, shape in {"up": (8, 8, 2, 2), "up_bias": (8,), "taps": (8, 8, 3, 3), "bias": (8,)}.items():
        is_sliced = name == sliced
        net.constant(net.drawn(*[2] * is_sliced, *shape), "stack" if is_sliced else name)
    nodes = [
        helper.make_node("Gather", ["stack", "turn"], [sliced]),
        helper.make_node("ConvTranspose", ["small", "up", "up_bias"], ["doubled"], strides=(2, 2)),
        helper.make_node("Conv", ["doubled", "taps", "bias"], ["large"], "conv", pads=(1, 1, 1, 1)),
    ]
    turn, going, small, large = (
        helper.make_tensor_value_info(*port)
        for port in (
            ("turn", TensorProto.INT64, []),
            ("going", TensorProto.BOOL, []),
            ("small", TensorProto.FLOAT, None),
            ("large", TensorProto.FLOAT, None),
        )
    )
    body = helper.make_graph(nodes, "body", [turn, going, small], [going, large])
    net.output(net.op("Loop", net.constant(2), "", net.input(net.drawn(1, 8, 2, 3)), body=body))
    assert "conv" in net.check(tmp_path)


@pytest.mark.parametrize("form", "setrq")
def test_every_form(tmp_path, form):
    decoder = Decoder()
    convs = {decoder.block((3, 4), skip=3), decoder.block((2, 3), zeros=(1, 0, 0, 1))}
    assert convs <= decoder.check(tmp_path, "--knob", f"SUBPIXEL_Z={form}")


@pytest.mark.parametrize("skip", [0, 4])
def test_the_activation_is_an_epilogue(tmp_path, skip):
    decoder = Decoder()
    decoder.block((5, 5), skip=skip)
    decoder.check(tmp_path)
    assert {each["kind"] for each in decoder.kernels if decoder.outputs[0] in each["nodes"]} == {"conv"}


def test_a_doubled_map_that_is_read_elsewhere_stays(tmp_path):
    decoder = Decoder()
    conv = decoder.block((3, 3))
    decoder.output(decoder.nodes[0].name)
    assert conv in decoder.check(tmp_path)


def test_narrow_weights_are_composed_before_they_are_rounded(tmp_path):
    decoder = Decoder()
    conv = decoder.block((4, 4), skip=3)
    assert conv in decoder.check(tmp_path, "--precision_mode_v2", "mixed_float16", tolerance=2e-3)


def test_other_transposed_convolutions_are_left(tmp_path):
    decoder = Decoder()
    decoder.block((3, 3), strides=(1, 1))
    decoder.block((3, 3), output_padding=(1, 0))
    decoder.block((3, 3), dilations=(2, 1))
    assert decoder.check(tmp_path) == set()


@pytest.mark.parametrize("flags", [["--exact"], ["--knob", "SUBPIXEL=0"]])
def test_it_can_be_switched_off(tmp_path, flags):
    decoder = Decoder()
    decoder.block((3, 3))
    assert decoder.check(tmp_path, *flags) == set()


@pytest.mark.parametrize("skip", [0, 4])
def test_an_unsharded_block_has_a_separate_epilogue_with_the_same_bits(tmp_path, skip):
    decoder = Decoder()
    decoder.block((3, 4), skip=skip)
    flags = ["--precision_mode_v2=mixed_bfloat16"]
    fused, apart = (
        harness.run(decoder.model(), decoder.arrays, tmp_path, flags=flags + more, optimisation="-O0")
        for more in ([], ["--knob=S1_SHARDED=off"])
    )
    harness.assert_same_bits(apart.outputs[0], fused.outputs[0])
    for result, kind in ((fused, "conv"), (apart, "map")):
        kernels = result.manifest["kernels"]
        assert {each["kind"] for each in kernels if decoder.outputs[0] in each["nodes"]} == {kind}
