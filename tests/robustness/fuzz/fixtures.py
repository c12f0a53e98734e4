"""The well-formed files that stand around each fuzzed one, by the names that readers.lua uses."""

import io
import json
from pathlib import Path

import numpy as np
from onnx import TensorProto, numpy_helper
from safetensors.numpy import save as safetensors_bytes

from command_support import WEIGHTS, add_model, make_model, node, value
from compiler.read.descriptions.describing import graph, weight
from graphs import Graph


def npy_bytes(array: np.ndarray) -> bytes:
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def _layers() -> bytes:
    layers = Graph()
    x = layers.input(np.ones((1, 2, 2, 2), np.float32), "x")
    conv = layers.op("Conv", x, layers.constant(np.ones((2, 2, 1, 1), np.float32), "w"), name="conv")
    layers.output(layers.op("Add", layers.op("Relu", conv, name="relu"), x, name="add"))
    return layers.model().SerializeToString()


def _open(x_shape: list[str] | None) -> bytes:
    nodes = [node("Identity", "x", "y"), node("Relu", "z", "r")]
    model = make_model(nodes, [value("x", x_shape), value("z")], [value("y", None), value("r", None)])
    return model.SerializeToString()


def _head() -> bytes:
    head, weights = Graph(), np.linspace(-1, 1, 64, dtype=np.float32)
    x = head.input(np.ones((1, 8, 1, 1), np.float32), "x")
    conv = head.op("Conv", x, head.constant(weights.reshape(8, 8, 1, 1), "w"), name="conv")
    features = head.op("Flatten", head.op("Relu", conv, name="relu"), name="features")
    head.output(head.op("MatMul", features, head.constant(weights.reshape(8, 8), "v"), name="scores"))
    return head.model().SerializeToString()


def _ranged() -> bytes:
    nodes = [
        node("Conv", "x w", "conv", strides=[2, 2]),
        node("MaxPool", "conv", "y", kernel_shape=[2, 2]),
        node("NonZero", "z", "found", name="found"),
    ]
    inputs = [value("x", ["batch", 2, "height", "width"]), value("z", ["batch", None])]
    outputs = [value("y", None), value("found", None, TensorProto.INT64)]
    weights = [numpy_helper.from_array(np.ones((2, 2, 3, 3), np.float32), "w")]
    return make_model(nodes, inputs, outputs, weights).SerializeToString()


def _cached() -> bytes:
    tails = [f"{layer}.{kind}" for layer in (0, 10) for kind in ("key", "value")]
    nodes = [node("Concat", f"past.{tail} x", f"present.{tail}", axis=1) for tail in tails]
    inputs = [value("x", [1, "new"]), *(value(f"past.{tail}", [1, "past"]) for tail in tails)]
    outputs = [value(name, None) for name in ("y", *(f"present.{tail}" for tail in tails))]
    return make_model([*nodes, node("Neg", "x", "y")], inputs, outputs).SerializeToString()


def _json(contents: object) -> bytes:
    return json.dumps(contents).encode()


_ADD = graph({"op": "Add", "name": "add", "inputs": ["x", weight("w", 4)]})
_TYPES = {"dtype": "float16,float32"}

FILES = {
    "net.onnx": add_model().SerializeToString(),
    "layers.onnx": _layers(),
    "head.onnx": _head(),
    "ranged.onnx": _ranged(),
    "cached.onnx": _cached(),
    "open.onnx": _open(None),
    "named.onnx": _open(["batch", "sequence"]),
    "net.json": _json({"format": 1, "graph": _ADD, "weights": "w.safetensors", "groups": {"head": ["add"]}}),
    "w.safetensors": safetensors_bytes({"w": WEIGHTS}),
    "x.npy": npy_bytes(WEIGHTS),
    "mix.json": _json({"black-list": {"to-add": ["Relu"]}, "white-list": {"to-remove": ["Conv"]}}),
    "ops.json": _json({"Relu": {"input0": _TYPES, "output0": _TYPES, "precision_reduce": {"flag": "true"}}}),
    "rules.cfg": b"conv::InputDtype:float16,float16,OutputDtype:float32\n"
    b"OpType::Relu:InputDtype:float16,OutputDtype:float16\n",
    "keep.cfg": b"relu\nOpType::Add\n",
    "labels.txt": b"cat\ndog\n",
}


def write(folder: Path) -> None:
    for name, contents in FILES.items():
        (folder / name).write_bytes(contents)
