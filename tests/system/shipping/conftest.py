"""A small network whose kernels are shared among threads."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from command_support import save
from graphs import Graph


@dataclass(frozen=True)
class Network:
    model: Path
    other_model: Path  # the same, with other weights
    inputs: list[np.ndarray]
    expected: np.ndarray  # by ONNX Runtime


def two_layers(seed: int) -> Graph:
    random, graph = np.random.default_rng(seed), Graph()
    x = graph.input(random.standard_normal((64, 96), np.float32))
    for _ in range(2):
        x = graph.op(
            "Tanh", graph.op("MatMul", x, graph.constant(random.standard_normal((96, 96), np.float32) / 8))
        )
    graph.output(x)
    return graph


@pytest.fixture(scope="session")
def network(tmp_path_factory: pytest.TempPathFactory) -> Network:
    graph, folder = two_layers(0), tmp_path_factory.mktemp("network")
    other = save(two_layers(1).model(), folder / "other")
    return Network(save(graph.model(), folder), other, graph.arrays, graph.reference()[0])
