"""Small models, and running the `ingot` command, for the tests of its importer and its command line."""

import json
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

ROOT = Path(__file__).resolve().parents[2]
INGOT = Path(os.environ.get("INGOT", ROOT / "build" / "ingot")).resolve()
OPSET = 17
SECONDS = 120

Word = str | Path
Shape = Sequence[int | str | None] | None


def environment(**variables: Word) -> dict[str, Word]:
    """The tests' own environment, without what ingot would take a setting from."""
    return {
        name: text for name, text in os.environ.items() if name not in ("CC", "AUTOFUSE_FLAGS")
    } | variables


def ingot(*words: Word, cwd: Path | None = None, **variables: Word) -> subprocess.CompletedProcess:
    return subprocess.run(
        [INGOT, *words],
        cwd=cwd,
        env=environment(**variables),
        capture_output=True,
        text=True,
        timeout=SECONDS,
        check=False,
    )


def assert_failed(result: subprocess.CompletedProcess, status: int, *phrases: str) -> None:
    assert result.returncode == status, result.stderr
    assert "traceback" not in result.stderr
    for phrase in phrases:
        assert phrase in result.stderr


def refusal(model: Path, *flags: Word) -> str:
    """The error of a build that must fail on bad input and leave nothing behind."""
    folder = model.parent / "refused"
    result = ingot("build", model, "-o", folder / "inner", *flags)
    assert_failed(result, 2)
    assert not folder.exists()
    assert result.stdout == ""
    return result.stderr


def inspect(model: Path, *flags: Word) -> dict:
    result = ingot("inspect", model, "--json", *flags)
    assert result.returncode == 0, result.stderr + result.stdout
    return json.loads(result.stdout)


def build(model: Path, folder: Path, *flags: Word, **variables: Word) -> dict:
    """Builds, and gives the manifest."""
    result = ingot("build", model, "-o", folder, *flags, **variables)
    assert result.returncode == 0, result.stderr
    return json.loads((folder / "manifest.json").read_text())


def compute(model: Path, inputs: Sequence[np.ndarray], *flags: Word) -> list[np.ndarray]:
    """Builds beside the model, and gives the binary's outputs."""
    folder = model.parent / "computed"
    manifest = build(model, folder, "--name", "net", *flags)
    command = [folder / "net", "-o", folder]
    for index, array in enumerate(inputs):
        np.save(folder / f"input_{index}.npy", array)
        command += ["-i", folder / f"input_{index}.npy"]
    subprocess.run(command, check=True, timeout=SECONDS)
    return [np.load(folder / f"output_{index}.npy") for index in range(len(manifest["outputs"]))]


def contents(folder: Path) -> dict[str, bytes]:
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def value(name: str, shape: Shape = (4,), element_type: int = TensorProto.FLOAT) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, element_type, shape)


def node(op: str, inputs: str, outputs: str, **keywords: object) -> onnx.NodeProto:
    return helper.make_node(op, inputs.split(), outputs.split(), **keywords)


def make_model(
    nodes: Sequence[onnx.NodeProto],
    inputs: Sequence[onnx.ValueInfoProto] = (value("x"),),
    outputs: Sequence[onnx.ValueInfoProto] = (value("y", None),),
    initializers: Sequence[TensorProto] = (),
    functions: Sequence[onnx.FunctionProto] = (),
) -> onnx.ModelProto:
    graph = helper.make_graph(nodes, "graph", inputs, outputs, initializers)
    opsets = [helper.make_opsetid("", OPSET), *([helper.make_opsetid("local", 1)] if functions else [])]
    return helper.make_model(graph, opset_imports=opsets, functions=functions)


def save(model: onnx.ModelProto, folder: Path, name: str = "net.onnx") -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(model.SerializeToString())
    return folder / name


WEIGHTS = np.array([1.5, -2, 3, 0.25], np.float32)
X = np.array([-1, 2, -3, 4], np.float32)


def add_model(weights: TensorProto | None = None) -> onnx.ModelProto:
    """y = x + w, where w holds WEIGHTS unless another tensor is given."""
    weights = numpy_helper.from_array(WEIGHTS, "w") if weights is None else weights
    return make_model([node("Add", "x w", "y", name="add")], initializers=[weights])
