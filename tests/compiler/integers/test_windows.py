"""Depthwise convolutions and pools of bytes, around the edges of vectors, of pairs of taps and of tiles."""

import dataclasses
import itertools
import math
import re

import numpy as np
import pytest

import emulation
import harness
import integer_rule as rule
from compiler.kernels.sweep import COMPILERS, INTEGER_TARGETS, THREADS, Sweep, flattened
from compiler.kernels.windows import channels_last, draw_geometry
from compiler.ops.expectations import Cases
from integer_rule import Quantised
from ranged import Ranged

CHANNELS = (2, 3, 7, 8, 9, 16, 17, 35)
SAME = {"pads": [1, 1, 1, 1]}


class ByteSweep(Sweep):
    """Inputs and outputs are channels last in memory, as they are inside a network."""

    def __init__(self, name):
        super().__init__(name)
        self.expected = []

    def map(self, levels):
        return self.operand(levels, order=channels_last(levels.ndim))

    def expect(self, name, value, label):
        order = channels_last(value.ndim)
        self.output(self.op("Transpose", name, perm=order))
        self.expected.append((value.transpose(order), str(label)))

    def pool(self, op, shape, kernel, **attributes):
        x = Quantised.random(self.random, shape, np.uint8)
        taps = np.eye(math.prod(kernel), dtype=np.int64).reshape(-1, 1, *kernel)
        flat = (x.levels if op == "MaxPool" else x.centred).reshape(-1, 1, *shape[2:])
        windows = rule.conv(flat, taps, **attributes)
        windows, label = windows.reshape(*shape[:2], *windows.shape[1:]), (op, shape, kernel, attributes)
        if op == "MaxPool":
            name = self.op(op, self.map(x.levels), kernel_shape=kernel, **attributes)
            self.expect(name, windows.max(2).astype(np.uint8), label)
        else:
            real = x.dequantise(self, self.map(x.levels))
            name = self.op(op, real, kernel_shape=kernel, count_include_pad=1, **attributes)
            y = rule.requantised(windows.sum(2), x.scale / np.float32(len(taps)))
            self.expect(y.quantise(self, name), y.levels, label)

    def depthwise(self, shape, kernel, *, words=False, constant=True, requantised=False, **attributes):
        """With `words`, the weights less their zero points need 9 bits."""
        x, weight_shape = Quantised.random(self.random, shape, np.uint8), (shape[1], 1, *kernel)
        x = dataclasses.replace(x, zero=x.zero * np.uint8(len(self.expected) % 3 > 0))
        weights = (
            Quantised.random(self.random, weight_shape, np.uint8, 0)
            if words
            else Quantised.weights(self.random, weight_shape, 0)
        )
        attributes["group"] = shape[1]
        label = (shape, kernel, words, constant, requantised, attributes)
        taps, zero = self.operand(weights.levels, constant=constant), self.operand(x.zero, constant=constant)
        if requantised:
            bias = self.random.integers(-9999, 9999, shape[1], np.int32)
            y = rule.requantised(*rule.layer("Conv", x, weights, bias, **attributes))
            inputs = self.map(x.levels), self.constant(x.scale), zero, taps, *weights.parameters(self)
            name = self.op("QLinearConv", *inputs, *y.parameters(self), self.constant(bias), **attributes)
            self.expect(name, y.levels, label)
        else:
            inputs = self.map(x.levels), taps, zero, self.constant(weights.zero)
            sums = rule.conv(x.centred, weights.centred, **attributes)
            self.expect(self.op("ConvInteger", *inputs, **attributes), sums.astype(np.int32), label)

    def check_exactly(self, folder, variants):
        for target in INTEGER_TARGETS:
            program = harness.build(
                self.model(),
                folder,
                target=target,
                flags=["--max_threads", str(max(THREADS)), *self.flags],
                compiler=COMPILERS[target],
                sanitizers="address,undefined",
                optimisation="-O0",
                share_all=True,
            )
            for threads in THREADS[-1:] if emulation.is_emulated(target) else THREADS:
                outputs = program.run(self.arrays, threads)
                for actual, (wanted, label) in zip(outputs, self.expected, strict=True):
                    np.testing.assert_array_equal(actual, wanted, f"{label} on {target}", strict=True)
        vector = harness.generate(self.model(), folder, target="avx2", flags=self.flags)
        kinds = [kernel["kind"] for kernel in vector.manifest["kernels"]]
        assert kinds.count("window") == len(self.expected), kinds
        missing = [variant for variant in variants if not re.search(variant, flattened(vector.source))]
        assert not missing, f"no case reaches {missing} in {vector.c_file}"


