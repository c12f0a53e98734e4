"""Reductions along and across vectors, around the 16 partial results, and in two stages."""

import itertools
import math

import numpy as np
import pytest

from compiler.kernels.sweep import FUSED, PLAIN, Form, Sweep, with_forms

COMBINES = {"ReduceSum": "add", "ReduceProd": "mul", "ReduceMax": "max", "ReduceMin": "min"}
ALONG, ACROSS = "vectors along the terms", "across the outputs"


def add_reduction(sweep, op, shape, axes, form, order=(), before=None):
    terms = math.prod(shape[axis] for axis in axes)
    noise = sweep.data(shape, np.float64)
    # Results stay near 1, and on the side of 0 where a lane wrongly filled with 0 would show.
    data = {
        "ReduceProd": 1 + noise / terms**0.5 / 2,
        "ReduceSum": noise / terms**0.5,
        "ReduceMax": noise - 1.5,
        "ReduceMin": noise + 1.5,
        "ReduceMean": noise,
    }[op]
    x = sweep.operand(data.astype(form.dtype), order=order)
    x = sweep.op(before, x) if before else x
    name = sweep.op(op, x, sweep.constant(axes), keepdims=sweep.pick(0, 1))
    sweep.finish(name, form, (op, shape, axes, order, before))


@pytest.mark.parametrize("op", COMBINES)
def test_terms_around_the_partial_results(tmp_path, op):
    sweep = Sweep(op)
    for terms, form in with_forms([2, 15, 16, 17, 23, 24, 25, 31, 32, 33, 257]):
        add_reduction(sweep, op, (sweep.pick(1, 3), terms), [1], form)
    sizes = [(2, 1), (15, 7), (16, 8), (17, 9), (15, 17), (33, 33), (16, 63), (17, 129), (3, 200)]
    for shape, form in with_forms(sizes):
        add_reduction(sweep, op, shape, [0], form)
    in_partials = [
        *(f"{terms} terms in 16 partial results, {way}" for terms in (16, 17) for way in (ALONG, ACROSS)),
        r"vf_select\(vm_first",
    ]
    variants = [
        rf"reduce \({COMBINES[op]}\)",
        f"15 terms in 1 partial results, {ACROSS}",
        *([f"257 terms in 1 partial results, {ACROSS}"] if op == "ReduceProd" else in_partials),
        "count = least",
    ]
    sweep.check(tmp_path, variants, fuses_into=["reduce"])


def test_every_set_of_axes(tmp_path):
    sweep = Sweep("axes")
    sets = [list(axes) for count in range(1, 5) for axes in itertools.combinations(range(4), count)]
    for (axes, order), form in with_forms(list(itertools.product(sets, [(), (0, 2, 3, 1)]))):
        shape = (2, sweep.pick(3, 9, 16), sweep.pick(3, 5), sweep.pick(7, 16, 17))
        op, before = sweep.pick(*COMBINES, "ReduceMean"), sweep.pick(None, "Neg")
        add_reduction(sweep, op, shape, axes, form, order, before)
    sweep.check(tmp_path, [ALONG, ACROSS, "fuse_reduction", "fuse_epilogue"])


def test_long_reductions_take_two_stages(tmp_path):
    sweep = Sweep("long")
    cases = [
        ("ReduceSum", (65536,), [0]),
        ("ReduceSum", (65537,), [0]),
        ("ReduceMax", (2, 73728), [1]),
        ("ReduceMin", (65553, 3), [0]),
        ("ReduceMean", (3, 300, 301), [0, 1, 2]),
        ("ReduceSum", (2, 3, 65539), [0, 2]),
    ]
    for (op, shape, axes), form in with_forms(cases):
        add_reduction(sweep, op, shape, axes, form)
    sweep.check(tmp_path, ["65536 terms", "8192 terms", " 9 terms", "^(?!.*65537 terms)"])


def test_the_scalar_tier(tmp_path):
    sweep = Sweep("scalars")
    for op, dtype in itertools.product(COMBINES, map(np.dtype, ("i8", "u8", "f8"))):
        shape = (3, sweep.pick(15, 16, 17))
        if dtype.kind == "f":
            add_reduction(sweep, op, shape, [1], Form(dtype, fused=True))
        else:
            odd = sweep.random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype) | 1
            sweep.finish(sweep.op(op, sweep.input(odd), sweep.constant([1])), Form(dtype, fused=False), op)
    sweep.check(
        tmp_path, [f"reducing {dtype} has no vector form" for dtype in ("int64", "uint64", "float64")]
    )


def test_softmax_and_global_pools(tmp_path):
    sweep = Sweep("softmax")
    for (shape, axis), form in with_forms([((3, 17), 1), ((17, 9), 0), ((2, 5, 9), 1), ((1, 1000), 1)]):
        sweep.finish(
            sweep.op("Softmax", sweep.input(sweep.data(shape, form.dtype, 9)), axis=axis), form, shape
        )
    for op, order in itertools.product(("GlobalAveragePool", "GlobalMaxPool"), [(), (0, 2, 3, 1)]):
        form = FUSED if order else PLAIN
        sweep.finish(sweep.op(op, sweep.operand(sweep.data((2, 9, 7, 7), form.dtype), order=order)), form, op)
    sweep.check(tmp_path, [f"49 terms in 16 partial results, {way}" for way in (ALONG, ACROSS)])
