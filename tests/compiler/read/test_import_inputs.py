"""Open dimensions and frozen inputs: --input_shape, --dim and --const_input."""

import hashlib
import json
import re

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

from command_support import (
    WEIGHTS,
    X,
    add_model,
    build,
    compute,
    ingot,
    inspect,
    make_model,
    node,
    refusal,
    save,
    value,
)
from npy_files import npy


def sum_model(folder, a_shape, b_shape):
    return save(make_model([node("Add", "a:0 b", "y")], [value("a:0", a_shape), value("b", b_shape)]), folder)


@pytest.mark.parametrize(
    ("a_shape", "b_shape", "flags", "expected"),
    [
        (["n", "s"], ["n", "s"], ["--dim", "n=2", "--dim", "s=5"], [[2, 5], [2, 5]]),
        (["n", "s"], ["n", "s"], ["--input_shape", "a:0:2,5"], [[2, 5], [2, 5]]),
        (["n", "s"], ["n", "s"], ["--input_shape", "a:0:2,5; b:1, 5;"], [[2, 5], [1, 5]]),
        (["n", "s"], [3, "n"], ["--dim=s=1"], [[1, 1], [3, 1]]),
        (None, [-1, None], ["--input_shape=a:0:", "--input_shape=b:3,2"], [[], [3, 2]]),
    ],
)
def test_shapes(tmp_path, a_shape, b_shape, flags, expected):
    inputs = inspect(sum_model(tmp_path, a_shape, b_shape), *flags)["inputs"]
    assert [entry["shape"] for entry in inputs] == expected


def test_a_leading_dimension_becomes_one_with_a_notice(tmp_path):
    result = ingot("inspect", sum_model(tmp_path, ["batch", 4], [None, 4]), "--json")
    assert [entry["shape"] for entry in json.loads(result.stdout)["inputs"]] == [[1, 4], [1, 4]]
    assert (
        "dimension 'batch' of input 'a:0' is taken as 1; choose another size with --dim batch="
        in result.stderr
    )
    assert "first dimension of input 'b' is taken as 1" in result.stderr


def test_every_open_input_is_named_with_its_flags(tmp_path):
    message = refusal(sum_model(tmp_path, [2, "h", "w"], [2, None]))
    assert "input 'a:0' has the open shape [2, h, w]" in message
    assert "input 'b' has the open shape [2, ?]" in message
    assert re.search(r" --dim h=1\.\.512 --dim w=1\.\.512 --input_shape b:2,1\.\.512\n", message)
    assert "input 'b' has no declared shape" in refusal(sum_model(tmp_path, [2], None))


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        (["--dim", "bach=2"], "no input has a dimension 'bach' (did you mean 'batch'?)"),
        (["--dim", "batch"], "--dim: 'batch' is not NAME=SIZE"),
        (["--dim", "batch=1", "--dim", "batch=2"], "--dim: 'batch' is given twice"),
        (["--dim", f"batch={1 << 62}"], "input 'a:0': its shape [4611686018427387904, 4] is over the limit"),
        (["--input_shape", "c:1"], "no input 'c'; its inputs are: 'a:0', 'b'"),
        (["--input_shape", "b:2,5"], "[2, 5] does not fit the input's [batch, 4]"),
        (["--input_shape", "b:4"], "[4] does not fit"),
        (["--input_shape", "b:2,4", "--dim", "batch=3"], "'batch' 2, but --dim makes it 3"),
        (["--input_shape", "b:-2,4"], "'-2' in 'b:-2,4' is not a size"),
        (["--input_shape", "b:1,,4"], "is not a size"),
        (["--input_shape", "1,4"], "is not NAME:SIZE"),
        (["--const_input", "b"], "is not NAME=FILE"),
        (["--const_input", "c=c.npy"], "--const_input: the model has no input 'c'"),
    ],
)
def test_bad_flags(tmp_path, flags, phrase):
    assert phrase in refusal(sum_model(tmp_path, ["batch", 4], ["batch", 4]), *flags)


def test_an_input_without_a_type(tmp_path):
    model = make_model([node("Relu", "x", "y")], [value("x", element_type=TensorProto.UNDEFINED)])
    assert "input 'x' has no element type" in refusal(save(model, tmp_path))


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("b.npy", npy(WEIGHTS)),
        ("b.pb", numpy_helper.from_array(WEIGHTS).SerializeToString()),
        ("b.bin", WEIGHTS.tobytes()),
    ],
    ids=["npy", "pb", "bin"],
)
def test_const_input(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    (result,) = compute(sum_model(tmp_path, [4], [4]), [X], f"--const_input=b={tmp_path / name}")
    np.testing.assert_array_equal(result, X + WEIGHTS)


def test_const_input_sizes_other_inputs_and_is_recorded_without_its_folder(tmp_path):
    (tmp_path / "b.npy").write_bytes(npy(WEIGHTS))
    flags = ["--no_compile", f"--const_input=b={tmp_path / 'b.npy'}"]
    manifest = build(sum_model(tmp_path, ["n"], ["n"]), tmp_path / "out", *flags)
    assert manifest["inputs"] == [{"name": "a:0", "dtype": "float32", "shape": [4]}]
    sha256 = hashlib.sha256(npy(WEIGHTS)).hexdigest()
    assert manifest["sources"]["const_inputs"] == [{"input": "b", "file": "b.npy", "sha256": sha256}]
    assert str(tmp_path) not in json.dumps(manifest)


def test_const_input_replaces_an_inputs_initializer(tmp_path):
    model = add_model()
    model.graph.input.append(value("w"))
    (tmp_path / "w.npy").write_bytes(npy(X))
    (result,) = compute(save(model, tmp_path), [X], f"--const_input=w={tmp_path / 'w.npy'}")
    np.testing.assert_array_equal(result, X + X)


SQUARE = np.ones((2, 2), np.float32)
ELSEWHERE = TensorProto(data_type=1, data_location=TensorProto.EXTERNAL, external_data=[{"key": "location"}])


@pytest.mark.parametrize(
    ("name", "data", "phrase"),
    [
        ("b.txt", b"1 2 3 4", "must end in .npy, .pb or .bin"),
        ("b.npy", b"1 2 3 4", "not a whole .npy file"),
        ("b.npy", npy(SQUARE)[:40], "truncated inside the .npy header"),
        ("b.npy", npy(SQUARE)[:-1], "15 bytes of data"),
        ("b.npy", npy(SQUARE.astype(np.float64)), "holds float64, but the input is float32"),
        ("b.npy", npy(WEIGHTS), "[4] does not fit the input's [2, 2]"),
        ("b.pb", b"\xff\xff", "not a whole ONNX tensor"),
        ("b.pb", ELSEWHERE.SerializeToString(), "keeps its data in another file"),
        ("b.bin", bytes(12), "12 bytes of data, but float32 [2, 2] needs 16"),
    ],
    ids=lambda parameter: parameter if isinstance(parameter, str) else "",
)
def test_a_bad_const_input(tmp_path, name, data, phrase):
    (tmp_path / name).write_bytes(data)
    message = refusal(sum_model(tmp_path, [2, 2], [2, 2]), f"--const_input=b={tmp_path / name}")
    assert f"--const_input b={tmp_path / name}: " in message
    assert phrase in message


def test_freezing_an_input_of_a_type_that_ingot_lacks(tmp_path):
    model = make_model([node("Identity", "x", "y")], [value("x", element_type=TensorProto.STRING)])
    assert "of type string, which ingot lacks" in refusal(save(model, tmp_path), "--const_input=x=x.bin")
