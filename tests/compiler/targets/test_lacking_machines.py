"""A machine with too little memory or too old a CPU gets a message or a status, and never a signal."""

import platform
import subprocess

import numpy as np
import pytest

import harness
from command_support import WEIGHTS, X, add_model, assert_failed, build, make_model, node, save, value
from harness import execute

NO_WORKSPACE = 18
CALLER = """
#include "net.h"

int main(void) {
    const float x[] = {3};
    float y[1];
    const int status = net_run(x, y);
    return status == net_OK ? y[0] != 1 : status;
}
"""
SMALL_MACHINE = ("prlimit", f"--as={1 << 27}")


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, check=False)


def build_with_a_large_arena(side, folder):
    """It needs a square of that side, but only if the input is negative. Otherwise it gives 1."""

    def branch(*nodes):
        return make_model(nodes, [], [value(nodes[-1].output[0], [1])]).graph

    large = branch(
        node("Constant", "", "sides", value_ints=[side, side]),
        node("Constant", "", "axis", value_int=0),
        node("Expand", "x sides", "square"),
        node("CumSum", "square axis", "sums"),
        node("ReduceMax", "sums", "most", keepdims=0),
        node("Add", "most x", "large"),
    )
    nodes = [
        node("Constant", "", "zero", value_float=0.0),
        node("Less", "x zero", "is_negative"),
        node("If", "is_negative", "y", then_branch=large, else_branch=branch(node("Sign", "x", "small"))),
    ]
    model = save(make_model(nodes, [value("x", [1])]), folder)
    manifest = build(model, folder, "--target=generic", "--cflags=-O0")
    assert manifest["memory"]["workspace_bytes"] >= 4 * side * side
    return manifest["memory"]["workspace_bytes"]


@pytest.mark.parametrize("side", [10_000, 130_000])
def test_the_binary_says_how_much_memory_it_needs(tmp_path, side):
    workspace = build_with_a_large_arena(side, tmp_path)
    assert f"workspace: {workspace} bytes" in execute(*SMALL_MACHINE, tmp_path / "net", "--info")
    assert "usage:" in execute(*SMALL_MACHINE, tmp_path / "net", "--help")
    assert_failed(run(*SMALL_MACHINE, tmp_path / "net", "--profile"), 3, f"workspace of {workspace} bytes")


def test_the_library_reserves_a_large_workspace_or_gives_a_status(tmp_path):
    build_with_a_large_arena(17_000, tmp_path)
    (tmp_path / "caller.c").write_text(CALLER)
    flags = ("-std=c11", *harness.WARNINGS, "-Wno-misleading-indentation")
    execute("gcc", *flags, "caller.c", "net.c", "-lm", cwd=tmp_path)
    assert run(*SMALL_MACHINE, tmp_path / "a.out").returncode == NO_WORKSPACE
    execute(tmp_path / "a.out")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it emulates older x86 CPUs")
def test_the_build_that_an_old_cpu_is_advised_runs_on_it(tmp_path):
    model = save(add_model(), tmp_path)
    np.save(tmp_path / "x.npy", X)
    arguments = ("-i", tmp_path / "x.npy", "-o", tmp_path / "results")
    build(model, tmp_path / "first", "--target=avx512_vnni", "--cflags=-O0")
    build(model, tmp_path / "advised", "--target=x86-64", "--cflags=-O0")
    for cpu in ("Nehalem", "Opteron_G5", "Haswell"):
        emulator = ("qemu-x86_64", "-cpu", cpu)
        assert_failed(run(*emulator, tmp_path / "first/net", *arguments), 3, "rebuild with --target x86-64")
        execute(*emulator, tmp_path / "advised/net", *arguments)
        np.testing.assert_array_equal(np.load(tmp_path / "results/output_0.npy"), X + WEIGHTS)
