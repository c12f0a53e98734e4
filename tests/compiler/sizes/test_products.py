"""Products and direct convolutions whose rows, batches, depth, columns and padding a run chooses."""

import random

import numpy as np
import pytest

import harness
from ranged import Ranged


def each(**sizes):
    return [dict(zip(sizes, values, strict=True)) for values in zip(*sizes.values(), strict=True)]


def layers():
    g = Ranged(batch=(1, 3), length=(0, 300))
    x = g.tensor("batch", "length", 20)
    g.case("Relu", g.op("Add", g.op("MatMul", x, g.weights(20, 48, scale=0.2)), g.weights(48)))
    g.case("Add", g.op("MatMul", x, g.weights(20, 13, scale=0.2)), g.tensor("batch", 1, 13))
    g.case("Tanh", g.op("MatMul", g.tensor("length", 601), g.weights(601, 35, scale=0.04)))
    g.case("MatMul", g.op("Transpose", g.tensor("batch", 7, "length"), perm=[0, 2, 1]), g.weights(7, 16))
    g.case("MatMul", g.op("Slice", x, g.ints(1), g.ints(1 << 40), g.ints(1)), g.weights(20, 9, scale=0.2))
    g.case("MatMul", g.tensor(2, "length", 9), g.weights(2, 9, 107, scale=0.3))
    return g, each(batch=[1] * 8 + [2, 3, 1, 3, 2], length=[1, 2, 4, 5, 6, 7, 9, 13, 49, 81, 241, 300, 0])


def attention():
    g = Ranged(batch=(1, 2), length=(1, 250), other=(0, 800))
    queries, keys = g.tensor("batch", 2, "length", 8), g.tensor("batch", "other", 2, 8)
    g.case("MatMul", queries, g.op("Transpose", keys, perm=[0, 2, 3, 1]))
    scores = g.op("Mul", g.tensor("batch", "length", "other"), g.scalar(0.05, np.float32))
    g.case("Add", g.op("MatMul", scores, g.tensor("batch", "other", 19)), g.weights(19))
    g.case("Gemm", g.tensor("other", 5), g.tensor("other", "length"), transA=1, alpha=0.05)
    table = g.op("Slice", g.weights(800, 10, scale=0.05), g.ints(0), g.size(keys, 1), g.ints(0))
    g.case("MatMul", g.tensor(3, "other"), table)
    return g, each(
        batch=[1, 2, 1, 2, 1, 1, 2], length=[1, 7, 13, 250, 5, 8, 3], other=[1, 8, 25, 17, 268, 269, 800]
    )


def along_time():
    g = Ranged(batch=(1, 3), time=(3, 500))
    x = g.tensor("batch", 6, "time")
    wide = g.op("Conv", x, g.weights(40, 6, 1, scale=0.4))
    g.case("Conv", wide, g.weights(17, 40, 3, scale=0.1), strides=[2])
    g.case("Conv", wide, g.weights(24, 40, 7, scale=0.06), g.weights(24), dilations=[3], pads=[9, 9])
    g.case("Conv", x, g.weights(16, 3, 4, scale=0.3), group=2, strides=[3], auto_pad="SAME_UPPER")
    deep = g.op("Conv", x, g.weights(1090, 6, 1, scale=0.4))
    g.case("Conv", deep, g.weights(8, 1090, 3, scale=0.02), pads=[1, 1])
    return g, each(batch=[1, 3, 2, 3, 1, 1, 1], time=[3, 4, 39, 81, 119, 241, 500])


def over_images():
    g = Ranged(batch=(1, 3), height=(1, 40), width=(1, 500))
    x = g.tensor("batch", 3, "height", "width")
    stem = g.case("Conv", x, g.weights(16, 3, 3, 3, scale=0.2), strides=[2, 2], pads=[1] * 4)
    g.case("Conv", stem, g.weights(20, 16, 1, 1, scale=0.3))
    inner = g.op("Relu", g.op("Conv", x, g.weights(16, 3, 1, 1)))
    g.case("Conv", inner, g.weights(16, 16, 1, 1, scale=0.3), strides=[2, 2])
    g.case("Conv", inner, g.weights(18, 16, 2, 3, scale=0.1), strides=[2, 1], auto_pad="SAME_LOWER")
    gate = g.op("Sigmoid", g.op("Conv", g.op("GlobalAveragePool", inner), g.weights(16, 16, 1, 1, scale=0.3)))
    g.case("Conv", g.op("Mul", inner, gate), g.weights(8, 16, 1, 1, scale=0.3))
    return g, each(batch=[1, 3, 3, 2, 1, 2], height=[1, 5, 40, 33, 2, 7], width=[1, 6, 1, 47, 481, 500])


