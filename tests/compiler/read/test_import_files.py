"""Files that are damaged or are no model, and the ways in which a model may store its weights."""

import hashlib
import os
import pickle
import random
import subprocess
import sys

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from command_support import (
    INGOT,
    WEIGHTS,
    X,
    add_model,
    build,
    compute,
    ingot,
    make_model,
    node,
    refusal,
    save,
    value,
)

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12345\n"


@pytest.mark.parametrize(
    ("data", "phrase"),
    [
        (b"", "is empty"),
        (LFS_POINTER, "git lfs pull"),
        (b"PK\x03\x04" + bytes(40), "zip archive"),
        (pickle.dumps({"weights": 1}), "pickle"),
        (b"\x1f\x8b\x08\x00", "gzip"),
        (b"\x89HDF\r\n\x1a\n", "HDF5"),
        (b"\x14\0\0\0ORTM", "ONNX Runtime's own format"),
        (b"GGUF\x03\0\0\0", "GGUF"),
        (b'\x08\x01\0\0\0\0\0\0{"w":', "safetensors"),
        (b"\x93NUMPY\x01\x00", "NumPy array"),
        (b"\n<!DOCTYPE html><html>", "web page"),
        (b'{"error": "not found"}', "JSON"),
        (b"just some text\n", "does not start like one"),
    ],
)
def test_a_file_that_is_no_model(tmp_path, data, phrase):
    (tmp_path / "net.onnx").write_bytes(data)
    message = refusal(tmp_path / "net.onnx")
    assert "net.onnx: not an ONNX model" in message
    assert phrase in message


def test_a_path_that_is_no_file(tmp_path):
    assert "absent.onnx: cannot read the file (No such file" in refusal(tmp_path / "absent.onnx")
    (tmp_path / "folder").mkdir()
    assert "is a folder" in refusal(tmp_path / "folder")
    os.mkfifo(tmp_path / "pipe")
    assert "is a pipe" in refusal(tmp_path / "pipe")


def test_a_file_cut_at_every_byte(tmp_path):
    whole = add_model().SerializeToString()
    for length in range(1, len(whole)):
        (tmp_path / "net.onnx").write_bytes(whole[:length])
        assert "truncated" in refusal(tmp_path / "net.onnx"), length


def test_a_truncated_file_says_how_much_is_missing(tmp_path):
    (tmp_path / "net.onnx").write_bytes(add_model().SerializeToString()[:40])
    assert "it has 40 bytes of at least" in refusal(tmp_path / "net.onnx")


@pytest.mark.long
def test_damaged_bytes_are_never_a_crash(tmp_path):
    whole, generator = add_model().SerializeToString(), random.Random(1)
    for _ in range(150):
        data = bytearray(whole)
        data[generator.randrange(len(data))] = generator.randrange(256)
        (tmp_path / "net.onnx").write_bytes(data)
        result = ingot("inspect", tmp_path / "net.onnx")
        assert result.returncode in {0, 2}, (data, result.stderr)


def test_weights_in_a_typed_field(tmp_path):
    path = save(add_model(helper.make_tensor("w", TensorProto.FLOAT, [4], WEIGHTS)), tmp_path)
    np.testing.assert_array_equal(compute(path, [X])[0], X + WEIGHTS)


@pytest.mark.parametrize(
    ("fields", "phrase"),
    [
        ({"dims": [4], "data_type": 1, "raw_data": bytes(15)}, "15 bytes of data, but float32 [4] needs 16"),
        ({"dims": [4], "data_type": 1}, "0 bytes of data"),
        ({"dims": [4], "raw_data": bytes(16)}, "no element type"),
        ({"dims": [-4], "data_type": 1}, "negative size"),
        ({"dims": [1 << 32, 1 << 32], "data_type": 1}, "over the limit of 64.0 GiB"),
        ({"dims": [0, 1 << 62, 8], "data_type": 1}, "over the limit of 64.0 GiB"),
        ({"dims": [1] * 17, "data_type": 1, "raw_data": bytes(4)}, "rank of 17 is over the limit"),
    ],
)
def test_a_bad_initializer(tmp_path, fields, phrase):
    message = refusal(save(add_model(TensorProto(name="w", **fields)), tmp_path))
    assert "initializer 'w'" in message
    assert phrase in message


def sparse_model(indices):
    model = make_model([node("Add", "x w", "y")])
    values = numpy_helper.from_array(np.float32([5, 7]), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), [4])
    model.graph.sparse_initializer.append(sparse)
    return model


def test_a_sparse_initializer(tmp_path):
    result = compute(save(sparse_model([1, 3]), tmp_path), [X])[0]
    np.testing.assert_array_equal(result, X + np.float32([0, 5, 0, 7]))


