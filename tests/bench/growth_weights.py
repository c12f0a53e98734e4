"""Builds and runs models with gigabytes of external data, and compares their outputs with NumPy's."""

import math
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx

from bench import targets
from bench.usage import run_measured
from graphs import Graph

WIDTH, LAYER_WIDTH = 1000, 3000
DATA_FILE = "model.data"


class ExternalGraph(Graph):
    """Its matrices go straight to a file, and are never all in memory."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.random = np.random.default_rng(0)
        self._data, self._matrices = folder / DATA_FILE, []
        self._data.touch()

    def matrix(self, rows: int, columns: int) -> tuple[str, np.ndarray]:
        offset = self._data.stat().st_size
        values = np.memmap(self._data, np.float32, "r+", offset, (rows, columns))
        for row in values:
            row[:] = (self.random.random(columns, np.float32) - 0.5) * math.sqrt(12 / rows)
        tensor = onnx.TensorProto(
            name=f"matrix{len(self._matrices)}",
            dims=values.shape,
            data_type=onnx.TensorProto.FLOAT,
            data_location=onnx.TensorProto.EXTERNAL,
        )
        for key, value in {"location": DATA_FILE, "offset": offset, "length": values.nbytes}.items():
            tensor.external_data.add(key=key, value=str(value))
        self._matrices.append(tensor)
        return tensor.name, values

    def model(self) -> onnx.ModelProto:
        model = super().model()
        model.graph.initializer.extend(self._matrices)
        return model


def many_layers(graph: ExternalGraph, elements: int) -> np.ndarray:
    expected = graph.random.normal(size=(2, LAYER_WIDTH)).astype(np.float32)
    x = graph.input(expected)
    for _ in range(math.ceil(elements / LAYER_WIDTH**2)):
        name, matrix = graph.matrix(LAYER_WIDTH, LAYER_WIDTH)
        x, expected = graph.op("Tanh", graph.op("MatMul", x, name)), np.tanh(expected @ matrix)
    graph.output(x)
    return expected


def one_layer(graph: ExternalGraph, elements: int) -> np.ndarray:
    x = graph.random.normal(size=(2, WIDTH)).astype(np.float32)
    name, matrix = graph.matrix(WIDTH, math.ceil(elements / WIDTH))
    graph.output(graph.op("MatMul", graph.input(x), name))
    return x @ matrix


def one_table(graph: ExternalGraph, elements: int) -> np.ndarray:
    name, matrix = graph.matrix(math.ceil(elements / WIDTH), WIDTH)
    rows = np.linspace(0, len(matrix) - 1, 64).astype(np.int64)
    graph.output(graph.op("Gather", name, graph.input(rows)))
    return matrix[rows]


def check(make: Callable[[ExternalGraph, int], np.ndarray], megabytes: int, folder: Path) -> targets.Check:
    graph = ExternalGraph(folder)
    expected = make(graph, megabytes * 10**6 // 4)
    onnx.save(graph.model(), folder / "model.onnx")
    np.save(folder / "input.npy", graph.arrays[0])
    built = folder / "built"
    build = run_measured([os.environ["INGOT"], "build", folder / "model.onnx", "--name=model", "-o", built])
    run = run_measured([built / "model", "-i", folder / "input.npy", "-o", folder])
    error = float(np.abs(np.load(folder / "output_0.npy") - expected).max() / np.abs(expected).max())
    cells = [f"{usage.cpu_seconds:.1f} | {usage.peak_bytes / 1e6:,.0f}" for usage in (build, run)]
    print("|", " | ".join([make.__name__, *cells, f"{error:.1g}"]), "|", flush=True)
    return targets.Check(f"{make.__name__}: the error", error, most=targets.MOST_OWN_ERROR)


def checks(megabytes: int) -> list[targets.Check]:
    print(
        "| Model | Build, s | Build, MB | Run, s | Run, MB | Error |\n|---|--:|--:|--:|--:|--:|", flush=True
    )
    results = []
    for make in (many_layers, one_layer, one_table):
        with tempfile.TemporaryDirectory() as folder:
            results.append(check(make, megabytes, Path(folder)))
    return results
