"""How the binary, the C API and `ingot verify` choose among a build's shapes."""

import json
import subprocess

import numpy as np
import pytest

import command_support
import harness
from command_support import assert_failed, make_model, node, value
from compiler.plan.gears.gear_support import drawn
from tools.verify.verifying import Built, verify, write

pytestmark = [pytest.mark.xdist_group("gear_interfaces"), pytest.mark.real_tools]

FLAGS = ["--input_shape=x:-1,-1", "--dynamic_image_size=2,3;3,2;4,8"]
LISTED = "2,3 for (2, 3); 3,2 for (3, 2); 4,8 for (4, 8)"

CALLER = """
#include "net.h"
#include <string.h>

static size_t last_kernel;
static void note(void *observer, size_t kernel) { (void)observer, last_kernel = kernel; }

int main(void) {
    static unsigned char workspace[net_WORKSPACE_BYTES];
    const size_t gears[net_GEAR_COUNT][2] = net_GEARS;
    const net_hooks hooks = {NULL, NULL, note, NULL};
    float x[net_INPUT_0_ELEMENTS], y[net_OUTPUT_0_ELEMENTS];
    for (int i = 0; i < net_INPUT_0_ELEMENTS; i++) x[i] = (float)i;
    for (size_t gear = 0; gear < net_GEAR_COUNT; gear++) {
        const size_t height = gears[gear][0], width = gears[gear][1];
        memset(y, 0, sizeof y);
        if (net_run_in(workspace, &hooks, x, y, height, width) != net_OK || last_kernel != gear) return 1;
        for (size_t i = 0; i < net_OUTPUT_0_ELEMENTS; i++)
            if (y[i] != (i < height * width ? x[i % height * width + i / height] : 0)) return 2;
    }
    if (net_FOR_2X3_OUTPUT_0_DIM_0 != 3 || net_FOR_3X2_INPUT_0_BYTES != 24) return 3;
    return net_run(x, y, 4, 2) == net_UNKNOWN_SIZES ? 0 : 4;
}
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gears")
    path = command_support.save(make_model([node("Transpose", "x", "y")], [value("x", ["h", "w"])]), folder)
    command_support.build(
        path, folder / "out", *FLAGS, "--cflags=-O0 -Wall -Wextra -Werror -fsanitize=undefined"
    )
    return Built(path, folder / "out")


def binary(built, *words, stdin=b""):
    result = subprocess.run([built.folder / "net", *words], input=stdin, capture_output=True, check=False)
    result.stderr = result.stderr.decode()
    return result


@pytest.mark.parametrize(
    ("file", "shape", "flags"),
    [("x.npy", (3, 2), []), ("x.bin", (4, 8), []), ("x.bin", (2, 3), ["--dims=2,3"])],
)
def test_the_files_choose(built, tmp_path, file, shape, flags):
    write(tmp_path, {file: drawn(*shape)})
    assert binary(built, "-i", tmp_path / file, "-o", tmp_path, *flags).returncode == 0
    np.testing.assert_array_equal(np.load(tmp_path / "output_0.npy"), drawn(*shape).T)


@pytest.mark.parametrize(
    ("file", "array", "flags", "phrases"),
    [
        ("x.npy", drawn(2, 4), [], ["x.npy has (2, 4)", LISTED]),
        ("x.npy", drawn(400, 400), [], ["x.npy has (400, 400)", LISTED]),
        ("x.bin", drawn(5), [], ["x.bin has 20 bytes", LISTED]),
        ("x.bin", drawn(6), [], ["suits both 2,3 and 3,2; choose with --dims"]),
        ("x.npy", drawn(2, 3), ["--dims=9,9"], [LISTED]),
        ("x.npy", drawn(2, 3), ["--dims=3,2"], ["holds float32 (2, 3), but input 'x' is float32 (3, 2)"]),
        ("x.npy", drawn(2, 3).astype(np.float64), [], ["holds float64"]),
        ("x.npy", b"1 2 3", [], ["not a .npy file"]),
    ],
)
def test_a_shape_outside_the_set(built, tmp_path, file, array, flags, phrases):
    write(tmp_path, {file: array})
    assert_failed(binary(built, "-i", tmp_path / file, *flags), 2, *phrases)


def test_a_stream_needs_its_shape(built):
    frames = drawn(5, 3, 2)
    assert_failed(binary(built, "--stream"), 2, "add --dims", LISTED)
    assert (
        binary(built, "--stream", "--dims=3,2", stdin=frames.tobytes()).stdout
        == frames.swapaxes(1, 2).tobytes()
    )


def test_info_and_timing(built):
    assert "with --dims 3,2:\ninput 0 'x': float32 (3, 2)\n" in binary(built, "--info").stdout.decode()
    assert "of --dims 4,8" in binary(built, "--bench=0.01").stderr
    timed = binary(built, "--bench=0.01", "--profile", "--dims=3,2")
    assert json.loads(timed.stdout)["runs"] > 0
    *_, kernel, total = (line.split() for line in timed.stderr.splitlines())
    assert (kernel[3], total[3:]) == ("1", ["1", "total"])


@pytest.mark.parametrize("compiler", [("gcc", "-std=c11"), ("clang++", "-x", "c++")])
def test_the_c_api(built, tmp_path, compiler):
    (tmp_path / "caller.c").write_text(CALLER)
    harness.execute("clang", *harness.WARNINGS, "-c", built.folder / "net.c", cwd=tmp_path)
    harness.execute(*compiler, *harness.WARNINGS, f"-I{built.folder}", "-c", "caller.c", cwd=tmp_path)
    harness.execute("gcc", "caller.o", "net.o", "-lm", cwd=tmp_path)
    harness.execute(tmp_path / "a.out")


def test_verify_takes_samples_of_every_shape(built, tmp_path):
    for index, shape in enumerate([(4, 8), (2, 3), (3, 2)]):
        write(tmp_path / f"data/s{index}", {"x.npy": drawn(*shape), "y.npy": drawn(*shape).T})
    assert built.verdict(tmp_path / "data", "--gate=identical", *FLAGS)["samples"] == 3
    write(tmp_path / "data/s1", {"y.npy": -drawn(2, 3).T})
    assert built.verdict(tmp_path / "data")["gates"][0]["sample"].endswith("s1")
    write(tmp_path / "data/s1", {"x.npy": drawn(2, 2)})
    assert_failed(built.run(tmp_path / "data"), 2, "s1: the sample has [2, 2]", "2,3; 3,2; 4,8")
    assert_failed(built.run(tmp_path / "data", FLAGS[0], "--dynamic_image_size=2,3"), 2, "would not change")
    assert verify(built.model, *FLAGS, "--samples=2", "--gate=identical")["samples"] == 6


def test_layers_looks_at_the_shape_that_fails(tmp_path):
    model = make_model([node("Exp", "x", "e", name="exp"), node("Log", "e", "y")], [value("x", ["n"])])
    path, flags = command_support.save(model, tmp_path), ["--input_shape=x:-1", "--dynamic_dims=2;3;4"]
    data = write(tmp_path / "data", {"0.npy": drawn(4), "1.npy": drawn(3) + 20, "2.bin": drawn(2)})
    narrow = ["--precision_mode_v2=fp16", "--enable_autofuse=false", "--layers", "-o", tmp_path / "page"]
    report = verify(path, *flags, "--data", data, *narrow)["layers"]
    assert (report["samples"], report["culprit"]["node"], report["fix"]["passes"]) == (1, "exp", True)
