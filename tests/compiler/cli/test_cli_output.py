"""The output folder of `ingot build`: its files, its tools, and what failures and other builds do to it."""

import hashlib
import json
import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest

from command_support import (
    INGOT,
    SECONDS,
    add_model,
    assert_failed,
    build,
    contents,
    environment,
    ingot,
    make_model,
    node,
    save,
    value,
)


@pytest.fixture
def model(tmp_path):
    return save(add_model(), tmp_path)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def script(path, body):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f'#!/bin/sh\n[ "$1" = --version ] && echo "mock 1" && exit\n{body}\n')
    path.chmod(0o755)
    return path


def assert_whole_builds(folder, count=1):
    files = contents(folder)
    manifests = [json.loads(files.pop(path.name)) for path in folder.glob("*manifest.json")]
    assert len(manifests) == count
    listed = sorted(entry for manifest in manifests for entry in manifest["files"].items())
    assert sorted((path, hashlib.sha256(data).hexdigest()) for path, data in files.items()) == listed


def test_the_manifest_describes_the_folder_and_rebuilds_it(model, out):
    manifest = build(model, out, "--weights=incbin")
    assert_whole_builds(out)
    assert {"net", "net.c", "net.h", "net.weights", "runtime/binding.c"} <= set(manifest["files"])
    assert manifest["format"] == 1
    assert manifest["sources"]["model"]["sha256"] == hashlib.sha256(model.read_bytes()).hexdigest()
    assert manifest["weights_sha256"] == manifest["files"]["net.weights"]
    assert set(manifest["tools"]) == {"ingot", "cc", "clang_format"}
    assert list(manifest) == sorted(manifest)
    (out / "net").unlink()
    subprocess.run(manifest["compile_command"], cwd=out, check=True)
    assert_whole_builds(out)


def test_the_same_bytes_in_any_folder_even_with_debug_information(tmp_path):
    (tmp_path / "b").mkdir()
    (tmp_path / "b/.clang-format").write_text("BasedOnStyle: GNU\n")
    for place in (tmp_path / "a", tmp_path / "b"):
        build(save(add_model(), place), place / "out", "--cflags=-g", TMPDIR=place)
    assert contents(tmp_path / "a/out") == contents(tmp_path / "b/out")


def test_static(model, out):
    assert "-static" in build(model, out, "--static")["compile_command"]
    assert b"libc.so.6\0" not in (out / "net").read_bytes()[:8192]
    subprocess.run([out / "net", "--info"], check=True, stdout=subprocess.DEVNULL)


def test_names_that_are_not_utf8_give_valid_json(tmp_path, out):
    odd = make_model([node("Relu", "x", "y", name='a"\\\n\0@@')], [value("x")])
    (tmp_path / "net.onnx").write_bytes(odd.SerializeToString().replace(b"@@", b"\xff\xc3"))
    assert build(tmp_path / "net.onnx", out, "--no_compile")["nodes"][0]["name"] == 'a"\\\n\\x00\\xff\\xc3'


def test_a_rebuild_removes_only_its_own_stale_files(model, out):
    build(model, out, "--weights=incbin")
    (out / "notes.txt").write_text("mine")
    (out / "runtime/extra.c").write_text("mine")
    build(model, out, "--weights=inline", "--no_compile")
    assert not (out / "net.weights").exists()
    assert not (out / "net").exists()
    assert (out / "notes.txt").read_text() == (out / "runtime/extra.c").read_text() == "mine"


def test_a_stale_file_that_was_edited_stays(model, out):
    build(model, out, "--no_compile", "--weights=incbin")
    (out / "net.weights").write_text("edited")
    result = ingot("build", model, "-o", out, "--no_compile")
    assert "net.weights' is not part of this build, but stays" in result.stderr
    assert (out / "net.weights").read_text() == "edited"


def test_a_forged_manifest_removes_nothing_outside(model, out):
    manifest = build(model, out, "--no_compile")
    sha256 = hashlib.sha256(model.read_bytes()).hexdigest()
    manifest["files"] |= {"../net.onnx": sha256, "runtime/../../net.onnx": sha256, str(model): sha256}
    del manifest["checksum"]
    (out / "manifest.json").write_text(json.dumps(manifest))
    build(model, out, "--no_compile")
    assert model.exists()


