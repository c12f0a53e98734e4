"""Convolutions: every geometry, with the input read in place, staged, or copied whole."""

import pytest

from compiler.kernels.sweep import FUSED, NARROW_FORMS, PLAIN, Sweep, with_forms
from compiler.kernels.windows import add_conv, draw_geometry

IN_FLOAT32 = (PLAIN, FUSED)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_drawn_geometries(tmp_path, rank):
    sweep = Sweep(f"conv {rank}", has_windows=True)
    for index, form in with_forms(range(8)):
        sizes, kernel, attributes = draw_geometry(sweep, rank)
        group = sweep.pick(1, 1, 2, 3)
        shape = (sweep.pick(1, 1, 2, 3), group * sweep.pick(2, 3, 7, 8, 9), *sizes)
        filters = group * sweep.pick(1, 7, 8, 9, 17)
        options = {"last": sweep.pick(True, False), "constant": index % 4 != 3, "group": group}
        add_conv(sweep, shape, filters, kernel, form, **options, **attributes)
    variants = ["stage_float32", "stage_float16", "stage_bfloat16", "stage_zeros", r"_pack\("]
    sweep.check(tmp_path, variants, fuses_into=["conv"])


def test_input_read_in_place(tmp_path):
    sweep = Sweep("in place", has_windows=True)
    cases = [
        ((1, 9, 5, 7), 17, (1, 1), {}),
        ((2, 8, 7, 9), 16, (1, 1), {"strides": (2, 2)}),
        ((1, 3, 19, 18), 9, (3, 3), {}),
        ((2, 5, 9, 11), 7, (2, 3), {"dilations": (3, 2), "strides": (1, 2)}),
        ((1, 6, 6, 6), 10, (3, 3), {"group": 2}),
        ((1, 4, 4, 5, 6), 24, (2, 2, 2), {"constant": False}),
        ((3, 1, 40), 8, (5,), {"strides": (3,), "last": False}),
    ]
    for (shape, filters, kernel, attributes), form in with_forms(cases, IN_FLOAT32):
        add_conv(sweep, shape, filters, kernel, form, **attributes)
    sweep.check(tmp_path, ["^(?!.*staged in scratch).*read in place"], fuses_into=["conv"])


def test_few_filters_have_their_lanes_along_a_row(tmp_path):
    sweep = Sweep("planar", has_windows=True)
    cases = [
        ((1, 1, 1100), 1, (17,), {"strides": (2,), "pads": (8, 3)}),
        ((2, 3, 19, 47), 2, (3, 5), {"pads": (1, 2, 2, 4), "dilations": (2, 3)}),
        ((1, 2, 41, 97), 1, (7, 13), {"strides": (2, 3), "pads": (2, 5, 0, 1), "last": False}),
        ((1, 4, 5, 64), 6, (3, 9), {"group": 2, "pads": (1, 4, 1, 4)}),
        ((3, 2, 33), 1, (15,), {"pads": (40, 0)}),
    ]
    for (shape, filters, kernel, attributes), form in with_forms(cases):
        add_conv(sweep, shape, filters, kernel, form, **attributes)
    sweep.check(tmp_path, ["^(?!.*of the depth).*staged as planes", "reach % 3"], fuses_into=["conv"])


def test_padding(tmp_path):
    sweep = Sweep("padding", has_windows=True)
    cases = [
        ((1, 3, 1, 1), (3, 3), {"pads": (1, 1, 1, 1)}),
        ((1, 3, 2, 3), (1, 1), {"pads": (3, 0, 0, 4)}),
        ((1, 2, 4), (2,), {"pads": (300, 290)}),
        ((1, 3, 8, 7), (3, 2), {"auto_pad": "SAME_UPPER", "strides": (2, 1)}),
        ((2, 3, 8, 7), (3, 2), {"auto_pad": "SAME_LOWER", "strides": (2, 3), "last": False}),
        ((1, 2, 3, 3), (1, 1), {"pads": (1, 1, 1, 1), "strides": (5, 5)}),
    ]
    for (shape, kernel, attributes), form in with_forms(cases):
        add_conv(sweep, shape, 9, kernel, form, **attributes)
    sweep.check(tmp_path, ["stage_zeros"], fuses_into=["conv"])


def test_taps_that_meet_only_padding_are_dropped(tmp_path):
    sweep = Sweep("idle taps", has_windows=True)
    cases = [
        ((1, 3, 5, 6), (3, 3), {"dilations": (7, 6), "pads": (7, 6, 7, 6)}),
        ((1, 3, 2, 4), (5, 4), {"dilations": (1, 3), "pads": (4, 9, 0, 1), "strides": (1, 4)}),
        ((1, 9, 1, 3), (3, 7), {"pads": (1, 3, 1, 3), "group": 9}),
    ]
    for (shape, kernel, attributes), form in with_forms(cases):
        add_conv(sweep, shape, 9, kernel, form, **attributes)
    sweep.check(tmp_path, ["window 1x1,", "window 1x5,"], fuses_into=["conv", "window"])


def test_blocks_of_rows_and_of_depth(tmp_path):
    sweep = Sweep("blocks", has_windows=True)
    same = {"pads": (1, 1, 1, 1)}
    cases = [
        ((1, 3, 23, 19), 17, same),  # Whole lines, and a last block that overhangs.
        ((1, 2, 3, 251), 8, same),  # Parts of a line.
        ((37, 2, 3, 3), 9, same),  # Several images.
        ((1, 50, 5, 5), 16, same),  # Two runs of the depth, then one.
        ((1, 131, 4, 5), 41, same),  # Runs in pieces.
        ((1, 50, 5, 5), 17, same | {"constant": False}),
        ((1, 131, 6, 6), 16, {"constant": False}),
        ((1, 70, 9, 9), 47, {"dilations": (2, 2)}),
    ]
    for (shape, filters, attributes), form in with_forms(cases):
        add_conv(sweep, shape, filters, (3, 3), form, **attributes)
    variants = ["row_count = least", "run_count = least", "piece_start", "_prefetch", "job->kept"]
    sweep.check(tmp_path, variants, fuses_into=["conv"])


@pytest.mark.parametrize("form", [FUSED, NARROW_FORMS[1]], ids=["float32", "bfloat16"])
def test_windows_too_wide_to_stage(tmp_path, form):
    sweep = Sweep("wide", has_windows=True)
    add_conv(sweep, (1, 9, 172, 173), 9, (2, 2), form, dilations=(170, 171), pads=(2, 1, 0, 3), last=False)
    variants = [r"convolution of \[1, 9, 174, 177\]", "read in place"]
    sweep.check(tmp_path, variants, fuses_into=["conv"])
