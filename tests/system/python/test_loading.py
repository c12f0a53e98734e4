"""`load` takes a folder of `ingot build --shared`, or says what is wrong with it."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from onnx import numpy_helper

import command_support
import ingot
from command_support import X, add_model
from system.python.sessions import QUICK, counter


def build(folder, addend, *flags):
    model = add_model(numpy_helper.from_array(np.full(4, addend, np.float32) + X, "w"))
    path = command_support.save(model, folder.parent)
    command_support.build(path, folder, "--shared", "--no_binary", "--cflags=-O0", *flags)
    return folder


def addend_of(model):
    return model.run(None, {"x": -X})[0][0]


@pytest.fixture(scope="module")
def external(tmp_path_factory):
    return [build(tmp_path_factory.mktemp("é x") / "out", addend, "--weights=external") for addend in (1, 2)]


@pytest.fixture
def folder(external, tmp_path):
    return shutil.copytree(external[0], tmp_path / "out")


def test_models_of_one_name_stay_apart_and_need_no_tools(external, monkeypatch):
    monkeypatch.setenv("PATH", "")
    models = [ingot.load(each) for each in (*external, *external)]
    assert list(map(addend_of, models)) == [1, 2, 1, 2]
    del models[2:]
    assert list(map(addend_of, models)) == [1, 2]


@pytest.mark.parametrize("weights", ["inline", "external"])
def test_a_folder_may_be_rebuilt_while_it_is_loaded(tmp_path, weights):
    models = [ingot.load(build(tmp_path / "out", addend, f"--weights={weights}")) for addend in (1, 2)]
    shutil.rmtree(tmp_path / "out")
    assert list(map(addend_of, models)) == [1, 2]


def test_the_files_are_closed_with_the_last_model(folder):
    model = ingot.load(folder)
    assert str(folder) in Path("/proc/self/maps").read_text()
    del model
    assert str(folder) not in Path("/proc/self/maps").read_text()


def test_one_of_several_models_in_a_folder(folder):
    build(folder, 3, "--name=other")
    places = [folder, folder / "net", folder / "other", folder / "other.manifest.json"]
    assert [addend_of(ingot.load(place)) for place in places] == [1, 1, 3, 3]
    with pytest.raises(ingot.LoadError, match="there is no build at"):
        ingot.load(folder / "third")


@pytest.mark.real_tools
def test_a_long_name_loses_no_function_to_the_header_s_line_breaks(tmp_path):
    def exported(name):
        model = ingot.compile(counter(), name=name, state="total:state", **QUICK)
        symbols = subprocess.check_output(
            ["nm", "-D", "--defined-only", "-j", model.folder / f"lib{name}.so"]
        )
        return symbols.decode().replace(name, "NAME").split()

    assert exported("q" * 64) == exported("qq")


def replace(path, contents):
    path.unlink()
    path.write_bytes(contents)


@pytest.mark.parametrize("kind", ["truncated", "empty", "longer", "another build's"])
def test_wrong_weights_are_refused_and_do_not_reach_a_loaded_model(external, folder, kind):
    model, path = ingot.load(folder), folder / "net.weights"
    right, other = path.read_bytes(), (external[1] / path.name).read_bytes()
    replace(path, {"truncated": right[:-1], "empty": b"", "longer": right + b"\0"}.get(kind, other))
    with pytest.raises(ingot.LoadError, match=r"net\.weights: the weights are not the whole"):
        ingot.load(folder)
    assert addend_of(model) == 1


@pytest.mark.parametrize(
    ("file", "damage", "phrase"),
    [
        ("net.weights", Path.unlink, r"cannot read .*net\.weights"),
        ("libnet.so", Path.unlink, r"cannot read .*libnet\.so"),
        ("libnet.so", lambda path: os.truncate(path, 5000), "is truncated"),
        ("libnet.so", lambda path: os.truncate(path, 0), "cannot load"),
        ("manifest.json", Path.unlink, "there is no build at"),
        ("manifest.json", lambda path: os.truncate(path, 100), "is damaged"),
        ("manifest.json", lambda path: path.write_text("[]"), "is not ingot's"),
        (".", shutil.rmtree, "there is no build at"),
    ],
)
def test_a_damaged_folder(folder, file, damage, phrase):
    damage(folder / file)
    with pytest.raises(ingot.LoadError, match=phrase):
        ingot.load(folder)


def test_a_build_without_a_library_and_a_model_s_file(tmp_path):
    path = command_support.save(add_model(), tmp_path)
    command_support.build(path, tmp_path / "out", "--no_compile")
    with pytest.raises(ingot.LoadError, match="build it with --shared"):
        ingot.load(tmp_path / "out")
    with pytest.raises(ingot.LoadError, match=r"ingot\.compile"):
        ingot.load(path)
