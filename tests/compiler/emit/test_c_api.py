"""NAME.h's interface, called from a user's C and C++."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

import harness
import zoo
from graphs import Graph
from harness import WARNINGS, execute
from sample_network import GATHERED_AXIS, sample_network

pytestmark = pytest.mark.xdist_group("c_api")

DRIVER = Path(__file__).with_name("c_api_driver.c.in")
OK, INDEX_OUT_OF_RANGE, TOO_MANY_THREADS = 0, 1, 3
SANITIZE = harness.sanitizer_flags("address,undefined")
NETWORK = sample_network()


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("c_api")
    return harness.build(
        NETWORK.model(), folder, flags=["--max_threads", "3"], sanitizers="address,undefined", share_all=True
    )


@pytest.fixture(scope="module")
def expected(program):
    outputs = program.run(NETWORK.arrays)
    assert zoo.relative_error(outputs, NETWORK.reference()) < 1e-5
    return outputs[0]


def link_driver(program, compiler, language, standard):
    binary = program.folder / f"driver_{language}"
    sources = ["-x", language, DRIVER, "-x", "none", "model.o"]
    flags = [f"-std={standard}", *WARNINGS, "-Wpedantic", *SANITIZE, "-I."]
    execute(compiler, *flags, *sources, "-lm", "-o", binary, cwd=program.folder)
    return binary


@pytest.fixture(scope="module")
def driver(program):
    return link_driver(program, "gcc", "c", "c11")


def drive(driver, scenario, folder, status=OK, rows=NETWORK.inputs["rows"]):
    NETWORK.inputs["image"].tofile(folder / "image.bin")
    rows.tofile(folder / "rows.bin")
    result = subprocess.run([driver, scenario, folder], capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (status, "")
    return np.fromfile(folder / "result.bin", np.float32)


@pytest.mark.parametrize(
    "scenario",
    [
        "static_workspace",
        "empty_hooks",
        "every_alignment",
        "one_worker",
        "all_workers",
        "odd_float_mode",
        "after_a_bad_index",
    ],
)
def test_every_way_of_calling_gives_the_same_bits(driver, expected, tmp_path, scenario):
    harness.assert_same_bits(drive(driver, scenario, tmp_path), expected.ravel())


def test_from_cpp(program, expected, tmp_path):
    driver = link_driver(program, "g++", "c++", "c++11")
    harness.assert_same_bits(drive(driver, "all_workers", tmp_path), expected.ravel())


def test_a_worker_number_beyond_the_plan(driver, tmp_path):
    drive(driver, "too_many_workers", tmp_path, TOO_MANY_THREADS)


@pytest.mark.parametrize("index", [GATHERED_AXIS, -GATHERED_AXIS - 1, 2**32, 2**63 - 1, -(2**63)])
def test_an_index_out_of_range(driver, tmp_path, index):
    drive(driver, "all_workers", tmp_path, INDEX_OUT_OF_RANGE, np.array([0, 0, 0, 0, index]))


def test_the_binary_reports_an_index_out_of_range_from_any_thread(tmp_path):
    graph = Graph()
    graph.output(
        graph.op("Gather", graph.input(np.ones((5, 9), np.float32)), graph.input(np.zeros(64, np.int32)))
    )
    program = harness.build(graph.model(), tmp_path, share_all=True)
    for place in (0, 63):
        indices = np.where(np.arange(64) == place, 5, 0).astype(np.int32)
        with pytest.raises(harness.CommandError, match=r"status 2:\n.*an index is out of range"):
            program.run([graph.arrays[0], indices], threads=3)


def test_the_headers_macros(program):
    lines = execute("gcc", "-E", "-dM", program.folder / "net.h").splitlines()
    macros = dict(line.split()[1:] for line in lines if "net_" in line and "INCLUDED" not in line)
    wanted = {
        "net_INPUT_COUNT": 2,
        "net_OUTPUT_COUNT": 1,
        "net_MAX_THREADS": 3,
        "net_KERNEL_COUNT": len(program.manifest["kernels"]),
        "net_WORKSPACE_BYTES": program.manifest["memory"]["workspace_bytes"],
    }
    ports = ("net_INPUT_0", "net_INPUT_1", "net_OUTPUT_0")
    for port, array in zip(ports, NETWORK.arrays + NETWORK.reference(), strict=True):
        wanted |= {f"{port}_RANK": array.ndim, f"{port}_ELEMENTS": array.size, f"{port}_BYTES": array.nbytes}
        wanted |= {f"{port}_DIM_{axis}": size for axis, size in enumerate(array.shape)}
    assert {name: int(text) for name, text in macros.items()} == wanted


TWO_MODELS = """
#include "first.h"
#include "second.h"
#include <stdio.h>

int main(void) {
    const float x[] = {1, 2, 3};
    float y[3], z[3];
    if (first_run(x, y) != first_OK || second_run(y, z) != second_OK) return 1;
    printf("%g %g %g", z[0], z[1], z[2]);
    return 0;
}
"""


@pytest.mark.parametrize("weights", ["inline", "incbin"])
def test_two_models_in_one_program(tmp_path, weights):
    words = []
    for name, factors in (("first", [2, 3, 4]), ("second", [10, 100, 1000])):
        graph = Graph()
        graph.output(
            graph.op("Mul", graph.input(np.zeros(3, np.float32)), graph.constant(np.float32(factors)))
        )
        program = harness.generate(graph.model(), tmp_path, flags=["--name", name, "--weights", weights])
        words += [f"-I{program.folder}", program.c_file]
    (tmp_path / "main.c").write_text(TWO_MODELS)
    execute("gcc", "-std=c11", *WARNINGS, "main.c", *words, "-lm", "-o", "both", cwd=tmp_path)
    assert execute(tmp_path / "both") == "20 600 12000"
