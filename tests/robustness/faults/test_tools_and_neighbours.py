"""What a build does to its tools when it is stopped, and to other builds that run beside it."""

import fcntl
import os
import resource
import select
import shutil
import signal
import subprocess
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
    save,
)
from robustness.faults.faulting import heed_interrupts
from tools.verify.verifying import script


@pytest.fixture
def model(tmp_path):
    save(add_model(), tmp_path)
    (tmp_path / "net.json").write_text('{"format": 1, "graph": "net.onnx", "configurations": {"only": {}}}')
    return tmp_path / "net.json"


def start(*words, **variables):
    return subprocess.Popen(
        [INGOT, *words],
        env=environment(**variables),
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=heed_interrupts,  # noqa: PLW1509
    )


def tool(path, body):
    path.parent.mkdir(exist_ok=True)
    script(path, f'[ "$1" = --version ] && exit\n{body}')
    return f"{path.parent}:{os.environ['PATH']}"


class SlowTool:
    """Leaves its work to a child, as cc does. Both hold a pipe, which shows when they start and end."""

    def __init__(self, folder, name):
        os.mkfifo(folder / "alive")
        self.pipe = os.open(folder / "alive", os.O_RDONLY | os.O_NONBLOCK)
        # The pause lets ingot reach its wait.
        body = f"exec 9>'{folder}/alive'; (sleep 0.1; echo >&9; exec sleep {SECONDS}); exit 1"
        self.path = tool(folder / "tools" / name, body)

    def next_event(self):
        assert select.select([self.pipe], [], [], SECONDS / 4)[0]
        return "started" if os.read(self.pipe, 1) else "ended"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize(
    ("name", "send", "flags"),
    [("cc", os.kill, []), ("cc", os.killpg, []), ("cc", os.kill, ["--all"]), ("clang-format", os.kill, [])],
)
def test_no_tool_outlives_a_stopped_build(model, tmp_path, name, send, flags, number):
    slow = SlowTool(tmp_path, name)
    with start("build", model, "-o", tmp_path / "out", *flags, PATH=slow.path, TMPDIR=tmp_path) as process:
        assert slow.next_event() == "started"
        send(process.pid, number)
        assert process.wait(timeout=SECONDS / 4) == -number
        assert slow.next_event() == "ended"
        assert number == signal.SIGKILL or f"interrupted by {number.name}" in process.stderr.read()
    assert not (tmp_path / "out").exists()
    assert number == signal.SIGKILL or not list(tmp_path.glob("ingot-*"))


def test_only_the_stages_of_killed_builds_are_swept(model, tmp_path):
    slow = SlowTool(tmp_path, "cc")
    with start("build", model, "-o", tmp_path / "out", PATH=slow.path, TMPDIR=tmp_path) as process:
        assert slow.next_event() == "started"
        (temporary,) = tmp_path.glob("ingot-*")
        others = {tmp_path / "ingot-master", tmp_path / f"{temporary.name}-another-machine"}
        for folder in others:
            folder.mkdir()
        build(model, tmp_path / "out", "--no_compile", TMPDIR=tmp_path)
        assert (temporary / "output/net.c").exists()
        process.kill()
    build(model, tmp_path / "out", "--no_compile", TMPDIR=tmp_path)
    assert set(tmp_path.glob("ingot-*")) == others


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_a_build_says_that_it_waits_for_another(model, tmp_path, is_interrupted):
    out = tmp_path / "out"
    build(model, out, "--no_compile")
    before, lock = contents(out), os.open(out, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    with start("build", model, "-o", out, "--no_compile", "--name=other") as process:
        try:
            assert f"another build is writing to '{out}'; waiting" in process.stderr.readline()
            assert contents(out) == before
            # Repeated, because the first may come just before the wait.
            while is_interrupted and not select.select([process.stderr], [], [], 0.05)[0]:
                process.terminate()
        finally:
            os.close(lock)
        assert process.wait(timeout=SECONDS) == (-signal.SIGTERM if is_interrupted else 0)
    assert (out / "other.c").exists() != is_interrupted


@pytest.mark.parametrize("name", ["cc", "clang-format"])
@pytest.mark.parametrize(
    ("body", "remedy"),
    [('LC_ALL=C cat "$0" >/dev/full', "free some space"), ("kill -KILL $$", "lack of memory")],
)
def test_a_tool_that_the_machine_fails_is_not_blamed(model, tmp_path, name, body, remedy):
    out = tmp_path / "out"
    build(model, out, "--no_compile")
    before = contents(out)
    result = ingot("build", model, "-o", out, "--name=other", PATH=tool(tmp_path / "tools" / name, body))
    assert_failed(result, 3, "failed with status", remedy)
    assert contents(out) == before


@pytest.mark.parametrize("flags", [[], ["--all"]])
def test_a_limit_on_the_size_of_files_is_an_error_and_no_signal(model, tmp_path, flags):
    result = subprocess.run(
        [INGOT, "build", model, "-o", tmp_path / "out", *flags],
        env=environment(TMPDIR=tmp_path),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        capture_output=True,
        text=True,
        check=False,
    )
    assert_failed(result, 3, "the limit on file size is 100 bytes")
    assert "free some space" not in result.stderr
    assert not [*tmp_path.glob("ingot-*"), *tmp_path.glob("out")]


@pytest.mark.real_tools
@pytest.mark.parametrize(
    ("name", "flags"), [("clang-format", []), ("gcc", ["--cc=gcc"]), ("clang", ["--cc=clang"])]
)
def test_a_tool_that_meets_the_limit_on_file_size_is_not_blamed(model, tmp_path, name, flags):
    """ingot's own files fit, and the tool's do not."""
    path = tool(tmp_path / "tools" / name, f'exec prlimit --fsize=2048 {shutil.which(name)} "$@"')
    command = [
        "prlimit",
        "--fsize=10000000",
        INGOT,
        "build",
        model,
        "-o",
        tmp_path / "out",
        "--cflags=-O0",
        *flags,
    ]
    result = subprocess.run(command, env=environment(PATH=path), capture_output=True, text=True, check=False)
    assert_failed(result, 3, name, "the limit on file size", "ulimit -f")
    assert len(result.stderr.splitlines()) == 1


@pytest.mark.parametrize("words", [["--help"], ["build", "-h"], ["--version"]])
def test_help_that_is_lost_is_a_failure(words):
    with Path("/dev/full").open("w") as full:
        result = subprocess.run([INGOT, *words], stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert_failed(result, 3, "cannot write to standard output")
