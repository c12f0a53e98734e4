"""Under any flag about floating point, NAME.c gives the same bits or does not compile."""

import numpy as np
import pytest

import emulation
import harness
from graphs import Graph
from harness import execute

pytestmark = pytest.mark.xdist_group("c_float_flags")

CALLER = """
#include "net.h"
#include <stdio.h>

int main(void) {
    static float x[net_INPUT_0_ELEMENTS], singles[net_OUTPUT_0_ELEMENTS];
    static double doubles[net_OUTPUT_1_ELEMENTS];
    return !(fread(x, sizeof x, 1, fopen("x.bin", "rb")) && net_run(x, singles, doubles) == net_OK &&
             fwrite(singles, sizeof singles, 1, fopen("singles.bin", "wb")) &&
             fwrite(doubles, sizeof doubles, 1, fopen("doubles.bin", "wb")));
}
"""
SPECIAL = [0, -0.0, np.inf, -np.inf, np.nan, 3e38, -3e38, 2**-149, 3 * 2**-149]
X = np.float32([*SPECIAL, *np.random.default_rng(0).normal(size=55)])
ARM_CLANG = "clang --target=aarch64-linux-gnu"


def sensitive(x, op, number):
    """Each is changed by some freedom that a compiler may be given."""
    return [
        op("Add", op("Mul", x, x), number(-0.7)),
        op("Sub", op("Div", x, number(0.25)), op("Mul", x, number(1.1))),
        op("Add", op("Div", x, number(2)), x),
        op("Div", x, number(3)),
        op("Div", number(1), op("Sqrt", x)),
        op("Sub", op("Add", x, number(1000)), number(1000)),
        op("Sub", x, x),
        op("Mul", x, number(0)),
        op("Where", op("IsNaN", x), number(1), number(2)),
        op("Where", op("IsInf", x), number(1), number(2)),
    ]


def expected(dtype):
    functions = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide, "Sqrt": np.sqrt}
    functions |= {"Where": np.where, "IsNaN": np.isnan, "IsInf": np.isinf}
    with np.errstate(all="ignore"):
        return np.concatenate(sensitive(X.astype(dtype), lambda op, *values: functions[op](*values), dtype))


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    graph = Graph()
    x = graph.input(X)
    for dtype, start in ((np.float32, x), (np.float64, graph.op("Cast", x, to=11))):
        parts = sensitive(start, graph.op, lambda number, dtype=dtype: graph.constant(dtype(number)))
        graph.output(graph.op("Concat", *parts, axis=0))
    made = {}
    for target in {harness.TARGETS[0], "generic", "neon"}:
        made[target] = harness.generate(graph.model(), tmp_path_factory.mktemp(target), target=target).folder
        (made[target] / "caller.c").write_text(CALLER)
        X.tofile(made[target] / "x.bin")
    return made


def assert_numpys_bits(folder, *runner):
    execute(*runner, folder / "a.out", cwd=folder)
    for name, dtype in (("singles", np.float32), ("doubles", np.float64)):
        harness.assert_same_bits(np.fromfile(folder / f"{name}.bin", dtype), expected(dtype), name)


@pytest.mark.parametrize(
    "command",
    [
        "gcc -ffast-math",
        "gcc -Ofast",
        "gcc -Ofast -fno-finite-math-only",
        "gcc -ffinite-math-only",
        "gcc -freciprocal-math",
        "gcc -fno-signed-zeros",
        "gcc -fsingle-precision-constant",
        "clang -ffast-math",
        "clang -Ofast",
        "clang -ffp-model=fast",
        "clang -ffinite-math-only",
        "clang -ffast-math -fno-finite-math-only",
        "clang -funsafe-math-optimizations",
        "clang -freciprocal-math",
        "clang -fno-signed-zeros",
        "clang -fapprox-func",
        "clang -O1 -fno-honor-nans",
        "clang -O1 -fno-honor-infinities",
        f"{ARM_CLANG} -O1 -funsafe-math-optimizations",
        f"{ARM_CLANG} -O1 -freciprocal-math",
        f"{ARM_CLANG} -O1 -fno-signed-zeros",
        *(f"gcc -mfpmath={unit}" for unit in ("387", "both") if emulation.is_emulated("neon")),
    ],
)
def test_refused(folders, command):
    with pytest.raises(harness.CommandError, match=r"without (-ffast-math|-fsingle|excess precision)"):
        execute(*command.split(), "-c", "net.c", cwd=folders["generic"])


@pytest.mark.parametrize(
    ("target", "compiler", "flags"),
    [
        *((target, "clang", "-O2 -ffp-contract=fast") for target in (harness.TARGETS[0], "generic", "neon")),
        ("generic", "clang", "-O0 -fno-honor-nans"),
        ("generic", "clang", "-O0 -fno-honor-infinities"),
        ("generic", "gcc", "-O2 -ffp-contract=fast -fno-trapping-math -fno-math-errno"),
        ("generic", "gcc", "-O2 -Ofast -fno-finite-math-only -fsigned-zeros -fno-reciprocal-math"),
    ],
)
def test_harmless(folders, target, compiler, flags):
    tools = emulation.tools(target, compiler)
    execute(*tools.compiler, *flags.split(), "caller.c", "net.c", "-lm", cwd=folders[target])
    assert_numpys_bits(folders[target], *tools.runner)


@pytest.mark.parametrize("compiler", ["gcc", "clang -fuse-ld=lld"])
def test_linked_with_a_fast_math_caller(folders, compiler):
    folder, command = folders["generic"], (*compiler.split(), "-O3", "-flto", "-march=native")
    execute(*command, "-c", "net.c", cwd=folder)
    execute(*command, "-ffast-math", "caller.c", "net.o", "-lm", cwd=folder)
    assert_numpys_bits(folder)
