"""Products, convolutions, pools, recurrent layers and the like along axes that a run chooses."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest

from ranged import Ranged

long = pytest.mark.long


def windows() -> Ranged:
    g = Ranged(batch=(1, 2), time=(5, 41))
    x = g.tensor("batch", 4, "time")
    g.case("Conv", x, g.weights(6, 4, 4), g.weights(6), strides=[3], auto_pad="SAME_LOWER")
    g.case("Conv", x, g.weights(4, 1, 3), group=4, dilations=[7], pads=[7, 7])
    g.case("ConvTranspose", x, g.weights(4, 3, 5), g.weights(3), strides=[3], pads=[1, 2], output_padding=[1])
    g.case("ConvTranspose", x, g.weights(4, 3, 1), g.weights(3), strides=[2])
    g.case("AveragePool", x, kernel_shape=[3], strides=[2], pads=[1, 1], ceil_mode=1)
    g.output(*g.op_with_outputs("MaxPool", 2, x, kernel_shape=[2], strides=[3], ceil_mode=1))
    return g


def images() -> Ranged:
    g = Ranged(batch=(1, 2), height=(3, 11), width=(4, 19))
    x = g.tensor("batch", 4, "height", "width")
    g.case("Conv", x, g.weights(6, 2, 3, 4), group=2, strides=[2, 1])
    g.case("ConvTranspose", x, g.weights(4, 3, 2, 2), g.weights(3), strides=[2, 2], pads=[1, 0, 0, 1])
    g.case("ConvTranspose", x, g.weights(4, 1, 3, 3), group=4, strides=[2, 2], auto_pad="SAME_UPPER")
    g.case("ConvTranspose", x, g.weights(4, 2, 3, 3), strides=[2, 2], output_shape=[6, 9])
    g.case("AveragePool", x, kernel_shape=[3, 2], strides=[2, 2], auto_pad="SAME_UPPER", count_include_pad=1)
    g.case("LpPool", x, kernel_shape=[2, 2], strides=[2, 1])
    g.case("MaxPool", g.op("Transpose", x, perm=[0, 2, 1, 3]), kernel_shape=[2, 2])
    pooled = g.op_with_outputs("MaxPool", 2, x, kernel_shape=[2, 2], strides=[2, 2])
    g.case("MaxUnpool", *pooled, g.op("Shape", x), kernel_shape=[2, 2], strides=[2, 2])
    g.output(*g.op_with_outputs("MaxPool", 2, x, kernel_shape=[2, 3], storage_order=1))
    g.case("GlobalAveragePool", x)
    g.case("GlobalMaxPool", x)
    return g


def normalisations() -> Ranged:
    g = Ranged(21, batch=(1, 3), time=(2, 37))
    x = g.tensor("batch", 4, "time", 2)
    g.case("InstanceNormalization", x, g.weights(4), g.weights(4))
    g.case("GroupNormalization", x, g.weights(4), g.weights(4), num_groups=2)
    g.case("LayerNormalization", x, g.tensor("time", 2), axis=2)
    g.case("BatchNormalization", x, *(g.weights(4) for _ in range(3)), g.op("Abs", g.weights(4)))
    g.case("LRN", g.op("Transpose", x, perm=[0, 2, 1, 3]), size=3)
    g.case("LogSoftmax", x, axis=2)
    g.case("LpNormalization", x, axis=2)
    labels = g.indices("batch", "time", 2, below=4, signed=False)
    g.case("SoftmaxCrossEntropyLoss", x, labels, g.op("Abs", g.weights(4)))
    return g


def recurrent() -> Ranged:
    g = Ranged(batch=(1, 3), time=(1, 9))
    x = g.tensor("time", "batch", 3)
    lengths = g.tensor(
        "batch", fill=lambda shape, at: g.generator.integers(1, at["time"] + 1, shape, np.int32)
    )
    weights = g.weights(2, 20, 3), g.weights(2, 20, 5), g.weights(2, 40)
    states = g.tensor(2, "batch", 5), g.tensor(2, "batch", 5)
    g.output(
        *g.op_with_outputs("LSTM", 3, x, *weights, lengths, *states, direction="bidirectional", hidden_size=5)
    )
    weights = g.weights(1, 15, 3), g.weights(1, 15, 5), g.weights(1, 30)
    g.output(*g.op_with_outputs("GRU", 2, x, *weights, direction="reverse", hidden_size=5))
    return g


def attention() -> Ranged:
    g = Ranged(23, batch=(1, 2), length=(1, 9), past=(1, 20))
    q, k, v = (g.tensor("batch", heads, "length", 4) for heads in (4, 2, 2))
    cos, sin = g.weights(9, 2), g.weights(9, 2)
    q = g.case("RotaryEmbedding", q, cos, sin, g.indices("batch", "length", below=9, signed=False))
    past = g.tensor("batch", 2, "past", 4), g.tensor("batch", 2, "past", 4)
    mask = g.tensor("length", "past + length")
    g.output(*g.op_with_outputs("Attention", 3, q, k, v, mask, *past, is_causal=1))
    g.case("Einsum", k, past[0], equation="bhld,bhpd->bpl")
    g.case("Einsum", mask, mask, equation="ij,ij->i")
    g.case("Gemm", mask, mask, g.tensor("length"), transB=1, alpha=0.5)
    return g


def quantised() -> Ranged:
    g = Ranged(rows=(1, 5), depth=(3, 600))
    x, scale, zero = g.op_with_outputs("DynamicQuantizeLinear", 3, g.tensor("rows", "depth"))
    g.case("DequantizeLinear", x, scale, zero)
    g.case("MatMulInteger", x, g.op("Transpose", x), zero, zero)
    taps = g.constant(g.generator.integers(0, 255, (2, 1, 3), np.uint8))
    g.case("ConvInteger", g.op("Unsqueeze", x, g.ints(1)), taps, zero, strides=[2])
    scales = g.tensor("rows", "(depth + 3) // 4")
    g.case("DequantizeLinear", x, scales, block_size=4)
    return g


@pytest.mark.parametrize(
    "make",
    [
        windows,
        recurrent,
        *(pytest.param(make, marks=long) for make in (images, normalisations, attention, quantised)),
    ],
)
def test_operators_agree_with_onnx_runtime(make: Callable[[], Ranged], tmp_path: Path) -> None:
    make().check(tmp_path)


@long
@pytest.mark.parametrize("make", [windows, images, normalisations, recurrent, attention])
def test_bits_are_those_of_fixed_builds(make: Callable[[], Ranged], tmp_path: Path) -> None:
    g = make()
    sizes = g.some_sizes()
    g.assert_fixed_builds_agree(g.build(tmp_path, sanitizers=""), tmp_path, [sizes[0], sizes[-1]])


@long
@pytest.mark.parametrize("make", [windows, images, normalisations, recurrent, attention, quantised])
def test_bits_ignore_the_bounds(make: Callable[[], Ranged], tmp_path: Path) -> None:
    g = make()
    wide = g.build(
        tmp_path, ranges={name: (0, 9 * high) for name, (_, high) in g.ranges.items() if name != "length"}
    )
    g.check(tmp_path, g.some_sizes()[-2:], same_as=[wide], sanitizers="")
    g.resize({**g.sizes, next(iter(g.ranges)): 0})
    assert wide.run(g.arrays)[0].size == 0


@long
def test_a_long_product_is_cut_by_its_actual_depth(tmp_path: Path) -> None:
    g = Ranged(depth=(0, 9000))
    g.case("MatMul", g.tensor(3, "depth"), g.tensor("depth", 5))
    sizes = [{"depth": depth} for depth in (1, 4096, 4097, 8192, 9000)]
    program = g.check(tmp_path, [{"depth": 0}, *sizes], atol=1e-3)
    g.assert_fixed_builds_agree(program, tmp_path, sizes[1:4])
    g.resize({"depth": 700})
    g.assert_same_bits(program, g.build(tmp_path, ranges={"depth": (1, 800)}, sanitizers=""))


def test_a_window_that_does_not_fit_ends_the_run(tmp_path: Path) -> None:
    g = Ranged(time=(1, 20))
    g.case("Conv", g.tensor(1, 2, "time"), g.weights(3, 2, 5), strides=[2])
    g.assert_run_fails(g.check(tmp_path, [{"time": 5}, {"time": 20}]), {"time": 4}, "shape|size")


@long
@pytest.mark.parametrize("mode", ["force_fp16", "allow_mix_precision_bf16"])
def test_what_follows_from_sizes_is_rounded_like_a_constant(mode: str, tmp_path: Path) -> None:
    g = Ranged(length=(1, 3000))
    x = g.tensor("length", 4)
    length = g.op("Cast", g.size(x), to=1)
    lowest = g.op("Expand", g.scalar(np.finfo(np.float32).min, np.float32), g.op("Shape", x))
    g.case("Mul", g.op("Trilu", lowest), g.op("Relu", g.op("MatMul", x, g.weights(4, 4, scale=0.01))))
    g.case("Slice", x, g.op("Cast", g.op("Sub", length, g.scalar(1, np.float32)), to=7), g.ints(3000))
    flags = [f"--precision_mode={mode}"]
    program = g.build(tmp_path, flags, sanitizers="")
    g.assert_fixed_builds_agree(program, tmp_path, [{"length": 2999}], flags=flags)


@long
def test_an_up_block_keeps_its_rewrite(tmp_path: Path) -> None:
    g = Ranged(batch=(1, 2), height=(1, 7), width=(1, 9))
    x, skip = g.tensor("batch", 8, "height", "width"), g.tensor("batch", 4, "2 * height", "2 * width")
    doubled = g.op("ConvTranspose", x, g.weights(8, 16, 2, 2, scale=0.3), g.weights(16), strides=[2, 2])
    both = g.op("Concat", skip, g.op("Add", doubled, g.op("Conv", skip, g.weights(16, 4, 1, 1))), axis=1)
    g.case("Conv", both, g.weights(8, 20, 3, 3, scale=0.1), g.weights(8), pads=[1, 1, 1, 1])
    program = g.check(tmp_path, atol=1e-4)
    assert "subpixel" in [each["rule"] for each in program.manifest["rewrites"]]
