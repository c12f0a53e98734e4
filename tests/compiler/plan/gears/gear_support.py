"""Models with open dimensions, and the comparison of a build of several shapes with those of each alone."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

import harness
from graphs import Graph

Shape = tuple[int, ...]


def opened(model: onnx.ModelProto) -> onnx.ModelProto:
    """Every size of every input and output gets a name of its own."""
    del model.graph.value_info[:]
    for number, value in enumerate((*model.graph.input, *model.graph.output)):
        for axis, dimension in enumerate(value.type.tensor_type.shape.dim):
            dimension.dim_param = f"size_{number}_{axis}"
    return model


def drawn(*shape: int, seed: int = 0) -> np.ndarray:
    scale = np.prod(shape[1:]) ** -0.5 if seed else 1
    return (np.random.default_rng([seed, *shape]).standard_normal(shape) * scale).astype(np.float32)


def convolutions() -> onnx.ModelProto:
    """Fully convolutional. Its 3x3 layers take Winograd's algorithm on a large map, and not on a tiny one."""
    graph = Graph()
    x = graph.input(drawn(1, 3, 8, 8), "x")
    for seed, (filters, channels, groups) in enumerate([(80, 3, 1), (40, 80, 1), (40, 1, 40), (2, 40, 1)], 1):
        weights = graph.constant(drawn(filters, channels, 3, 3, seed=seed))
        x = graph.op("Conv", x, weights, pads=[1] * 4, group=groups, name=f"conv{seed}")
        statistics = [
            graph.constant(np.abs(drawn(filters, seed=10 * seed + part)) + 0.5) for part in range(4)
        ]
        x = graph.op("Relu", graph.op("BatchNormalization", x, *statistics)) if filters > 2 else x
    graph.output(x)
    return opened(graph.model())


def dense() -> onnx.ModelProto:
    """x is [batch, 24]. One row suits other panels of weights than many rows do."""
    graph = Graph()
    x = graph.op("MatMul", graph.input(drawn(1, 24), "x"), graph.constant(drawn(24, 192, seed=1)))
    x = graph.op("MatMul", graph.op("Tanh", x), graph.constant(drawn(192, 72, seed=2)))
    graph.output(graph.op("Softmax", x))
    return opened(graph.model())


def shape_flag(**shapes: Shape) -> str:
    return "--input_shape=" + ";".join(
        f"{name}:{','.join(map(str, shape))}" for name, shape in shapes.items()
    )


def reference(model: onnx.ModelProto, **inputs: np.ndarray) -> list[np.ndarray]:
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)


def assert_like_each_alone(
    model: onnx.ModelProto, joined: harness.Program, shapes: Sequence[Shape], folder: Path, *flags: str
) -> list[harness.Program]:
    """For a model whose one input is x."""
    target = joined.manifest["settings"]["target"]["value"]
    alone = [
        harness.build(model, folder, target=target, flags=[shape_flag(x=shape), *flags]) for shape in shapes
    ]
    for shape, single in zip(shapes, alone, strict=True):
        for ours, theirs in zip(joined.run([drawn(*shape)], 2), single.run([drawn(*shape)]), strict=True):
            harness.assert_same_bits(ours, theirs, str(shape))
    assert_shares_memory(joined.manifest, [single.manifest for single in alone])
    return alone


def assert_shares_memory(joined: dict, alone: Sequence[dict]) -> None:
    arenas, weights = ([each["memory"][key] for each in alone] for key in ("arena_bytes", "weight_bytes"))
    assert [gear["arena_bytes"] for gear in joined["gears"]] == arenas
    assert joined["memory"]["arena_bytes"] == max(arenas)
    assert joined["memory"]["weight_bytes"] <= 1.05 * max(weights)
