"""Depthwise convolutions and pools of bytes, around the edges of vectors, of pairs of taps and of tiles."""

import itertools
import re

import numpy as np

import emulation
import harness
import integer_rule as rule
from compiler.kernels.sweep import COMPILERS, TARGETS, THREADS, Sweep, flattened
from compiler.kernels.windows import channels_last, draw_geometry
from integer_rule import Quantised

CHANNELS = (2, 3, 7, 8, 9, 16, 17, 35)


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

    def depthwise(self, shape, kernel, *, words=False, constant=True, requantised=False, **attributes):
        """With `words`, the weights less their zero points need 9 bits."""
        x, weight_shape = Quantised.random(self.random, shape, np.uint8), (shape[1], 1, *kernel)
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
        for target in TARGETS:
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
    sweep.depthwise((1, 131, 3, 4), (3, 3), pads=[1, 1, 1, 1])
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
