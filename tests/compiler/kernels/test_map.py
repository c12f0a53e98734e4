"""Elementwise kernels: tails, broadcasts, transposes, gathers and the scalar tier."""

import itertools

import numpy as np
import pytest

from compiler.kernels.sweep import FLOAT32, FORMS, FUSED, PLAIN, Form, Sweep, with_forms
from graphs import NARROW_FLOATS


def test_tails(tmp_path):
    sweep = Sweep("tails")
    shapes = [(), *((size,) for size in (*range(1, 10), 15, 16, 17, 4095, 4096, 4097, 8199))]
    for shape, dtype in itertools.product(shapes, (FLOAT32, *NARROW_FLOATS)):
        a, b = (sweep.input(sweep.data(shape, dtype)) for _ in range(2))
        sweep.finish(sweep.op("Sub", a, b), Form(dtype, fused=sweep.pick(False, True)), shape)
    variants = ["vf_load_part", "vf_store_part", "vf_spread_float16", "vf_collect_bfloat16", r"first \+ 4096"]
    sweep.check(tmp_path, variants, fuses_into=["map"])


def test_every_broadcast(tmp_path):
    sweep = Sweep("broadcasts")
    # Along each axis, both operands vary or only one does.
    for roles, form in with_forms(list(itertools.product(("both", "left", "right"), repeat=3))):
        sizes = (sweep.pick(2, 3), sweep.pick(3, 8, 9), sweep.pick(2, 3, 7, 8, 17))
        shapes = [
            [size if role in ("both", side) else 1 for size, role in zip(sizes, roles, strict=True)]
            for side in ("left", "right")
        ]
        a = sweep.input(sweep.data(shapes[0], form.dtype))
        b = sweep.operand(sweep.data(shapes[1], form.dtype), constant=sweep.pick(False, True))
        sweep.finish(sweep.op("Mul", a, b), form, shapes)
    sweep.check(tmp_path, [r"vf_set\(p\.bias", r"vf_set\(p\.scale"], fuses_into=["map"])


def test_every_transpose(tmp_path):
    sweep = Sweep("transposes")
    for order, form in with_forms(list(itertools.permutations(range(4)))):
        shape = sweep.random.permutation([2, 3, 8, 17]).tolist()
        x = sweep.operand(sweep.data(shape, form.dtype), order=order)
        sweep.finish(sweep.op("Neg", x), form, (shape, order))
    for shape, form in with_forms([(17, 127), (17, 128), (17, 129), (16, 300), (33, 3), (3, 33)]):
        sweep.finish(sweep.operand(sweep.data(shape, form.dtype), order=(1, 0)), form, shape)
    sweep.finish(sweep.operand(sweep.data((16, 136), FLOAT32), order=(1, 0)), PLAIN, "whole vectors")
    sweep.check(
        tmp_path, ["vf_load_strided", r"vf_collect\(", r"vf_spread\w*\(p.output[^;]*, 3,", r"first \+ 128"]
    )


def test_reshapes_between_transposes_and_concatenations(tmp_path):
    sweep = Sweep("reshapes")
    shapes = [(2, 3, 4, 6), (6, 24), (12, 12), (4, 9, 4), (3, 8, 6), (144,), (2, 2, 2, 18)]
    for index, form in with_forms(range(24)):
        steps = [sweep.pick(*shapes) for _ in range(3)]
        x = sweep.input(sweep.data(steps[0], form.dtype))
        for shape in steps:
            x = sweep.op("Reshape", sweep.op("Neg", x), sweep.constant(shape))
            x = sweep.op("Transpose", x, perm=sweep.random.permutation(len(shape)).tolist())
        if index % 3 == 0:
            x = sweep.op("Concat", x, sweep.op("Abs", x), x, axis=sweep.pick(0, -1))
        sweep.finish(x, form, steps)
    sweep.check(tmp_path, ["fuse_elementwise"])


def test_short_last_axes_are_interleaved(tmp_path):
    sweep = Sweep("interleaving")
    for (count, length), form in with_forms(list(itertools.product((2, 4, 8), (8, 9, 16, 21, 32)))):
        shape = (sweep.pick(1, 3), length, count)
        x = sweep.operand(sweep.data(shape, form.dtype), order=(0, 2, 1))
        x = sweep.op("Mul", x, sweep.input(sweep.data((count,), form.dtype)))
        sweep.finish(x, Form(form.dtype, fused=False), shape)
    sweep.finish(sweep.operand(sweep.data((4099, 2), FLOAT32), order=(1, 0)), PLAIN, "two stretches")
    sweep.check(tmp_path, ["vf_zip_high", r"vf_store_part\([^;]*zipped", r"_bfloat16\([^;]*zipped"])


