"""Draws an ONNX model that has the wanted features one behind the other, between random layers.

A picture goes through convolutions and is added to a sequence of tokens, which then meets each feature.
"""

import random
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import onnx

from command_support import save
from compiler.sizes import growing
from compiler.sizes.growing import Grower, Value
from ranged import Ranged, Sizes
from system.combinations import drawing
from system.combinations.drawing import FRAMES, PICTURE_SIDES, Drawn, Feed

STEPS = {step.__name__: step for step in growing.STEPS}
ON_TOKENS = ("activation", "combination", "normalisation", "dense", "attention", "running_mean")
ON_PICTURES = ("activation", "combination", "convolution", "convolution", "pool", "enlargement")
# A selection would bring extents that nobody asked for.
ON_ANYTHING = [step.__name__ for step in growing.STEPS if step.__name__ != "selection"]
MOST_ELEMENTS = 1 << 15
WIDTH = 32
STATES = {"state": "new_memory:memory", "growing_state": "present:past"}


class Sketch(Ranged):
    def _model(self, inputs: Feed, constants: Feed, outputs: Sequence[str]) -> onnx.ModelProto:
        model = super()._model(inputs, constants, outputs)
        for domain in sorted({node.domain for node in self.nodes} - {""}):
            model.opset_import.append(onnx.helper.make_opsetid(domain, 1))
        return model


def walk(s: Grower, x: Value, steps: Sequence[str], count: int) -> Value:
    s.values = [x]
    while len(s.values) <= count:
        nodes = list(s.g.nodes)
        made = STEPS[s.pick(*steps)](s, s.values[-1])
        if made and made.shapes.min() > 0 and made.shapes.prod(axis=1).max() <= MOST_ELEMENTS:
            s.values.append(made)
        else:
            s.g.nodes = nodes
    return s.values[-1]


def layer(s: Grower, x: Value, name: str = "") -> Value:
    weights = s.g.weights(x.fixed(-1), WIDTH, scale=x.fixed(-1) ** -0.5)
    return x.resized(s.g.op("MatMul", x.name, weights, name=name), -1, WIDTH)


def levels(s: Grower, depth: int) -> tuple[str, str]:
    """Weights as bytes, and their scale."""
    values = s.g.generator.integers(-63, 64, (depth, WIDTH), np.int8)
    return s.g.constant(values), s.g.scalar(depth**-0.5 / 36, np.float32)


def extents(s: Grower, x: Value) -> Value:
    """The first row, and those that a mask keeps."""
    g, rows = s.g, s.g.declared["x0"][0][1]
    mask = g.tensor(rows, fill=lambda shape, sizes: g.generator.permutation(shape[0]) < sizes.get("kept", 0))
    first = g.op("Slice", x.name, g.ints(0), g.ints(1), g.ints(1))
    if s.pick(True, False):
        kept = g.op("Compress", x.name, mask, axis=1)
    else:
        kept = g.op("Gather", x.name, g.op("Squeeze", g.op("NonZero", mask), g.ints(0)), axis=1)
    return x.resized(g.op("Concat", first, kept, axis=1), 1, [1 + run["kept"] for run in s.runs])


def state(s: Grower, x: Value) -> Value:
    g, x = s.g, layer(s, x)
    memory = g.input(np.zeros(WIDTH, np.float32), "memory")
    news = g.op("ReduceMean", x.name, g.ints(0, 1), keepdims=0)
    g.case("Tanh", g.op("Add", memory, news), name="new_memory")
    return Value(g.op("Add", x.name, s.pick(memory, "new_memory")), x.shapes)


def growing_state(s: Grower, x: Value) -> Value:
    g, x = s.g, layer(s, x)
    g.declared["past"] = (1, "stored", WIDTH), lambda shape, _: np.zeros(shape, np.float32)
    past = g.input(np.zeros((1, 0, WIDTH), np.float32), "past")
    g.case("Concat", past, g.op("Tanh", g.op("ReduceMax", x.name, g.ints(0))), axis=1, name="present")
    scores = g.op("MatMul", x.name, g.op("Transpose", "present", perm=[0, 2, 1]))
    shares = g.op("Softmax", g.op("Mul", scores, g.scalar(0.2, np.float32)))
    return Value(g.op("Add", x.name, g.op("MatMul", shares, "present")), x.shapes)


def random_numbers(s: Grower, x: Value) -> Value:
    """The noise is an output too, from which the oracle takes it."""
    noise = s.g.case(s.pick("RandomUniformLike", "RandomNormalLike"), x.name, name="noise")
    return Value(s.g.op("Add", x.name, noise), x.shapes)