def test_a_bad_sparse_initializer(tmp_path):
    assert "sparse indices do not fit" in refusal(save(sparse_model([1, 4]), tmp_path))


def external_model(folder, name="net.onnx", **entries):
    weights = TensorProto(name="w", dims=[4], data_type=TensorProto.FLOAT, data_location=TensorProto.EXTERNAL)
    for key, text in entries.items():
        weights.external_data.add(key=key, value=str(text))
    return save(add_model(weights), folder, name)


def test_external_data_at_an_odd_offset_in_a_subfolder(tmp_path):
    data = b"abc" + WEIGHTS.tobytes() + b"z"
    (tmp_path / "data").mkdir()
    (tmp_path / "data/w.bin").write_bytes(data)
    path = external_model(tmp_path, location="data/w.bin", offset=3, length=16)
    np.testing.assert_array_equal(compute(path, [X])[0], X + WEIGHTS)
    hashes = build(path, tmp_path / "out", "--no_compile")["sources"]["external_data"]
    assert hashes == [{"file": "data/w.bin", "sha256": hashlib.sha256(data).hexdigest()}]


@pytest.mark.parametrize(
    ("entries", "phrase"),
    [
        ({}, "names no file"),
        ({"location": "absent.bin"}, "external data file 'absent.bin': it is missing"),
        ({"location": "w.bin", "offset": 1}, "it is truncated: it has 16 bytes"),
        ({"location": "w.bin", "offset": (1 << 63) - 1}, "it is truncated"),
        ({"location": "w.bin", "offset": 1 << 64}, "not a number of bytes"),
        ({"location": "w.bin", "offset": -1}, "not a number of bytes"),
        ({"location": "w.bin", "length": 12}, "the length is 12 bytes, but shape and type need 16"),
        ({"location": "pointer.bin"}, "git lfs pull"),
        ({"location": "folder"}, "is a folder"),
        ({"location": "w.bin\0"}, "outside the model's folder"),
        ({"location": "link.bin"}, "through a symbolic link"),
        ({"location": "up/net_other/w.bin"}, "through a symbolic link"),
    ],
)
def test_bad_external_data(tmp_path, entries, phrase):
    folder = tmp_path / "net"
    path = external_model(folder, **entries)
    (folder / "folder").mkdir()
    (tmp_path / "net_other").mkdir()
    for data in (folder / "w.bin", tmp_path / "outside.bin", tmp_path / "net_other/w.bin"):
        data.write_bytes(WEIGHTS.tobytes())
    (folder / "pointer.bin").write_bytes(LFS_POINTER)
    (folder / "link.bin").symlink_to("../outside.bin")
    (folder / "up").symlink_to("..")
    message = refusal(path)
    assert "initializer 'w'" in message
    assert phrase in message


def test_external_data_by_an_absolute_path(tmp_path):
    (tmp_path / "w.bin").write_bytes(WEIGHTS.tobytes())
    assert "outside the model's folder" in refusal(external_model(tmp_path, location=tmp_path / "w.bin"))


@pytest.mark.parametrize(("store", "status"), [("blobs", 0), ("downloads", 2)])
def test_a_hugging_face_snapshot_and_no_other_shared_folder(tmp_path, store, status):
    external_model(tmp_path / store, "1111", location="net.onnx_data")
    (tmp_path / store / "2222").write_bytes(WEIGHTS.tobytes())
    snapshot = tmp_path / "snapshots/abcd"
    snapshot.mkdir(parents=True)
    (snapshot / "net.onnx").symlink_to(f"../../{store}/1111")
    (snapshot / "net.onnx_data").symlink_to(f"../../{store}/2222")
    assert ingot("inspect", snapshot / "net.onnx").returncode == status


@pytest.mark.parametrize("in_subgraph", [False, True])
def test_import_takes_about_twice_the_models_size(tmp_path, in_subgraph):
    weights = [numpy_helper.from_array(np.ones(1 << 21, np.float32), f"w{index}") for index in range(12)]
    if in_subgraph:
        branch = helper.make_graph([], "branch", [], [value("w0", None)], weights)
        model = make_model([node("If", "x", "y", then_branch=branch)])
    else:
        model = make_model([node("Add", "x w0", "y")], initializers=weights)
    path = save(model, tmp_path)
    # The bad --dim stops ingot once the model is read. A child's peak starts at its parent's size, so
    # a fresh, small interpreter does the measuring.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:]);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", measure, INGOT, "inspect", path, "--dim", "absent=1"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "no input has a dimension" in result.stderr
    assert int(result.stdout) * 1024 < 2.2 * path.stat().st_size
