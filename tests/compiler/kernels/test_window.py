"""Depthwise convolutions and pools around the edges of vectors and of tiles of outputs."""

import pytest

from compiler.kernels.sweep import FLOAT32, PLAIN, Sweep, with_forms
from compiler.kernels.windows import add_conv, add_pool, channels_last, draw_geometry

CHANNELS = (1, 3, 7, 8, 9, 16, 17)
NARROW_LOADS = ["vf_(load|collect)_float16", "vf_(load|collect)_bfloat16"]


def add_depthwise(sweep, shape, kernel, form, **attributes):
    add_conv(sweep, shape, shape[1], kernel, form, group=shape[1], **attributes)


def test_depthwise_around_tiles(tmp_path):
    sweep = Sweep("tiles", has_windows=True)
    for (width, channels), form in with_forms(list(zip((1, 2, 7, 8, 9, 17, 33), CHANNELS, strict=True))):
        add_depthwise(sweep, (1, channels, 3, width), (3, 3), form, pads=(1, 1, 1, 1))
    variants = [
        "depthwise convolution of",
        r"_strip\(p, [^;]*true\)",
        r"_strip\(p, [^;]*false\)",
        *NARROW_LOADS,
    ]
    sweep.check(tmp_path, variants, fuses_into=["window"])


def test_staged_strips_with_the_models_taps(tmp_path):
    sweep = Sweep("strips", has_windows=True)
    sweep.flags += ["--knob=DW_STAGE=1", "--knob=DW_WPACK=0"]
    cases = [((2, 9, 33, 21), (3, 3), 2), ((1, 131, 9, 5), (5, 2), 2), ((1, 3, 3, 11, 7), (2, 3, 2), 2)]
    for (shape, kernel, stride), form in with_forms([*cases, ((1, 5, 29), (9,), 3)]):
        pads = [sweep.pick(*range(taps)) for taps in kernel * 2]
        add_depthwise(sweep, shape, kernel, form, pads=pads, strides=[stride] * len(kernel))
    sweep.check(tmp_path, [r"least\(first \+", "staged in a band"])


def test_a_large_map_with_a_long_activation(tmp_path):
    sweep = Sweep("large", has_windows=True)
    x = sweep.operand(sweep.data((1, 35, 89, 87), FLOAT32), order=channels_last(4))
    x = sweep.op("Conv", x, sweep.constant(sweep.data((35, 1, 3, 3), FLOAT32)), group=35, pads=(1, 1, 1, 1))
    sweep.finish(sweep.op("Mul", x, sweep.op("Sigmoid", x)), PLAIN, "SiLU", order=channels_last(4))
    sweep.check(tmp_path, [r"prefetch\(p.output"])


def test_depthwise_in_drawn_geometries(tmp_path):
    sweep = Sweep("depthwise", has_windows=True)
    for index, form in with_forms(range(9)):
        sizes, kernel, attributes = draw_geometry(sweep, index % 3 + 1)
        shape = (sweep.pick(1, 2), sweep.pick(*CHANNELS), *sizes)
        add_depthwise(sweep, shape, kernel, form, last=index % 4 != 0, constant=index % 2 == 0, **attributes)
    add_depthwise(sweep, (2, 9, 3, 4, 3, 5), (2, 3, 2, 2), PLAIN, pads=(1, 2, 0, 1, 0, 1, 1, 0))
    sweep.check(tmp_path, ["depthwise convolution of", "tap_z", *NARROW_LOADS], fuses_into=["window"])


@pytest.mark.parametrize(("op", "combine"), [("MaxPool", "max"), ("AveragePool", "add")])
def test_pools_in_drawn_geometries(tmp_path, op, combine):
    sweep = Sweep(op, has_windows=True)
    for index, form in with_forms(range(9)):
        sizes, kernel, attributes = draw_geometry(sweep, index % 3 + 1)
        if op == "AveragePool":
            attributes["count_include_pad"] = sweep.pick(0, 1)
        shape = (sweep.pick(1, 2), sweep.pick(*CHANNELS), *sizes)
        add_pool(sweep, op, shape, kernel, form, last=index % 4 != 0, ceil_mode=index % 2, **attributes)
    sweep.check(tmp_path, [rf"= vf_{combine}\(out", "tap_z", *NARROW_LOADS], fuses_into=["window"])


def test_wide_windows(tmp_path):
    sweep = Sweep("wide", has_windows=True)
    for (taps, constant), form in with_forms([(7, True), (8, True), (8, False), (31, True)]):
        attributes = {"pads": (taps // 2, taps - 1), "strides": (sweep.pick(1, 2),), "constant": constant}
        add_depthwise(sweep, (1, 9, 37), (taps,), form, dilations=(sweep.pick(1, 2),), **attributes)
    for op, form in with_forms(["MaxPool", "AveragePool"]):
        add_pool(sweep, op, (1, 9, 10, 27), (9, 13), form, pads=(4, 6, 4, 6))
    sweep.check(tmp_path, ["tap_x < 8", "tap_x < 13", "tap_x < 31", "weight0_6"], fuses_into=["window"])


def test_the_last_window_in_ceil_mode(tmp_path):
    sweep = Sweep("ceil", has_windows=True)
    pools = [("MaxPool", {}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1})]
    for (op, attributes), form in with_forms(pools):
        # Down, it overhangs the padding; across, it would start in the padding and is dropped.
        geometry = {"strides": (2, 3), "pads": (1, 1, 1, 1), "ceil_mode": 1}
        add_pool(sweep, op, (1, 9, 6, 5), (3, 2), form, **geometry, **attributes)
    sweep.check(tmp_path, [r"max pooling of \[1, 9, 6, 5\] into \[1, 9, 4, 2\]"])
