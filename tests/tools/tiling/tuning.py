"""Small models with a choice of tiling, and builds of them whose times are scripted."""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from command_support import Word, ingot, save
from graphs import Graph

PGO = "--autofuse_enable_pgo=true"


def layers(*names: str, seed: int = 0, activation: str = "Relu") -> Graph:
    """A chain of products that all do the same work."""
    random, graph = np.random.default_rng(seed), Graph(opset=17)
    value = graph.input(random.standard_normal((40, 48), np.float32), "x")
    for name in names:
        weights = graph.constant(random.standard_normal((48, 48), np.float32))
        value = graph.op(activation, graph.op("MatMul", value, weights, name=name), name=f"{name}_out")
    graph.output(value)
    return graph


def attention() -> Graph:
    """Two products inside one kernel of bands. With a Softmax they would be one kernel of attention."""
    random, graph = np.random.default_rng(0), Graph(opset=17)
    shapes = ((4, 64, 32), (4, 32, 64), (4, 64, 32))
    query, keys, values = (graph.input(random.standard_normal(shape, np.float32)) for shape in shapes)
    shares = graph.op("LogSoftmax", graph.op("MatMul", query, keys, name="scores"))
    graph.output(graph.op("MatMul", shares, values, name="mix"))
    return graph


def tune(graph: Graph, folder: Path, script: dict[int, dict], *flags: Word) -> subprocess.CompletedProcess:
    """Builds `folder`/net.onnx into `folder`/tuned. scripted_cc.py explains `script`."""
    compiler = f"{sys.executable} -IS {Path(__file__).with_name('scripted_cc.py')}"
    words = ["build", save(graph.model(), folder), "-o", folder / "tuned", "--cc", compiler, PGO, *flags]
    result = ingot(*words, SCRIPT=json.dumps(script), SEEN=tempfile.mkdtemp(dir=folder))
    assert result.returncode == 0, result.stderr
    return result


def read(folder: Path, name: str = "tiling.json") -> dict:
    return json.loads((folder / name).read_text())


def tilings(folder: Path) -> list[str]:
    """Those in a build's manifest."""
    return [kernel["tiling"] for kernel in read(folder, "manifest.json")["kernels"] if "tiling" in kernel]


def replay(folder: Path, stored: dict | str, *flags: Word) -> subprocess.CompletedProcess:
    """Generates `folder`/net.onnx into `folder`/replayed, with that file."""
    file = folder / "stored.json"
    file.write_bytes((stored if isinstance(stored, str) else json.dumps(stored, indent=1)).encode())
    return ingot(
        "build", folder / "net.onnx", "-o", folder / "replayed", "--no_compile", "--tiling", file, *flags
    )


def offered(folder: Path, layer: str) -> list[str]:
    """A tuned layer's candidates, from the notice about one that is not among them."""
    result = replay(folder, read(folder / "tuned") | {"layers": {layer: "none"}})
    return re.findall(r"'([^']+)'", result.stderr.split(", only ")[1])
