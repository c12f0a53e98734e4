"""Chains of layers in bands, and the presets of convolutions: the bits of whole maps, in less room."""

import math
import re

import numpy as np
import pytest
from onnx import TensorProto

import harness
import zoo
from graphs import Graph

WHOLE = ("CONV_L1=1000000", "S1_SHARDED=skip")


class Layers(Graph):
    def __init__(self):
        super().__init__()
        self.random = np.random.default_rng(2)

    def drawn(self, *shape, scale=1):
        return (scale * self.random.normal(size=shape)).astype(np.float32)

    def conv(self, x, shape, op="Conv", **attributes):
        weights = self.constant(self.drawn(*shape, scale=math.prod(shape[1:]) ** -0.5))
        bias = self.constant(self.drawn(shape[op == "ConvTranspose"]))
        attributes = {"pads": [(size - 1) // 2 for size in shape[2:]] * 2} | attributes
        return self.op(op, x, weights, bias, **attributes)

    def activated(self, x, shape, **attributes):
        return self.op("Relu", self.conv(x, shape, **attributes))

    def build(self, folder, knobs, target=harness.TARGETS[0]):
        flags = [f"--knob={knob}" for knob in knobs]
        return harness.build(
            self.model(),
            folder,
            target=target,
            flags=flags,
            sanitizers="address,undefined",
            optimisation="-O0",
            share_all=True,
        )

    def check(self, folder, knobs, other_knobs=WHOLE, target=harness.TARGETS[0]):
        """Gives both builds."""
        program, other = self.build(folder, knobs, target), self.build(folder, other_knobs)
        expected = other.run(self.arrays)
        assert zoo.relative_error(expected, self.reference()) < 2e-5
        for threads in (1, 2, 3, 8):
            for actual, wanted in zip(program.run(self.arrays, threads), expected, strict=True):
                harness.assert_same_bits(actual, wanted, f"{threads} threads")
        return program, other


def chains(program):
    return [each["nodes"] for each in program.manifest["rewrites"] if each["rule"] == "band_layers"]


def arena(program):
    return program.manifest["memory"]["arena_bytes"]


@pytest.mark.parametrize(("batch", "target"), [(1, harness.TARGETS[0]), (2, harness.TARGETS[-1])])
def test_windows_with_their_neighbours(tmp_path, batch, target):
    net = Layers()
    stem = net.activated(net.input(net.drawn(batch, 3, 131, 75)), (8, 3, 3, 3), strides=(2, 2))
    wide = net.activated(net.activated(stem, (8, 1, 3, 3), group=8), (19, 8, 1, 1))
    wide = net.activated(wide, (19, 1, 5, 5), group=19, dilations=(2, 1), pads=(4, 2, 4, 2))
    block = net.op("Add", net.conv(wide, (8, 19, 1, 1)), stem)
    net.output(net.op("MaxPool", block, kernel_shape=(3, 3), strides=(3, 2), pads=(2, 0, 1, 1), ceil_mode=1))
    banded, whole = net.check(tmp_path, ["CONV_L1=0"], target=target)
    assert [len(chains(banded)), len(chains(whole))] == [1, 0]
    assert arena(banded) < arena(whole) / 4


def test_a_map_that_others_read_stays_whole(tmp_path):
    net = Layers()
    first = net.activated(net.input(net.drawn(1, 4, 40, 30)), (8, 4, 1, 1))
    second = net.activated(first, (8, 1, 3, 3), group=8)
    last = net.conv(second, (5, 8, 1, 1))
    net.output(last, net.op("GlobalAveragePool", first))
    [chain] = chains(net.check(tmp_path, ["CONV_L1=0"])[0])
    assert {second, last} <= set(chain) and first not in chain


def decoder(skip):
    net = Layers()
    x = net.conv(net.input(net.drawn(1, 24, 37, 22)), (24, 24, 2, 2), "ConvTranspose", strides=(2, 2))
    if skip:
        x = net.op("Add", x, net.conv(net.input(net.drawn(1, 3, 74, 44)), (24, 3, 1, 1)))
    return net, net.activated(x, (32, 24, 3, 3))


def test_the_phases_of_a_subpixel_block(tmp_path):
    net, block = decoder(skip=True)
    net.output(block)
    banded, whole = net.check(tmp_path, ["CONV_L1=0", "S1_SHARDED=all"])
    assert len(chains(banded)) == 1 and arena(banded) < arena(whole)


def test_the_tail(tmp_path):
    net, block = decoder(skip=False)
    net.output(net.conv(net.activated(block, (16, 32, 3, 3)), (3, 16, 3, 3)))
    banded, whole = net.check(tmp_path, ["TAIL_MK=1"], ["TAIL_MK=0"])
    [chain] = chains(banded)
    assert "Winograd" in banded.source and {block, net.outputs[0]} <= set(chain)
    assert arena(banded) < arena(whole) / 4


@pytest.mark.parametrize("classes", [3, 150])
def test_the_class_is_decided_beside_the_last_convolution(tmp_path, classes):
    net = Layers()
    logits = net.conv(net.input(net.drawn(2, 2, 37, 29)), (classes, 2, 3, 3))
    net.output(net.op("Cast", net.op("ArgMax", logits, axis=1, keepdims=0), to=TensorProto.UINT8))
    banded, whole = net.check(tmp_path, ["CLASS_KERNEL=1"], ["CLASS_KERNEL=0"])
    assert arena(banded) == 0 < arena(whole)


@pytest.mark.parametrize("preset", ["h8adb", "w3wdb"])
def test_presets(tmp_path, preset):
    net = Layers()
    x = net.activated(net.input(net.drawn(1, 3, 29, 31)), (24, 3, 3, 3))
    net.output(net.conv(net.activated(x, (32, 24, 3, 3)), (9, 32, 1, 1)))
    program, plain = net.check(tmp_path, [f"CONV_CFG={preset}"], [])
    for own, default in zip(program.manifest["kernels"], plain.manifest["kernels"], strict=True):
        assert own["tiling"] != default["tiling"]
    assert bool(re.search(r"prefetch_run\(\s*(from|rows)\b", program.source)) == ("adb" in preset)
