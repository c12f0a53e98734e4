"""One file for several targets: each runs its own kernels, with the bits of a build for it alone."""

import ctypes
import json
import platform
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import command_support
import emulation
import harness
import zoo
from command_support import add_model, assert_failed, ingot, make_model, node, save, value
from compiler.targets.test_dot_products import layers
from harness import execute
from ranged import Ranged
from sample_network import sample_network
from system.images import image_support

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="it runs x86-64 builds")

NETWORK = sample_network()
X86 = ["avx512_vnni", "avx512", "avx2", "sse2"]
HERE = [target for target in X86 if target in emulation.RUNNABLE]


def attempt(*command):
    return subprocess.run(command, capture_output=True, text=True, check=False)


def choice_of(*command):
    return re.search(r"(?m)^target: (\w+)$", execute(*command, "--info"))[1]


def assert_each_gives(program, inputs, expected, targets=HERE):
    for target in targets:
        for actual, wanted in zip(program.run(inputs, 2, ["--target", target]), expected, strict=True):
            harness.assert_same_bits(actual, wanted, target)


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    outputs = harness.run(NETWORK.model(), NETWORK.arrays, tmp_path_factory.mktemp("single")).outputs
    np.testing.assert_allclose(outputs[0], NETWORK.reference()[0], rtol=1e-3, atol=1e-5)
    return outputs


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    return harness.build(NETWORK.model(), folder, target="x86-64", optimisation="-O0", share_all=True)


def test_each_target_has_the_bits_of_a_single_build(fleet, expected):
    assert fleet.manifest["targets"] == X86
    assert_each_gives(fleet, NETWORK.arrays, expected)


@pytest.mark.parametrize(
    ("target", "compiler", "optimisation"),
    [
        ("generic,avx2", "clang", "-O0"),
        pytest.param("x86-64", "gcc", "-O2", marks=pytest.mark.long),
        pytest.param("x86-64,generic", "clang", "-O2", marks=pytest.mark.long),
    ],
)
def test_other_lists_and_compilers(tmp_path, expected, target, compiler, optimisation):
    options = {"compiler": compiler, "optimisation": optimisation, "cflags": ["-std=gnu17", "-Wpedantic"]}
    program = harness.build(NETWORK.model(), tmp_path, target=target, **options)
    usable = [each for each in program.manifest["targets"] if each in emulation.RUNNABLE]
    assert_each_gives(program, NETWORK.arrays, expected, usable)


def test_integers_are_exact_and_a_forced_target_runs_its_own_kernels(tmp_path):
    cases = layers()
    program = harness.generate(cases.model(), tmp_path, target="x86-64")
    traced = re.sub(
        r"static void kernel_\w+\(struct job \*job\) \{", r"\g<0> puts(__func__);", program.c_file.read_text()
    )
    program.c_file.write_text("int puts(const char *);\n" + traced)
    execute(*program.manifest["compile_command"], "-O0", cwd=program.folder)
    assert_each_gives(program, cases.arrays, [cases.expected[name] for name in cases.outputs])
    for target in HERE:
        trace = execute(program.folder / "net", "--target", target, "--bench=0.0001", "--threads=1")
        assert set(re.findall(r"_on_([a-z]+\d+(?:_vnni)?)", trace)) - {target.removesuffix("_vnni")} <= {
            target
        }
        assert f"_on_{target}\n" in trace


def test_floats_need_no_section_for_vnni(fleet):
    assert re.findall(r"==== Target (\w+)", fleet.c_file.read_text()) == ["sse2", "avx2", "avx512"]


def test_the_binary_names_and_forces_its_target(fleet):
    binary = fleet.folder / "net"
    assert choice_of(binary) == HERE[0]
    assert f"targets in this build: {', '.join(X86)}\n" in execute(binary, "--info")
    assert choice_of(binary, "--target=sse2") == "sse2"
    assert "--target NAME" in execute(binary, "--help")
    for word in ("neon", "", "x86-64"):
        refusal = attempt(binary, "--info", "--target", word)
        assert_failed(refusal, 2, f"--target '{word}': this build has only {', '.join(X86)}")
    assert_failed(attempt(binary, "--target=sse2", "--target=sse2"), 2, "given twice")


