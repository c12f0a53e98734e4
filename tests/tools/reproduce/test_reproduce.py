"""What `ingot reproduce` finds, what it names, and what it refuses to run."""

import hashlib
import shutil
import subprocess

import pytest

from command_support import assert_failed, ingot
from tools.reproduce.reproducing import build_in, change_a_byte, read_manifest, reproduce, write_manifest

MODEL = "models/net.onnx"


@pytest.mark.real_tools
def test_a_copied_folder_rebuilds_and_each_changed_file_is_named(project, tmp_path):
    out = build_in(project, MODEL, "--weights", "incbin", "--target", "generic", "--cflags", "-O0 -g")
    assert reproduce(project) == []
    elsewhere = tmp_path / "else" / "where"
    copy = shutil.copytree(out, elsewhere / "out")
    assert reproduce(elsewhere, "--from_source") == []
    for name in ("net.c", "net.h", "net.weights", "runtime/pool.c", "net"):
        change_a_byte(copy / name)
        result = ingot("reproduce", copy, "--from_source")
        assert result.returncode == 1
        assert result.stdout.splitlines()[1:] == [f"  delivered file {copy / name} differs"]
        change_a_byte(copy / name)


@pytest.mark.real_tools
def test_a_binary_compiled_by_the_manifests_command_alone(project):
    out = build_in(project, MODEL, "--no_compile", "--target", "generic", "--cflags", "-O0")
    assert_failed(ingot("reproduce", out, "--from_source"), 2, "no binary")
    subprocess.run(read_manifest(out)["compile_command"], cwd=out, check=True)
    assert reproduce(project, "--from_source") == []
    change_a_byte(out / "net")
    assert reproduce(project, "--from_source") == [("rebuilt file", "net")]


@pytest.mark.parametrize(
    "name",
    ["models/net.json", MODEL, "models/net.data", "plans/lists.json", "plans/keep.cfg", "plans/step.npy"],
)
def test_a_changed_or_missing_input_is_named(project, name):
    build_in(project, "models/net.json", "--keep_dtype", "plans/keep.cfg", "--no_compile")
    change_a_byte(project / name)
    result = ingot("reproduce", "out", cwd=project)
    assert result.returncode == 1
    assert f"{name} differs" in result.stdout
    (project / name).unlink()
    assert f"{(project / name).name} is missing" in ingot("reproduce", "out", cwd=project).stdout


def test_a_forged_hash_does_not_hide_changed_c(project):
    out = build_in(project, MODEL, "--no_compile")
    change_a_byte(out / "net.c")
    assert reproduce(project) == [("delivered file", "net.c")]
    manifest = read_manifest(out)
    manifest["files"]["net.c"] = hashlib.sha256((out / "net.c").read_bytes()).hexdigest()
    manifest["macs"] += 1
    write_manifest(out, manifest)
    assert reproduce(project) == [("rebuilt file", "net.c"), ("manifest field", "macs")]


def test_a_changed_compile_command_is_named(project):
    out = build_in(project, MODEL, "--no_compile")
    manifest = read_manifest(out)
    write_manifest(out, manifest | {"compile_command": [*manifest["compile_command"], "-Ofast"]})
    assert reproduce(project) == [("manifest field", "compile_command")]


def test_other_flags_that_give_the_same_binary(project, tmp_path):
    compiler = tmp_path / "compiler"
    compiler.write_text('#!/bin/sh\n[ "$1" = --version ] || echo > net\n')
    compiler.chmod(0o755)
    build_in(project, MODEL, "--cc", compiler)
    assert reproduce(project, "--cc", compiler, "--cflags", "-pipe") == []