def qdq(s: Grower, x: Value) -> Value:
    g = s.g

    def rounded(name: str) -> str:
        grid = g.scalar(s.pick(0.03, 0.047), np.float32), g.scalar(s.pick(128, 117), np.uint8)
        return g.op("DequantizeLinear", g.op("QuantizeLinear", name, *grid), *grid)

    weights = g.op("DequantizeLinear", *levels(s, x.fixed(-1)))
    return x.resized(rounded(g.op("MatMul", rounded(x.name), weights, name="qdq")), -1, WIDTH)


def dynamic(s: Grower, x: Value) -> Value:
    g, (weights, step) = s.g, levels(s, x.fixed(-1))
    data, scale, zero = g.op_with_outputs("DynamicQuantizeLinear", 3, x.name)
    sums = g.op("Cast", g.op("MatMulInteger", data, weights, zero, name="dynamic"), to=1)
    return x.resized(g.op("Mul", sums, g.op("Mul", scale, step)), -1, WIDTH)


def four_bits(s: Grower, x: Value) -> Value:
    g, x, block = s.g, layer(s, x), s.pick(16, 32)
    packed = g.generator.integers(0, 256, (WIDTH, WIDTH // block, block // 2), np.uint8)
    scales = g.generator.uniform(0.02, 0.05, WIDTH * WIDTH // block).astype(np.float32)
    attributes = {"K": WIDTH, "N": WIDTH, "bits": 4, "block_size": block, "domain": "com.microsoft"}
    return Value(g.op("MatMulNBits", x.name, g.constant(packed), g.constant(scales), **attributes), x.shapes)


def forest(s: Grower, rows: str) -> str:
    """Its thresholds lie between the eighths, and its rows are as wide as the first input's."""
    g, count, width = s.g, s.pick(1, 3, 9), s.g.inputs["x0"].shape[-1]
    leaves = [(tree, node) for tree in range(count) for node in (2, 3, 4)]
    scores = g.op(
        "TreeEnsembleRegressor",
        g.op("Reshape", rows, g.ints(-1, width)),
        domain="ai.onnx.ml",
        n_targets=1,
        nodes_treeids=[tree for tree in range(count) for _ in range(5)],
        nodes_nodeids=[0, 1, 2, 3, 4] * count,
        nodes_modes=["BRANCH_LEQ", "BRANCH_LEQ", "LEAF", "LEAF", "LEAF"] * count,
        nodes_featureids=[s.random.randrange(width) for _ in range(5 * count)],
        nodes_values=[s.random.randint(-8, 8) / 8 + 1 / 16 for _ in range(5 * count)],
        nodes_truenodeids=[1, 3, 0, 0, 0] * count,
        nodes_falsenodeids=[2, 4, 0, 0, 0] * count,
        target_treeids=[tree for tree, _ in leaves],
        target_nodeids=[node for _, node in leaves],
        target_ids=[0] * len(leaves),
        target_weights=[s.random.uniform(-1, 1) for _ in leaves],
    )
    g.output(scores)
    return scores


def trees(s: Grower, x: Value) -> Value:
    """They read the tokens as they come, so that no rounding takes a row across a threshold."""
    return Value(s.g.op("Add", x.name, s.g.op("ReduceMean", forest(s, "x0"))), x.shapes)


PARTS = {
    part.__name__: part
    for part in (extents, state, growing_state, random_numbers, qdq, dynamic, four_bits, trees)
}


def draw_sizes(features: Collection[str], generator: random.Random) -> tuple[list[Sizes], dict[str, str]]:
    """Gives each frame's sizes, and the feature by which each axis varies."""
    axes = generator.sample(["batch", "rows"], 2)
    varying = {axis: name for axis, name in zip(axes, ("ranges", "gears"), strict=True) if name in features}
    highs = {"batch": generator.choice([2, 3]), "rows": generator.choice([5, 9, 17]), "height": 14}
    columns = {axis: [generator.randint(1 + (axis == "rows"), highs[axis])] * FRAMES for axis in axes}
    for axis, name in varying.items():
        ends = generator.sample([1, highs[axis]], 2)
        columns[axis] = drawing.some_sizes(generator, 1, highs[axis]) if name == "ranges" else ends * 2
    columns["height"] = [PICTURE_SIDES[0]] * FRAMES
    if "ranges" in features and "image" not in features:
        varying["height"], columns["height"] = "ranges", drawing.some_sizes(generator, 3, highs["height"])
    most = columns["rows"].index(max(columns["rows"]))
    columns["kept"] = [generator.randint(0, rows) for rows in columns["rows"]]
    columns["kept"][most], columns["kept"][most - 1] = columns["rows"][most], 0
    return [{axis: sizes[frame] for axis, sizes in columns.items()} for frame in range(FRAMES)], varying


def grow(s: Grower, features: Collection[str], varying: Collection[str], steps: int) -> None:
    g = s.g

    def start(*axes: int | str) -> Value:
        declared = [axis if axis in varying else s.runs[0].get(axis, axis) for axis in axes]
        name = g.tensor(*declared, fill=lambda shape, _: np.round(g.random(*shape) * 8) / 8)
        return Value(name, np.array([[run.get(axis, axis) for axis in axes] for run in s.runs]))

    x = layer(s, start("batch", "rows", s.pick(WIDTH, 2 * WIDTH)), "stem")
    picture, filters = start(1, 3, "height", PICTURE_SIDES[1]), s.pick(8, 16)
    maps = g.op("Conv", picture.name, g.weights(filters, 3, 3, 3, scale=0.2), pads=[1] * 4)
    maps = walk(s, picture.resized(g.op("Relu", maps), 1, filters), ON_PICTURES, s.random.randint(0, steps))
    means = Value(g.op("ReduceMean", maps.name, g.ints(2, 3), keepdims=0), maps.shapes[:, :2])
    x = Value(g.op("Add", x.name, layer(s, means).name), x.shapes)
    wanted = [name for name in PARTS if name in features]
    for name in s.random.sample(wanted, len(wanted)):
        x = PARTS[name](s, walk(s, x, ON_TOKENS, s.random.randint(0, min(steps, 1))))
    g.output(walk(s, x, ON_ANYTHING, s.random.randint(0, steps)).name)


def size_settings(g: Ranged, runs: list[Sizes], varying: dict[str, str]) -> dict[str, object]:
    spans = {axis: "{}..{}".format(*g.ranges[axis]) for axis, name in varying.items() if name == "ranges"}
    settings: dict[str, object] = {"dim": [f"{axis}={span}" for axis, span in spans.items()]}
    if "past" in g.inputs:
        settings["dim"] += ["stored=0..150"]
    for axis in (axis for axis, name in varying.items() if name == "gears"):
        shape = [-1 if size == axis else spans.get(size, size) for size in g.declared["x0"][0]]
        settings["input_shape"] = "x0:" + ",".join(map(str, shape))
        settings["dynamic_dims"] = ";".join(map(str, sorted({run[axis] for run in runs})))
    return settings


def draw(features: Collection[str], seed: int, steps: int, path: Path) -> Drawn:
    """`steps` is the most random layers in a row."""
    runs, varying = draw_sizes(features, random.Random(seed))
    spans = {axis: (min(run[axis] for run in runs), max(run[axis] for run in runs)) for axis in varying}
    g = Sketch(**spans, stored=(0, 0))
    g.generator = np.random.default_rng(seed)
    grow(Grower(g, runs, seed), features, varying, steps)
    path = save(g.model(), path.parent, path.name + ".onnx")

    pairs = [STATES[name] for name in STATES if name in features]
    carried = dict(pair.split(":") for pair in pairs)
    feeds, seen = [], []
    for run in runs:
        g.resize({**run, "stored": 0})
        feeds.append({name: array for name, array in g.inputs.items() if name not in carried.values()})
        seen.append(dict(g.inputs))
        if "image" in features:
            del feeds[-1]["x1"]
            feeds[-1]["pixels"], pixels = drawing.photograph(g.generator)
            seen[-1]["x1"] = pixels.transpose(0, 3, 1, 2).copy()

    def oracle(frame: int, states: Feed, ours: Feed) -> Feed:
        g.inputs = seen[frame] | states
        if "noise" in ours:
            g.nodes = [node for node in g.nodes if node.name != "noise"]
            g.inputs["noise"] = ours["noise"].astype(np.float32)
            g.declared["noise"] = ["a", "b", "c"], g.declared["x0"][1]
        results = dict(zip(g.outputs, g.reference(), strict=True))
        states |= {name: results.pop(output) for output, name in carried.items()}
        return results

    geared = next((axis for axis in varying if varying[axis] == "gears"), "batch")
    sizes = [{**run, "gear": run[geared]} for run in runs]
    return Drawn(path, feeds, sizes, oracle, size_settings(g, runs, varying), pairs)
