"""Products of floats with weights in blocks, around the edges of words, blocks and tiles.

NumPy gives the bits of the written rules, and ONNX Runtime shows that the files mean what those assume.
"""

import itertools
import re

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

import command_support
import harness
from compiler.kernels.sweep import COMPILERS, INTEGER_TARGETS, flattened
from ranged import Ranged

F32, F16 = np.float32, np.float16
LEVELS = (ml_dtypes.int4, ml_dtypes.uint4, np.int8, np.uint8, ml_dtypes.int2, ml_dtypes.uint2)


def fma(a, b, c):
    return (a.astype(np.float64) * b + c).astype(F32)


def chain(x, weights):
    """One fused multiply-add for each step of the depth."""
    sums = np.zeros((), F32)
    for k in range(x.shape[-1]):
        sums = fma(x[..., k, None], weights[..., k, None, :] if weights.ndim > 2 else weights[k], sums)
    return sums


def by_bytes(x, centred, scales, block):
    """accuracy_level 4, with weights as [N, K]."""
    sums = np.zeros((), F32)
    for place, first in enumerate(range(0, x.shape[-1], block)):
        part = x[..., first : first + block].astype(F32)
        largest = np.abs(part).max(-1, keepdims=True)
        levels = np.rint(part * (F32(127) / np.where(largest > 0, largest, F32(1)))).astype(np.int64)
        dots = (levels @ centred[:, first : first + block].T).astype(F32)
        sums = fma(dots, largest / F32(127) * scales[:, place].astype(F32), sums)
    return sums


def packed(levels, bits):
    per_byte = 8 // bits
    levels = np.pad(levels, [(0, 0)] * (levels.ndim - 1) + [(0, -levels.shape[-1] % per_byte)])
    parts = levels.reshape(*levels.shape[:-1], -1, per_byte) << np.arange(0, 8, bits)
    return parts.sum(-1).astype(np.uint8)


