"""The random operators: their generator, their distributions, and what a draw depends on."""

import hashlib
import math
import re
import struct
import subprocess

import numpy as np
import pytest
from onnx import TensorProto, helper

import command_support
import harness
import zoo
from graphs import Graph
from ranged import Ranged

COUNT = 100_000
CHANCES = np.float32([0, 0.001, 0.3, 0.5, 0.9, 1])
LOGITS = np.float32([[0, 1, -np.inf, 2, -3], [-np.inf, 1000, 1000, 999, -np.inf]])


def threefry(key, counter):
    """Threefry-2x32-20, which the first test holds to Random123's known answers."""
    keys = [np.uint32([word]).ravel() for word in (*key, key[0] ^ key[1] ^ 0x1BD11BDA)]
    low, high = np.uint32(counter[0]) + keys[0], np.uint32(counter[1]) + keys[1]
    for injection in range(1, 6):
        for places in (13, 15, 26, 6) if injection % 2 else (17, 29, 16, 24):
            low = low + high
            high = (high << places | high >> 32 - places) ^ low
        low, high = low + keys[injection % 3], high + keys[(injection + 1) % 3] + injection
    return low, high


def uniform(name, shape, seed=0, run=0, turns=(), attribute=None):
    """What the manual says that a RandomUniform gives."""
    text = name.encode() + (b"" if attribute is None else b"\0" + struct.pack("<f", attribute))
    key = threefry((seed % 2**32, seed >> 32), (run, 0))
    key = threefry(key, struct.unpack(">2I", hashlib.sha256(text).digest()[:8]))
    for turn in turns:
        key = threefry(key, (turn, 0))
    words, _ = threefry(key, (np.arange(math.prod(shape)), 0))
    return np.float32((words >> 8) / 2**24).reshape(shape)


def run(program, inputs, folder, *flags):
    harness.execute(program.folder / program.name, *zoo.save_inputs(inputs, folder), *flags, "-o", folder)
    return zoo.load_outputs(folder)


def assert_uniform(values):
    """Kolmogorov and Smirnov's test, at a level of 0.001."""
    ordered = np.sort(np.float64(values), axis=None)
    distance = np.abs(ordered - (np.arange(ordered.size) + 0.5) / ordered.size).max() + 0.5 / ordered.size
    assert distance * math.sqrt(ordered.size) < 1.95


def assert_counts(counts, chances):
    """Pearson's test at a level of 0.001, by Wilson and Hilferty's approximation."""
    expected = np.asarray(chances) * np.sum(counts)
    assert not np.any(counts[expected == 0])
    counts, expected = counts[expected > 0], expected[expected > 0]
    if freedom := len(counts) - 1:
        spread = 2 / 9 / freedom
        assert np.sum((counts - expected) ** 2 / expected) < freedom * (1 - spread + 3.09 * spread**0.5) ** 3


def assert_independent(first, second):
    cells = np.int64(first.ravel() * 8) * 8 + np.int64(second.ravel() * 8)
    assert_counts(np.bincount(cells, minlength=64), np.full(64, 1 / 64))


def normal_share(x):
    return 0.5 + 0.5 * np.vectorize(math.erf)(np.float64(x) / math.sqrt(2))


@pytest.fixture(scope="module")
def sampler(tmp_path_factory):
    g = Graph()
    like = g.constant(np.zeros(COUNT, np.float32))
    g.output(
        g.op("RandomUniform", name="plain", shape=[COUNT]),
        g.op("RandomUniformLike", like, name="like"),
        g.op("RandomUniformLike", like, name="seeded", seed=1.5),
        g.op("RandomUniform", name="wide", shape=[COUNT], low=-3e38, high=3e38),
        g.op("RandomUniform", name="double", shape=[COUNT], low=-2.0, high=6.0, dtype=TensorProto.DOUBLE),
        g.op("RandomUniform", name="half", shape=[COUNT], dtype=TensorProto.FLOAT16),
        g.op("RandomNormal", name="normal", shape=[COUNT]),
        g.op("RandomNormalLike", like, name="shifted", mean=5.0, scale=0.25, dtype=TensorProto.DOUBLE),
        g.op("Bernoulli", g.constant(np.tile(CHANCES, (COUNT, 1))), name="hits", dtype=TensorProto.BOOL),
        g.op("Multinomial", g.constant(LOGITS), name="classes", sample_size=COUNT),
    )
    program = harness.build(g.model(), tmp_path_factory.mktemp("sampler"), share_all=True)
    return g, program, dict(zip(g.outputs, program.run([]), strict=True))


