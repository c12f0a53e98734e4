"""Integer convolutions with too few filters to fill a vector, whose lanes lie along a row of pixels."""

import re

import numpy as np
import pytest

import harness
import integer_rule as rule
from compiler.integers.convolutions import SAME, TARGETS, Layers
from integer_rule import Quantised
from ranged import Ranged

METHOD = r"Method: +\d+ pixels of every filter"


@pytest.mark.parametrize("target", TARGETS)
def test_sizes_around_pairs_and_vectors(tmp_path, target):
    layers = Layers()
    layers.drawn((1, 1, 9, 33), (1, 1, 5, 5), pads=[2, 2, 2, 2])
    layers.drawn((2, 3, 6, 47), (3, 3, 3, 3), **SAME)
    layers.drawn((1, 2, 11, 130), (2, 2, 3, 4), strides=[2, 3], pads=[0, 3, 1, 2])
    layers.drawn((1, 10, 5, 64), (4, 5, 2, 3), group=2, dilations=[2, 3])
    layers.drawn((1, 7, 1100), (1, 7, 9), pads=[4, 4])
    # The same work on other weights, which shares the kernel.
    for weight in (-128, 127):
        x = np.full((1, 6, 4, 31), 255, np.uint8)
        layers.sums(x, np.full((2, 6, 3, 3), weight, np.int8), 0, **SAME)
    x, weights = (
        rule.levels(layers.rng, (1, 7, 41, 9), np.uint8),
        rule.levels(layers.rng, (1, 9, 3, 3), np.int8),
    )
    last = layers.op("Transpose", layers.input(x), perm=[0, 3, 1, 2])
    sums = layers.op("ConvInteger", last, layers.constant(weights), layers.constant(np.uint8(200)), **SAME)
    layers.expect(sums, rule.conv(x.transpose(0, 3, 1, 2).astype(np.int64) - 200, weights, **SAME), np.int32)
    image, filters = (
        Quantised.random(layers.rng, (1, 5, 8, 45), np.int8),
        Quantised.weights(layers.rng, (3, 5, 3, 3), 0),
    )
    layers.expect(*rule.qlinear(layers, "Conv", image, filters, np.int32([-900, 0, 900]), **SAME))
    program = layers.check_on(tmp_path, target)
    if target == "avx2":
        assert len(re.findall(METHOD, program.source)) == len(layers.outputs) - 1


@pytest.mark.long
def test_maps_that_a_run_chooses(tmp_path):
    g = Ranged(10, height=(1, 20), width=(1, 70))
    x = g.tensor(1, 3, "height", "width", fill=lambda shape, _: rule.levels(g.generator, shape, np.uint8))
    weights = rule.levels(g.generator, (2, 3, 3, 3), np.int8)
    g.case("ConvInteger", x, g.constant(weights), g.scalar(9, np.uint8), **SAME)
    program = g.build(tmp_path, share_all=True)
    for sizes in g.some_sizes():
        g.resize(sizes)
        expected = rule.conv(g.arrays[0].astype(np.int64) - 9, weights, **SAME)
        np.testing.assert_array_equal(program.run(g.arrays, threads=2)[0], expected, str(sizes))
    assert re.search(METHOD, harness.generate(g.model(), tmp_path, target="avx2", flags=g.flags()).source)