def test_another_ingot_is_named_beside_any_difference(project):
    out = build_in(project, MODEL, "--no_compile")
    manifest = read_manifest(out)
    manifest["tools"]["ingot"] = "0.1.0"
    settings = manifest["settings"] | {"max_threads": {"value": 3, "source": "default"}}
    for change, kind in (
        ({"macs": 1}, "manifest field macs"),
        ({"settings": settings}, "setting max_threads"),
    ):
        write_manifest(out, manifest | change)
        result = ingot("reproduce", out, cwd=project)
        assert result.returncode == 1
        assert f"{kind} differs" in result.stdout
        assert 'tool ingot differs: was "0.1.0"' in result.stdout


def test_inputs_that_were_moved_and_renamed(project, tmp_path):
    build_in(project, MODEL, "--precision_mode_v2", "fp16", "--keep_dtype", "plans/keep.cfg", "--no_compile")
    models = (project / "models").rename(tmp_path / "models")
    plans = (project / "plans").rename(tmp_path / "plans")
    assert reproduce(project) == [("input", "net.onnx")]
    assert reproduce(project, "--inputs", models) == [("input", "keep.cfg")]
    assert reproduce(project, "--inputs", models, "--inputs", plans) == []
    model, kept = (
        (models / "net.onnx").rename(models / "v1.onnx"),
        (plans / "keep.cfg").rename(plans / "v1.cfg"),
    )
    assert reproduce(project, "--model", model, "--inputs", kept) == []


def test_another_compiler_is_named_and_a_path_needs_the_command_line(project, tmp_path):
    compiler = tmp_path / "compiler"
    script = '#!/bin/sh\nif [ "$1" = --version ]; then echo "toy {0}"; else echo {0} > net; fi\n'
    compiler.write_text(script.format(1))
    compiler.chmod(0o755)
    out = build_in(project, MODEL, "--cc", compiler, "--cflags", "-DX")
    for mode in ([], ["--from_source"]):
        compiler.write_text(script.format(1))
        assert_failed(ingot("reproduce", out, *mode), 2, "pass it with --cc")
        assert_failed(ingot("reproduce", out, *mode, "--cc", compiler), 2, "pass it with --cflags")
        assert reproduce(project, *mode, "--cc", compiler, "--cflags", "-DX") == []
        compiler.write_text(script.format(2))
        result = ingot("reproduce", out, *mode, "--cc", compiler, "--cflags", "-DX")
        assert result.returncode == 1
        assert "rebuilt file net differs" in result.stdout
        assert 'tool cc differs: was "toy 1", is "toy 2"' in result.stdout


@pytest.mark.parametrize("word", ["-fplugin=./plugin.so", "@options", "../other.c", "-o"])
def test_a_compile_command_with_other_words_is_refused(project, word):
    out = build_in(project, MODEL, "--no_compile")
    manifest = read_manifest(out)
    write_manifest(out, manifest | {"compile_command": [*manifest["compile_command"], word]})
    assert_failed(ingot("reproduce", out, "--from_source"), 2, "compile_command", word)


def test_a_damaged_manifest_is_no_bug(project):
    out = build_in(project, MODEL, "--no_compile")
    manifest = read_manifest(out)
    damaged = [manifest | {key: [{"a": 1}]} for key in manifest]
    for wrong in [*damaged, manifest | {"files": {"../net.c": "0"}}, []]:
        write_manifest(out, wrong)
        assert ingot("reproduce", out).returncode in (1, 2), wrong
        assert ingot("diff", out, out).returncode in (0, 2), wrong


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        (["reproduce"], "MANIFEST"),
        (["reproduce", "nowhere"], "there is no 'nowhere/manifest.json'"),
        (["reproduce", "out", "--target", "generic"], "--target does not concern `ingot reproduce`"),
        (["reproduce", "out", "--from_source", "--model", "a.onnx"], "drop --model"),
        (["build", "a.onnx", "--from_source"], "concerns only `ingot reproduce`"),
        (["diff", "out"], "OTHER_DIR"),
    ],
)
def test_usage(tmp_path, words, phrase):
    assert_failed(ingot(*words, cwd=tmp_path), 2, phrase)