class Blocks(Ranged):
    def __init__(self, opset=25, **ranges):
        super().__init__(opset, **ranges)
        self.rules = []

    def _model(self, *arguments):
        model = super()._model(*arguments)
        model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
        return model

    def expect(self, name, rule, label):
        self.output(name)
        self.rules.append((rule, str(label)))

    def scales(self, shape, dtype):
        return (self.generator.uniform(0.01, 0.03, shape) * self.generator.choice([-1, 1], shape)).astype(
            dtype
        )

    def dequantised(self, shape, dtype, axis, block, *, zeros=True, real=F32):
        """Without an axis there is one scale, and without a block one for each position of the axis."""
        limits = ml_dtypes.iinfo(dtype)
        levels = self.generator.integers(limits.min, limits.max + 1, shape)
        counts = (
            [-(-size // block) if place == axis else size for place, size in enumerate(shape)]
            if block
            else ()
        )
        counts = counts or (() if axis is None else (shape[axis],))
        scale = self.scales(counts, real)
        zero = self.generator.integers(limits.min, limits.max + 1, counts) * zeros

        def spread(values):
            if block:
                return np.take(values, np.arange(shape[axis]) // block, axis)
            return values.reshape([-1 if place == axis else 1 for place in range(len(shape))])

        operands = levels.astype(dtype), scale, *([zero.astype(dtype)] if zeros else [])
        name = self.op("DequantizeLinear", *map(self.constant, operands), axis=axis or 0, block_size=block)
        return name, ((levels - spread(zero)).astype(F32) * spread(scale).astype(F32)).astype(real)

    def matmul(self, rows, depth, columns, dtype, block, form="MatMul", real=F32, **options):
        is_flipped = form != "MatMul"
        axis = options.pop("axis", int(is_flipped == bool(block)))
        shape = (columns, depth) if is_flipped else (depth, columns)
        name, weights = self.dequantised(shape, dtype, axis, block, real=real, **options)
        weights = weights.T if is_flipped else weights
        x = self.tensor(*((depth, rows) if form == "left" else (rows, depth)), dtype=real)
        if form == "Gemm":
            y = self.op("Gemm", x, name, transB=1)
        elif form == "left":
            y = self.op("Transpose", self.op("MatMul", name, x))
        else:
            y = self.op("MatMul", x, self.op("Transpose", name) if is_flipped else name)

        def rule():
            return chain(self.inputs[x].T if form == "left" else self.inputs[x], weights).astype(real)

        self.expect(y, rule, (rows, depth, columns, dtype, block, form, real))

    def conv(self, shape, filters, kernel, dtype, block, group=1, stride=1):
        channels, pad = shape[1] // group, kernel // 2
        name, weights = self.dequantised((filters, channels, kernel, kernel), dtype, int(block > 0), block)
        x = self.tensor(*shape)

        def rule():
            padded = np.pad(self.inputs[x], [(0, 0), (0, 0), (pad, pad), (pad, pad)])
            windows = np.lib.stride_tricks.sliding_window_view(padded, (kernel, kernel), (2, 3))
            rows = windows[:, :, ::stride, ::stride].transpose(0, 2, 3, 4, 5, 1)
            parts = [
                chain(some.reshape(*some.shape[:3], -1), taps.transpose(2, 3, 1, 0).reshape(-1, len(taps)))
                for some, taps in zip(np.split(rows, group, -1), np.split(weights, group), strict=True)
            ]
            return np.concatenate(parts, -1).transpose(0, 3, 1, 2)

        y = self.op("Conv", x, name, group=group, pads=[pad] * 4, strides=[stride] * 2)
        self.expect(y, rule, (shape, filters, kernel, dtype, block, group, stride))

    def n_bits(self, rows, depth, columns, bits, block, zeros, level, *, real=F32, extreme=False, **options):
        """`zeros` is "none", "packed" or "floats". The extremes give the largest sums of either sign."""
        count, top = -(-depth // block), (1 << bits) - 1
        levels = self.generator.integers(0, top + 1, (columns, count * block))
        zero, scales = (
            self.generator.integers(0, top + 1, (columns, count)),
            self.scales((columns, count), real),
        )
        if extreme:
            levels[:2], zero[:2] = [[top], [0]], [[0], [top]]
        zero = {"none": zero * 0 + (top + 1) // 2, "packed": zero, "floats": (zero + 0.25).astype(real)}[
            zeros
        ]
        owners = np.arange(depth) // block
        centred = levels[:, :depth] - zero[:, owners]
        signs = (lambda shape, _: np.resize([1, -1], shape[::-1]).T.astype(real)) if extreme else None
        is_strided, bias = (
            options.get("strided"),
            self.random(columns, dtype=real) if options.get("bias") else None,
        )
        x = self.tensor(*((depth, *rows) if is_strided else (*rows, depth)), dtype=real, fill=signs)
        add = self.input if options.get("varying") else self.constant
        inputs = [
            self.op("Transpose", x, perm=[*range(1, len(rows) + 1), 0]) if is_strided else x,
            add(packed(levels, bits).reshape(columns, count, -1)),
            self.constant(scales.ravel() if columns % 2 else scales),
            "" if zeros == "none" else self.constant(packed(zero, bits) if zeros == "packed" else zero),
            "",
            "" if bias is None else self.constant(bias),
        ]
        attributes = {"K": depth, "N": columns, "bits": bits, "block_size": block, "accuracy_level": level}

        def rule():
            given = np.moveaxis(self.inputs[x], 0, -1) if is_strided else self.inputs[x]
            if level == 4 and zeros != "floats":
                sums = by_bytes(given, centred, scales, block)
            else:
                sums = chain(given, (centred.astype(F32) * scales[:, owners].astype(F32)).T)
            return (sums if bias is None else sums + bias.astype(F32)).astype(real)

        y = self.op("MatMulNBits", *inputs, domain="com.microsoft", **attributes)
        self.expect(y, rule, (rows, attributes, zeros, real, options))

    def check_exactly(self, folder, variants=(), sizes=None, flags=("--exact",)):
        for target in INTEGER_TARGETS:
            options = {"target": target, "compiler": COMPILERS[target], "share_all": True}
            program = self.build(folder, ["--max_threads", "3", *flags], **options)
            for turn, each in enumerate(sizes or [self.sizes] * 2):
                self.resize(each)
                outputs = program.run(self.arrays, 1 + 2 * (turn % 2))
                for actual, (rule, label) in zip(outputs, self.rules, strict=True):
                    np.testing.assert_array_equal(
                        actual, rule(), f"{label} at {each} on {target}", strict=True
                    )
        source = flattened(
            harness.generate(self.model(), folder, target="avx2", flags=[*self.flags(), *flags]).source
        )
        assert not [variant for variant in variants if not re.search(variant, source)]
        return source

    def check_against_runtime(self, tolerance):
        for wanted, (rule, label) in zip(self.reference(), self.rules, strict=True):
            np.testing.assert_allclose(rule(), wanted, 0, tolerance * np.abs(wanted).max(), err_msg=label)


def count_packed(source):
    return len(re.findall(r"const \w+ \*scales;", source))


def test_dequantised_matrices(tmp_path):
    g = Blocks()
    cases = zip(
        (1, 2, 3, 7, 13, 1, 50, 1, 5, 1, 2, 6),
        (64, 96, 80, 75, 128, 41, 1000, 48, 33, 200, 64, 256),
        (33, 17, 9, 24, 7, 16, 25, 70, 31, 3, 8, 2),
        itertools.cycle(LEVELS),
        (32, 16, 32, 16, 64, 0, 32, 0, 0, 128, 16, 0),
        itertools.cycle(("MatMul", "Gemm", "Transpose", "left", "MatMul")),
    )
    for place, case in enumerate(cases):
        g.matmul(*case, real=F16 if place % 4 == 1 else F32, zeros=place % 3 != 1)
    g.matmul(4, 40, 16, np.int8, 0, axis=None)
    source = g.check_exactly(
        tmp_path, [r"tile_1x\d+_multiply_by_4_bits", r"tile_2x\d+_multiply_by", "unpack_.*_2_bits"]
    )
    assert count_packed(source) == len(g.rules)


def test_levels_are_found_behind_casts_reshapes_and_slices(tmp_path):
    g = Blocks()
    name, weights = g.dequantised((72, 32), ml_dtypes.uint4, 0, 0, real=F16)
    matrix = g.op("Reshape", g.op("Cast", name, to=TensorProto.FLOAT), g.ints(36, 64))
    matrix = g.op("Slice", matrix, g.ints(3), g.ints(20))
    x = g.tensor(2, 64)
    y = g.op("Gemm", x, matrix, transB=1)
    g.expect(y, lambda: chain(g.inputs[x], weights.reshape(36, 64)[3:20].T), "rows as blocks")
    stack, matrices = g.dequantised((3, 32, 20), np.int8, 1, 16)
    z = g.tensor(2, 3, 5, 32)
    g.expect(g.op("MatMul", z, stack), lambda: chain(g.inputs[z], matrices), "a batch of weights")
    assert count_packed(g.check_exactly(tmp_path)) == len(g.rules)


@pytest.mark.long
def test_blocks_across_the_columns_are_right(tmp_path):
    g = Blocks()
    g.matmul(3, 24, 64, ml_dtypes.int4, 16, axis=1)
    g.matmul(3, 24, 40, np.int8, 0, axis=0)
    g.matmul(3, 24, 40, ml_dtypes.uint4, 3)
    g.check_exactly(tmp_path)


def test_convolutions(tmp_path):
    g = Blocks(21)
    g.conv((1, 32, 7, 9), 17, 3, ml_dtypes.int4, 16)
    g.conv((2, 3, 9, 8), 24, 5, ml_dtypes.uint4, 0, stride=2)
    g.conv((1, 96, 5, 5), 16, 3, np.int8, 32, group=2)
    g.conv((1, 72, 1, 1), 40, 1, ml_dtypes.int4, 32)
    g.conv((1, 67, 4, 5), 9, 3, np.uint8, 0)
    assert count_packed(g.check_exactly(tmp_path)) == len(g.rules)
    g.check_against_runtime(1e-5)


@pytest.mark.parametrize("level", [0, 4])
def test_n_bits(tmp_path, level):
    g = Blocks(21)
    g.n_bits((1,), 96, 35, 4, 32, "none", level, extreme=True)
    g.n_bits((2, 7), 75, 17, 4, 32, "packed", level, extreme=True, bias=True)
    g.n_bits((), 40, 9, 4, 16, "packed", level)
    g.n_bits((5,), 300, 24, 8, 256, "packed", level, extreme=True)
    g.n_bits((3,), 136, 16, 4, 64, "floats", level)
    g.n_bits((2, 3), 130, 5, 4, 128, "none", level, strided=True)
    g.n_bits((2,), 48, 33, 8, 16, "none", level)
    g.check_against_runtime(0.02 if level else 1e-5)
    g.n_bits((9,), 50, 12, 2, 16, "packed", level, real=F16, bias=True)
    g.n_bits((1,), 192, 26, 2, 64, "none", level, extreme=True)
    source = g.check_exactly(tmp_path, ["vi_dot_nibbles" if level else "unpack_"])
    assert count_packed(source) == len(g.rules)


@pytest.mark.long
def test_n_bits_of_an_input(tmp_path):
    g = Blocks(21)
    g.n_bits((3,), 40, 9, 4, 16, "packed", 0, varying=True)
    g.check_against_runtime(1e-5)
    g.check_exactly(tmp_path)


def test_ranges(tmp_path):
    g = Blocks(rows=(1, 270), side=(1, 9))
    g.n_bits(("rows",), 64, 41, 4, 32, "none", 4)
    g.n_bits(("side", 2), 40, 16, 4, 32, "packed", 4, strided=True)
    g.n_bits(("rows",), 48, 41, 4, 16, "packed", 0)
    g.matmul("side", 43, 20, np.int8, 0)
    g.conv(("side", 16, "side", 3), 8, 3, ml_dtypes.int4, 16)
    sizes = [{"rows": rows, "side": side} for rows, side in ((1, 1), (2, 2), (270, 9), (1, 3), (9, 5))]
    g.check_exactly(tmp_path, [r"tile_1x\d+_multiply_bytes_by", r"tile_1x\d+_multiply_by_"], sizes)


@pytest.mark.long
def test_long_sums_are_cut_between_blocks(tmp_path):
    g = Blocks(21)
    g.n_bits((2,), 4500, 16, 4, 32, "packed", 0)
    g.matmul(1, 5000, 8, ml_dtypes.int4, 128)
    g.conv((1, 1000, 2, 2), 8, 3, ml_dtypes.int4, 8)
    program = g.check(tmp_path, [{}], atol=2e-4)
    assert count_packed(program.source) == program.source.count("*weights;") >= len(g.rules)


@pytest.mark.long
def test_winograd_and_narrow_modes_keep_the_bits_of_floats(tmp_path):
    """Each layer has a twin with the same weights as floats."""
    g = Blocks(21)
    image, rows = g.tensor(1, 40, 16, 16), g.tensor(1, 64)
    filters, matrix = (
        g.dequantised((40, 40, 3, 3), np.int8, 0, 0),
        g.dequantised((64, 24), ml_dtypes.int4, 0, 32),
    )
    for op, x, (name, weights) in (("Conv", image, filters), ("MatMul", rows, matrix)):
        g.case(op, x, name)
        g.case(op, x, g.constant(weights))
    for flags, text in (([], "unpacked, 0"), (["--precision", "mixed_bfloat16"], "_to_bfloat16")):
        program = g.build(tmp_path, flags)
        outputs = program.run(g.arrays)
        harness.assert_same_bits(outputs[0], outputs[1])
        harness.assert_same_bits(outputs[2], outputs[3])
        assert count_packed(program.source) == 2
        assert text in flattened(program.source)


def test_inputs_that_are_zero_or_not_finite(tmp_path):
    g = Blocks(21)
    g.n_bits((4,), 64, 8, 4, 32, "packed", 4)
    x = g.inputs["x0"]
    x[0], x[1, :32], x[2, 5], x[3, 40] = 0, 1e-44, np.nan, np.inf
    for target in INTEGER_TARGETS:
        y = g.build(tmp_path, target=target).run(g.arrays)[0]
        x[1, :32] = 0
        with np.errstate(invalid="ignore"):
            np.testing.assert_array_equal(y[:2], g.rules[0][0]()[:2])
        assert np.isnan(y[2:]).all()
        x[1, :32] = 1e-44


@pytest.mark.parametrize(
    ("name", "value", "phrase"),
    [
        ("K", 96, "its B has the shape"),
        ("N", 0, "must be positive"),
        ("block_size", 24, "a power of two from 16 up"),
        ("bits", 3, "must be one of 4, 2, 8"),
    ],
)
def test_attributes_that_do_not_fit(tmp_path, name, value, phrase):
    g = Blocks(21)
    g.n_bits((1,), 64, 8, 4, 32, "none", 0)
    next(each for each in g.nodes[0].attribute if each.name == name).i = value
    assert phrase in command_support.refusal(command_support.save(g.model(), tmp_path))


def test_reordered_channels_are_refused(tmp_path):
    g = Blocks(21)
    g.n_bits((1,), 64, 8, 4, 32, "none", 0)
    g.nodes[0].input[4] = g.constant(np.arange(64, dtype=np.int32) % 2)
    assert "g_idx is not supported" in command_support.refusal(command_support.save(g.model(), tmp_path))
