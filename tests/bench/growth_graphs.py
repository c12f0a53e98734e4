"""Graphs of about any number of nodes, in the shapes that strain different parts of the generator."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from graphs import Graph

CHANNELS = 16
IMAGE, TOKENS = (1, CHANNELS, 8, 8), (1, 8, CHANNELS)


class Growing(Graph):
    def __init__(self, *shape: int) -> None:
        super().__init__()
        self._random = np.random.default_rng(0)
        self.start = self.input(self._random.normal(size=shape).astype(np.float32))

    def weights(self, *shape: int) -> str:
        return self.constant(self._random.normal(scale=0.1, size=shape).astype(np.float32))

    def dense(self, x: str, inputs: int = CHANNELS, outputs: int = CHANNELS) -> str:
        return self.op("Add", self.op("MatMul", x, self.weights(inputs, outputs)), self.weights(outputs))

    def ending_in(self, *outputs: str) -> Graph:
        self.output(*outputs)
        return self

    def repeated(self, block: Callable[[str], str], nodes: int) -> Graph:
        x = self.start
        while len(self.nodes) < nodes:
            x = block(x)
        return self.ending_in(x)


def elementwise(nodes: int) -> Graph:
    graph = Growing(*TOKENS)

    def block(x: str) -> str:
        x = graph.op("Add", graph.op("Mul", x, graph.weights(CHANNELS)), graph.weights(CHANNELS))
        return graph.op("Tanh", graph.op("Relu", x))

    return graph.repeated(block, nodes)


def convolutions(nodes: int) -> Graph:
    graph = Growing(*IMAGE)

    def layer(x: str, size: int) -> str:
        filters = graph.weights(CHANNELS, CHANNELS, size, size)
        return graph.op("Conv", x, filters, graph.weights(CHANNELS), pads=[size // 2] * 4)

    def block(x: str) -> str:
        return graph.op("Relu", graph.op("Add", layer(graph.op("Relu", layer(x, 3)), 1), x))

    return graph.repeated(block, nodes)


def transformer(nodes: int) -> Graph:
    graph = Growing(*TOKENS)
    split, joined = graph.constant([1, 8, 2, CHANNELS // 2]), graph.constant(TOKENS)
    scale = graph.constant(np.float32(0.35))

    def normalised(x: str) -> str:
        return graph.op("LayerNormalization", x, graph.weights(CHANNELS), graph.weights(CHANNELS))

    def heads(x: str, *order: int) -> str:
        return graph.op("Transpose", graph.op("Reshape", graph.dense(x), split), perm=order)

    def block(x: str) -> str:
        y = normalised(x)
        scores = graph.op("Mul", graph.op("MatMul", heads(y, 0, 2, 1, 3), heads(y, 0, 2, 3, 1)), scale)
        y = graph.op("MatMul", graph.op("Softmax", scores), heads(y, 0, 2, 1, 3))
        y = graph.op("Reshape", graph.op("Transpose", y, perm=[0, 2, 1, 3]), joined)
        x = graph.op("Add", x, graph.dense(y))
        y = graph.op("Gelu", graph.dense(normalised(x), outputs=2 * CHANNELS))
        return graph.op("Add", x, graph.dense(y, inputs=2 * CHANNELS))

    return graph.repeated(block, nodes)


def _branches(graph: Growing, nodes: int) -> list[str]:
    stem = graph.op("Tanh", graph.start)
    return [graph.op("Relu", graph.dense(stem)) for _ in range(nodes // 3)]


def wide_concat(nodes: int) -> Graph:
    graph = Growing(*TOKENS)
    return graph.ending_in(graph.op("Concat", *_branches(graph, nodes), axis=2))


def wide_sum(nodes: int) -> Graph:
    graph = Growing(*TOKENS)
    return graph.ending_in(graph.op("Sum", *_branches(graph, nodes)))


def skips(nodes: int) -> Graph:
    """A U-Net, whose skips have many sizes and are all alive at its bottom."""
    graph = Growing(*TOKENS)
    widths = [CHANNELS, *map(int, np.random.default_rng(0).choice([4, 12, 16, 24, 40], nodes // 5))]
    way_down = [graph.start]
    for inputs, outputs in pairwise(widths):
        way_down.append(graph.op("Relu", graph.dense(way_down[-1], inputs, outputs)))
    x, inputs = way_down.pop(), widths.pop()
    for skip, outputs in zip(reversed(way_down), reversed(widths), strict=True):
        x, inputs = graph.op("Add", graph.op("MatMul", x, graph.weights(inputs, outputs)), skip), outputs
    return graph.ending_in(x)


def distinct_kernels(nodes: int) -> Graph:
    """Shapes vary, and each activation has a slope of its own, so no two layers share a kernel."""
    graph, random = Growing(*TOKENS), np.random.default_rng(0)
    x, inputs = graph.start, CHANNELS
    for layer in range(nodes // 3):
        outputs = int(random.integers(1, 48))
        x, inputs = graph.op("LeakyRelu", graph.dense(x, inputs, outputs), alpha=1 / (layer + 2)), outputs
    return graph.ending_in(x)


def many_outputs(nodes: int) -> Graph:
    graph = Growing(*TOKENS)
    return graph.ending_in(*_branches(graph, nodes))


def masks(nodes: int) -> Graph:
    """x[x > 0] = -x[x > 0], again and again."""
    graph = Growing(CHANNELS)

    def block(x: str) -> str:
        places = graph.op("Transpose", graph.op("NonZero", graph.op("Greater", x, graph.weights())))
        return graph.op("ScatterND", x, places, graph.op("Neg", graph.op("GatherND", x, places)))

    return graph.repeated(block, nodes)


@dataclass(frozen=True)
class Case:
    graph: Callable[[int], Graph]
    flags: tuple[str, ...] = ()


CASES = {
    "elementwise": Case(elementwise),
    "convolutions": Case(convolutions),
    "transformer": Case(transformer),
    "transformer_float16": Case(transformer, ("--precision_mode_v2=mixed_float16",)),
    "wide_concat": Case(wide_concat),
    "wide_sum": Case(wide_sum),
    "skips": Case(skips),
    "distinct_kernels": Case(distinct_kernels),
    "masks": Case(masks),
    "many_outputs": Case(many_outputs),
}
