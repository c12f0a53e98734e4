"""Reads a case folder's test data, and turns it into arguments for ingot and for a compiled model."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx


def read_inputs(case: Path, data_set: int = 0) -> list[np.ndarray]:
    return _read_tensors(case, "input", data_set)


def read_outputs(case: Path, data_set: int = 0) -> list[np.ndarray]:
    return _read_tensors(case, "output", data_set)


def input_shape_flags(case: Path) -> list[str]:
    """Returns the flags that fix the model's symbolic dimensions as in its test data: none if it has none."""
    graph = onnx.load(case / "model.onnx", load_external_data=False).graph
    constants = {initializer.name for initializer in graph.initializer}
    declared = [value for value in graph.input if value.name not in constants]
    shapes = [
        f"{value.name}:{','.join(map(str, array.shape))}"
        for value, array in zip(declared, read_inputs(case), strict=True)
        if tuple(dim.dim_value for dim in value.type.tensor_type.shape.dim) != array.shape
    ]
    return ["--input_shape", ";".join(shapes)] if shapes else []


def save_inputs(arrays: Iterable[np.ndarray], folder: Path) -> list[str]:
    """Writes the arrays as .npy files, and returns the flags that feed them to a compiled model."""
    flags = []
    for index, array in enumerate(arrays):
        file = folder / f"input_{index}.npy"
        np.save(file, array)
        flags += ["-i", str(file)]
    return flags


def load_outputs(folder: Path) -> list[np.ndarray]:
    """Reads what a compiled model wrote for `-o folder`."""
    count = len(list(folder.glob("output_*.npy")))
    return [np.load(folder / f"output_{index}.npy") for index in range(count)]


def relative_error(actual: Iterable[np.ndarray], expected: Iterable[np.ndarray]) -> float:
    """Returns the largest difference in any output, as a share of that output's largest expected value."""
    errors = []
    for got, wanted in zip(actual, expected, strict=True):
        if (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
            raise ValueError(f"expected {wanted.dtype}{wanted.shape}, got {got.dtype}{got.shape}")
        exact = wanted.astype(np.float64)
        difference = np.abs(got.astype(np.float64) - exact).max(initial=0)
        errors.append(difference / (np.abs(exact).max(initial=0) or 1))
    return float(np.max(errors))  # Unlike the built-in max, this keeps a NaN.


def _read_tensors(case: Path, role: str, data_set: int) -> list[np.ndarray]:
    data = case / f"test_data_set_{data_set}"
    count = len(list(data.glob(f"{role}_*.pb")))
    return [onnx.numpy_helper.to_array(onnx.load_tensor(data / f"{role}_{i}.pb")) for i in range(count)]
