"""Fusion along ranged axes: the groups of a fixed build, and bits that no bound changes."""

import os

import numpy as np
import pytest

import command_support
from compiler.optimise.fusing import FP16, OFF, groups
from compiler.optimise.test_random_fusion import EXTREMES, SUMS, add_step
from ranged import Ranged

EVERYTHING = "--fuse=reduce,concat"
SEEDS = range(int(os.environ.get("TEST_RANDOM_FUSIONS", "1")))
HEADS, WIDTH = 2, 8


def groups_of(g, folder, *flags, **ranges):
    path = command_support.save(g.model(), folder)
    return groups(command_support.inspect(path, *g.flags(**ranges), *flags))


def encoder(longest):
    """Causal attention and a normalisation, as exporters decompose them."""
    g = Ranged(batch=(1, 3), length=(1, longest))
    x = g.tensor("batch", "length", HEADS * WIDTH)
    batch, length = g.size(x, 0), g.size(x, 1)

    def heads(*order):
        rows = g.op("MatMul", x, g.weights(HEADS * WIDTH, HEADS * WIDTH, scale=0.2))
        return g.op("Transpose", g.op("Reshape", rows, g.ints(batch, length, HEADS, WIDTH)), perm=order)

    places = g.op("Range", g.scalar(0), g.op("Squeeze", length), g.scalar(1))
    is_seen = g.op("LessOrEqual", places, g.op("Unsqueeze", places, g.ints(1)))
    queries, keys, values = heads(0, 2, 1, 3), heads(0, 2, 3, 1), heads(0, 2, 1, 3)
    scores = g.op("Where", is_seen, g.op("MatMul", queries, keys, name="scores"), g.scalar(-1e4, np.float32))
    mixed = g.op("MatMul", g.op("Softmax", scores, name="softmax"), values, name="mixed")
    merged = g.op("Reshape", g.op("Transpose", mixed, perm=[0, 2, 1, 3]), g.ints(batch, length, -1))
    total = g.op("Add", g.op("MatMul", merged, g.weights(HEADS * WIDTH, HEADS * WIDTH, scale=0.2)), x)
    g.case("LayerNormalization", total, g.weights(HEADS * WIDTH))
    g.case("Softmax", g.op("Trilu", g.tensor("batch", "length", "length")))
    return g


def test_attention_has_the_groups_of_a_fixed_build_and_a_shorter_last_band(tmp_path):
    g = encoder(300)
    fused = groups_of(g, tmp_path)
    assert any({"scores", "softmax", "mixed"} <= set(group.split()) for group in fused)
    assert set(groups_of(g, tmp_path, batch=(2, 2), length=(100, 100))) <= set(fused)
    sizes = [(1, 1), (1, 24), (1, 25), (1, 49), (3, 129), (2, 256), (2, 257), (3, 300)]
    program = g.check(tmp_path, [{"batch": batch, "length": length} for batch, length in sizes])
    assert "band_start" in program.c_file.read_text()
    g.assert_fixed_builds_agree(program, tmp_path, [{"batch": 2, "length": 257}], optimisation="-O0")


@pytest.mark.long
@pytest.mark.parametrize("longest", [40, 2000, 5000])
def test_no_bound_changes_the_roundings_of_a_mode(longest, tmp_path):
    g = encoder(30)
    options = {"flags": [FP16, EVERYTHING], "sanitizers": ""}
    short = g.build(tmp_path, **options)
    long = g.build(tmp_path, ranges={"batch": (1, 2), "length": (2, longest)}, **options)
    for length in (2, 30):
        g.resize({"batch": 2, "length": length})
        g.assert_same_bits(short, long)