def test_the_generator_is_threefry(sampler):
    known = [
        ((0, 0), (0, 0), (0x6B200159, 0x99BA4EFE)),
        ((2**32 - 1,) * 2, (2**32 - 1,) * 2, (0x1CB996FC, 0xBB002BE7)),
        ((0x13198A2E, 0x03707344), (0x243F6A88, 0x85A308D3), (0xC4923A9C, 0x483DF7A0)),
    ]
    for key, counter, answer in known:
        assert tuple(word.item() for word in threefry(key, counter)) == answer
    drawn = sampler[2]
    harness.assert_same_bits(drawn["plain"], uniform("plain", [COUNT]))
    harness.assert_same_bits(drawn["seeded"], uniform("seeded", [COUNT], attribute=1.5))


def test_distributions(sampler):
    drawn = sampler[2]
    assert_uniform(drawn["plain"])
    assert_uniform(np.float64(drawn["wide"]) / 6e38 + 0.5)
    assert_uniform((drawn["double"] + 2) / 8)
    assert_uniform(drawn["double"] * 2**21 % 1)
    assert_uniform(drawn["half"])
    assert (drawn["half"].dtype, drawn["half"].max()) == (np.float16, 1 - 2**-11)
    assert_uniform(normal_share(drawn["normal"]))
    assert_uniform(normal_share((drawn["shifted"] - 5) / 0.25))
    edges = np.array([-np.inf, -3.5, -3, -2, 2, 3, 3.5, np.inf])
    assert_counts(np.histogram(drawn["normal"], edges)[0], np.diff(normal_share(edges)))
    for hits, chance in zip(drawn["hits"].T, np.float64(CHANCES), strict=True):
        assert_counts(np.bincount(hits, minlength=2), [1 - chance, chance])
    for classes, logits in zip(drawn["classes"], np.float64(LOGITS), strict=True):
        weights = np.exp(logits - logits.max())
        assert_counts(np.bincount(classes, minlength=5), weights / weights.sum())


def test_nodes_neighbours_and_seeds_are_independent(sampler, tmp_path):
    _, program, drawn = sampler
    assert_independent(drawn["plain"], drawn["like"])
    for values in (drawn["plain"], normal_share(drawn["normal"])):
        for distance in (1, 8, 1000):
            assert_independent(*values.reshape(-1, 2, distance).swapaxes(0, 1))
    for seed in (1, 2**64 - 1):
        other = run(program, [], tmp_path, f"--seed={seed}")[0]
        harness.assert_same_bits(other, uniform("plain", [COUNT], seed))
        assert_independent(drawn["plain"], other)


@pytest.mark.parametrize("target", harness.TARGETS)
def test_every_target_and_thread_count_draws_the_same(sampler, target, tmp_path):
    g, program, drawn = sampler
    if target != harness.TARGETS[0]:
        program = harness.build(g.model(), tmp_path, target=target, share_all=True, compiler="clang")
    for name, actual in zip(g.outputs, program.run([], threads=3), strict=True):
        harness.assert_same_bits(actual, drawn[name], name)


@pytest.mark.parametrize("seed", ["-1", "", "1.5", " 1", str(2**64)])
def test_a_bad_seed_is_refused(sampler, seed, tmp_path):
    with pytest.raises(harness.CommandError, match="give a whole number from 0 to"):
        run(sampler[1], [], tmp_path, f"--seed={seed}")


