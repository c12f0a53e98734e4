"""A full disk or a kill at each call by which the binary writes its outputs."""

import signal
import subprocess

import numpy as np
import pytest

from command_support import X, assert_failed, build, contents, make_model, node, save, value
from faults import faulting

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
    assert {call.split()[0] for call in calls.values()} == {"fopen", "fwrite", "fclose", "link", "rename"}
    for at, call in calls.items():
        before = reset()
        file = "output_" + call.rsplit("output_", 1)[1][0]
        assert_failed(
            faulting.run(command, at), 3, f"out/{file}.npy: cannot write it: No space left on device"
        )
        assert contents(tmp_path / "out") == before, call


def test_a_kill_at_each_write_tears_no_file_and_the_next_run_clears_up(rerun, tmp_path):
    command, calls, reset = rerun
    after = contents(tmp_path / "out")
    for at in calls:
        before = reset()
        assert set(before) == {"output_0.npy", "output_2.npy"}
        assert faulting.run(command, at, signal.SIGKILL).returncode == -signal.SIGKILL
        found = contents(tmp_path / "out")
        assert all(found.get(name) in (before.get(name), data) for name, data in after.items())


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_the_binary_reserves_its_workspace_once(compiler, tmp_path):
    nodes = [node("Softmax", "x", "s", axis=0), node("Softmax", "s", "y", axis=1)]
    model = save(make_model(nodes, [value("x", [8192, 8192])]), tmp_path)
    workspace = build(model, tmp_path / "out", "--cc", compiler, "--cflags=-O0")["memory"]["workspace_bytes"]
    assert workspace >= 1 << 28
    cap = f"--as={workspace * 3 // 2}"
    assert subprocess.call(["prlimit", cap, tmp_path / "out/net", "--info"]) == 0
