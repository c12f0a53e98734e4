"""--io_in_workspace: the plain build's bits, while outputs overwrite the inputs that they come from."""

import itertools
import os
import re
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper

import command_support
import harness
import tflite_files
from boards import BOARDS
from command_support import make_model, node, value
from compiler.read.tflite import cases
from graphs import Graph

INSIDE = ("--io_in_workspace", "--max_threads=1")
MLPERF_TINY = command_support.ROOT.parent / "shared" / "data" / "tflite"
SEEDS = int(os.environ.get("TEST_RANDOM_CHAINS", "12"))
QUICK_SEEDS = (2, 4)  # of a board and of the host, whose buffers overlap tightly


def invoke(model, frames, folder, target=harness.TARGETS[0], flags=INSIDE, ways=3, optimisation="-O1"):
    """Gives each frame's outputs, and the manifest. With `ways` 1, every frame goes through NAME_invoke."""
    program = harness.generate(model, folder, target=target, flags=["--name=net", *flags])
    manifest, board = program.manifest, BOARDS.get(target)
    macros = [
        f"-D{role.upper()}(X)=" + " ".join(f"X({index})" for index in range(len(manifest[role])))
        for role in ("inputs", "outputs")
    ]
    compiler = board.compiler if board else ("gcc", *harness.sanitizer_flags("address,undefined"))
    options = ("-std=c11", *harness.WARNINGS, "-Wno-misleading-indentation", optimisation, f"-DWAYS={ways}")
    sources = ("-I.", "net.c", "-x", "c", Path(__file__).with_name("invoke_main.c.in"))
    linking = board.linking if board else ("-lm", *harness.LINKING)
    harness.execute(*compiler, *options, *macros, *sources, *linking, "-o", "net", cwd=program.folder)
    (program.folder / "inputs.bin").write_bytes(b"".join(x.tobytes() for frame in frames for x in frame))
    harness.execute(*(board.runner if board else ()), "./net", cwd=program.folder)
    ports = [(port["name"], port["dtype"], tuple(port["shape"])) for port in manifest["outputs"]]
    return [list(record) for record in np.fromfile(program.folder / "outputs.bin", ports)], manifest


