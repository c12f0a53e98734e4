"""`ingot build --depfile`, as Make and Ninja read it."""

import json
import os
import subprocess
import time

import numpy as np
import onnx
import pytest
from safetensors.numpy import save_file

import command_support
from command_support import INGOT, WEIGHTS, X, add_model, assert_failed, ingot, make_model, node, save, value

RULES = {
    "make": ("Makefile", "out/manifest.json:\n\t./generate\n-include inputs.d\n"),
    "ninja": (
        "build.ninja",
        "rule ingot\n  command = ./generate\n  depfile = inputs.d\nbuild out/manifest.json: ingot\n",
    ),
}


def listed(depfile):
    """The prerequisites, where none needs an escape."""
    return set(depfile.read_text().replace("\\\n", "").splitlines()[0].split()[1:])


def test_it_lists_every_file_that_was_read_and_no_other(tmp_path):
    source, depfile = tmp_path / "source", tmp_path / "rules" / "inputs.d"
    source.mkdir()
    onnx.save(add_model(), source / "net.onnx", save_as_external_data=True, location="data", size_threshold=0)
    onnx.save(add_model(), source / "other.onnx")
    save_file({"w": WEIGHTS}, source / "w.safetensors")
    np.save(source / "x.npy", X)
    texts = {
        "lists.json": '{"black-list": {"to-add": ["Add"]}}',
        "keep.txt": "add\n",
        "dtypes.txt": "add::OutputDtype:float32\n",
        "ops.json": "{}",
    }
    settings = {
        "precision_mode_v2": "mixed_float16",
        "modify_mixlist": "lists.json",
        "keep_dtype": "keep.txt",
        "op_info": "ops.json",
    }
    configurations = {"half": settings, "own": {"customize_dtypes": "dtypes.txt"}}
    texts["net.json"] = json.dumps({"format": 1, "graph": "net.onnx", "configurations": configurations})
    for name, text in texts.items():
        (source / name).write_text(text)
    command_support.build(source / "other.onnx", tmp_path / "measured", "--autofuse_enable_pgo=true")
    (tmp_path / "measured" / "tiling.json").rename(source / "tiling.json")

    for words, names in {
        "net.json --config half": "net.json net.onnx data lists.json keep.txt ops.json",
        "net.json --config own --graph other.onnx": "net.json other.onnx dtypes.txt",
        "other.onnx --weights_file w.safetensors --const_input x=x.npy": "other.onnx w.safetensors x.npy",
        "other.onnx --tiling tiling.json": "other.onnx tiling.json",
    }.items():
        flags = ("--no_compile", "-o", tmp_path / "out", "--depfile", depfile)
        result = ingot("build", *words.split(), *flags, cwd=source)
        assert result.returncode == 0, result.stderr
        assert listed(depfile) == {str(INGOT), *(str(source / name) for name in names.split())}


def test_it_lists_the_labels(tmp_path):
    nodes = [node("GlobalAveragePool", "x", "p"), node("Flatten", "p", "y")]
    save(make_model(nodes, [value("x", (1, 3, 8, 8))]), tmp_path)
    (tmp_path / "labels.txt").write_text("red\ngreen\nblue\n")
    image = {"top_k": {"count": 1, "labels": "labels.txt"}}
    (tmp_path / "net.json").write_text(json.dumps({"format": 1, "graph": "net.onnx", "image": image}))
    command_support.build(
        tmp_path / "net.json", tmp_path / "out", "--no_compile", "--depfile", tmp_path / "d"
    )
    assert str(tmp_path / "labels.txt") in listed(tmp_path / "d")


# Ninja 1.11 has no way to spell a quote.
@pytest.mark.parametrize(
    ("tool", "name"),
    [(tool, name) for tool in RULES for name in ("a b #1 $(x) $y", "lr=0.1 50% c:d é")]
    + [("make", 'it\'s "so" `x` & $(shell false)')],
)
def test_a_path_stays_text(tmp_path, tool, name):
    model = save(add_model(), tmp_path / name, f"{name}.onnx")
    script = tmp_path / "generate"
    script.write_text(
        '#!/bin/sh\necho >>runs\nexec "$INGOT" build "$MODEL" -o out/ --no_compile --depfile inputs.d\n'
    )
    script.chmod(0o755)
    (tmp_path / RULES[tool][0]).write_text(RULES[tool][1])

    def runs_after_building():
        variables = command_support.environment(INGOT=INGOT, MODEL=model)
        subprocess.run([tool], cwd=tmp_path, env=variables, check=True)
        return len((tmp_path / "runs").read_text())

    assert [runs_after_building(), runs_after_building()] == [1, 1]
    os.utime(model, ns=(time.time_ns(),) * 2)
    assert runs_after_building() == 2
    if "=" not in name:
        model = model.rename(tmp_path / "moved.onnx")
        assert runs_after_building() == 3


@pytest.mark.parametrize("name", ["a\nb", "a\tb", "a;b", "a|b", "a\\b"])
def test_a_path_that_no_rule_can_name_is_refused(tmp_path, name):
    model = save(add_model(), tmp_path, f"{name}.onnx")
    assert "a rule cannot name" in command_support.refusal(model, "--no_compile", "--depfile", tmp_path / "d")
    assert not (tmp_path / "d").exists()


def test_it_never_replaces_an_input(tmp_path):
    model = save(add_model(), tmp_path)
    assert "is an input of this build" in command_support.refusal(model, "--no_compile", "--depfile", model)
    assert onnx.load(model) == add_model()


@pytest.mark.parametrize("name", ["manifest.json", "net.c", "runtime/../runtime/main.c"])
def test_it_never_replaces_an_output(name, tmp_path):
    words = ("build", save(add_model(), tmp_path), "--no_compile", "-o", "out")
    assert_failed(ingot(*words, "--depfile", tmp_path / "out/net.h", cwd=tmp_path), 2, "is an output")
    assert ingot(*words, cwd=tmp_path).returncode == 0
    before = command_support.contents(tmp_path / "out")
    assert_failed(ingot(*words, "--depfile", f"./out/{name}", cwd=tmp_path), 2, "is an output")
    assert command_support.contents(tmp_path / "out") == before


def test_it_describes_one_build(tmp_path):
    (tmp_path / "net.json").write_text('{"format": 1, "graph": "net.onnx"}')
    result = ingot("build", "net.json", "--all", "--depfile", "d", cwd=tmp_path)
    assert_failed(result, 2, "--depfile describes one build")