def test_a_single_target_takes_only_its_own_name(tmp_path):
    binary = harness.build(add_model(), tmp_path, target="generic", optimisation="-O0").folder / "net"
    assert choice_of(binary, "--target=generic") == "generic"
    assert_failed(attempt(binary, "--info", "--target=avx2"), 2, "this build has only generic")


@pytest.mark.parametrize("sanitizers", ["", pytest.param("thread", marks=pytest.mark.long)])
def test_a_caller_may_force_a_target_while_others_run(fleet, tmp_path, sanitizers):
    driver = Path(__file__).with_name("fleet_driver.c.in")
    model = fleet.c_file if sanitizers else fleet.folder / "model.o"
    flags = ("-std=c11", "-I", fleet.folder, "-pthread", *harness.sanitizer_flags(sanitizers))
    execute("gcc", *flags, model, "-x", "c", driver, "-lm", cwd=tmp_path)
    assert execute("setarch", "-R", tmp_path / "a.out").split() == [*HERE, HERE[0]]


def test_ranges_and_extents(tmp_path):
    graph = Ranged(batch=(1, 3), length=(0, 40))
    x = graph.op("MatMul", graph.tensor("batch", "length", 20), graph.weights(20, 37))
    graph.output(graph.op("Softmax", x), graph.op("NonZero", graph.op("Relu", x)))
    options = {"flags": ["--dim=batch=1..3", "--dim=length=0..40"], "optimisation": "-O0"}
    single = harness.build(graph.model(), tmp_path, **options)
    program = harness.build(graph.model(), tmp_path, target="x86-64", **options)
    for batch, length in ((1, 0), (2, 7), (3, 40)):
        graph.resize({"batch": batch, "length": length})
        assert_each_gives(program, graph.arrays, single.run(graph.arrays))


def test_gears(tmp_path):
    graph = Ranged(batch=(1, 9))
    graph.output(graph.op("MatMul", graph.tensor("batch", 20), graph.weights(20, 37)))
    options = {"flags": ["--input_shape=x0:-1,20", "--dynamic_batch_size=1,9"], "optimisation": "-O0"}
    single = harness.build(graph.model(), tmp_path, **options)
    program = harness.build(graph.model(), tmp_path, target="x86-64", **options)
    for batch in (1, 9):
        graph.resize({"batch": batch})
        assert_each_gives(program, graph.arrays, single.run(graph.arrays))


def test_frames(tmp_path):
    model = image_support.convolution((1, 3, 22, 37), 19)
    description = image_support.describe(tmp_path, model, image_support.NORMALISED)
    single = harness.build(description, tmp_path, optimisation="-O0")
    program = harness.build(description, tmp_path, target="x86-64", optimisation="-O0", share_all=True)
    pixels = [image_support.frame(50, 31)]
    assert_each_gives(program, pixels, single.run(pixels))


def test_a_state_outlasts_a_change_of_target_in_a_library_with_external_weights(tmp_path):
    nodes = [node("Add", "x state", "sum"), node("Mul", "sum w", "y")]
    weights = add_model().graph.initializer
    model = make_model(nodes, [value("x"), value("state")], [value("y"), value("sum")], initializers=weights)
    flags = ("--target=x86-64", "--state=sum:state", "--shared", "--weights=external", "--cflags=-O0")
    command_support.build(save(model, tmp_path), tmp_path, *flags, "--no_binary")
    library = ctypes.CDLL(tmp_path / "libnet.so")
    library.net_target.restype = ctypes.c_char_p
    mapped = np.memmap(tmp_path / "net.weights", np.uint8, "r")
    assert library.net_set_weights(mapped.ctypes, ctypes.c_size_t(mapped.size)) == 0
    x, y = np.ones(4, np.float32), np.zeros(4, np.float32)
    for runs, target in enumerate(HERE, 1):
        assert library.net_use_target(target.encode()) == 0
        assert (library.net_run(x.ctypes, y.ctypes), library.net_target().decode()) == (0, target)
        np.testing.assert_array_equal(y, runs * command_support.WEIGHTS)


