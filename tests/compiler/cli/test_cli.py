"""The command line: usage, settings, and `ingot inspect`."""

import json
import os
import platform
import pty
import re
import subprocess
from pathlib import Path

import pytest

from command_support import (
    INGOT,
    add_model,
    assert_failed,
    build,
    ingot,
    inspect,
    make_model,
    node,
    refusal,
    save,
    value,
)


@pytest.fixture
def model(tmp_path):
    return save(add_model(), tmp_path)


def test_version_and_help():
    assert re.fullmatch(r"ingot \d+\.\d+\.\d+\n", ingot("--version").stdout)
    for words in (["--help"], ["build", "--help"], ["inspect", "-h"]):
        result = ingot(*words)
        assert result.returncode == 0
        assert "Examples:" in result.stdout
    assert "--cflags" in ingot("build", "--help").stdout
    assert "--cflags" not in ingot("inspect", "--help").stdout


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        ([], "a command is required"),
        (["biuld", "a.onnx"], "Did you mean 'build'?"),
        (["build"], "missing argument 'MODEL'"),
        (["build", "a.onnx", "b.onnx"], "too many arguments: 'b.onnx'"),
        (["build", "a.onnx", "—dim", "n=1"], "too many arguments: '—dim'"),
        (["diff", "a", "b", "c"], "too many arguments: 'c'"),
        (["build", "a.onnx", "--exakt"], "Did you mean '--exact'?"),
        (["build", "a.onnx", "--name"], "requires an argument"),
        (["build", "a.onnx", "--name", "--exact"], "requires an argument"),
        (["build", "a.onnx", "--exact=1"], "does not take arguments"),
        (["inspect", "a.onnx", "--static"], "--static concerns only `ingot build`"),
    ],
)
def test_bad_usage(words, phrase):
    assert_failed(ingot(*words), 2, phrase)


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        (["--target", "avx"], "--target: 'avx' is not a choice (did you mean 'avx2'?); use one of native,"),
        (["--weights", "none"], "use one of auto, inline, incbin"),
        (["--dump_after", "nothing"], "--dump_after: 'nothing' is not a choice"),
        (["--max_threads", "0"], "--max_threads: '0' is not a whole number from 1 to 1024"),
        (["--max_threads", "2.5"], "is not a whole number"),
        (["--name", "../up"], "cannot prefix C symbols"),
        (["--name", "runtime"], "the name of a folder in the output"),
        (["--target", "avx2", "--fma", "on"], "--fma: the target avx2 leaves no choice of FMA"),
        (["--cc", ""], "no program is named"),
        (["--cflags", "-DA='b"], "unclosed quote"),
        (["-o", ""], "the path is empty"),
    ],
)
def test_bad_settings(model, flags, phrase):
    assert phrase in refusal(model, *flags)


def test_spellings_and_sources_of_settings(model, tmp_path):
    flags = [
        "--no-compile",
        "--max-threads=2",
        "--max_threads",
        "3",
        "--cflags",
        "-O3 '-DA=b c'",
        "--cflags=-g",
    ]
    manifest = build(model, tmp_path / "out", *flags)
    settings = manifest["settings"]
    assert settings["max_threads"] == {"value": 3, "source": "command line"}
    assert settings["exact"] == {"value": False, "source": "default"}
    assert settings["target"]["value"] != "native"
    assert manifest["compile_command"][:3] == ["cc", "-std=c11", "-O2"]
    assert settings["cflags"]["value"] == ["-O3", "-DA=b c", "-g"]


def test_the_compiler_from_the_environment(model, tmp_path):
    def compiler(*flags):
        result = ingot(
            "build", model, "-o", tmp_path / "out", "--no_compile", "--json", *flags, CC="ccache gcc"
        )
        return json.loads(result.stdout)["settings"]["cc"], "$CC" in result.stderr

    assert compiler() == ({"value": ["ccache", "gcc"], "source": "environment"}, True)
    assert compiler("--ignore_env") == ({"value": ["cc"], "source": "default"}, False)
    assert compiler("--cc", "clang") == ({"value": ["clang"], "source": "command line"}, False)
    assert_failed(ingot("build", model, CC="'gcc"), 2, "$CC: ")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the notice concerns x86")
@pytest.mark.parametrize("choice", ["on", "off"])
def test_fma_is_recorded_and_its_absence_noticed(model, tmp_path, choice):
    flags = ["--no_compile", "--json", "--target=generic", f"--fma={choice}"]
    result = ingot("build", model, "-o", tmp_path / "out", *flags)
    assert json.loads(result.stdout)["settings"]["fma"]["value"] is (choice == "on")
    assert ("is slow" in result.stderr) is (choice == "off")


@pytest.mark.parametrize(
    ("file", "flags", "source"),
    [
        ("my-net.v2.onnx", [], "build-out/my_net_v2/default/my_net_v2.c"),
        ("tiny bert/model.onnx", [], "build-out/tiny_bert/default/tiny_bert.c"),
        ("net.onnx", ["--target=generic", "--name=other"], "build-out/other/default-generic/other.c"),
    ],
)
def test_default_name_and_folder(tmp_path, file, flags, source):
    save(add_model(), (tmp_path / file).parent, Path(file).name)
    result = ingot("build", file, "--no_compile", *flags, cwd=tmp_path)
    assert source in result.stdout
    assert (tmp_path / source).is_file()


def test_an_error_as_json(tmp_path):
    result = ingot("inspect", tmp_path / "absent.onnx", "--json")
    error = json.loads(result.stdout)["error"]
    assert error["status"] == result.returncode == 2
    assert "absent.onnx: cannot read" in error["message"]


def test_a_full_standard_output(model):
    with Path("/dev/full").open("w") as full:
        result = subprocess.run(
            [INGOT, "inspect", model], stdout=full, stderr=subprocess.PIPE, text=True, check=False
        )
    assert_failed(result, 3, "cannot write to standard output")


def test_progress_shows_only_on_a_terminal(model):
    reader, terminal = pty.openpty()
    subprocess.run([INGOT, "inspect", model], stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    shown = os.read(reader, 4096)
    os.close(reader)
    os.close(terminal)
    assert b"reading the model..." in shown
    assert ingot("inspect", model).stderr == ""


def test_dump_after_every_pass(model):
    passes = re.search(r"use one of (.*)", refusal(model, "--dump_after=?")).group(1).split(", ")
    for name in passes:
        result = ingot("inspect", model, "--json", f"--dump_after={name}")
        assert json.loads(result.stdout)["problems"] == []
        assert result.stderr != "", name


def test_inspect(model):
    result = inspect(model)
    assert result["inputs"] == [{"name": "x", "dtype": "float32", "shape": [4]}]
    assert result["operators"] == [{"op": "Add", "count": 1}]
    assert result["problems"] == []
    text = ingot("inspect", model).stdout
    for phrase in ("builds for", "x  float32 [4]", "y  float32 [4]", "Add  1", "MAC", "arena"):
        assert phrase in text


def test_inspect_lists_open_shapes_and_unsupported_operators_together(tmp_path):
    path = save(make_model([node("Frobnicate", "x", "y")], [value("x", [1, "length"])]), tmp_path)
    result = ingot("inspect", path)
    assert result.returncode == 2
    assert "x  float32 [1, length]" in result.stdout
    problems = result.stdout.split("Problems")[1]
    assert "--dim length=1..512" in problems
    assert "Frobnicate" in problems
