"""NAME.c runs with the NAME.weights of its own build, and with no other."""

import subprocess

import numpy as np
import pytest

import harness
from graphs import Graph
from harness import execute

pytestmark = pytest.mark.xdist_group("c_weights")

FACTORS = {"v1": np.float32([2, 3, 4]), "v2": np.float32([2, 3, 5])}
CALLER = """
#include "net.h"
#include <stdio.h>

int main(void) {
    const float x[] = {1, 2, 3};
    float y[3];
    const int status = net_run(x, y);
    if (status == net_OK) printf("%g %g %g", y[0], y[1], y[2]);
    return status;
}
"""
WRONG_WEIGHTS = 19
each_compiler = pytest.mark.parametrize("compiler", ["gcc", "clang"])


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    folders = {}
    for version, factors in FACTORS.items():
        graph = Graph()
        graph.output(graph.op("Mul", graph.input(np.zeros(3, np.float32)), graph.constant(factors)))
        options = {"target": "generic", "flags": ["--weights=incbin"]}
        folders[version] = harness.generate(graph.model(), tmp_path_factory.mktemp(version), **options).folder
        (folders[version] / "caller.c").write_text(CALLER)
    return folders


def compile_in(folder, compiler, source):
    """As the manual says to."""
    execute(compiler, "-I", source, source / "caller.c", source / "net.c", "-lm", cwd=folder)
    return folder / "a.out"


@each_compiler
def test_its_own_are_found_from_another_folder(versions, tmp_path, compiler):
    printed = execute(compile_in(tmp_path, compiler, versions["v2"]))
    np.testing.assert_array_equal(np.float32(printed.split()), FACTORS["v2"] * [1, 2, 3])


@each_compiler
def test_others_do_not_compile(versions, tmp_path, compiler):
    other, own = ((versions[version] / "net.weights").read_bytes() for version in FACTORS)
    for data in (other, own[:-1], own[:8], b"", own + b"\0"):
        (tmp_path / "net.weights").write_bytes(data)
        with pytest.raises(harness.CommandError, match=r"net\.weights is not the file that was built with"):
            compile_in(tmp_path, compiler, versions["v2"])


@each_compiler
def test_others_of_the_same_length_do_not_run(versions, tmp_path, compiler):
    other, own = ((versions[version] / "net.weights").read_bytes() for version in FACTORS)
    (tmp_path / "net.weights").write_bytes(other.ljust(len(own))[: len(own)])
    result = subprocess.run(compile_in(tmp_path, compiler, versions["v2"]), capture_output=True, check=False)
    assert (result.returncode, result.stdout) == (WRONG_WEIGHTS, b"")


def test_the_binary_says_so(versions, tmp_path):
    source = versions["v2"]
    (tmp_path / "net.weights").write_bytes(bytes((source / "net.weights").stat().st_size))
    execute("gcc", source / "net.c", *source.glob("runtime/*.c"), "-lm", "-pthread", cwd=tmp_path)
    with pytest.raises(harness.CommandError, match=r"(?s)status 3:.*the net\.weights of another build"):
        execute(tmp_path / "a.out", "--profile")
