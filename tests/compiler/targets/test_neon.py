"""Cross builds for 64-bit Arm, as a user makes them."""

import pytest

import command_support
import emulation
import harness
from sample_network import sample_network

pytestmark = pytest.mark.skipif(not emulation.is_emulated("neon"), reason="this CPU runs neon itself")

NETWORK = sample_network()


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_compiler_for_another_machine_is_named(tmp_path, compiler):
    model = command_support.save(command_support.add_model(), tmp_path)
    result = command_support.ingot("build", model, "--target=neon", "--cc", compiler, "-o", tmp_path / "out")
    command_support.assert_failed(result, 3, "compiler for 64-bit Arm, as in --cc aarch64-linux-gnu-gcc")
    assert not (tmp_path / "out").exists()


def test_a_cross_compiler_with_an_x86_target_is_told_the_target(tmp_path):
    model = command_support.save(command_support.add_model(), tmp_path)
    flags = ("--target=avx2", "--cc=aarch64-linux-gnu-gcc", "-o", tmp_path / "out")
    command_support.assert_failed(command_support.ingot("build", model, *flags), 3, "add --target neon")


def test_a_cpu_without_dot_products_is_told_the_target(tmp_path):
    program = harness.build(NETWORK.model(), tmp_path, target="neon_dot", optimisation="-O0")
    emulator, binary = emulation.tools("neon_dot", "gcc").runner, program.folder / program.name
    harness.execute(*emulator, "-cpu", "cortex-a76", binary, "--profile", "--bench", "0.001")
    with pytest.raises(harness.CommandError, match=r"status 3:\n.*DOTPROD.*rebuild with --target arm64\n"):
        harness.execute(*emulator, "-cpu", "cortex-a72", binary, "--profile")


@pytest.mark.real_tools
@pytest.mark.long
def test_a_cross_build_has_the_hosts_bits(tmp_path):
    model, folder = command_support.save(NETWORK.model(), tmp_path), tmp_path / "out"
    manifest = command_support.build(model, folder, "--target=neon", "--cc=aarch64-linux-gnu-gcc", "--static")
    (expected,) = harness.run(model, NETWORK.arrays, tmp_path).outputs
    harness.assert_same_bits(harness.Program(folder, manifest).run(NETWORK.arrays, threads=2)[0], expected)
