"""More planted faults, in other operators and other modes than those of planted.py."""

from collections.abc import Callable

import numpy as np

from graphs import Graph
from tools.layers.planted import ROWS, WIDTH, Fault, between_layers

FP16 = ("--precision_mode_v2=fp16",)


def _scalar(graph: Graph, value: float) -> str:
    return graph.constant(np.array(value, np.float32))


def _mean(graph: Graph, x: str, name: str) -> str:
    return graph.op("ReduceMean", x, graph.constant([-1]), name=name)


def exponential() -> Fault:
    """A softmax that does not subtract the maximum."""

    def plant(graph: Graph, x: str) -> str:
        powers = graph.op("Exp", x, name="exp")
        return graph.op("Div", powers, graph.op("ReduceSum", powers, graph.constant([-1]), name="sum"))

    return Fault(between_layers(plant, gain=12), "exp", ("exp",), gate="rel_l2<=0.02")


def moved() -> Fault:
    """The large values pass through nodes that only move them."""

    def plant(graph: Graph, x: str) -> str:
        large = graph.op("Transpose", graph.op("Mul", x, _scalar(graph, 6e4), name="enlarge"))
        large = graph.op("Reshape", graph.op("Transpose", large), graph.constant([ROWS, WIDTH]))
        return graph.op("Div", large, _scalar(graph, 6e4))

    return Fault(between_layers(plant), "enlarge", ("enlarge",), (*FP16, "--exact"))


def product() -> Fault:
    """Attention scores before their scale, where only the products are narrow."""

    def plant(graph: Graph, x: str) -> str:
        scores = graph.op("MatMul", x, graph.op("Transpose", x), name="scores")
        weights = graph.op("Softmax", graph.op("Div", scores, _scalar(graph, 5e4)))
        return graph.op("MatMul", weights, x)

    return Fault(between_layers(plant, 150), "scores", ("scores",), ("--precision_mode=allow_fp32_to_fp16",))


def operand() -> Fault:
    """A float32 value is too large for the product that reads it."""

    def plant(graph: Graph, x: str) -> str:
        return graph.op("Mul", x, _scalar(graph, 1e5))

    graph = between_layers(plant)
    graph.constants["fc3.weight"] /= 1e3
    return Fault(graph, "fc3", ("fc3",), ("--precision_mode_v2=cube_fp16in_fp32out",))


def underflow() -> Fault:
    """The squares of small values vanish, and so does the epsilon."""

    def plant(graph: Graph, x: str) -> str:
        mean = _mean(graph, graph.op("Mul", x, x, name="square"), "mean")
        return graph.op("Div", x, graph.op("Sqrt", graph.op("Add", mean, _scalar(graph, 1e-12))))

    small = between_layers(lambda graph, x: plant(graph, graph.op("Mul", x, _scalar(graph, 1e-4))))
    return Fault(small, "square", ("square",), (*FP16, "--exact"))


def moments() -> Fault:
    """A variance as E[x^2] - E[x]^2, which is float32 but has bfloat16 operands."""

    def plant(graph: Graph, x: str) -> str:
        raised = graph.op("Add", x, _scalar(graph, 8))
        mean = _mean(graph, raised, "mean")
        squares = _mean(graph, graph.op("Mul", raised, raised), "squares")
        return graph.op("Mul", x, graph.op("Sub", squares, graph.op("Mul", mean, mean), name="variance"))

    flags = ("--precision_mode_v2=mixed_bfloat16",)
    return Fault(between_layers(plant), "variance", (), flags, "rel_l2<=0.02")


def phase() -> Fault:
    """The sine of large angles, which were narrow long before."""

    def plant(graph: Graph, x: str) -> str:
        return graph.op("Sin", x, name="sine")

    return Fault(between_layers(plant, gain=2000), "sine", ("sine",), gate="cosine>=0.999")


def masked() -> Fault:
    """A clipped bound and a clipped mask come first and do no harm. The mask recurs after the fault."""

    def plant(graph: Graph, x: str) -> str:
        x = graph.op("Min", x, _scalar(graph, 1e9))
        mask = graph.op("Mul", graph.op("Relu", graph.op("Sign", x), name="flags"), _scalar(graph, -1e9))
        weights = graph.op("Softmax", graph.op("Add", x, mask))
        raised = graph.op("Abs", graph.op("Add", weights, _scalar(graph, 500)))
        lowered = graph.op("Sub", raised, _scalar(graph, 500), name="cancel")
        return graph.op("Softmax", graph.op("Add", graph.op("Mul", lowered, _scalar(graph, 9)), mask))

    return Fault(between_layers(plant), "cancel", ("cancel",), (*FP16, "--exact"), "max_abs<=0.002")


def epsilon() -> Fault:
    """An epsilon that rounds to zero, beside values that are zero."""

    def plant(graph: Graph, x: str) -> str:
        positive = graph.op("Relu", x, name="positive")
        padded = graph.op("Add", graph.op("Mul", positive, positive), _scalar(graph, 1e-8))
        return graph.op("Div", positive, graph.op("Sqrt", padded), name="divide")

    return Fault(between_layers(plant), "divide", ("divide",), gate="rel_l2<=0.05")


OTHER_FAULTS: dict[str, Callable[[], Fault]] = {
    make.__name__: make
    for make in (exponential, moved, product, operand, underflow, moments, phase, masked, epsilon)
}