def test_an_index_is_logical_whatever_the_bounds_and_the_layout(tmp_path):
    g = Ranged(batch=(0, 3), time=(1, 21))
    x = g.tensor("batch", 5, "time")
    turned = g.op("Transpose", x, perm=[0, 2, 1])
    g.case("Add", turned, g.op("RandomUniformLike", turned, name="noise"))
    g.case("Bernoulli", g.op("Abs", turned), name="hits")
    g.case("Multinomial", g.tensor("batch", "time"), name="classes", sample_size=9, dtype=TensorProto.INT64)
    program = g.build(tmp_path)
    for sizes in g.some_sizes():
        g.resize(sizes)
        noisy, hits, classes = program.run(g.arrays)
        values, ends = g.arrays[0].transpose(0, 2, 1), np.exp(np.float64(g.arrays[1])).cumsum(1)
        harness.assert_same_bits(noisy, values + uniform("noise", values.shape))
        harness.assert_same_bits(hits, np.float32(uniform("hits", values.shape) < np.abs(values)))
        points = uniform("classes", (len(ends), 9)) * ends[:, -1:]
        harness.assert_same_bits(classes, (ends[:, None] <= points[..., None]).sum(2))


def test_gears_and_narrow_modes_keep_the_draws(tmp_path):
    g = Ranged(length=(1, 11))
    g.case("RandomUniformLike", g.op("Relu", g.tensor("length", 3)), name="noise")
    flags = ["--input_shape=x0:-1,3", "--dynamic_dims=2;11", "--precision_mode=force_fp16"]
    program = harness.build(g.model(), tmp_path, flags=flags)
    for length in (2, 11):
        g.resize({"length": length})
        harness.assert_same_bits(program.run(g.arrays)[0], uniform("noise", [length, 3]))


def body(name, nodes, inputs, outputs):
    ports = ([helper.make_empty_tensor_value_info(each) for each in side] for side in (inputs, outputs))
    return helper.make_graph(nodes, name, *ports)


def test_each_turn_of_a_loop_draws_anew(tmp_path):
    def draw(name):
        return helper.make_node("RandomUniform", [], [name], name=name, shape=[3])

    g = Ranged(length=(1, 4))
    rows = body("rows", [draw("inner")], ["row"], ["inner"])
    scan = helper.make_node("Scan", [g.tensor("length", 2)], ["stack"], body=rows, num_scan_inputs=1)
    g.case("Loop", g.scalar(2), "", body=body("rolled", [scan], ["i", "go"], ["go", "stack"]))
    # A carried value that grows has its loop unrolled.
    grow = [draw("piece"), helper.make_node("Concat", ["old", "piece"], ["new"], axis=0)]
    growing = body("unrolled", grow, ["j", "on", "old"], ["on", "new"])
    g.case("Loop", g.scalar(3), "", g.constant(np.zeros(0, np.float32)), body=growing)
    stacks, grown = g.build(tmp_path).run(g.arrays)
    expected = [[uniform("inner", [3], turns=(outer, inner)) for inner in range(4)] for outer in range(2)]
    harness.assert_same_bits(stacks, np.array(expected))
    harness.assert_same_bits(grown, np.concatenate([uniform("piece", [3], turns=[j]) for j in range(3)]))


CALLER = """
#include "m.h"
#include <stdio.h>
#include <string.h>

static unsigned char own[m_WORKSPACE_BYTES];

static void step(void *workspace, int64_t index) {
    float y;
    if ((workspace ? m_run_in(workspace, NULL, &index, &y) : m_run(&index, &y)) == m_OK) printf("%a\\n", y);
}

int main(void) {
    memset(own, 0xa5, sizeof own);
    step(NULL, 0), step(NULL, 99), step(NULL, 0), step(own, 0);
    if (m_seed(7) != m_OK) return 1;
    step(NULL, 0), step(NULL, 0), step(own, 0);
    m_reset();
    step(NULL, 0);
    if (m_seed_in(own, 9) != m_OK || m_seed_in(NULL, 9) != m_NO_WORKSPACE) return 1;
    step(own, 0), step(own, 0);
    m_reset_in(own);
    step(own, 0), step(NULL, 0);
}
"""


