"""The work between products: quantising, elementwise chains, tables and copies of bytes."""

import numpy as np
import pytest

import harness
import integer_rule as rule
from compiler.kernels.lanes import Lanes
from compiler.kernels.sweep import TARGETS
from integer_rule import Quantised

BYTES = (np.uint8, np.int8)
on_every_target = pytest.mark.parametrize(
    "targets", [TARGETS, pytest.param(harness.ALL_TARGETS, marks=pytest.mark.long)]
)


def quantised(lanes: Lanes, name: str, values: np.ndarray, dtype: type = np.uint8) -> tuple[str, Quantised]:
    scale, zero = rule.fitting(values, dtype)
    y = Quantised(rule.saturated(values / scale, zero), scale, zero)
    return y.quantise(lanes, name), y


def rounded(lanes: Lanes, name: str, values: np.ndarray, dtype: type = np.uint8) -> tuple[str, np.ndarray]:
    name, y = quantised(lanes, name, values, dtype)
    return y.dequantise(lanes, name), y.real


def every_byte(lanes: Lanes, shape: tuple[int, ...], dtype: type) -> Quantised:
    levels = np.resize(lanes.random.permutation(256), shape).astype(dtype)
    return Quantised(levels, np.asarray(np.float32(0.04)), np.asarray(np.iinfo(dtype).min + 121, dtype))


def gated(lanes: Lanes, x: Quantised, name: str) -> tuple[str, Quantised]:
    """Like SiLU, with a gate whose bits NumPy has."""
    gate, values = rounded(
        lanes, lanes.op("Softsign", name), x.real / (1 + np.abs(x.real)), x.zero.dtype.type
    )
    return quantised(lanes, lanes.op("Mul", name, gate), x.real * values, x.zero.dtype.type)


@on_every_target
def test_quantising_at_ties_ends_and_nan(tmp_path, targets):
    lanes = Lanes("ties")
    huge = [2.0**power for power in (15, 16, 22, 30, 31, 32, 127)]
    special = np.float32([np.nan, np.inf, 0, 0.3, 0.5, 1.5, 2.5, 126.5, 127.5, 254.5, 255.5, 32767.5, *huge])
    special = np.concatenate([special, -special])
    for extra, dtype in enumerate((*BYTES, np.uint16, np.int16, *BYTES * 6)):
        x = np.resize(lanes.random.permutation(special), 48 + extra)
        zero = rule.levels(lanes.random, (), dtype)
        y = Quantised(rule.saturated(np.nan_to_num(x), zero), np.asarray(np.float32(1)), zero)
        lanes.expect(y.quantise(lanes, lanes.input(x)), y.levels)
        lanes.expect(y.dequantise(lanes, y.quantise(lanes, lanes.input(x))), y.real)
        if extra < 4:
            inputs = lanes.input(x), lanes.constant(y.scale), lanes.input(zero)
            lanes.expect(lanes.op("QuantizeLinear", *inputs), y.levels)
    lanes.check(tmp_path, targets)


def test_chains_keep_the_bits_of_their_operators(tmp_path):
    lanes = Lanes("chains")
    for length, dtype in zip(range(17, 33), BYTES * 8, strict=True):
        a, b = (Quantised.random(lanes.random, (3, length), dtype) for _ in range(2))
        gate = Quantised.random(lanes.random, (length,), dtype)
        name, real = rounded(
            lanes, lanes.op("Add", a.as_input(lanes), b.as_input(lanes)), a.real + b.real, dtype
        )
        name, y = quantised(lanes, lanes.op("Mul", name, gate.as_input(lanes)), real * gate.real, dtype)
        lanes.expect(name, y.levels)
    program = lanes.check(tmp_path)
    assert "vf_tame(" not in program.source


def test_scales_that_overflow_keep_the_test_for_nan(tmp_path):
    lanes = Lanes("overflow")
    for scale, divisor in ((3e38, 1), (1, 1e-30), (1e4, 1e-4)):
        a, b = (
            Quantised(rule.levels(lanes.random, (40,), np.uint8), np.asarray(np.float32(scale)), np.uint8(9))
            for _ in range(2)
        )
        with np.errstate(all="ignore"):
            steps = np.nan_to_num((a.real - b.real) / np.float32(divisor))
        y = Quantised(rule.saturated(steps, np.uint8(77)), np.asarray(np.float32(divisor)), np.uint8(77))
        lanes.expect(y.quantise(lanes, lanes.op("Sub", a.as_input(lanes), b.as_input(lanes))), y.levels)
    lanes.check(tmp_path)


@on_every_target
def test_functions_of_one_byte_are_tables(tmp_path, targets):
    lanes = Lanes("tables")
    shapes = [(256,), (257,), (319,), (4096 + 15,), (2 * 4096,), (4096 + 65,)]
    for shape, dtype in [*((shape, np.uint8) for shape in shapes), ((300,), np.int8)]:
        x = every_byte(lanes, shape, dtype)
        name, y = gated(lanes, x, x.as_input(lanes))
        lanes.expect(name, y.levels)
    for width in (15, 16, 17, 33, 64, 65):
        x, other = every_byte(lanes, (20, width), np.uint8), rule.levels(lanes.random, (20, width), np.uint8)
        name, y = gated(lanes, x, x.as_input(lanes))
        lanes.expect(lanes.op("Concat", lanes.input(other), name, axis=1), np.hstack([other, y.levels]))
    x = every_byte(lanes, (20, 17), np.uint8)
    name, y = gated(lanes, x, x.as_input(lanes))
    lanes.expect(lanes.op("Transpose", name), y.levels.T)
    program = lanes.check(tmp_path, targets)
    assert "vf_div" not in program.source and "look_up_bytes" in program.source


def test_a_table_has_the_bits_of_the_unfused_kernels(tmp_path):
    lanes = Lanes("activations")
    x = every_byte(lanes, (256,), np.uint8)
    for op in ("Sigmoid", "Tanh", "HardSwish", "Gelu", "Log", "Reciprocal"):
        lanes.output(x.quantise(lanes, lanes.op(op, x.as_input(lanes))))
    tabulated = harness.build(lanes.model(), tmp_path)
    plain = harness.build(lanes.model(), tmp_path, flags=["--max_fusion_size", "0"])
    assert "vf_div" not in tabulated.source and "look_up_bytes" not in plain.source
    for actual, expected in zip(tabulated.run(lanes.arrays), plain.run(lanes.arrays), strict=True):
        harness.assert_same_bits(actual, expected)
