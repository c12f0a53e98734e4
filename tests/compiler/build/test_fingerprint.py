"""--fingerprint changes with all that decides a build, and with nothing else."""

import json
import re
import shutil
import subprocess

import numpy as np
import pytest
from onnx import numpy_helper
from safetensors.numpy import save_file

import command_support
from command_support import WEIGHTS, X, make_model, node, save, value

DESCRIPTION = {"format": 1, "graph": "net.onnx", "knob_prefix": "NET"}
FLAGS = ["net.json", "--weights_file=w.safetensors", "--const_input=c=c.npy", "--keep_dtype=keep.cfg"]
FLAGS += ["--precision=float16", "--cc=bin/compiler"]


def network(op="Add"):
    nodes = [node(op, "x w", "sum", name="first"), node("Mul", "sum c", "y", name="second")]
    return make_model(nodes, [value("x"), value("c")], initializers=[numpy_helper.from_array(WEIGHTS, "w")])


def write_compiler(path, version):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\necho {version}\n")
    path.chmod(0o755)


@pytest.fixture
def folder(tmp_path):
    folder = save(network(), tmp_path / "first").parent
    (folder / "net.json").write_text(json.dumps(DESCRIPTION))
    (folder / "keep.cfg").write_text("first\n")
    save_file({"w": WEIGHTS}, folder / "w.safetensors")
    np.save(folder / "c.npy", X)
    for name in ("bin", "other"):
        write_compiler(folder / name / "compiler", 1)
    return folder


def fingerprint(folder, *flags, **variables):
    result = command_support.ingot("build", *FLAGS, "--fingerprint", *flags, cwd=folder, **variables)
    assert re.fullmatch(r"[0-9a-f]{64}\n", result.stdout), result.stderr
    return result.stdout


def test_places_and_logging_do_not_count_and_nothing_is_written(folder):
    before, other = command_support.contents(folder), shutil.copytree(folder, folder.with_name("second"))
    assert fingerprint(folder) == fingerprint(other, "-o", "out", "--log=info", UNRELATED="1")
    assert command_support.contents(other) == before


def test_every_file_counts(folder):
    changes = [
        lambda: save(network("Sub"), folder),
        lambda: (folder / "net.json").write_text(json.dumps(DESCRIPTION, indent=1)),
        lambda: (folder / "keep.cfg").write_text("second\n"),
        lambda: save_file({"w": X}, folder / "w.safetensors"),
        lambda: np.save(folder / "c.npy", WEIGHTS),
        lambda: write_compiler(folder / "bin" / "compiler", 2),
    ]
    found = {fingerprint(folder)}
    for change in changes:
        change()
        found.add(fingerprint(folder))
    assert len(found) == 1 + len(changes)


def test_every_source_of_settings_counts(folder):
    flags = ["--exact", "--target=generic", "--target=neon", "--cc=other/compiler", "--knob=epilogue@first=0"]
    flags += ["--cflags=-I/a/include", "--cflags=-I/b/include", "--log=error"]
    variables = {"INGOT_EPILOGUE": "0", "NET_SUBPIXEL": "0", "AUTOFUSE_FLAGS": "--enable_autofuse=false"}
    found = {fingerprint(folder, flag) for flag in flags}
    found |= {fingerprint(folder, **{name: text}) for name, text in variables.items()}
    assert len(found) == len(flags) + len(variables)


def test_the_samples_of_a_measurement_count(folder):
    (folder / "samples").mkdir()
    found = set()
    for sample in (X, WEIGHTS):
        np.save(folder / "samples" / "0.npy", sample)
        found.add(fingerprint(folder, "--measure_tilings=true", "--data=samples"))
    assert len(found) == 2


def test_ingot_itself_counts(folder):
    program = shutil.copy(command_support.INGOT, folder / "ingot")
    command = [program, "build", *FLAGS, "--fingerprint"]
    assert subprocess.check_output(command, cwd=folder, text=True) == fingerprint(folder)
    with program.open("ab") as file:
        file.write(b"\0")
    assert subprocess.check_output(command, cwd=folder, text=True) != fingerprint(folder)
