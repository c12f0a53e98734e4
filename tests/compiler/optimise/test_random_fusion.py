"""Random elementwise, broadcast, reduce and concat graphs under random flags.

TEST_RANDOM_FUSIONS sets the number of graphs.
"""

import os

import numpy as np
import pytest

import zoo
from compiler.optimise.fusing import BLACKLIST, FP16, OFF, Net, assert_same_outputs

SEEDS = range(int(os.environ.get("TEST_RANDOM_FUSIONS", "2")))
PARTS, STEPS = 5, 10
SUMS = ("ReduceSum", "ReduceMean", "ReduceProd")
EXTREMES = ("ReduceMax", "ReduceMin")


def add_step(net, x, shapes, reductions):
    """One node on x, or a few where values must stay moderate. Gives the result and its shape."""
    random, shape = net.random, shapes[x]
    axis = int(random.integers(len(shape)))

    def partner(fits, otherwise):
        others = [name for name in shapes if fits(shapes[name])]
        if others and random.random() < 0.6:
            other = str(random.choice(others))
            return other, shapes[other]
        return net.data(*otherwise), otherwise

    def resized(extent, base=shape):
        return (*base[:axis], extent, *base[axis + 1 :])

    match random.choice(
        ["unary", "binary", "where", "turn", "reduce", "concat"], p=[0.25, 0.35, 0.05, 0.05, 0.15, 0.15]
    ):
        case "unary":
            return net.op(str(random.choice(["Neg", "Abs", "Relu", "Tanh", "Sigmoid"])), x), shape
        case "binary":
            other, its = partner(
                lambda each: all(1 in pair or pair[0] == pair[1] for pair in zip(each, shape, strict=True)),
                resized(1),
            )
            op = str(random.choice(["Add", "Sub", "Mul", "Max"]))
            return net.op(op, x, other), np.broadcast_shapes(shape, its)
        case "where":
            is_low = net.op("Less", net.data(*shape), net.number(0))
            return net.op("Where", is_low, x, partner(shape.__eq__, shape)[0]), shape
        case "turn":
            return net.op("Transpose", x), shape[::-1]
        case "reduce":
            op = str(random.choice(reductions))
            return net.op(op, net.op("Tanh", x) if op == "ReduceProd" else x, net.constant([axis])), resized(
                1
            )
        case _:
            other, its = partner(lambda each: resized(1, each) == resized(1), resized(3))
            joined = net.op("Concat", net.op("Neg", other) if other in net.inputs else other, x, axis=axis)
            return joined, resized(shape[axis] + its[axis])


def random_net(seed, dtype, reductions):
    net = Net(dtype, seed)
    for _ in range(PARTS):
        shape = tuple(int(extent) for extent in net.random.choice([2, 3, 5, 16, 19], 3))
        # Many steps only choose or move values, so each part starts with some that round.
        x = net.data(*shape)
        for op in net.random.choice(["Add", "Sub", "Mul"], 3):
            x = net.op(str(op), x, net.data(*shape))
        shapes = {x: shape}
        for _ in range(STEPS):
            names = list(shapes)
            x = names[-1] if net.random.random() < 0.8 else str(net.random.choice(names))
            result, shape = add_step(net, x, shapes, reductions)
            shapes[result] = shape
    read = {name for node in net.nodes for name in node.input}
    net.output(*(node.name for node in net.nodes if node.name not in read or net.random.random() < 0.05))
    return net


def random_flags(random):
    """Gives the string, and the largest group that it allows."""
    passes = ",".join(name for name in ("reduce", "concat") if random.random() < 0.7)
    size = int(random.choice([2, 3, 7, 64]))
    items = [
        "--enable_autofuse=true",
        f"--autofuse_enable_pass={passes}",
        f"--recomputation_threshold={random.choice([1, 2, 3, 255])}",
        f"--max_fusion_size={size}",
        f"{BLACKLIST}={random.choice(['', 'all', 'Add,Mul'])}",
    ]
    return "--autofuse_flags=" + ";".join(items), size


@pytest.mark.parametrize("seed", SEEDS)
def test_float32_has_the_bits_of_the_unfused_build(seed, tmp_path):
    net = random_net(seed, np.float32, SUMS + EXTREMES)
    unfused = net.run(tmp_path, OFF)
    assert zoo.relative_error(unfused.outputs, net.reference()) < 1e-4
    assert max(len(kernel["nodes"]) for kernel in unfused.manifest["kernels"]) == 1
    for flags, size in [("--enable_autofuse", 64), random_flags(net.random), random_flags(net.random)]:
        fused = net.run(tmp_path, flags)
        assert_same_outputs(net, fused, unfused)
        assert 1 < max(len(kernel["nodes"]) for kernel in fused.manifest["kernels"]) <= size


@pytest.mark.parametrize("seed", SEEDS)
def test_float16_is_unfused_by_default_and_under_all_and_closer_to_float32_in_a_mode(seed, tmp_path):
    net = random_net(seed, np.float16, EXTREMES)
    unfused = net.run(tmp_path, OFF)
    assert_same_outputs(net, net.run(tmp_path), unfused)
    listed = net.run(tmp_path, FP16, random_flags(net.random)[0], f"{BLACKLIST}=all")
    assert_same_outputs(net, listed, unfused)
    # One rounding can undo another by luck, which a broadcast repeats, so each distinct value has one vote.
    columns = [
        np.concatenate([array.ravel().astype(np.float32) for array in outputs])
        for outputs in (net.reference(), net.run(tmp_path, FP16).outputs, unfused.outputs)
    ]
    wanted, enhanced, rounded = np.unique(np.stack(columns), axis=1)
    gain = np.abs(rounded - wanted) - np.abs(enhanced - wanted)
    assert np.sum(gain > 0) > np.sum(gain < 0)