def test_channel_shuffles(tmp_path):
    sweep = Sweep("shuffles", has_windows=True)
    cases = list(itertools.product((2, 3, 4, 8), (3, 8, 19), ("whole", "pieces")))
    for (groups, size, source), form in with_forms(cases, (PLAIN, PLAIN, *FORMS[2:4], FUSED)):
        batch, pixels = sweep.pick(1, 2), sweep.pick((5,), (3, 4))
        order = (0, *range(2, 2 + len(pixels)), 1)
        count, channels = (groups, size) if source == "pieces" else (1, groups * size)
        pieces = [
            sweep.operand(sweep.data((batch, channels, *pixels), form.dtype), order=order)
            for _ in range(count)
        ]
        x = sweep.op("Concat", *pieces[:-1], sweep.op("Relu", pieces[-1]), axis=1)
        x = sweep.op("Reshape", x, sweep.constant((batch, groups, size, *pixels)))
        x = sweep.op("Transpose", x, perm=[0, 2, 1, *range(3, 3 + len(pixels))])
        x = sweep.op("Reshape", x, sweep.constant((batch, groups * size, *pixels)))
        sweep.finish(x, form, (groups, size, source), bias_axis=1, order=sweep.pick(order, order, ()))
    sweep.check(tmp_path, [r"vf_select[^}]*vf_zip_low", "^(?!.*Scalar tier)"])


def test_shuffles_of_awkward_pieces(tmp_path):
    sweep = Sweep("awkward shuffles")
    kinds = ("uneven", "twice", "constant", "expanded", "piece is read", "whole is read", "reversed", "part")
    for kind, form in itertools.product(kinds, (PLAIN, FORMS[2])):
        widths = (4, 8) if kind == "uneven" else (6, 6)
        a, b = (sweep.op("Relu", sweep.input(sweep.data((5, width), form.dtype))) for width in widths)
        if kind in ("twice", "constant"):
            b = a if kind == "twice" else sweep.constant(sweep.data((5, 6), form.dtype))
        elif kind == "expanded":
            b = sweep.op("Expand", sweep.input(sweep.data((5, 1), form.dtype)), sweep.constant((5, 6)))
        whole = sweep.op("Concat", a, b, axis=1)
        x = sweep.op("Transpose", sweep.op("Reshape", whole, sweep.constant((5, 2, 6))), perm=[0, 2, 1])
        if kind in ("reversed", "part"):
            bounds = (-1, -3, 2, -1) if kind == "reversed" else (1, 4, 1, 1)
            x = sweep.op("Slice", x, *(sweep.constant((bound,)) for bound in bounds))
        sweep.finish(sweep.op("Reshape", x, sweep.constant((5, -1))), form, kind)
        if kind.endswith("is read"):
            sweep.finish(whole if kind == "whole is read" else a, form, kind)
    sweep.check(tmp_path, [r"vf_select[^}]*vf_zip_low"])


@pytest.mark.parametrize("constant", ["table", "indices", "neither"])
def test_gathers(tmp_path, constant):
    sweep = Sweep(constant)
    cases = list(itertools.product(range(3), [(), (1,), (9,), (2, 3)]))
    for (axis, index_shape), form in with_forms(cases):
        shape = (5, 4, sweep.pick(7, 8, 17))
        indices = sweep.random.integers(
            -shape[axis], shape[axis], index_shape, sweep.pick(np.int32, np.int64)
        )
        table = sweep.operand(sweep.data(shape, form.dtype), constant=constant == "table")
        picked = sweep.op("Gather", table, sweep.operand(indices, constant=constant == "indices"), axis=axis)
        sweep.finish(picked, form, (shape, axis, index_shape))
    checks = "^(?!.*checked_index)" if constant == "indices" else "checked_index"
    sweep.check(tmp_path, ["vf_gather", "^(?!.*Scalar tier)", checks])


def test_functions_in_every_form(tmp_path):
    sweep = Sweep("functions")
    for op, form in itertools.product(("Exp", "Log", "Sqrt", "Erf", "Tanh", "Sigmoid"), FORMS):
        x = np.abs(sweep.data((sweep.pick(7, 8, 9, 17),), form.dtype)) + form.dtype.type(0.25)
        sweep.finish(sweep.op(op, sweep.input(x)), form, op)
    sweep.check(tmp_path, ["vf_round_float16", "vf_round_bfloat16"], fuses_into=["map"])


def test_both_tiers_wrap_integers(tmp_path):
    sweep = Sweep("scalars")
    for dtype in map(np.dtype, ("i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8")):
        lowest, highest = np.iinfo(dtype).min, np.iinfo(dtype).max
        a = sweep.input(np.array([[lowest], [highest], [3]], dtype))
        b = sweep.input(sweep.random.integers(lowest, highest, 9, dtype, endpoint=True))
        result = sweep.op("Sub", sweep.op("Mul", sweep.op("Add", a, b), a), sweep.op("Abs", a))
        sweep.finish(result, Form(dtype, fused=False), dtype)
    double = np.dtype(np.float64)
    sweep.finish(sweep.input(sweep.data((3, 9), double)), Form(double, fused=True), double)
    sweep.finish(sweep.input(sweep.data((3, 9), FLOAT32)), FUSED, FLOAT32)
    sweep.check(
        tmp_path,
        [
            "vi_store_int8",
            "add on int64 has no vector form",
            "uint64 has no vector form",
            "float64 has no vector form",
        ],
    )