def test_a_description_names_a_list_and_the_tools_take_it(tmp_path):
    save(add_model(), tmp_path)
    description = tmp_path / "net.json"
    settings = {"target": "avx512, sse2,avx2", "cflags": "-O0"}
    description.write_text(json.dumps({"format": 1, "graph": "net.onnx", "settings": settings}))
    manifest = command_support.build(description, tmp_path / "out")
    assert manifest["targets"] == command_support.inspect(description)["targets"] == X86[1:]
    assert manifest["settings"]["target"]["value"] == "sse2,avx2,avx512"
    for words in (("reproduce", tmp_path / "out/manifest.json"), ("verify", description, "--build", "out")):
        result = ingot(*words, cwd=tmp_path)
        assert result.returncode == 0, result.stdout + result.stderr
    command_support.build(description, tmp_path / "other", "--target=sse2,avx2", "--no_compile")
    assert "sse2,avx2,avx512" in ingot("diff", tmp_path / "out", tmp_path / "other").stdout


def test_the_report_shows_the_best_targets_lines(fleet):
    page = (fleet.folder / "report.html").read_text()
    assert f"for {', '.join(X86)}:" in page
    assert set(re.findall(r"kernel_\w+_on_(sse2|avx2|avx512)", page)) == {"avx512"}
    assert all(f"void {kernel['function']}(" in page for kernel in fleet.manifest["kernels"])


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--target=avx2,neon"], "a list has one architecture"),
        (["--target=x86-64,arm64"], "a list has one architecture"),
        (["--target=generic,cortex_m4"], "cortex_m4 cannot be in a list"),
        (["--target=avx2,avx3"], "avx3"),
        (["--target=avx2,"], "--target"),
        (["--target=avx2,generic", "--fma=on"], "leaves no choice of FMA"),
    ],
)
def test_a_bad_list_is_refused(tmp_path, flags, complaint):
    assert complaint in command_support.refusal(save(add_model(), tmp_path), *flags)


FAKE_CPU = """
#include <cpuid.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static unsigned basic_ecx = bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C, last_leaf = 7, xcr0 = 0xe7;
static unsigned more_ebx = bit_AVX2 | bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL;
static unsigned more_ecx = bit_AVX512VNNI;
#define CPUID(n) (struct cpuid_leaf){last_leaf, more_ebx, n == 1 ? basic_ecx : more_ecx, 0}
#define XGETBV (basic_ecx & bit_OSXSAVE ? xcr0 : (abort(), 0))
static const char *darwin;
int sysctlbyname(const char *name, void *answer, size_t *bytes, void *given, size_t length) {
    if (!darwin || strcmp(name, "kern.osrelease") != 0) return -1;
    strncpy(answer, darwin, *bytes);
    return 0;
}
#include "faked.c"
int main(int argc, char **argv) {
    switch (atoi(argv[argc - 1])) { CASES }
    puts(net_target());
}
"""
LACKS = {
    "(void)0": "avx512_vnni",
    "more_ecx = 0": "avx512",
    **{f"more_ebx ^= bit_AVX512{part}": "avx2" for part in ("F", "BW", "DQ", "VL")},
    **{f"xcr0 ^= {1 << bit}": "avx2" for bit in (5, 6, 7)},
    **{f"xcr0 ^= {1 << bit}": "sse2" for bit in (1, 2)},
    **{f"basic_ecx ^= bit_{part}": "sse2" for part in ("OSXSAVE", "AVX", "FMA")},
    "basic_ecx ^= bit_F16C, xcr0 = 7": "sse2",
    "more_ebx ^= bit_AVX2": "sse2",
    "last_leaf = 6": "sse2",
}
MACOS_LACKS = {
    **{f'xcr0 = 7, darwin = "{release}"': "avx512_vnni" for release in ("21.3.0", "21.6.0", "22.1.0")},
    **{f'darwin = "{release}"': "avx2" for release in ("19.6.0", "20.6.0", "21.2.0")},
    "darwin = NULL": "avx2",
}


