"""What the binary does to its output folder, also with a full disk or a signal at each of its calls."""

import signal
import subprocess

import numpy as np
import pytest

from command_support import X, assert_failed, build, contents, environment, make_model, node, save, value
from robustness.faults import faulting

pytestmark = pytest.mark.xdist_group("binary faults")


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("program")
    nodes = [node(op, "x", op) for op in ("Neg", "Abs", "Relu")]
    model = make_model(nodes, outputs=[value(each.op_type) for each in nodes])
    build(save(model, folder), folder / "built", "--cflags=-O0")
    return folder / "built/net"


@pytest.fixture
def rerun(program, tmp_path):
    """A command, its calls, and a function that leaves an earlier run's outputs with one of them missing."""
    np.save(tmp_path / "earlier.npy", 2 * X)
    np.save(tmp_path / "x.npy", X)
    command = [program, "-o", tmp_path / "out", "-i"]

    def reset():
        subprocess.run([*command, tmp_path / "earlier.npy"], check=True)
        (tmp_path / "out/output_1.npy").unlink()
        return contents(tmp_path / "out")

    reset()
    return (
        [*command, tmp_path / "x.npy"],
        faulting.calls([*command, tmp_path / "x.npy"], tmp_path / "trace"),
        reset,
    )


def test_a_full_disk_at_each_write_keeps_all_the_earlier_outputs(rerun, tmp_path):
    command, calls, reset = rerun
    assert {call.split()[0] for call in calls.values()} >= {"fwrite", "fclose", "rename"}
    for at, call in calls.items():
        before = reset()
        assert_failed(
            faulting.run(command, at), 3, "out/output_", ".npy: cannot write it: No space left on device"
        )
        assert contents(tmp_path / "out") == before, call


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_at_each_write_never_mixes_two_runs(rerun, tmp_path, number):
    command, calls, reset = rerun
    after = contents(tmp_path / "out")
    for at, call in calls.items():
        before = reset()
        assert set(before) == {"output_0.npy", "output_2.npy"}  # So that run has cleared up.
        assert faulting.run(command, at, number).returncode == -number
        found = contents(tmp_path / "out")
        if number != signal.SIGKILL or (call.startswith("fwrite") and "(deleted)" in call):
            assert found in (before, after), call
        shown = {name: data for name, data in found.items() if not name.startswith(".")}
        assert shown.items() <= before.items() or shown.items() <= after.items(), call
        assert "output_0.npy" not in shown or shown in (before, after), call


@pytest.fixture(scope="module")
def counter(tmp_path_factory):
    """One output and one state."""
    folder = tmp_path_factory.mktemp("counter")
    nodes = [node("Add", "x sum", "next"), node("Neg", "next", "y")]
    model = make_model(nodes, [value("x"), value("sum")], [value("y"), value("next")])
    build(save(model, folder), folder / "built", "--cflags=-O0", "--state=next:sum")
    return folder / "built/net"


def run(folder, *command, **variables):
    if not (folder / "x.npy").exists():
        np.save(folder / "x.npy", X)
    return subprocess.run(
        command, cwd=folder, env=environment(**variables), capture_output=True, text=True, check=False
    )


def test_a_run_leaves_nothing_of_an_earlier_one(program, counter, tmp_path):
    out, own = tmp_path / "out", {"overlay.png", "output_1.npy.txt", "output_01.npy", "notes"}
    out.mkdir()
    for name in (*own, ".output_7.new"):
        (out / name).write_text("mine")
    three, carried = {f"output_{index}.npy" for index in range(3)}, {"output_0.npy", "state_0.npy"}
    for binary, names in ((program, three), (counter, carried), (program, three)):
        assert run(tmp_path, binary, "-i", "x.npy", "-o", out).returncode == 0
        assert set(contents(out)) == own | names
        assert np.array_equal(np.load(out / "output_0.npy"), -X)


@pytest.mark.parametrize("name", ["output_0.npy", "output_5.npy", "state_0.npy"])
def test_a_users_file_with_a_results_name_is_kept(program, tmp_path, name):
    assert run(tmp_path, program, "-i", "x.npy", "-o", "out").returncode == 0
    np.save(tmp_path / "out" / name, -X)
    before = contents(tmp_path / "out")
    assert_failed(run(tmp_path, program, "-i", "x.npy", "-o", "out"), 2, f"out/{name} is in the way")
    assert contents(tmp_path / "out") == before


def test_only_a_state_replaces_an_input(program, counter, tmp_path):
    assert run(tmp_path, program, "-i", "x.npy", "-o", "out").returncode == 0
    before = contents(tmp_path / "out")
    for path in ("out/output_0.npy", "./out/../out/output_2.npy"):
        assert_failed(run(tmp_path, counter, "-i", path, "-o", "out"), 2, "is an input")
    assert contents(tmp_path / "out") == before
    for state in ([], ["sum=out/state_0.npy"], ["sum=out/state_0.npy"]):
        assert run(tmp_path, counter, "-o", "out", "-i", "x.npy", *state).returncode == 0
    assert np.array_equal(np.load(tmp_path / "out/state_0.npy"), 3 * X)


def test_a_tilde_is_the_home_folder(counter, tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    np.save(home / "a.npy", X)
    assert run(tmp_path, counter, "-i~/a.npy", "-i", "sum=~/a.npy", "-o~/out", HOME=home).returncode == 0
    assert np.array_equal(np.load(home / "out/output_0.npy"), -2 * X)
    assert_failed(run(tmp_path, counter, "-i", "x.npy", "-o~/out", HOME=""), 2, "$HOME")
    assert_failed(run(tmp_path, counter, "-i", "x.npy", "-o~root/out"), 2, "in full")
    assert not list(tmp_path.glob("~*"))


def test_a_limit_on_file_size_is_named(program, tmp_path):
    result = run(tmp_path, "prlimit", "--fsize=100", program, "-i", "x.npy", "-o", "out")
    assert_failed(result, 3, "ulimit -f")
    assert not contents(tmp_path / "out")


def test_more_results_than_open_files(program, tmp_path):
    assert run(tmp_path, "prlimit", "--nofile=6", program, "-i", "x.npy", "-o", "out").returncode == 0
    assert np.array_equal(np.load(tmp_path / "out/output_1.npy"), np.abs(X))


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_the_binary_reserves_its_workspace_once(compiler, tmp_path):
    nodes = [node("Softmax", "x", "s", axis=0), node("Softmax", "s", "y", axis=1)]
    model = save(make_model(nodes, [value("x", [8192, 8192])]), tmp_path)
    workspace = build(model, tmp_path / "out", "--cc", compiler, "--cflags=-O0")["memory"]["workspace_bytes"]
    assert workspace >= 1 << 28
    cap = f"--as={workspace * 3 // 2}"
    assert subprocess.call(["prlimit", cap, tmp_path / "out/net", "--info"]) == 0