@pytest.mark.parametrize("threshold", [1, pytest.param(3, marks=pytest.mark.long)])
def test_a_mode_rounds_alike_where_a_high_bound_cuts_a_sum_in_pieces(threshold, tmp_path):
    g = Ranged(time=(1, 100))
    x = g.op("Mul", g.tensor(40, "time"), g.weights(40, 1))
    sums = g.op("Add", g.op("MatMul", x, g.tensor("time", 8)), g.weights(8))
    g.case("Tanh", g.op("Mul", sums, g.weights(8, scale=0.1)))
    g.case("Softmax", g.op("Mul", x, g.weights(40, 1)))
    centred = g.op("Sub", x, g.op("ReduceMean", x, g.ints(1)))
    g.case("Div", centred, g.op("Sqrt", g.op("ReduceMean", g.op("Mul", centred, centred), g.ints(1))))
    options = {"flags": [FP16, f"--recomputation_threshold={threshold}"], "sanitizers": ""}
    g.assert_same_bits(
        g.build(tmp_path, **options), g.build(tmp_path, ranges={"time": (1, 70000)}, **options)
    )


class Drawn(Ranged):
    """For `add_step`, whose sizes are integers: these two stand for the ranges."""

    M, N = 1000, 1000_000

    def __init__(self, seed):
        super().__init__(m=(1, 19), n=(1, 5))
        self.random, self.values = np.random.default_rng(seed), self.random

    def data(self, *shape):
        def named(size):
            parts = [(size // self.N, " * n"), (size % self.N // self.M, " * m"), (size % self.M, "")]
            text = " + ".join(f"{times}{name}".removeprefix("1 * ") for times, name in parts if times)
            return text if size >= self.M else int(size)

        return self.tensor(*map(named, shape), fill=lambda actual, _: self.values(*actual))

    def number(self, value):
        return self.scalar(value, np.float32)


def random_graph(seed, reductions):
    g = Drawn(seed)
    for _ in range(3):
        shape = tuple(int(size) for size in g.random.permutation([g.M, g.N, g.random.choice([2, 16, g.M])]))
        shapes = {g.op("Mul", g.data(*shape), g.data(*shape)): shape}
        for _ in range(10):
            x = list(shapes)[-1] if g.random.random() < 0.8 else str(g.random.choice(list(shapes)))
            result, shape = add_step(g, x, shapes, reductions)
            shapes[result] = shape
    read = {name for node in g.nodes for name in node.input}
    g.output(*(node.name for node in g.nodes if node.name not in read))
    return g


@pytest.mark.parametrize("seed", SEEDS)
def test_random_graphs_have_the_bits_of_the_unfused_build(seed, tmp_path):
    g = random_graph(seed, SUMS + EXTREMES)
    unfused = g.build(tmp_path, [OFF], sanitizers="")
    fused = g.check(tmp_path, flags=[EVERYTHING], same_as=[unfused], rtol=1e-3, atol=1e-4)
    assert len(fused.manifest["kernels"]) < len(unfused.manifest["kernels"])


@pytest.mark.parametrize("seed", range(2 * len(SEEDS)))
def test_no_bound_changes_the_groups_of_random_graphs(seed, tmp_path):
    g = random_graph(seed, EXTREMES)
    wanted = groups_of(g, tmp_path, FP16, EVERYTHING)
    for ranges in ({"m": (0, 2), "n": (0, 2)}, {"m": (30, 60), "n": (2, 300)}):
        assert groups_of(g, tmp_path, FP16, EVERYTHING, **ranges) == wanted


def test_no_bound_decides_whether_a_scatter_becomes_a_mask(tmp_path):
    g = Ranged(18, picks=(1, 3), rows=(20, 30))
    for count, rows in (("picks", 20), (8, "rows")):
        x, places = g.op("Mul", g.tensor(rows, 8), g.tensor(rows, 8)), g.indices(count, 1, below=rows)
        halves = g.op("Expand", g.scalar(0.5, np.float32), g.ints(g.size(places), 8))
        g.case("Tanh", g.op("Add", g.op("ScatterND", x, places, halves), g.weights(8)))
    options = {"flags": ["--precision_mode_v2", "fp16"], "sanitizers": ""}
    wide = g.build(tmp_path, ranges={"picks": (0, 600), "rows": (1, 600)}, **options)
    g.assert_same_bits(g.build(tmp_path, **options), wide)
