"""Reads the onnx package's backend tests, and the list of those that are expected to fail."""

import fcntl
import functools
import hashlib
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from compiler.ops.conformance import freezing
from zoo.cache import CACHE, SUPPORT

PACKAGED = Path("backend", "test", "data")
SUITES = ("node", "pytorch-converted", "pytorch-operator", "simple")
GENERATOR = Path(__file__).with_name("generation.py")
MAX_EXTENT = 100
EXPECTED_FAILURES = Path(__file__).with_name("expected_failures.txt")


@dataclass(frozen=True)
class Failure:
    """`kind` is "refused", with a pattern of the error, or "differs", with why the numbers do."""

    kind: str
    text: str


def _node_tests() -> Path:
    """Generates them unless the cache has them. Several processes may ask at once."""
    recipe = hashlib.sha256(GENERATOR.read_bytes()).hexdigest()[:16]
    cached = CACHE.with_name("node_tests") / f"{onnx.__version__}-{np.__version__}-{recipe}"
    cached.parent.mkdir(parents=True, exist_ok=True)
    with (cached.parent / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not cached.exists():
            with tempfile.TemporaryDirectory(dir=cached.parent) as scratch:
                fresh = Path(scratch) / "node"
                subprocess.run([sys.executable, GENERATOR, fresh], check=True)
                fresh.rename(cached)
    return cached


@functools.cache
def _suite_folder(suite: str) -> Path:
    if suite == "node":
        return _node_tests()
    if suite == "simple":
        return Path(onnx.__file__).parent / PACKAGED / suite
    older = subprocess.check_output([SUPPORT / "setup" / "environment", "pytorch_cases"], text=True)
    return next(Path(older.strip()).glob("lib/python3*/site-packages/onnx")) / PACKAGED / suite


def names() -> list[str]:
    return [f"{suite}/{test.name}" for suite in SUITES for test in sorted(_suite_folder(suite).iterdir())]


def folder(name: str) -> Path:
    suite, _, test = name.partition("/")
    return _suite_folder(suite) / test


def data_sets(name: str) -> list[Path]:
    return sorted(folder(name).glob("test_data_set_*"))


def feeds(name: str, data_set: Path) -> tuple[list[str], list[Path]]:
    """Gives ingot's flags, and the files of the inputs that are left for run time."""
    graph = onnx.load(folder(name) / "model.onnx").graph
    constants = {initializer.name for initializer in graph.initializer}
    last, files, shapes = graph.node[-1], [], []
    # ONNX expands Range to a Loop whose length another node computes.
    counts = last.op_type == "Range" or (
        last.op_type == "Loop" and any(last.input[0] in node.output for node in graph.node)
    )
    flags = ["--max_extent", f"{last.name or last.output[0]}={MAX_EXTENT}"] if counts else []
    is_bounded = counts or (len(graph.node) == 1 and last.op_type in ("Slice", "TopK"))
    frozen = set() if is_bounded else freezing.parameter_inputs(graph)
    for index, value in enumerate(value for value in graph.input if value.name not in constants):
        file = data_set / f"input_{index}.pb"
        if value.name in frozen:
            flags += ["--const_input", f"{value.name}={file}"]
            continue
        files.append(file)
        if not all(dim.HasField("dim_value") for dim in value.type.tensor_type.shape.dim):
            shapes.append(f"{value.name}:{','.join(map(str, onnx.load_tensor(file).dims))}")
    return flags + (["--input_shape", ";".join(shapes)] if shapes else []), files


def read_tensor(file: Path) -> np.ndarray:
    return onnx.numpy_helper.to_array(onnx.load_tensor(file))


def expected_failures() -> dict[str, Failure]:
    failures: dict[str, Failure] = {}
    heading = None
    for line in EXPECTED_FAILURES.read_text().splitlines():
        kind, _, text = line.partition(": ")
        if not line or line.startswith("#"):
            continue
        if kind in ("refused", "differs"):
            heading = Failure(kind, text)
        elif heading is None or line in failures:
            raise ValueError(f"{EXPECTED_FAILURES}: {line} has no heading, or is listed twice")
        else:
            failures[line] = heading
    return failures
