"""NAME.c under a user's own compiler and flags: no warnings, no stray symbols, and the same bits."""

import platform

import pytest

import harness
from harness import execute
from sample_network import sample_network

pytestmark = [pytest.mark.xdist_group("c_compilers"), pytest.mark.real_tools]

NETWORK = sample_network()
each_compiler = pytest.mark.parametrize("compiler", ["gcc", "clang"])


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    folder = tmp_path_factory.mktemp("expected")
    return harness.run(NETWORK.model(), NETWORK.arrays, folder, target="generic", optimisation="-O0").outputs[
        0
    ]


@each_compiler
@pytest.mark.parametrize("optimisation", ["-O0", "-O2"])
@pytest.mark.parametrize("weights", ["inline", "incbin"])
def test_no_warnings_and_only_the_models_own_symbols(expected, tmp_path, compiler, optimisation, weights):
    # The weights' place does not depend on the target, so half of the pairs cover both.
    target = harness.TARGETS[0 if (weights == "inline") == (optimisation == "-O2") else -1]
    options = {"target": target, "compiler": compiler, "optimisation": optimisation}
    program = harness.build(NETWORK.model(), tmp_path, flags=["--weights", weights], **options)
    assert (program.folder / "net.weights").exists() == (weights == "incbin")
    harness.assert_same_bits(program.run(NETWORK.arrays)[0], expected)
    symbols = execute("nm", "--extern-only", "--defined-only", "--just-symbols", program.folder / "model.o")
    endings = "run run_in run_tensors run_tensors_in shapes_for signatures sizes_of supported target"
    assert sorted(symbols.split()) == [f"net_{ending}" for ending in endings.split()]


@each_compiler
@pytest.mark.parametrize("target", harness.TARGETS)
def test_the_same_bits_at_full_optimisation_for_this_cpu(expected, tmp_path, compiler, target):
    # In the GNU dialects, which are the default, gcc contracts products and sums.
    native = "-march=native" if platform.machine() == "x86_64" else "-mcpu=native"
    options = {"compiler": compiler, "optimisation": "-O3", "cflags": [native, "-std=gnu17"]}
    result = harness.run(NETWORK.model(), NETWORK.arrays, tmp_path, target=target, **options)
    harness.assert_same_bits(result.outputs[0], expected)


def test_the_same_bits_without_fma_instructions(expected, tmp_path):
    result = harness.run(NETWORK.model(), NETWORK.arrays, tmp_path, target="generic", flags=["--fma", "off"])
    harness.assert_same_bits(result.outputs[0], expected)
