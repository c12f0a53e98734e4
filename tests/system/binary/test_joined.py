"""The runtime as an output folder has it: many sources joined into main.c and pool.c."""

import subprocess

import pytest

from command_support import ROOT, ingot

WARNINGS = ("-Wall", "-Wextra", "-Wpedantic", "-Werror")


@pytest.fixture(scope="module")
def joined(tmp_path_factory):
    folder = tmp_path_factory.mktemp("joined")
    assert ingot("build", ROOT / "models/digits/model.onnx", "--no_compile", "-o", folder).returncode == 0
    return folder / "runtime"


@pytest.mark.parametrize("compiler", [["gcc"], ["gcc", "-D_FORTIFY_SOURCE=3"], ["clang"]], ids=" ".join)
def test_it_compiles_cleanly_and_no_external_symbol_can_be_a_models(joined, compiler):
    """Distributions fortify libc by default, and its checks do not compile in unoptimised functions."""
    sources = (joined / "main.c", joined / "pool.c")
    subprocess.run([*compiler, "-std=c11", "-O2", *WARNINGS, "-c", *sources], check=True)
    listing = subprocess.check_output(["nm", "-gj", "--defined-only", "main.o", "pool.o"], text=True)
    names = {line for line in listing.split() if not line.endswith(":")}
    assert names == {"main", "count_cpus", "running_model", "share_tasks", "start_pool", "stop_pool"}
