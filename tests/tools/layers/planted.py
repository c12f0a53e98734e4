"""Small networks with one planted precision fault, between the layers that hold the weights.

fault = planted.FAULTS["square"]()
onnx.save(fault.graph.model(), path)  # with `fault.flags`, `fault.culprit` fails `fault.gate`
fault.write_samples(folder, count=4, seed=1)
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from graphs import Graph

ROWS, WIDTH = 4, 32


@dataclass(frozen=True)
class Fault:
    """Every node but those in `wide` can be float16 without failing the gate."""

    graph: Graph
    culprit: str
    wide: tuple[str, ...]
    flags: tuple[str, ...] = ("--precision_mode_v2=mixed_float16",)
    gate: str = "rel_l2<=0.01"

    def samples(self, count: int, seed: int = 0) -> list[np.ndarray]:
        """Values of the one input."""
        random = np.random.default_rng(seed)
        return [random.standard_normal((ROWS, WIDTH), np.float32) for _ in range(count)]

    def write_samples(self, folder: Path, count: int, seed: int = 0) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        for index, sample in enumerate(self.samples(count, seed)):
            np.save(folder / f"sample_{index}.npy", sample)
        return folder


def _layer(graph: Graph, x: str, name: str, gain: float = 1) -> str:
    random = np.random.default_rng(len(graph.nodes))
    weights = random.standard_normal((WIDTH, WIDTH)) * gain / np.sqrt(WIDTH)
    return graph.op("MatMul", x, graph.constant(weights.astype(np.float32), f"{name}.weight"), name=name)


def _scalar(graph: Graph, value: float, name: str) -> str:
    return graph.constant(np.array(value, np.float32), name)


def between_layers(plant: Callable[[Graph, str], str], gain: float = 1) -> Graph:
    """`plant` gets values of about the size `gain`."""
    graph = Graph()
    x = graph.input(np.zeros((ROWS, WIDTH), np.float32), "x")
    x = graph.op("Relu", _layer(graph, x, "fc1"), name="relu1")
    x = plant(graph, _layer(graph, x, "fc2", gain))
    x = graph.op("Relu", _layer(graph, x, "fc3"), name="relu3")
    graph.output(_layer(graph, x, "fc4"))
    return graph


def square() -> Fault:
    """A layer normalisation of values near 500. With --precision_mode_v2=fp16, fusion hides the overflow."""

    def plant(graph: Graph, x: str) -> str:
        axes = graph.constant([-1], "axes")
        centred = graph.op("Sub", x, graph.op("ReduceMean", x, axes, name="norm/mean"), name="norm/centre")
        squares = graph.op("Mul", centred, centred, name="norm/square")
        variance = graph.op("ReduceMean", squares, axes, name="norm/variance")
        padded = graph.op("Add", variance, _scalar(graph, 1e-5, "epsilon"), name="norm/pad")
        return graph.op("Div", centred, graph.op("Sqrt", padded, name="norm/root"), name="norm/scale")

    wide = ("norm/square", "norm/variance", "norm/pad", "norm/root")
    return Fault(between_layers(plant, gain=700), "norm/square", wide)


def constant() -> Fault:
    """A factor of 1e9, which a later node takes out again."""

    def plant(graph: Graph, x: str) -> str:
        large = graph.op("Mul", x, _scalar(graph, 1e9, "billion"), name="enlarge")
        return graph.op("Mul", large, _scalar(graph, 1e-9, "billionth"), name="shrink")

    return Fault(between_layers(plant), "enlarge", ("enlarge", "shrink"))


def cancellation() -> Fault:
    """An offset of 3000, where float16 counts in twos, is added and then subtracted."""

    def plant(graph: Graph, x: str) -> str:
        offset = _scalar(graph, 3000, "offset")
        raised = graph.op("Abs", graph.op("Add", x, offset, name="raise"), name="magnitude")
        return graph.op("Sub", raised, offset, name="cancel")

    return Fault(between_layers(plant), "cancel", ("raise", "magnitude", "cancel"))


FAULTS: dict[str, Callable[[], Fault]] = {
    "square": square,
    "constant": constant,
    "cancellation": cancellation,
}
