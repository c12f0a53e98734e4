"""Weights from safetensors files, and seeded ones."""

import hashlib
import json
import struct

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save, save_file

import harness
from command_support import WEIGHTS, add_model, inspect, refusal
from command_support import save as save_model
from compiler.read.descriptions.describing import generate, graph, weight, write

ADD = graph({"op": "Add", "inputs": ["x", weight("w", 4)]})


def test_every_stored_type_arrives(tmp_path):
    floats = (np.float32, np.float16, ml_dtypes.bfloat16, np.float64)
    integers = (np.int8, np.uint8, np.int16, np.int32, np.int64, np.uint64, np.bool_)
    arrays = {np.dtype(kind).name: np.array([0, 1.1, 100.7]).astype(kind) for kind in floats + integers}
    save_file(arrays | {"unused": np.zeros(2)}, tmp_path / "w.safetensors", metadata={"format": "pt"})
    expected = {
        name: array.astype(np.float32) if "float" in name else array for name, array in arrays.items()
    }
    nodes = [
        {"op": "Identity", "name": f"read_{name}", "inputs": [weight(name, 3, dtype=array.dtype.name)]}
        for name, array in expected.items()
    ]
    path = write(
        tmp_path, graph=graph(*nodes, outputs=[each["name"] for each in nodes]), weights="w.safetensors"
    )
    result = harness.run(path, [WEIGHTS], tmp_path)
    for actual, wanted in zip(result.outputs, expected.values(), strict=True):
        harness.assert_same_bits(actual, wanted)
    sha256 = hashlib.sha256((tmp_path / "w.safetensors").read_bytes()).hexdigest()
    assert result.manifest["sources"]["weights"] == {"file": "w.safetensors", "sha256": sha256}


def test_the_flags_replace_the_weights_and_the_graph(tmp_path):
    path, export = write(tmp_path, graph=ADD, weights="absent.safetensors"), save_model(add_model(), tmp_path)
    same, other = tmp_path / "same.safetensors", tmp_path / "other.safetensors"
    save_file({"w": WEIGHTS}, same)
    save_file({"w": -WEIGHTS}, other)

    def packed(*words):
        return generate(*words)["weights_sha256"]

    assert packed(path, "--graph", export) == packed(path, "--weights_file", same) == packed(export)
    assert packed(export, "--weights_file", other) == packed(path, "--weights_file", other) != packed(export)
    save_file({"v": WEIGHTS}, other)
    assert "the weight 'w' is missing" in refusal(export, "--weights_file", other)


def with_header(entry):
    header = json.dumps({"w": {"dtype": "F32", "shape": [4], "data_offsets": [0, 16]} | entry}).encode()
    return struct.pack("<Q", len(header)) + header + bytes(16)


BAD_FILES = {
    "'w' is missing (it has 'module.w')": save({"module.w": WEIGHTS}),
    "has the shape [2, 2], but line": save({"w": WEIGHTS.reshape(2, 2)}),
    "'w' is int32, but": save({"w": WEIGHTS.astype(np.int32)}),
    "too large for float32": save({"w": np.full(4, 1e300)}),
    "may be truncated": save({"w": WEIGHTS})[:-1],
    "ends inside its header": save({"w": WEIGHTS})[:20],
    "header is not JSON": struct.pack("<Q", 2) + b"{x",
    "its type is 'F8_E4M3'": with_header({"dtype": "F8_E4M3"}),
    "is malformed": with_header({"data_offsets": [-4, 12]}),
    "entry in the header is malformed": with_header({"shape": "4"}),
    "it has 12 bytes of data": with_header({"data_offsets": [0, 12]}),
    "PyTorch checkpoint": b"PK\3\4" + bytes(40),
    "not a safetensors file": b"",
}


@pytest.mark.parametrize("phrase", BAD_FILES)
def test_a_bad_file_is_refused(tmp_path, phrase):
    (tmp_path / "w.safetensors").write_bytes(BAD_FILES[phrase])
    message = refusal(write(tmp_path, graph=ADD, weights="w.safetensors"))
    assert phrase in message
    assert "w.safetensors" in message


def test_seeded_weights_keep_a_deep_network_in_range(tmp_path):
    layer = [
        {"op": "Gemm", "inputs": ["x", weight("w", 64, 64), weight("b", 64)]},
        {"op": "Relu"},
    ]
    written = graph(
        {"block": "layer", "name": "{i}", "repeat": 60}, shape=[8, 64], blocks={"layer": {"nodes": layer}}
    )
    path = write(tmp_path, graph=written)
    x = np.random.default_rng(0).normal(size=(8, 64)).astype(np.float32)
    result = harness.run(path, [x], tmp_path, flags=["--seeded_weights"])
    assert 0.1 < result.outputs[0].std() < 10
    assert result.manifest["settings"]["seeded_weights"] == {"value": True, "source": "command line"}
    again = generate(path, "--seeded_weights", "--target", harness.TARGETS[0])
    assert again["weights_sha256"] == result.manifest["weights_sha256"]
    assert inspect(path, "--seeded_weights")["macs"] == 60 * 8 * 64 * 64
