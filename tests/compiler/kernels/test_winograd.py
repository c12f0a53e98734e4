"""Winograd convolutions around the edges of their tiles, vectors and cache blocks."""

import numpy as np
import pytest

import harness
import zoo
from compiler.kernels.sweep import FUSED, PLAIN, Sweep, with_forms
from compiler.kernels.windows import add_conv

SAME = {"pads": (1, 1, 1, 1)}
# As a share of the largest output, for transforms of up to six and up to eight points.
TOLERANCES = {"HiFi3": 1e-5, "HiFi2": 5e-5}


def winograd_sweep(name, fidelity="HiFi3"):
    return Sweep(name, has_windows=True, fidelity=fidelity, tolerance=TOLERANCES[fidelity])


def test_sizes_around_tiles_and_vectors(tmp_path):
    sweep = winograd_sweep("sizes")
    for (height, width), form in with_forms([(8, 8), (7, 11), (12, 15), (6, 9), (2, 23), (16, 4)]):
        shape = (sweep.pick(1, 2), sweep.pick(31, 32, 33, 41), height, width)
        add_conv(sweep, shape, sweep.pick(31, 32, 33, 47), (3, 3), form, last=sweep.pick(True, False), **SAME)
    variants = ["^(?!.*of the depth)", "_ragged", "weights_float16", "input_bfloat16", r"F\(3x"]
    sweep.check(tmp_path, variants, fuses_into=["conv"])


def test_other_windows(tmp_path):
    sweep = winograd_sweep("windows")
    cases = [
        ((1, 48, 12, 16), (2, 2), {"pads": (1, 0, 0, 1)}),
        ((1, 48, 9, 12), (3, 2), {"pads": (0, 1, 3, 0)}),
        ((1, 64, 5, 16), (1, 3), {"pads": (0, 1, 0, 1)}),
        ((2, 64, 56), (3,), {"pads": (1, 1)}),
        ((1, 32, 10, 10), (5, 5), {"pads": (2, 2, 2, 2)}),
        ((1, 64, 10, 10), (3, 3), {"group": 2}),
    ]
    for (shape, kernel, attributes), form in with_forms(cases, (PLAIN, FUSED)):
        add_conv(sweep, shape, 64, kernel, form, **attributes)
    variants = ["^(?!.*of the depth)", r"F\(4x4, 2x2\)", r"F\(1x4, 1x3\)", r"F\(2x2, 5x5\)"]
    sweep.check(tmp_path, variants, fuses_into=["conv"])


def test_strides_of_two(tmp_path):
    sweep = winograd_sweep("strides")
    cases = [
        ((1, 65, 23, 32), (3, 3), {"strides": (2, 2), "pads": (1, 1, 1, 1)}),
        ((1, 32, 14, 23), (3, 3), {"strides": (1, 2), "pads": (1, 0, 1, 0)}),
        ((2, 24, 16, 15), (5, 5), {"strides": (2, 2), "pads": (2, 2, 2, 2)}),
        ((1, 33, 18, 19), (4, 4), {"strides": (2, 2), "pads": (1, 1, 1, 1)}),
        ((1, 64, 121), (7,), {"strides": (2,), "pads": (3, 3)}),
    ]
    for (shape, kernel, attributes), form in with_forms(cases, (PLAIN, FUSED)):
        add_conv(sweep, shape, 96, kernel, form, **attributes)
    sweep.check(tmp_path, ["^(?!.*of the depth)", "3x3_by_2x2", "3x3_by_1x2"], fuses_into=["conv"])


def test_blocks_of_tiles_and_of_channels(tmp_path):
    sweep = winograd_sweep("blocks")
    cases = [((1, 150, 7, 8), 70), ((1, 16, 35, 39), 17), ((1, 70, 7, 7), 32), ((1, 64, 6, 5), 64)]
    for (shape, filters), form in with_forms(cases, (PLAIN, FUSED)):
        add_conv(sweep, shape, filters, (3, 3), form, **SAME)
    sweep.check(
        tmp_path,
        ["^(?!.*of the depth)", "part < 3", "job->kept", "_few", "3x3_3x3_multiply\\w*_late", "4x4\\w*_late"],
        fuses_into=["conv"],
    )


def test_larger_tiles(tmp_path):
    sweep = winograd_sweep("larger", "HiFi2")
    for shape, kernel in [((1, 32, 18, 17), (3, 3)), ((1, 32, 15, 20), (3, 3)), ((1, 48, 30, 30), (2, 2))]:
        add_conv(sweep, shape, 48, kernel, PLAIN, pads=(1, 1, kernel[0] - 2, kernel[1] - 2))
    sweep.check(tmp_path, [r"F\(6x6, 3x3\)", r"F\(5x5, 3x3\)", r"F\(6x6, 2x2\)"])


@pytest.mark.parametrize(
    ("attributes", "flags"),
    [
        ({"strides": (3, 3)}, []),
        ({"dilations": (2, 2)}, []),
        ({"constant": False}, []),
        ({}, ["--exact"]),
        ({}, ["--knob", "FIDELITY=HiFi4"]),
    ],
)
def test_other_convolutions_stay_direct(tmp_path, attributes, flags):
    sweep = winograd_sweep("direct")
    add_conv(sweep, (1, 32, 16, 16), 32, (3, 3), PLAIN, **SAME, **attributes)
    rules = {
        each["rule"] for each in harness.generate(sweep.model(), tmp_path, flags=flags).manifest["rewrites"]
    }
    assert "winograd" not in rules


def test_quantised_sums_stay_exact(tmp_path):
    sweep = winograd_sweep("integers")
    x, weights = (
        sweep.random.integers(0, 256, shape, np.uint8) for shape in ((1, 24, 12, 12), (32, 24, 3, 3))
    )
    sweep.output(sweep.op("ConvInteger", sweep.input(x), sweep.constant(weights), **SAME))
    assert zoo.relative_error(harness.run(sweep.model(), [x], tmp_path).outputs, sweep.reference()) == 0


@pytest.mark.parametrize(("flags", "each_tile"), [([], 6 * 6), (["--exact"], 4 * 4 * 3 * 3)])
def test_the_manifest_counts_the_multiplications_that_are_left(tmp_path, flags, each_tile):
    sweep = winograd_sweep("counted")
    add_conv(sweep, (1, 32, 16, 16), 32, (3, 3), PLAIN, **SAME)
    manifest = harness.generate(sweep.model(), tmp_path, flags=flags).manifest
    assert manifest["macs"] == 16 * 16 * 3 * 3 * 32 * 32
    assert manifest["multiplications"] == 4 * 4 * each_tile * 32 * 32
