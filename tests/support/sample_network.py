"""A small network with every family of kernel, whose outputs show a change of floating-point mode."""

import numpy as np

from graphs import Graph

GATHERED_AXIS = 24


def sample_network(seed: int = 0) -> Graph:
    graph, random = Graph(), np.random.default_rng(seed)

    def weights(*shape: int) -> str:
        return graph.constant((random.normal(size=shape) / np.prod(shape[1:]) ** 0.5).astype(np.float32))

    image = graph.input(random.normal(size=(1, 5, 13, 12)).astype(np.float32), "image")
    rows = graph.input(np.array([3, -1, 0, -GATHERED_AXIS, GATHERED_AXIS - 1], np.int64), "rows")
    same = {"pads": (1, 1, 1, 1)}
    x = graph.op("Relu", graph.op("Conv", image, weights(35, 5, 3, 3), weights(35), **same))
    x = graph.op("Conv", x, weights(35, 1, 3, 3), group=35, **same)
    x = graph.op("MaxPool", graph.op("Mul", x, graph.op("Sigmoid", x)), kernel_shape=(2, 2), strides=(2, 2))
    x = graph.op("MatMul", graph.op("Reshape", x, graph.constant([35, 36])), weights(36, GATHERED_AXIS))
    x = graph.op("Softmax", graph.op("Gather", graph.op("Transpose", x), rows))
    # A product and a sum that a compiler would like to contract, and then a detour through the denormals.
    x = graph.op("Add", graph.op("Mul", x, weights(35)), graph.op("ReduceMean", x, graph.constant([0])))
    tiny = graph.constant(np.float32(2**-124))
    graph.output(graph.op("Div", graph.op("Mul", x, tiny), tiny, name="result"))
    return graph