def test_depthwise_around_tiles(tmp_path):
    sweep = ByteSweep("tiles")
    forms = itertools.cycle([(3, 1), (3, 2), (5, 1), (3, 1), (5, 2)])
    for number, (width, channels) in enumerate(zip((1, 2, 7, 8, 9, 17, 33, 5), CHANNELS, strict=True)):
        taps, stride = next(forms)
        geometry = {"pads": [taps // 2] * 4, "strides": [stride] * 2}
        options = {"words": number % 3 == 0, "requantised": number % 2 == 0}
        sweep.depthwise((1, channels, 9, width), (taps, taps), **options, **geometry)
    # Two tasks share these channels, and the last few belong to the one before them.
    sweep.depthwise((1, 131, 3, 4), (3, 3), **SAME)
    sweep.check_exactly(tmp_path, ["vi_load_pairs", r"least\(channel, 123\)", ": padding", "vi_load_int16"])


def test_depthwise_in_drawn_geometries(tmp_path):
    sweep = ByteSweep("depthwise")
    for number in range(9):
        sizes, kernel, attributes = draw_geometry(sweep, number % 3 + 1)
        shape = (sweep.pick(1, 2), sweep.pick(*CHANNELS), *sizes)
        sweep.depthwise(shape, kernel, words=number % 4 == 0, constant=number % 2 == 0, **attributes)
    for taps in (7, 8, 31):
        geometry = {"pads": (taps // 2, taps - 1), "strides": (sweep.pick(1, 2),)}
        sweep.depthwise((1, 9, 67), (taps,), dilations=(sweep.pick(1, 2),), **geometry)
    sweep.check_exactly(tmp_path, ["tap_z", "tap_x < 8; tap_x \\+= 4", "tap_x < 35; tap_x \\+= 7"])


def test_staged_strips_with_the_models_taps(tmp_path):
    sweep = ByteSweep("strips")
    sweep.flags += ["--knob=DW_STAGE=1", "--knob=DW_WPACK=0"]
    for shape, kernel in (((2, 9, 19, 21), (3, 3)), ((1, 3, 3, 11, 7), (2, 3, 2)), ((1, 5, 29), (9,))):
        pads = [sweep.pick(*range(taps)) for taps in kernel * 2]
        sweep.depthwise(shape, kernel, pads=pads, strides=[2] * len(kernel))
    sweep.check_exactly(tmp_path, ["staged in a band", "vi_collect_int8"])


def test_pools(tmp_path):
    sweep = ByteSweep("pools")
    for number, channels in enumerate((1, 7, 17, 32, 67, 131)):
        for op in ("MaxPool", "AveragePool"):
            sizes, kernel, attributes = draw_geometry(sweep, number % 3 + 1)
            sweep.pool(op, (sweep.pick(1, 2), channels, *sizes), kernel, **attributes)
    sweep.check_exactly(tmp_path, [r"vi_max\(out", r"vi_max_bytes\(out", r"vi_add\(out"])


def test_pools_inside_one_concat(tmp_path):
    cases = Cases(21)
    pieces = [cases.input(rule.levels(cases.rng, (1, 6, 7, 67), np.uint8))]
    pieces[0] = cases.op("Transpose", pieces[0], perm=[0, 3, 1, 2])
    for _ in range(3):
        pieces.append(cases.op("MaxPool", pieces[-1], kernel_shape=[3, 3], **SAME))
    cases.output(cases.op("MaxPool", cases.op("Concat", *pieces[1:], axis=1), kernel_shape=[1, 2]))
    program = cases.check(tmp_path, sanitizers="address,undefined", optimisation="-O0")
    assert "fuse_concat" in {each["rule"] for each in program.manifest["rewrites"]}


def test_groups_with_few_filters_are_widened(tmp_path):
    cases = Cases(10)
    for groups, channels, filters in ((9, 1, 2), (5, 1, 3), (2, 1, 17), (12, 2, 1), (6, 4, 4), (5, 3, 2)):
        x = Quantised.random(cases.rng, (2, groups * channels, 4, 5), np.uint8)
        shape = (groups * filters, channels, 3, 2)
        weights = Quantised.random(cases.rng, shape, np.int8 if groups % 2 else np.uint8, 0)
        cases.expect(*rule.qlinear(cases, "Conv", x, weights, group=groups, strides=[1, 2], **SAME))
    text = flattened(cases.check(tmp_path, optimisation="-O0").source)
    assert "depthwise convolution of [2, 18, 4, 5]" in text and "[2, 24, 4, 3] in 3 groups" in text


def test_sizes_and_zero_points_that_a_run_chooses(tmp_path):
    g = Ranged(21, batch=(1, 2), height=(3, 11), width=(3, 21))

    def drawn(shape, _):
        return rule.levels(g.generator, shape, np.uint8)

    x, zero = g.tensor("batch", 75, "height", "width", fill=drawn), g.tensor(fill=drawn)
    for filters, stride in ((75, 1), (150, 2)):
        weights = g.constant(drawn((filters, 1, 3, 3), None)), zero, g.scalar(128, np.uint8)
        g.case("ConvInteger", x, *weights, group=75, strides=[stride] * 2, **SAME)
    g.case("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2])
    g.case("MaxPool", g.op("Transpose", x, perm=[0, 3, 1, 2]), kernel_shape=[2, 2])
    g.check(tmp_path, share_all=True)


def add_block(cases):
    """Pointwise and depthwise layers, and then a residual."""
    y = Quantised.random(cases.rng, (2, 8, 30, 9), np.uint8)
    name = y.as_input(cases)
    for shape, attributes in (
        ((20, 8, 1, 1), {}),
        ((20, 1, 3, 3), {"group": 20, **SAME}),
        ((20, 1, 3, 3), {"group": 20, "strides": [2, 2], **SAME}),
        ((8, 20, 1, 1), {}),
    ):
        weights = Quantised.weights(cases.rng, shape, 0)
        y = rule.requantised(*rule.layer("Conv", y, weights, **attributes))
        name = y.dequantise(
            cases, y.quantise(cases, cases.op("Conv", name, weights.as_constant(cases), **attributes))
        )
    residual = Quantised.random(cases.rng, y.levels.shape, np.uint8)
    cases.expect(cases.op("Add", name, residual.as_input(cases)), y.real + residual.real)


@pytest.mark.parametrize(
    ("knob", "kinds"),
    [
        ("whole_map_pixels=10", "bands"),
        ("epilogue=0", "conv map window map window map conv map"),
        ("long_epilogue=0", "conv window window conv map"),
    ],
)
def test_chains_in_bands_and_split_epilogues(tmp_path, knob, kinds):
    cases = Cases(21)
    add_block(cases)
    options = {"sanitizers": "address,undefined", "optimisation": "-O0", "share_all": True}
    program = harness.build(cases.model(), tmp_path, flags=[f"--knob={knob}"], **options)
    for threads in THREADS:
        np.testing.assert_array_equal(program.run(cases.arrays, threads), list(cases.expected.values()))
    assert " ".join(kernel["kind"] for kernel in program.manifest["kernels"]) == kinds


def test_bands_of_a_batch_with_a_range_share_the_zero_point(tmp_path):
    g = Ranged(21, batch=(1, 3))
    x, scale, zero = g.op_with_outputs("DynamicQuantizeLinear", 3, g.tensor("batch", 9, 20, 6))
    weights = g.constant(rule.levels(g.generator, (9, 1, 3, 3), np.uint8)), zero, g.scalar(100, np.uint8)
    sums = g.op("Cast", g.op("ConvInteger", x, *weights, group=9, **SAME), to=1)
    g.case("MaxPool", g.op("Mul", sums, scale), kernel_shape=[2, 2])
    program = g.check(tmp_path, flags=["--knob=whole_map_pixels=10"], share_all=True)
    assert "band_layers" in {each["rule"] for each in program.manifest["rewrites"]}
