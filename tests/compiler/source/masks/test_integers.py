"""widen_dtype and narrow_index: where they fire, where they must not, and the same values without them."""

import numpy as np
import pytest
from onnx import helper

import harness
from compiler.kernels.lanes import INT32, INT64, SHORT, Lanes, fired, scalar_kernels

INT16 = SHORT[2]


def short_types():
    cases = Lanes("short")
    a, b = (cases.integers(INT16, 5, 37) for _ in range(2))
    x, y = cases.input(a), cases.input(b)
    cases.expect(cases.op("Mul", x, y), a * b)
    cases.expect(cases.op("Equal", x, y), a == b)
    cases.expect(cases.op("Equal", cases.input(a < 0), cases.input(b < 0)), (a < 0) == (b < 0))
    cases.expect(cases.op("ReduceMin", cases.input(a != b), keepdims=0), (a != b).all())
    cases.expect(cases.op("ReduceSum", x, keepdims=0), a.sum(dtype=INT16))
    return cases


def known_ranges():
    cases = Lanes("known")
    op, constant = cases.op, cases.constant
    wide, short = cases.integers(INT64, 9, 37), cases.integers(INT16, 9, 37)
    scores = cases.random.normal(size=(19, 35)).astype(np.float32)
    best = op("ArgMax", cases.input(scores), axis=1, keepdims=0)
    cell = op("Add", op("Mul", op("Div", best, constant(7)), constant(100)), op("Mod", best, constant(7)))
    cases.expect(cell, scores.argmax(1) // 7 * 100 + scores.argmax(1) % 7)
    clipped = op("Clip", cases.input(wide), constant(-5), constant(300))
    cases.expect(op("Mul", clipped, constant(np.arange(37))), wide.clip(-5, 300) * np.arange(37))
    cases.expect(op("Equal", cases.input(wide), constant(0)), wide == 0)
    widened = cases.cast(cases.input(short), INT64)
    cases.expect(op("Mul", widened, widened), short.astype(INT64) ** 2)
    total = op("ReduceSum", cases.cast(cases.input(short), INT64), constant([1]), keepdims=0)
    cases.expect(total, short.sum(1, INT64))
    reals = np.array([np.nan, np.inf, -np.inf, 1e20, -3.5, 2.9, 9.99] * 3, np.float32)
    bounded = op("Clip", cases.input(reals), constant(np.float32(2)), constant(np.float32(9.5)))
    cases.expect(cases.cast(bounded, INT64), np.nan_to_num(reals.clip(2, 9.5)).astype(INT64))
    for extent in (-(2**63), -(2**32) + 9, 0, 20, 2**31, 2**32 + 3, 2**63 - 1):
        cases.expect(
            op("Less", constant(np.arange(37)), cases.input(np.int64(extent))), np.arange(37) < extent
        )
    return cases


@pytest.mark.parametrize(("rule", "make"), [("widen_dtype", short_types), ("narrow_index", known_ranges)])
def test_a_rule_moves_its_work_and_keeps_the_values(tmp_path, rule, make):
    cases = make()
    assert rule in fired(cases.check(tmp_path))
    plain = harness.build(cases.model(), tmp_path, flags=["--disable_rewrite", rule], optimisation="-O0")
    cases.compare(plain)
    assert rule not in fired(plain)
    for nodes, _ in cases.cases:
        assert [kernel for kernel in scalar_kernels(plain) if nodes & set(kernel["nodes"])], nodes
    assert all(rule in kernel["advice"] for kernel in scalar_kernels(plain))


def test_values_that_may_pass_int32_stay_in_int64(tmp_path):
    cases = Lanes("unknown")
    op, constant = cases.op, cases.constant
    a, b, narrow = cases.integers(INT64, 150), cases.integers(INT64, 150), cases.integers(INT32, 150)
    narrow[:2] = np.iinfo(INT32).min, np.iinfo(INT32).max
    a[:2] = -(2**40), 2**40
    x, y, wide = cases.input(a), cases.input(b), narrow.astype(INT64)
    widened = cases.cast(cases.input(narrow), INT64)
    cases.expect(widened, wide)
    for name, expected in {
        "Add": (x, y, a + b),
        "Less": (x, y, a < b),
        "Equal": (x, widened, a == wide),
        "Greater": (x, constant(2**31 - 1), a > 2**31 - 1),
        "Max": (x, constant(0), np.maximum(a, 0)),
        "Sub": (widened, constant(1), wide - 1),
        "Abs": (widened, abs(wide)),
        "Div": (widened, constant(-1), -wide),
        "Mod": (x, constant(7), a % 7),
        "ReduceSum": (widened, wide.sum(keepdims=True)),
    }.items():
        cases.expect(op(name, *expected[:-1]), expected[-1], vector=False)
    program = cases.check(tmp_path, harness.TARGETS[:1])
    assert all("int64 has no vector form" in kernel["reason"] for kernel in scalar_kernels(program))


def test_a_variable_that_grows_in_a_loop_has_no_known_range(tmp_path):
    cases, start = Lanes("loop"), np.arange(19, dtype=np.int8)
    values = [helper.make_empty_tensor_value_info(name) for name in ("turn", "go", "x", "more", "y")]
    nodes = [helper.make_node("Identity", ["go"], ["more"]), helper.make_node("Add", ["x", "x"], ["y"])]
    body = helper.make_graph(nodes, "body", values[:3], values[3:])
    first = cases.cast(cases.input(start), INT64)
    last = cases.op("Loop", cases.input(np.int64(40)), "", first, body=body)
    cases.expect(cases.op("Neg", last), -(start.astype(INT64) << 40), vector=False)
    cases.check(tmp_path, harness.TARGETS[:1])