@pytest.mark.parametrize("name", ["net.h", "manifest.json", "runtime/main.c", "runtime", "net.c/inside"])
def test_a_users_file_is_never_overwritten(model, out, name):
    (out / name).parent.mkdir(parents=True)
    (out / name).write_text("mine")
    assert_failed(ingot("build", model, "-o", out, "--no_compile"), 2, name.split("/")[0], "with -o")
    assert contents(out) == {name: b"mine"}


def test_an_output_path_through_a_file(model):
    assert_failed(ingot("build", model, "-o", model / "out"), 2, "net.onnx' is a file")


def test_an_output_folder_that_cannot_be_made(model, out):
    assert_failed(ingot("build", model, "--no_compile", "-o", out / ("a" * 300)), 3, "cannot write")
    assert not out.exists()


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        (["--cc", "absent-compiler"], "cannot run 'absent-compiler' (No such file or directory); install"),
        (["--cflags", "-fno-such-flag"], "no-such-flag"),
        (["--cc", "true"], "wrote no binary"),
        (["--cc", "false"], "the C compiler failed with status 1"),
    ],
)
def test_a_failed_compile_leaves_the_earlier_build_whole(model, out, tmp_path, flags, phrase):
    assert_failed(ingot("build", model, "-o", out, *flags), 3, phrase)
    assert not out.exists()
    build(model, out, "--no_compile")
    before = contents(out)
    assert_failed(ingot("build", model, "-o", out, "--name=other", *flags, TMPDIR=tmp_path), 3, phrase)
    assert contents(out) == before
    assert not list(tmp_path.glob("ingot-*"))


def test_a_missing_or_failing_formatter(model, out, tmp_path):
    tools = tmp_path / "tools"
    assert_failed(ingot("build", model, "-o", out, PATH=tools), 3, "cannot run 'clang-format'", "apt install")
    script(tools / "clang-format", "echo broken style; exit 1")
    assert_failed(ingot("build", model, "-o", out, "--no_compile", PATH=tools), 3, "broken style")
    assert not out.exists()


def test_a_temporary_folder_that_is_missing_or_full(model, out, tmp_path):
    assert_failed(ingot("build", model, "-o", out, TMPDIR=tmp_path / "absent"), 3, "$TMPDIR")

    def allow_only_small_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    command = [INGOT, "build", model, "-o", out]
    result = subprocess.run(
        command, preexec_fn=allow_only_small_files, capture_output=True, text=True, check=False
    )
    assert_failed(result, 3, "in the temporary folder")
    assert not out.exists()


def test_a_relative_compiler_gets_its_words_untouched_and_is_heard(model, tmp_path):
    script(tmp_path / "tools/cc", 'printf "<%s>" "$@"; touch net')
    result = ingot("build", model, "-o", "out; a", "--cc=tools/cc", "--cflags=$(id) *.c", cwd=tmp_path)
    assert result.returncode == 0
    assert "<$(id)><*.c>" in result.stderr
    assert (tmp_path / "out; a/net").exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_killed_build_leaves_the_earlier_build_whole(model, out, tmp_path, number):
    build(model, out, "--no_compile")
    before, started = contents(out), tmp_path / "started"
    compiler = script(tmp_path / "slow", f"touch '{started}'; exec sleep {SECONDS}")
    command = [INGOT, "build", model, "-o", out, "--name=other", "--cc", compiler]
    with subprocess.Popen(
        command,
        env=environment(TMPDIR=tmp_path),
        start_new_session=True,
        # A background job inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
    ) as process:
        while not started.exists():
            assert process.poll() is None
            time.sleep(0.01)
        # ingot passes the other signals on to the compiler itself.
        (os.killpg if number == signal.SIGKILL else os.kill)(process.pid, number)
        assert process.wait(timeout=10) == -number
    assert contents(out) == before
    assert number == signal.SIGKILL or not list(tmp_path.glob("ingot-*"))


def test_builds_into_one_folder_do_not_mix(model, out):
    command = [INGOT, "build", model, "-o", out, "--no_compile"]
    processes = [subprocess.Popen([*command, f"--name=net{index}"], env=environment()) for index in range(4)]
    assert [process.wait(timeout=SECONDS) for process in processes] == [0] * 4
    assert_whole_builds(out, 4)


def test_a_temporary_folder_on_another_file_system(model, out):
    if not os.access("/dev/shm", os.W_OK) or Path("/dev/shm").stat().st_dev == model.stat().st_dev:
        pytest.skip("/dev/shm is not a second, writable file system")
    build(model, out, TMPDIR="/dev/shm")
    assert_whole_builds(out)
    assert os.access(out / "net", os.X_OK)