@pytest.mark.parametrize("flags", [[], ["--state=next:total"]])
def test_each_workspace_counts_its_good_runs_since_a_seed_or_a_reset(flags, tmp_path):
    g = Graph()
    noise = g.op("RandomUniform", name="noise", shape=[4])
    g.output(g.op("Gather", noise, g.input(np.int64(0))))
    if flags:
        g.output(g.op("Add", g.input(np.zeros(4, np.float32), "total"), noise, name="next"))
    folder = harness.generate(g.model(), tmp_path, flags=["--name=m", *flags]).folder
    (folder / "caller.c").write_text(CALLER)
    harness.execute("gcc", "-fsanitize=address,undefined", "caller.c", "m.c", "-lm", "-o", "m", cwd=folder)
    calls = [(0, 0), (0, 1), (0, 0), (7, 0), (7, 1), (0, 1), (7, 0), (9, 0), (9, 1), (9, 0), (7, 1)]
    printed = [float.fromhex(line) for line in harness.execute(folder / "m").split()]
    assert printed == [uniform("noise", [4], *call)[0] for call in calls]


def noisy_layer():
    g = Graph()
    x = g.input(np.ones((8, 64), np.float32))
    weights = g.constant(np.random.default_rng(0).standard_normal((64, 64), np.float32) / 8)
    g.output(g.op("MatMul", g.op("Add", x, g.op("RandomNormalLike", x)), weights))
    return g.model()


def test_a_draw_fuses_in_the_vector_tier(tmp_path):
    g = Graph()
    x = g.input(np.ones((8, 64), np.float32))
    g.output(g.op("Relu", g.op("Add", x, g.op("RandomNormalLike", x))))
    kernels = harness.generate(g.model(), tmp_path).manifest["kernels"]
    assert [kernel["tier"] for kernel in kernels] == ["vector", "vector"]  # the first makes the key


def test_the_frames_of_a_stream_are_independent(tmp_path):
    g = Graph()
    g.output(g.op("Add", g.input(np.float32(0)), g.op("RandomUniform", shape=[COUNT])))
    program = harness.build(g.model(), tmp_path)
    command = [program.folder / program.name, "--stream"]
    frames = subprocess.run(command, input=bytes(8), capture_output=True, check=True).stdout
    assert_independent(*np.frombuffer(frames, np.float32).reshape(2, COUNT))


@pytest.mark.parametrize(
    "words",
    [
        ["verify", "--precision_mode=force_fp16"],
        pytest.param(["verify", "--precision_mode=force_fp16", "--layers"], marks=pytest.mark.long),
        pytest.param(["tune"], marks=pytest.mark.long),
        pytest.param(
            ["ab", "--vary=precision=original", "--vary=precision=mixed_float16"], marks=pytest.mark.long
        ),
    ],
)
def test_tools_give_a_build_and_its_reference_the_same_draws(words, tmp_path):
    path = command_support.save(noisy_layer(), tmp_path)
    printed = harness.execute(command_support.INGOT, words[0], path, *words[1:], cwd=tmp_path)
    assert re.search(r"\b0\.000[1-9]|\de-04", printed), "the error is that of float16 alone"


def test_a_seed_is_refused_where_nothing_draws(tmp_path):
    g = Graph()
    g.output(g.op("Shape", g.op("RandomNormal", shape=[2])))
    with pytest.raises(harness.CommandError, match="draws no random numbers"):
        run(harness.build(g.model(), tmp_path), [], tmp_path, "--seed=1")


def test_errors(tmp_path):
    g = Graph()
    row = g.input(np.ones(3, np.float32))
    g.output(
        g.op("RandomNormalLike", g.input(np.ones(3, np.int32))),
        g.op("RandomUniform", shape=[2], low=1.0, high=0.0),
        g.op("RandomUniform", shape=[2], high=math.inf),
        g.op("RandomUniform", shape=[-2]),
        g.op("Multinomial", row),
        g.op("Multinomial", g.input(np.ones((2, 0), np.float32))),
        g.op("Multinomial", g.input(np.ones((2, 2), np.float32)), sample_size=0),
        g.op("Multinomial", g.input(np.ones((2, 2), np.float32)), dtype=TensorProto.FLOAT),
    )
    message = command_support.refusal(command_support.save(g.model(), tmp_path))
    for phrase in ["a float type", "above high", "negative", "no classes", "be positive", "int32 or int64"]:
        assert phrase in message
    assert "must be finite" in message
    assert "8 problems" in message
