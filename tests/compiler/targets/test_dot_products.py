"""The targets that differ from another in how they multiply bytes: exact, and with their own instructions."""

import platform
import re

import numpy as np
import pytest

import command_support
import emulation
import harness
from compiler.integers.convolutions import SAME, Layers


def layers() -> Layers:
    """Dense with a ragged depth, pointwise and depthwise."""
    cases = Layers()
    cases.drawn((1, 5, 9, 7), (19, 5, 3, 3), strides=[2, 2], **SAME)
    cases.drawn((1, 128, 8, 16), (96, 128, 1, 1))
    cases.drawn((1, 20, 6, 9), (20, 1, 3, 3), group=20, **SAME)
    return cases


def inner_loops(assembly: str, instruction: str) -> list[str]:
    loops = re.finditer(r"(?m)^(\.L\w+):.*\n((?:(?!\.L).*\n)*?)\t[jb]\S+\t\1\b", assembly)
    return [loop[2] for loop in loops if instruction in loop[2]]


@pytest.mark.parametrize("target", [each for each in emulation.FOR_INTEGERS if each in harness.ALL_TARGETS])
def test_exact_sums_when_optimised(tmp_path, target):
    cases = layers()
    program = harness.build(cases.model(), tmp_path, target=target, optimisation="-O2", share_all=True)
    for name, actual in zip(cases.outputs, program.run(cases.arrays, threads=2), strict=True):
        np.testing.assert_array_equal(actual, cases.expected[name], name, strict=True)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs a compiler for x86")
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize(("target", "instruction"), [("avx512_vnni", "vpdpbusd"), ("neon_dot", "sdot")])
def test_a_tiles_sums_stay_in_their_registers(tmp_path, target, instruction, compiler):
    program = harness.generate(layers().model(), tmp_path, target=target)
    command = emulation.tools(target, compiler).compiler if target == "neon_dot" else (compiler,)
    options = ("-std=c11", "-O2", *harness.WARNINGS, "-Wno-misleading-indentation")
    assembly = harness.execute(*command, *options, "-S", program.c_file, "-o", "-")
    loops = [loop for loop in inner_loops(assembly, instruction) if loop.count(instruction) >= 20]
    assert loops
    for loop in loops:
        assert not re.search(r"vmov\S+\t%zmm|mov\tv|\tst[rp]\t", loop), loop
    assert target == "neon_dot" or "vpdpwssd" in assembly


@pytest.mark.parametrize(("target", "most"), [("cortex_m4", 1.6), ("cortex_m55", 0.4)])
def test_a_cortex_m_needs_few_instructions_and_little_scratch(tmp_path, target, most):
    """Without SMLAD, a product takes at least one instruction and its operands more. Without Helium, half."""
    cases = Layers()
    cases.drawn((1, 32, 20, 20), (64, 32, 3, 3), **SAME)
    program = harness.build(cases.model(), tmp_path, target=target, optimisation="-O2")
    (actual,), instructions = program.run_on_board(cases.arrays)
    np.testing.assert_array_equal(actual, cases.expected[cases.outputs[0]], strict=True)
    assert 1 / 16 < instructions / (actual.size * 32 * 9) < most
    assert program.manifest["memory"]["scratch_bytes"] <= 20 << 10


@pytest.mark.parametrize("target", ["cortex_m4", "cortex_m55"])
def test_a_cortex_m_build_with_the_hosts_compiler_is_told_what_to_do(tmp_path, target):
    model = command_support.save(command_support.add_model(), tmp_path)
    result = command_support.ingot("build", model, "--target", target, "-o", tmp_path / "out")
    command_support.assert_failed(result, 3, "add --no_compile, then use arm-none-eabi-gcc")
