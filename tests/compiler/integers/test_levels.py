"""The work between products: quantising, elementwise chains, tables and copies of bytes."""

import re

import numpy as np

import harness
import integer_rule as rule
from compiler.kernels.lanes import Lanes
from compiler.kernels.sweep import INTEGER_TARGETS
from integer_rule import Quantised

BYTES = (np.uint8, np.int8)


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


def test_quantising_at_ties_ends_and_nan(tmp_path):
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
    lanes.check(tmp_path, INTEGER_TARGETS)


def test_a_constant_scale_needs_no_division(tmp_path):
    lanes = Lanes("ties of scales")
    special = np.float32([np.inf, -np.inf, np.nan, 3e38, -3e38, 1e-45, 0])
    for scale in np.float32(
        [*2 ** lanes.random.uniform(-30, 30, 12), 0.25, 3, np.nextafter(np.float32(2), 0)]
    ):
        ties = np.arange(-256.5, 257, dtype=np.float32) * scale
        x = np.append(
            (ties.view(np.int32)[:, None] + np.arange(-8, 9, dtype=np.int32)).view(np.float32), special
        )
        zero = rule.levels(lanes.random, (), np.uint8)
        with np.errstate(over="ignore"):
            y = Quantised(rule.saturated(np.nan_to_num(x / scale), zero), np.asarray(scale), zero)
        lanes.expect(y.quantise(lanes, lanes.input(x)), y.levels)
    assert lanes.check(tmp_path, INTEGER_TARGETS).source.count("vf_div(") < 4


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
    program = lanes.check(tmp_path, INTEGER_TARGETS)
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
    lanes.check(tmp_path, INTEGER_TARGETS)


def test_functions_of_one_byte_are_tables(tmp_path):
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
    program = lanes.check(tmp_path, INTEGER_TARGETS)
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


def test_copies_and_shuffles_of_bytes(tmp_path):
    lanes = Lanes("copies")
    for width, count, dtype in zip((8, 15, 16, 17, 29, 58), (2, 4, 2, 3, 2, 2), BYTES * 3, strict=True):
        parts = [rule.levels(lanes.random, (3, width), dtype) for _ in range(count)]
        lanes.expect(lanes.op("Concat", *map(lanes.input, parts), axis=1), np.hstack(parts))
        name = lanes.op("Concat", *map(lanes.input, parts), axis=1)
        name = lanes.op(
            "Transpose", lanes.op("Reshape", name, lanes.constant([3, count, width])), perm=[0, 2, 1]
        )
        lanes.expect(name, np.stack(parts, axis=2))
    source = lanes.check(tmp_path, INTEGER_TARGETS).source
    assert "__builtin_memmove(p.output" in source


def test_shifts_between_int8_and_uint8_cancel(tmp_path):
    lanes = Lanes("shifts")
    x = lanes.random.standard_normal((5, 24), np.float32)
    name, y = quantised(lanes, lanes.input(x), x, np.int8)
    lanes.expect(name, y.levels)
    name, y = quantised(lanes, lanes.input(x), x, np.int8)
    weights = rule.levels(lanes.random, (24, 16), np.int8)
    sums = lanes.op("MatMulInteger", name, lanes.constant(weights), lanes.constant(y.zero))
    lanes.expect(sums, np.int32(y.centred @ weights))
    lanes.check(tmp_path, INTEGER_TARGETS)
    kernels = harness.generate(lanes.model(), tmp_path, target="avx2").source.partition("==== Kernels")[2]
    assert "vi_store_clamped_int8(p." in kernels and "vi_store_clamped_uint8(p." in kernels
    assert not re.search(r"vi_wrap|vi_store_u?int8\(p\.", kernels)


def test_tables_join_the_bands_of_their_layers(tmp_path):
    lanes = Lanes("bands")
    x = Quantised.random(lanes.random, (2, 8, 61, 59), np.uint8)
    name = x.as_input(lanes)
    for shape, group in (((24, 8, 1, 1), 1), ((24, 1, 3, 3), 24)):
        weights, pads = Quantised.weights(lanes.random, shape, 0), [shape[2] // 2] * 4
        x = rule.requantised(*rule.layer("Conv", x, weights, group=group, pads=pads))
        name = x.quantise(lanes, lanes.op("Conv", name, weights.as_constant(lanes), group=group, pads=pads))
        name, x = gated(lanes, x, x.dequantise(lanes, name))
        name = x.dequantise(lanes, name)
    y = rule.requantised(x.centred.sum((2, 3), keepdims=True), x.scale / np.float32(61 * 59))
    lanes.expect(y.quantise(lanes, lanes.op("GlobalAveragePool", name)), y.levels)
    program = lanes.check(tmp_path, INTEGER_TARGETS)
    assert "look_up_bytes(p." in program.source
    assert [kernel["kind"] for kernel in program.manifest["kernels"][:2]] == ["bands", "reduce"]
    assert program.manifest["memory"]["arena_bytes"] < 2 * x.levels.size


def test_a_residual_sum_is_an_epilogue_between_bytes(tmp_path):
    lanes = Lanes("residual")
    x = Quantised.random(lanes.random, (1, 16, 9, 9), np.uint8)
    name = x.as_input(lanes)
    for _ in range(3):
        weights = Quantised.weights(lanes.random, (16, 16, 1, 1), 0)
        y = rule.requantised(*rule.layer("Conv", x, weights))
        branch = y.dequantise(lanes, y.quantise(lanes, lanes.op("Conv", name, weights.as_constant(lanes))))
        last, x = quantised(lanes, lanes.op("Add", branch, name), y.real + x.real)
        name = x.dequantise(lanes, last)
    lanes.expect(last, x.levels)
    program = lanes.check(tmp_path, INTEGER_TARGETS)
    assert [kernel["kind"] for kernel in program.manifest["kernels"]] == ["conv"] * 3
    assert "ARENA(float" not in program.source and "vf_tame" not in program.source


def test_dynamic_ranges_of_rows_and_of_special_values(tmp_path):
    lanes = Lanes("dynamic")
    for shape, special in (
        ((3, 64), 0),
        ((2, 3, 67), 9),
        ((5, 7), -9),
        ((2, 70), np.nan),
        ((2, 70), -np.nan),
    ):
        x = lanes.random.standard_normal(shape, np.float32)
        x.flat[-1] = special
        lowest, highest = np.minimum(x.min(), 0), np.maximum(x.max(), 0)
        scale = (highest - lowest) / np.float32(255)
        zero = rule.saturated(np.nan_to_num(-lowest / scale), np.uint8(0))
        names = lanes.op_with_outputs("DynamicQuantizeLinear", 3, lanes.input(x))
        values = rule.saturated(np.nan_to_num(x / scale), zero), scale, zero
        for name, value in zip(names, values, strict=True):
            lanes.expect(name, value)
    lanes.check(tmp_path, INTEGER_TARGETS)