def assert_same(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        for one, other in zip(ours, theirs, strict=True):
            harness.assert_same_bits(np.asarray(one), np.asarray(other))


class RandomChain:
    """Layers of floats or of bytes, whose maps may be read again later, or be outputs too."""

    def __init__(self, seed, dtype):
        self.rng, self.graph, self.dtype = np.random.default_rng(seed), Graph(), dtype
        self.grid = [self.graph.constant(np.float32(1)), self.graph.constant(np.uint8(120))]
        self.has_channels_last = self.chance(0.75)
        shape = (self.pick(1, 1, 1, 2), self.pick(3, 4, 8), self.pick(13, 20, 31), self.pick(1, 5, 8))
        maps = [(self.input(shape), shape)]
        for _ in range(self.pick(3, 4, 6)):
            name, shape = self.layer(*maps[-1])
            alike = [other for other, other_shape in maps if other_shape == shape]
            if alike and self.chance(0.5):
                name = self.add(name, self.pick(*alike))
            elif self.chance(0.15):
                name = self.add(name, self.input(shape))
            maps.append((name, shape))
        for name, _ in [*(each for each in maps[:-1] if self.chance(0.12)), maps[-1]]:
            self.graph.output(self.turned(name, [0, 2, 3, 1]))

    def chance(self, share):
        return self.rng.random() < share

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def turned(self, name, order):
        return self.graph.op("Transpose", name, perm=order) if self.has_channels_last else name

    def input(self, shape):
        shape = (shape[0], *shape[2:], shape[1]) if self.has_channels_last else shape
        return self.turned(self.graph.input(self.levels(shape)), [0, 3, 1, 2])

    def levels(self, shape):
        return self.rng.integers(0, 256, shape).astype(self.dtype)

    def add(self, *names):
        if self.dtype == np.float32:
            return self.graph.op("Add", *names)
        total = self.graph.op("Add", *(self.graph.op("DequantizeLinear", name, *self.grid) for name in names))
        return self.graph.op("QuantizeLinear", total, *self.grid)

    def layer(self, name, shape):
        kind, keeps_shape = self.pick("dense", "dense", "depthwise", "pool"), self.chance(0.5)
        window, strides, dilations, starts, ends, sizes = [], [], [], [], [], []
        for size in shape[2:]:
            taps, stride = self.pick(1, 3, 3, 2, 5), 1 if keeps_shape else self.pick(1, 1, 2)
            dilation = 1 if kind == "pool" else self.pick(1, 1, 2)
            span = (taps - 1) * dilation
            start = self.pick(0, span // 2, span)
            end = span - start if keeps_shape or size <= span else self.pick(0, span // 2)
            drawn = (taps, stride, dilation, start, end, (size + start + end - span - 1) // stride + 1)
            for each, item in zip((window, strides, dilations, starts, ends, sizes), drawn, strict=True):
                each.append(item)
        geometry = {"kernel_shape": window, "strides": strides, "dilations": dilations, "pads": starts + ends}
        filters = shape[1] if keeps_shape or kind != "dense" else self.pick(4, 7, 12, 16)
        result = (shape[0], filters, *sizes)
        if kind == "pool":
            return self.graph.op("MaxPool", name, **geometry), result
        group = shape[1] if kind == "depthwise" else 1
        weights = self.rng.integers(-127, 128, (filters, shape[1] // group, *window))
        scale, graph = np.float32(weights[0].size ** -0.5 / 80), self.graph
        if self.dtype == np.float32:
            floats = graph.constant(weights.astype(np.float32) * scale)
            return graph.op("Conv", name, floats, group=group, **geometry), result
        factor = [graph.constant(each) for each in (weights.astype(np.int8), scale, np.int8(0))]
        return graph.op("QLinearConv", name, *self.grid, *factor, *self.grid, group=group, **geometry), result


def overlaps(manifest):
    return any(
        one["last"] == other["first"] and 0 <= one["offset"] - other["offset"] < other["bytes"]
        for one, other in itertools.permutations(manifest["buffers"], 2)
    )


def chains():
    kinds = [(harness.TARGETS[0], np.float32), ("generic", np.uint8), *((each, np.uint8) for each in BOARDS)]
    for seed, (target, dtype) in enumerate(kinds * SEEDS):
        yield pytest.param(seed, target, dtype, marks=[] if seed in QUICK_SEEDS else pytest.mark.long)


@pytest.mark.parametrize(("seed", "target", "dtype"), list(chains()))
def test_random_chains_keep_their_bits(tmp_path, seed, target, dtype):
    chain = RandomChain(seed, dtype)
    path, flags = command_support.save(chain.graph.model(), tmp_path), INSIDE
    if target not in BOARDS or chain.chance(0.5):
        message = command_support.refusal(path, "--target", target, "--no_compile", *INSIDE, "--max_ram=1")
        flags = (*INSIDE, "--max_ram", re.search(r"can plan is (\d+) bytes", message)[1])
    frames = [[chain.levels(x.shape) for x in chain.graph.arrays] for _ in range(3)]
    plain = harness.build(path, tmp_path, optimisation="-O0")
    actual, manifest = invoke(path, frames, tmp_path, target, flags, optimisation="-O0")
    assert_same(actual, [plain.run(frame) for frame in frames])
    assert manifest["memory"]["ram_bytes"] == manifest["memory"]["workspace_bytes"]
    assert seed not in QUICK_SEEDS or overlaps(manifest)


def test_a_loop_keeps_its_inputs_for_every_turn(tmp_path):
    """The products' results would fit in the room of `w` and of `last`, were those dead within a turn."""
    square, flag = (8, 8), value("go", (), TensorProto.BOOL)
    body = helper.make_graph(
        [
            node("MatMul", "old w", "a"),
            node("MatMul", "a a", "b"),
            node("MatMul", "b a", "c"),
            node("Sin", "c", "new"),
        ],
        "body",
        [value("turn", (), TensorProto.INT64), flag, value("old", square)],
        [flag, value("new", square)],
    )
    model = make_model(
        [helper.make_node("Loop", ["turns", "", "x"], ["last"], body=body), node("Identity", "x", "same")],
        [value("turns", (), TensorProto.INT64), *(value(name, square) for name in ("x", "w", "unread"))],
        [value("last", square), value("same", square)],
    )
    rng = np.random.default_rng(0)
    frames = [[np.array(turns), *rng.standard_normal((3, *square), np.float32)] for turns in (3, 0, 2)]
    plain = harness.build(model, tmp_path, optimisation="-O0")
    actual, _ = invoke(model, frames, tmp_path, flags=["--io_in_workspace"], optimisation="-O0")
    assert_same(actual, [plain.run(frame) for frame in frames])


@pytest.mark.parametrize("target", BOARDS)
@pytest.mark.parametrize("case", [case for case in cases.CASES if case.endswith("int8")])
@pytest.mark.long
def test_operators_and_state_equal_tflite_micro(tmp_path, case, target):
    net = cases.make(case, 3)
    frames = net.frames(4)
    actual, _ = invoke(net.save(tmp_path), frames, tmp_path, target, ways=1)
    assert_same(actual, tflite_files.micro_results(net.bytes(), frames))


@pytest.mark.parametrize("target", BOARDS)
@pytest.mark.parametrize(
    ("name", "flag"),
    [
        *(
            (name, INSIDE[0])
            for name in ("kws_ref_model", "pretrainedResnet_quant", "vww_96_int8", "ad01_int8")
        ),
        ("pretrainedResnet_quant", "--max_ram=22000"),
        ("vww_96_int8", "--max_ram=32000"),
    ],
)
@pytest.mark.long
def test_mlperf_tiny(tmp_path, name, flag, target):
    path, rng = MLPERF_TINY / f"{name}.tflite", np.random.default_rng(0)
    if not path.exists():
        pytest.skip(f"{path} is missing")
    shape = command_support.inspect(path)["inputs"][0]["shape"]
    frames = [[tflite_files.draw(rng, shape, "int8")] for _ in range(200)]
    actual, _ = invoke(path, frames, tmp_path, target, [flag, "--max_threads=1"], optimisation="-O2")
    assert_same(actual, tflite_files.micro_results(path.read_bytes(), frames))


def test_max_ram_turns_it_on_and_says_so(tmp_path):
    path = command_support.save(RandomChain(2, np.uint8).graph.model(), tmp_path)
    flags = ("--target", "cortex_m4", "--no_compile", "--name=net")
    least = re.search(r"can plan is (\d+) bytes", command_support.refusal(path, *flags, "--max_ram=1"))[1]
    result = command_support.ingot("build", path, "-o", tmp_path / "out", *flags, "--max_ram", least)
    assert result.returncode == 0
    assert "call net_invoke" in result.stderr
    assert f"a run needs only its {least} bytes" in (tmp_path / "out" / "net.h").read_text()