@pytest.mark.parametrize(("flags", "lacks"), [((), LACKS), (("-D__APPLE__",), MACOS_LACKS)])
def test_a_target_needs_each_of_its_extensions_and_a_system_that_saves_their_registers(
    tmp_path, flags, lacks
):
    program = harness.generate(add_model(), tmp_path, target="x86-64")
    text = re.sub(r'__asm__ volatile\("cpuid"[^;]*', "leaf = CPUID(number)", program.c_file.read_text())
    (program.folder / "faked.c").write_text(
        re.sub(r'__asm__ volatile\("xgetbv"[^;]*', "saved = XGETBV", text)
    )
    cases = "".join(f"case {number}: {change}; break;" for number, change in enumerate(lacks))
    (program.folder / "main.c").write_text(FAKE_CPU.replace("CASES", cases))
    execute("gcc", *flags, "main.c", "-lm", cwd=program.folder)
    chosen = [execute(program.folder / "a.out", str(number)).strip() for number in range(len(lacks))]
    assert dict(zip(lacks, chosen, strict=True)) == lacks


@pytest.mark.long
def test_a_cpu_that_runs_none_of_a_list_is_told_so(tmp_path):
    program = harness.build(add_model(), tmp_path, target="avx2,avx512", optimisation="-O0")
    command = ("qemu-x86_64", "-cpu", "Nehalem", program.folder / "net", "--profile")
    assert_failed(attempt(*command), 3, "needs a CPU with AVX2, FMA, F16C", "rebuild with --target x86-64")
    assert_failed(attempt(*command, "--target=avx512"), 3, "AVX512F", "rebuild with --target x86-64")


@pytest.mark.long
@pytest.mark.parametrize(
    ("system", "question"),
    [
        ("aarch64-linux-gnu", "getauxval"),
        ("arm64-apple-ios", "sysctlbyname"),
        ("aarch64-w64-mingw32", "IsProcessorFeaturePresent"),
        ("aarch64-none-elf", None),
    ],
)
def test_each_arm_system_is_asked_in_its_own_way(tmp_path, system, question):
    program = harness.generate(layers().model(), tmp_path, target="arm64")
    flags = ("-std=c11", "-ffreestanding", *harness.WARNINGS, "-Wno-misleading-indentation", "-S", "-o", "-")
    assembly = execute("clang", f"--target={system}", *flags, program.c_file)
    asked = re.search("getauxval|sysctlbyname|IsProcessorFeaturePresent", assembly)
    assert (asked and asked[0]) == question
    assert "sdot" in assembly


def floats():
    """It has no Gather, as QEMU 7.2 ignores a vgatherdps's indices if they are in ymm4."""
    graph = Ranged()
    x = graph.op("Conv", graph.tensor(1, 5, 13, 12), graph.weights(35, 5, 3, 3, scale=0.1), pads=(1, 1, 1, 1))
    x = graph.op("Conv", graph.op("Sigmoid", x), graph.weights(35, 1, 3, 3), group=35)
    graph.output(graph.op("Softmax", graph.op("MatMul", x, graph.weights(10, 24, scale=0.1))))
    return graph


@pytest.mark.long
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("is_quantised", [False, True])
@pytest.mark.parametrize(
    ("architecture", "best_of"),
    [
        ("x86-64", {"Opteron_G1": "sse2", "Nehalem": "sse2", "SandyBridge": "sse2", "Haswell": "avx2"}),
        ("arm64", {"cortex-a53": "neon", "cortex-a76": "neon_dot"}),
    ],
)
def test_an_emulated_cpu_takes_the_best_that_it_runs(tmp_path, architecture, best_of, is_quantised, compiler):
    graph = layers() if is_quantised else floats()
    wanted = harness.run(graph.model(), graph.arrays, tmp_path).outputs
    program = harness.build(
        graph.model(), tmp_path, target=architecture, compiler=compiler, optimisation="-O2"
    )
    emulator = emulation.tools(architecture, compiler).runner or ("qemu-x86_64",)
    inputs, targets = zoo.save_inputs(graph.arrays, tmp_path), program.manifest["targets"]
    for cpu, best in best_of.items():
        command = (*emulator, "-cpu", cpu, program.folder / "net")
        assert choice_of(*command) == best
        for target in targets[: targets.index(best)]:
            assert_failed(
                attempt(*command, "--info", "--target", target), 3, f"drop the flag, which gives {best}"
            )
        for flags in ([], *(["--target", target] for target in targets[targets.index(best) + 1 :])):
            execute(*command, *inputs, *flags, "-o", tmp_path / "results")
            for actual, own in zip(zoo.load_outputs(tmp_path / "results"), wanted, strict=True):
                harness.assert_same_bits(actual, own, cpu)
