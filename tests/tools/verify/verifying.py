"""Models that give back their inputs, so that a folder of samples decides both sides of a comparison."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from subprocess import CompletedProcess
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

import command_support
from command_support import Word, ingot, make_model, value

QUICK = "--cflags=-O0"
X = np.array([[1, -2, 3, 0.5], [4, 0.25, -1, 2]], np.float32)


@dataclass(frozen=True)
class Built:
    """With expected outputs, verifying it compiles nothing."""

    model: Path
    folder: Path

    def run(self, data: Path, *flags: Word) -> CompletedProcess:
        return ingot("verify", self.model, "--build", self.folder, "--data", data, *flags)

    def verdict(self, data: Path, *flags: Word) -> dict[str, Any]:
        return outcome(self.run(data, "--json", *flags))


def outcome(result: CompletedProcess) -> dict[str, Any]:
    """The JSON of a command that came to a verdict, which its status must agree with."""
    assert result.returncode in (0, 1), result.stderr
    verdict = json.loads(result.stdout)
    assert verdict["passed"] == (result.returncode == 0)
    return verdict


def verify(model: Path, *flags: Word) -> dict[str, Any]:
    return outcome(ingot("verify", model, "--json", QUICK, *flags))


def worst(verdict: dict[str, Any], output: int = 0) -> dict[str, float]:
    return {metric: float(found["value"]) for metric, found in verdict["outputs"][output]["worst"].items()}


def echo(arrays: Mapping[str, np.ndarray]) -> onnx.ModelProto:
    """The output NAME_out is the input NAME."""
    types = {name: helper.np_dtype_to_tensor_dtype(array.dtype) for name, array in arrays.items()}
    return make_model(
        [helper.make_node("Identity", [name], [f"{name}_out"]) for name in arrays],
        [value(name, array.shape, types[name]) for name, array in arrays.items()],
        [value(f"{name}_out", None, types[name]) for name in arrays],
    )


def build(model: onnx.ModelProto | Path, folder: Path, *flags: Word) -> Built:
    path = model if isinstance(model, Path) else command_support.save(model, folder)
    command_support.build(path, folder / "built", QUICK, *flags)
    return Built(path, folder / "built")


def write(folder: Path, files: Mapping[str, np.ndarray | bytes]) -> Path:
    """Each file is in the format of its extension."""
    for name, contents in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(contents, bytes):
            path.write_bytes(contents)
        elif path.suffix == ".pb":
            path.write_bytes(numpy_helper.from_array(contents).SerializeToString())
        elif path.suffix == ".bin":
            contents.tofile(path)
        else:
            with path.open("wb") as file:
                np.save(file, contents)
    return folder


def write_pairs(folder: Path, *samples: Sequence[tuple[np.ndarray, np.ndarray]]) -> Path:
    """A sample has, for each input of an echo, what it is given and what is expected of it."""
    for number, pairs in enumerate(samples):
        for index, (given, expected) in enumerate(pairs):
            write(folder / f"s{number}", {f"input_{index}.npy": given, f"output_{index}.npy": expected})
    return folder


def script(path: Path, body: str) -> Path:
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path
