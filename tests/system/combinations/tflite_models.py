"""Draws a TFLite model with the wanted features: of bytes for `qdq`, and with a variable for `state`."""

import random
from collections.abc import Collection
from pathlib import Path

import numpy as np

import tflite_files
from compiler.read.tflite import cases
from system.combinations import drawing
from system.combinations.drawing import FRAMES, PICTURE_SIDES, Drawn, Feed
from tflite_files import Net, Tensor

WIDTH = 32


def random_layer(net: Net, generator: random.Random, x: Tensor) -> Tensor:
    kernel, strides = generator.choice([(1, 1), (3, 3), (2, 3)]), generator.choice([(1, 1), (1, 1), (2, 2)])
    kind, act = generator.randrange(4), generator.choice([cases.NONE, cases.RELU6])
    if kind == 0:
        return cases.pool(net, generator.choice(["MAX", "AVERAGE"]), x, (2, 2), strides, cases.SAME)
    if kind == 1:
        return cases.conv(net, x, x.shape[3], kernel, strides, act=act, groups=None)
    made = cases.conv(net, x, generator.choice([4, 8, 20]), kernel, strides, act=act)
    return net.op("ADD", made, x, kind="Add") if made.shape == x.shape else made


def remember(net: Net, x: Tensor, name: str) -> Tensor:
    """An SVDF layer over the whole batch, because a state has one shape. A mean of bytes takes no range."""
    op = "MEAN" if x.dtype == "float32" else "REDUCE_MAX"
    x = net.op(op, x, net.integers([0]), shape=(1, x.shape[1]), kind="Reducer", keepDims=True)
    filters, taps, is_float = 6, 4, x.dtype == "float32"
    held = x.dtype if is_float else "int16"
    memory = net.tensor((1, filters * taps), held, *cases.grid(net, held, 8), isVariable=True, name=name)
    weights = cases.parameters(net, x, (filters, x.shape[1]), by_channel=False)[0]
    timing = tflite_files.draw(net.random, (filters, taps), held)
    timing = net.constant(timing / 8 if is_float else timing // 8, cases.grid(net, held, 1)[0])
    bias = net.constant(np.ones(filters, x.dtype if is_float else "int32"), memory.scale * timing.scale)
    options = {"shape": (1, filters), "grid": cases.grid(net, x.dtype, 3), "kind": "SVDF", "rank": 1}
    return net.op("SVDF", x, weights, timing, bias, memory, fusedActivationFunction=cases.RELU, **options)


def network(features: Collection[str], seed: int, steps: int, batch: int, rows: int) -> Net:
    """A picture goes through random layers, and is added to some rows. No weight depends on the sizes."""
    net, generator = Net(seed), random.Random(seed)
    dtype, pictures = "int8" if "qdq" in features else "float32", 1 if "image" in features else batch
    x = cases.source(net, "float32" if "image" in features else dtype, pictures, *PICTURE_SIDES, 3)
    tokens = cases.source(net, dtype, batch, 1, rows, WIDTH)
    if x.dtype != dtype:
        x = net.op("QUANTIZE", x, dtype=dtype, grid=cases.grid(net, dtype))
    x = cases.conv(net, x, 8, (3, 3), act=cases.RELU)
    for _ in range(generator.randint(0, 2 * steps)):
        x = random_layer(net, generator, x)
    x = cases.conv(net, x, WIDTH, (1, 1))
    x = net.op("MEAN", x, net.integers([1, 2]), shape=(pictures, 1, 1, WIDTH), kind="Reducer", keepDims=True)
    x = cases.dense(net, net.op("ADD", tokens, x, kind="Add"), WIDTH)
    net.output(x, *([remember(net, x, f"memory{seed}")] if "state" in features else []))
    if dtype == "int8" and {"narrow", "weight_type"} & set(features):  # which are for floats
        net.output(cases.dense(net, net.op("DEQUANTIZE", x, dtype="float32"), WIDTH))
    return net


def draw(features: Collection[str], seed: int, steps: int, path: Path) -> Drawn:
    """The oracle's stream has one shape, so with a state every frame takes the first one's sizes."""
    generator, net = random.Random(seed), network(features, seed, steps, 1, 1)
    columns, shape, settings = {"batch": [1] * FRAMES, "t1_2": [1] * FRAMES}, {}, {}
    for axis, name in zip(columns, generator.sample(["ranges", "gears"], 2), strict=True):
        if name in features:
            columns[axis] = drawing.some_sizes(generator, 1, 3) if name == "ranges" else [3, 1, 1, 3]
            shape[axis] = "1..3" if name == "ranges" else -1
    if shape:
        settings["input_shape"] = f"t1:{shape.get('batch', 1)},1,{shape.get('t1_2', 1)},{WIDTH}"
        net.graph.tensors[1].shapeSignature = [-1, 1, -1, WIDTH]
        net.graph.tensors[0].shapeSignature = [1 if "image" in features else -1, *PICTURE_SIDES, 3]
    if "gears" in features:
        settings["dynamic_dims"] = "1;3"
        columns["gear"] = next(columns[axis] for axis, size in shape.items() if size == -1)
    path = path.with_suffix(".tflite")
    path.write_bytes(net.bytes())

    firsts = [0] * FRAMES if "state" in features else range(FRAMES)
    sizes = [{axis: column[first] for axis, column in columns.items()} for first in firsts]
    nets = [network(features, seed, steps, each["batch"], each["t1_2"]) for each in sizes]
    seen = [each.frames(FRAMES)[frame] for frame, each in enumerate(nets)]
    feeds = [{"t0": picture, "t1": tokens} for picture, tokens in seen]
    for feed, arrays in zip(feeds, seen, strict=True) if "image" in features else ():
        del feed["t0"]
        feed["pixels"], arrays[0] = drawing.photograph(net.random)
    names = [net.graph.tensors[index].name for index in net.graph.outputs]
    results = tflite_files.micro_results if "qdq" in features else tflite_files.litert_results

    def oracle(frame: int, _states: Feed, _ours: Feed) -> Feed:
        return dict(
            zip(names, results(nets[frame].bytes(), seen[firsts[frame] : frame + 1])[-1], strict=True)
        )

    return Drawn(path, feeds, sizes, oracle, settings)