# Along a ranged axis, the choice of Winograd may differ from a fixed build's.
DIRECT = "--knob=arithmetic=direct"
MODELS = pytest.mark.parametrize("model", [layers, attention, along_time, over_images])


@MODELS
def test_sizes_around_tiles_and_blocks(tmp_path, model):
    g, sizes = model()
    g.check(tmp_path, sizes, atol=3e-5, flags=[DIRECT], share_all=True)


@pytest.mark.long
@pytest.mark.parametrize("preset", ["rows3+fetch_both", "columns2+fetch_inputs"])
@pytest.mark.parametrize("model", [along_time, over_images])
def test_presets_cut_the_maps_of_each_run(tmp_path, model, preset):
    g, sizes = model()
    plain = g.build(tmp_path, [DIRECT], sanitizers="")
    program = g.check(
        tmp_path, sizes, atol=3e-5, flags=[DIRECT, f"--knob=conv_preset={preset}"], same_as=[plain]
    )
    assert "prefetch_run" in program.source
    assert "prefetch_run" not in plain.source


@pytest.mark.long
@MODELS
@pytest.mark.parametrize("mode", ["force_fp16", "cube_fp16in_fp32out"])
def test_narrow_operands_give_the_bits_of_a_fixed_build(tmp_path, model, mode):
    g, sizes = model()
    flags = [DIRECT, f"--precision_mode={mode}"]
    g.assert_fixed_builds_agree(g.build(tmp_path, flags), tmp_path, [sizes[0], sizes[3]], flags=flags)


@pytest.mark.long
@MODELS
def test_every_target_and_bound_gives_the_bits_of_a_fixed_build(tmp_path, model):
    g, sizes = model()
    wider = {name: (low, 2 * high + 1) for name, (low, high) in g.ranges.items()}
    others = [
        g.build(tmp_path, [DIRECT], target=target, sanitizers="") for target in harness.FLOAT_TARGETS[1:]
    ]
    others.append(g.build(tmp_path, [DIRECT], ranges=wider, sanitizers=""))
    program = g.check(tmp_path, sizes, same_as=others, atol=3e-5, flags=[DIRECT])
    g.assert_fixed_builds_agree(program, tmp_path, sizes[2:4], flags=[DIRECT])


@pytest.mark.long
@pytest.mark.parametrize("seed", range(12))
def test_narrow_ranges_and_odd_windows(tmp_path, seed):
    """Ranges decide which loops and tests are written, and small ones decide the most."""
    pick = random.Random(seed).choice
    spans = [(0, 1), (1, 2), (0, 5), (2, 3), (3, 9), (1, 30), (100, 130)]
    g = Ranged(a=pick(spans), b=pick(spans), n=pick([(1, 2), (2, 5)]), side=pick([(7, 8), (7, 70)]))
    for _ in range(6):
        rows, depth, columns = pick(["a", "a", 1, 7]), pick(["b", "b", 5]), pick(["a", "b", 3, 40])
        is_packed = isinstance(depth, int) and isinstance(columns, int)
        right = g.weights(depth, columns) if is_packed else g.tensor(*pick([(), ("n",)]), depth, columns)
        g.case("MatMul", g.tensor(*pick([(), ("n",)]), rows, depth), right)
    g.case("MatMul", g.tensor("a", 6), g.weights(6, pick([3, 17, 70])))
    for _ in range(4):
        kernel, strides = ([pick([1, 2, 3]) for _ in range(2)] for _ in range(2))
        x = g.tensor(pick(["n", 1]), 4, pick(["side", 9]), pick(["side", "side", 7]))
        window = {
            "strides": strides,
            "dilations": [pick([1, 2]), 1],
            "pads": [pick([0, 1]) for _ in range(4)],
        }
        g.case("Conv", x, g.weights(pick([8, 20]), 4, *kernel, scale=0.2), **window)
    g.check(tmp_path, g.some_sizes()[::-2], atol=3e-5, flags=[DIRECT], share_all=True)
