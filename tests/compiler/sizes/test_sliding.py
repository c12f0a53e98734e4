"""The kernels of windows, Winograd layers, few filters and chains, on maps and batches that a run chooses."""

import math

import numpy as np
import pytest

import command_support
import harness
from ranged import Ranged

CLOSE = {"rtol": 1e-4, "atol": 1e-4, "share_all": True}
DIRECT = ["--knob=arithmetic=direct"]


class Layers(Ranged):
    def conv(self, x, *shape, **attributes):
        attributes = {"pads": [size // 2 for size in shape[2:]] * 2} | attributes
        weights = self.weights(*shape, scale=math.prod(shape[1:]) ** -0.5)
        return self.op("Conv", x, weights, self.weights(shape[0]), **attributes)

    def maps(self, *sizes):
        return [dict(zip(self.ranges, each, strict=True)) for each in sizes]


def methods(program, words):
    return program.source.count(words)


@pytest.mark.parametrize(
    "target",
    [pytest.param(each, marks=[pytest.mark.long] * (n > 0)) for n, each in enumerate(harness.TARGETS)],
)
def test_windows_around_their_tiles_and_on_maps_smaller_than_they_are(tmp_path, target):
    g = Layers(batch=(0, 2), height=(1, 20), width=(1, 35))
    x, wide = g.tensor("batch", 11, "height", "width"), g.tensor("batch", 136, "height", "width")
    g.output(g.conv(wide, 136, 1, 3, 3, group=136))
    g.output(g.op("Tanh", g.op("Add", g.conv(x, 11, 1, 5, 5, group=11), x)))
    g.output(g.conv(x, 11, 1, 3, 3, group=11, strides=[2, 2]))
    g.output(g.conv(x, 11, 1, 2, 9, group=11, dilations=[2, 1], pads=[2, 4, 0, 4]))
    g.case("Conv", x, g.weights(11, 1, 3, 4), group=11, strides=[2, 3], auto_pad="SAME_UPPER")
    g.case("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    g.case("AveragePool", x, kernel_shape=[3, 2], pads=[1, 1, 1, 0])
    g.case("MaxPool", g.tensor(2, "width", "height"), kernel_shape=[3], pads=[1, 1])
    g.output(g.conv(g.tensor(1, 8, "height", 3, "width"), 8, 1, 3, 3, 3, group=8))
    sizes = g.maps(
        (1, 1, 1), (2, 20, 35), (1, 2, 7), (2, 3, 8), (1, 4, 9), (1, 7, 16), (2, 8, 17), (1, 19, 2)
    )
    program = g.check(tmp_path, sizes, target=target, **CLOSE)
    g.assert_fixed_builds_agree(program, tmp_path, sizes[4:5])


@pytest.mark.long
@pytest.mark.parametrize(
    "flag", ["--knob=arithmetic=winograd6", "--knob=stage_depthwise=1", "--knob=pack_depthwise=0"]
)
def test_the_other_forms_of_the_kernels(tmp_path, flag):
    g = Layers(batch=(1, 2), height=(1, 70), width=(1, 70))
    x = g.conv(g.tensor("batch", 44, "height", "width"), 44, 44, 3, 3)
    g.output(g.conv(x, 44, 1, 5, 5, group=44, strides=[2, 2]))
    g.output(g.conv(x, 64, 22, 3, 3, group=2))
    g.case("Conv", x, g.weights(44, 1, 3, 3), group=44, strides=[2, 2], auto_pad="SAME_LOWER")
    g.check(tmp_path, flags=[flag], **CLOSE | {"atol": 1e-3})


def test_winograd_gives_the_same_bits_whatever_the_bounds_and_the_batch(tmp_path):
    g = Layers(batch=(1, 3), height=(1, 50), width=(1, 50))
    x = g.op("Relu", g.conv(g.tensor("batch", 3, "height", "width"), 36, 3, 1, 1))
    x = g.op("Add", g.conv(x, 36, 36, 3, 3), x)
    g.output(x)
    g.output(g.conv(g.op("MaxPool", x, kernel_shape=[1, 1], strides=[4, 4]), 72, 36, 3, 3))
    g.output(g.conv(g.tensor("batch", 80, "width"), 64, 80, 3))
    sizes = g.maps((1, 1, 1), (2, 3, 13), (1, 5, 8), (3, 1, 50), (1, 41, 2), (2, 17, 19), (3, 50, 50))
    program = g.check(tmp_path, sizes, **CLOSE)
    assert methods(program, "Winograd F(") == 3

    # These leave the pooled map one size, for which a fixed build takes another tile.
    narrow = g.build(tmp_path, ranges={"batch": (1, 2), "height": (33, 36), "width": (33, 35)}, sanitizers="")
    g.resize(g.maps((2, 34, 33))[0])
    g.arrays[0][0, 0, 5, 7], g.arrays[0][1, 1, 20, 20] = 1e6, np.inf
    g.assert_same_bits(program, narrow)
    together = program.run(g.arrays)
    for image in range(2):
        alone = program.run([each[image : image + 1] for each in g.arrays])
        for actual, wanted in zip(alone, together, strict=True):
            harness.assert_same_bits(actual, wanted[image : image + 1], f"image {image}")

    g.resize(sizes[1])
    g.assert_same_bits(program, g.build(tmp_path, DIRECT, sanitizers=""))


def test_heavy_layers_skip_the_taps_that_meet_only_padding(tmp_path):
    g = Layers(height=(1, 9), width=(1, 45))
    x = g.tensor(1, 128, "height", "width")
    g.output(g.conv(x, 128, 128, 3, 3))
    g.output(g.conv(x, 120, 128, 3, 3, strides=[2, 2]))
    g.output(g.conv(x, 48, 128, 5, 5, dilations=[2, 3], pads=[4, 6] * 2))
    g.output(g.conv(g.op("MaxPool", x, kernel_shape=[1, 1], strides=[4, 1]), 64, 128, 3, 3))
    program = g.check(tmp_path, g.maps((1, 1), (2, 2), (1, 45), (9, 1), (3, 4), (5, 9)), **CLOSE)
    assert methods(program, "On a tiny map") == 3
    # This leaves the pooled map one row, and its layer one row of taps.
    narrow = g.build(tmp_path, ranges={"height": (1, 4)}, sanitizers="")
    for sizes in g.maps((4, 45), (1, 2)):
        g.resize(sizes)
        g.assert_same_bits(program, narrow)


def test_an_up_block_that_is_padded_to_its_skip_becomes_sub_pixel_layers(tmp_path):
    g = Layers(height=(2, 30), width=(2, 30))
    skip = g.tensor(1, 16, "height", "width")
    small = g.conv(g.op("MaxPool", skip, kernel_shape=[2, 2], strides=[2, 2]), 32, 16, 1, 1)
    up = g.op("ConvTranspose", small, g.weights(32, 16, 2, 2, scale=0.2), g.weights(16), strides=[2, 2])
    rows, columns = (g.op("Sub", g.size(skip, axis), g.size(up, axis)) for axis in (2, 3))
    padded = g.op("Pad", up, g.ints(0, 0, 0, 0, 0, 0, rows, columns))
    g.output(g.conv(g.op("Concat", padded, skip, axis=1), 16, 32, 3, 3))
    program = g.check(tmp_path, g.maps((2, 2), (3, 3), (2, 29), (17, 18), (30, 15), (29, 29)), **CLOSE)
    assert "subpixel" in [each["rule"] for each in program.manifest["rewrites"]]


def test_sub_pixel_layers_still_refuse_a_skip_of_another_size(tmp_path):
    g = Layers(height=(2, 9), width=(2, 9))
    skip = g.tensor(1, 16, "height", "width")
    small = g.conv(g.op("MaxPool", skip, kernel_shape=[2, 2], strides=[2, 2]), 32, 16, 1, 1)
    up = g.op("ConvTranspose", small, g.weights(32, 16, 2, 2, scale=0.2), strides=[2, 2])
    g.output(g.conv(g.op("Concat", up, skip, axis=1), 16, 32, 3, 3))
    program = g.check(tmp_path, g.maps((4, 8)), flags=DIRECT, **CLOSE)
    assert "subpixel" in [each["rule"] for each in program.manifest["rewrites"]]
    g.assert_run_fails(program, {"height": 4, "width": 7}, "shape|size")


def test_few_filters_along_rows_of_any_length(tmp_path):
    g = Layers(batch=(1, 2), height=(1, 40), width=(1, 600))
    x = g.tensor("batch", 5, "height", "width")
    g.output(g.conv(x, 2, 5, 1, 1))
    g.output(g.op("Relu", g.conv(x, 3, 5, 3, 5, strides=[2, 2])))
    g.output(g.conv(g.tensor("batch", 6, "width"), 1, 6, 7, dilations=[2], pads=[6, 6]))
    sizes = g.maps((1, 1, 1), (2, 3, 8), (1, 17, 33), (2, 9, 321), (2, 40, 600))
    program = g.check(tmp_path, sizes, flags=DIRECT, **CLOSE)
    assert methods(program, "staged as planes") == 3
    g.assert_fixed_builds_agree(program, tmp_path, sizes[2:3], flags=DIRECT)


def test_a_batch_goes_through_a_chain_image_by_image(tmp_path):
    g = Layers(batch=(0, 3))
    x = g.tensor("batch", 8, 61, 57)
    y = g.op("Relu", g.conv(g.op("Relu", g.conv(x, 32, 8, 1, 1)), 32, 1, 3, 3, group=32))
    y = g.op("Add", g.conv(y, 32, 32, 3, 3), g.tensor("batch", 32, 1, 1))
    g.case("MaxPool", y, kernel_shape=[3, 3], strides=[2, 2])
    program = g.check(tmp_path, g.maps((1,), (3,), (2,), (0,)), **CLOSE)
    assert methods(program, "bands, with the maps between the layers in scratch") == 1
    g.assert_fixed_builds_agree(program, tmp_path, g.maps((2,)))


@pytest.mark.parametrize("knob", ["banded_tail=1", "whole_map_pixels=100"])
def test_a_knob_for_bands_says_that_it_leaves_out_a_ranged_map(tmp_path, knob):
    g = Layers(side=(8, 64))
    g.output(g.conv(g.conv(g.tensor(1, 8, "side", "side"), 8, 8, 3, 3), 8, 8, 3, 3))
    model = command_support.save(g.model(), tmp_path)
    for size, is_noticed in (("8..64", True), ("64", False)):
        result = command_support.ingot("inspect", model, f"--dim=side={size}", f"--knob={knob}")
        assert result.returncode == 0, result.stderr
        assert ("leaves out the layers whose maps have a range" in result.stderr) == is_noticed
