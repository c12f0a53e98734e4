"""Builds for Windows, musl and an old glibc give this system's bits. Those for macOS are only linked."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import harness
import zoo
from command_support import INGOT, ROOT, save
from graphs import Graph
from system.images import image_support
from system.shipping.toolchains import HOST, MINGW, TOOLCHAINS, exported_names, joined
from zoo.skipping import fetch_or_skip
from zoo.workloads import WORKLOADS

pytestmark = [pytest.mark.long, pytest.mark.real_tools, pytest.mark.xdist_group("other_systems")]

FOREIGN = "модель 模型 é 🙂"
RUNNING = [name for name, toolchain in TOOLCHAINS.items() if toolchain.runner is not None]
WINDOWS = ["mingw", "zig_windows"]
STRICT = "--cflags=-Wall -Wextra -Wpedantic -Werror"
MINILM, MINILM_SIZES = WORKLOADS["hub_minilm"], [(1, 3), (3, 40)]


def run(toolchain, command, inputs, folder, *flags):
    folder.mkdir(parents=True, exist_ok=True)
    toolchain.execute(
        *command, *zoo.save_inputs(inputs, folder), "--threads=2", "-o", folder / "résultats", *flags
    )
    return zoo.load_outputs(folder / "résultats")


def manifest_of(folder):
    return json.loads((folder / "manifest.json").read_text())


def runnable_targets(folder):
    return [
        target
        for target in manifest_of(folder)["targets"]
        if target in ("sse2", "neon", "neon_dot", *harness.TARGETS)
    ]


@pytest.fixture(scope="module")
def here(network, tmp_path_factory):
    folder = tmp_path_factory.mktemp("here")
    return run(HOST, HOST.build(network.model, folder), network.inputs, folder)


@pytest.fixture(scope="module")
def minilm(tmp_path_factory):
    """Its file, and this system's outputs for each choice of sizes."""
    model, folder = fetch_or_skip("hub_minilm") / "model.onnx", tmp_path_factory.mktemp("minilm")
    command = HOST.build(model, folder, *MINILM.flags())
    return model, {sizes: run(HOST, command, MINILM.inputs(sizes), folder) for sizes in MINILM_SIZES}


@pytest.mark.parametrize("weights", ["incbin", "external"])
@pytest.mark.parametrize("name", TOOLCHAINS)
def test_a_binary_and_a_library_for_a_fleet(network, here, tmp_path, name, weights):
    toolchain, folder = TOOLCHAINS[name], tmp_path / FOREIGN
    target = "arm64" if "aarch64" in toolchain.cc else "x86-64"
    command = toolchain.build(
        network.model, folder, "--shared", "--weights", weights, "--target", target, STRICT
    )
    library = folder / manifest_of(folder)["library"]
    names = exported_names(library)
    assert {"net_run", "net_start_pool", "net_signatures"} <= names
    assert all(each.startswith("net_") for each in names)
    toolchain.execute(INGOT, "reproduce", folder, "--from_source", STRICT)
    if toolchain.runner is None:
        kind = toolchain.execute("file", "-b", command[-1], library).decode()
        assert re.findall(r"Mach-O 64-bit (\w+)", kind) == [target.replace("-", "_")] * 2
        return
    for forced in runnable_targets(folder):
        assert joined(run(toolchain, command, network.inputs, folder, "--target", forced)) == joined(here)
    assert toolchain.execute(*command, "--stream", given=joined(network.inputs) * 2) == joined(here) * 2
    if name != "zig_arm_musl":  # whose dynamic loader is not here
        given = (folder / "net.weights").read_bytes() if weights == "external" else b""
        assert toolchain.call(folder, [library.name], given + joined(network.inputs)) == joined(here)


@pytest.mark.parametrize("name", ["mingw", "musl", "macos_x86", "macos_arm"])
def test_minilm(minilm, tmp_path, name):
    toolchain, folder, (model, expected) = TOOLCHAINS[name], tmp_path / FOREIGN, minilm
    command = toolchain.build(model, folder, "--shared", *MINILM.flags())
    library = folder / manifest_of(folder)["library"]
    assert "net_run_tensors_in" in exported_names(library)
    assert (
        min(file.stat().st_size for file in (command[-1], library)) > (folder / "net.weights").stat().st_size
    )
    for sizes, outputs in expected.items() if toolchain.runner is not None else ():
        inputs = MINILM.inputs(sizes)
        for forced in runnable_targets(folder):
            assert joined(run(toolchain, command, inputs, folder, "--target", forced)) == joined(outputs)
        assert toolchain.call(folder, [library.name], joined(inputs), *sizes) == joined(outputs)


def through_microsofts_dialect(folder, given, *sizes):
    """Microsoft's headers and libraries are not here, so MinGW's linker and a stack probe stand in."""
    flags = ("/O2", "/W4", "/WX", "/GS-", "/Gs1000000", "/Zl", "/clang:-ffreestanding")
    HOST.execute("clang", "--driver-mode=cl", *flags, "/c", "net.c", cwd=folder)
    (folder / "floats.c").write_text("int _fltused;\n")
    return TOOLCHAINS["mingw"].call(folder, ["-DIN_OWN_WORKSPACE", "net.obj", "floats.c"], given, *sizes)


def test_minilm_in_microsofts_dialect(minilm, tmp_path):
    (model, expected), sizes = minilm, MINILM_SIZES[-1]
    HOST.build(model, tmp_path, "--no_compile", "--weights=external", "--target=x86-64", *MINILM.flags())
    given = (tmp_path / "net.weights").read_bytes() + joined(MINILM.inputs(sizes))
    assert through_microsofts_dialect(tmp_path, given, *sizes) == joined(expected[sizes])


@pytest.mark.parametrize("target", ["generic", "sse2", "avx2", "x86-64"])
def test_inline_weights_in_microsofts_dialect(network, here, tmp_path, target):
    HOST.build(network.model, tmp_path, "--no_compile", "--weights=inline", "--target", target)
    assert through_microsofts_dialect(tmp_path, joined(network.inputs)) == joined(here)
    assert b"xchg" in HOST.execute("objdump", "-d", tmp_path / "net.obj"), (
        "the workspace's lock is not atomic"
    )


def hard_arithmetic():
    """What a libm may be asked for, with sums that a second rounding spoils."""
    random, graph = np.random.default_rng(0), Graph()
    for dtype, bits in ((np.float32, 23), (np.float64, 52)):
        scales = 2.0 ** random.choice([0, 20, np.finfo(dtype).minexp + bits // 2], (400, 1))
        odd = 1 + (2 * random.integers(0, 1 << 20, (400, 1)) + 1) * 2.0**-bits
        small = np.full((400, 1), 2.0 ** -(bits // 2) * (1 + 2.0**-bits))
        rows = (np.hstack([odd, small]) * scales).astype(dtype)
        near_half = 2.0 ** (bits // 2 - bits - 1) * (1 - 2.0**-bits)
        columns = np.array([[1, 1, -1], [near_half, -near_half, 1 / 3]], dtype)
        graph.output(graph.op("MatMul", graph.input(rows), graph.constant(columns)))
        x = graph.input((random.integers(-40, 40, 99) / 4 * 8.0 ** random.integers(0, 12, 99)).astype(dtype))
        graph.output(*(graph.op(op, x) for op in ("Round", "Floor", "Ceil", "Sqrt")))
        graph.output(graph.op("Mod", x, graph.constant(dtype(0.3)), fmod=1))
    return graph


@pytest.mark.parametrize(
    "flags", ["--target=sse2", "--target=generic --fma=on", "--target=generic --fma=off"]
)
@pytest.mark.parametrize("name", [name for name in RUNNING if "arm" not in name])
def test_no_libm_changes_the_bits(tmp_path, name, flags):
    graph, toolchain = hard_arithmetic(), TOOLCHAINS[name]
    model = save(graph.model(), tmp_path)
    expected = run(HOST, HOST.build(model, tmp_path / "here"), graph.arrays, tmp_path)
    if name in WINDOWS and "--fma=off" in flags:
        with pytest.raises(AssertionError, match=r"rounds twice.*--target sse2"):
            toolchain.build(model, tmp_path / "there", *flags.split())
        return
    command = toolchain.build(model, tmp_path / "there", *flags.split())
    for index, pair in enumerate(zip(run(toolchain, command, graph.arrays, tmp_path), expected, strict=True)):
        harness.assert_same_bits(*pair, graph.outputs[index])


@pytest.mark.parametrize("optimisation", ["-O0", "-O2"])
def test_mingw_moves_no_wide_vector_as_if_it_were_aligned(network, here, tmp_path, optimisation):
    toolchain = TOOLCHAINS["mingw"]
    command = toolchain.build(network.model, tmp_path, "--weights=incbin", f"--cflags={optimisation}")
    assert joined(run(toolchain, command, network.inputs, tmp_path)) == joined(here)
    code = toolchain.execute("objdump", "-d", command[-1]).decode()
    assert "%ymm" in code
    assert not re.search(r"vmov(ap|dqa).*%[yz]mm", code)


@pytest.mark.parametrize("name", ["mingw", "musl", "macos_arm"])
def test_a_workspace_above_two_gib(tmp_path, name):
    """The sizes' bounds decide the workspace, and a small run touches little of it."""
    graph, toolchain = Graph(), TOOLCHAINS[name]
    x = graph.input(np.arange(24, dtype=np.float32).reshape(3, 8))
    axis = graph.constant(0)
    graph.output(graph.op("CumSum", graph.op("Transpose", graph.op("CumSum", x, axis)), axis))
    model = graph.model()
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    toolchain.build(save(model, tmp_path), tmp_path / "out", "--shared", "--dim=rows=1..80000000")
    manifest = manifest_of(tmp_path / "out")
    assert manifest["memory"]["workspace_bytes"] > 1 << 31
    if toolchain.runner is not None:
        code = ["-DIN_OWN_WORKSPACE", manifest["library"]]
        assert toolchain.call(tmp_path / "out", code, joined(graph.arrays), 3) == joined(graph.reference())


@pytest.mark.parametrize("name", WINDOWS)
def test_files_on_windows(network, here, tmp_path, name):
    toolchain, folder = TOOLCHAINS[name], tmp_path / FOREIGN
    command = toolchain.build(network.model, folder, "--weights=external", "--target=sse2")

    def complaint(*flags):
        result = toolchain.attempt(*command, *flags, cwd=folder)
        assert result.returncode == 2, result.stderr
        return result.stderr.decode()

    np.save(folder / "вход.npy", network.inputs[0])
    results, spelled = folder / "λ" / "ξ", "Z:" + str(folder / "λ" / "ξ").replace("/", "\\")
    for place in (spelled, "λ\\ξ\\", "λ/ξ"):
        toolchain.execute(*command, "-i", "вход.npy", "-o", place, cwd=folder)
        assert joined(zoo.load_outputs(results)) == joined(here)
        assert [path.name for path in results.iterdir()] == ["output_0.npy"]
        shutil.copy(results / "output_0.npy", results / "output_7.npy")
    deep = Path(*["λ" * 100] * 3)
    toolchain.execute(*command, "-i", "вход.npy", "-o", deep, cwd=folder)
    toolchain.execute(*command, "-i", "вход.npy", "-o", deep, cwd=folder)
    assert joined(zoo.load_outputs(folder / deep)) == joined(here)
    assert "is an input" in complaint("-i", "λ\\ξ\\output_0.npy", "-o", spelled)
    np.save(results / "output_0.npy", network.inputs[0])
    assert "is in the way" in complaint("-i", "вход.npy", "-o", spelled)
    assert "нет.npy: cannot open it" in complaint("-i", "нет.npy")
    (folder / "ψ").write_bytes((folder / "net.weights").read_bytes()[:-1])
    assert "cut short" in complaint("-i", "вход.npy", "--weights", "ψ")
    toolchain.execute(INGOT, "verify", network.model, "--build", folder, "--runner=wine")
    toolchain.execute(INGOT, "verify", network.model, "--cc", toolchain.cc, "--runner=wine", "--target=sse2")


@pytest.fixture(scope="module")
def windows_calls(tmp_path_factory):
    program, source = (
        tmp_path_factory.mktemp("calls") / "calls.exe",
        Path(__file__).with_name("windows_calls.c.in"),
    )
    TOOLCHAINS["mingw"].execute(MINGW, "-xc", source, f"-I{ROOT / 'runtime'}", "-o", program)
    return lambda *words: TOOLCHAINS["mingw"].attempt("wine", program, *words, cwd=Path("/"))


def test_long_paths_have_the_form_that_windows_asks_for(windows_calls):
    long = "n" * 250
    forms = {
        "C:/a/../b": r"C:\b",
        "NUL": r"\\.\NUL",
        r"\\?\C:\a/b": r"\\?\C:\a\b",
        f"a/../{long}/*": rf"\\?\Z:\{long}\*",
        f"C:/{long}": rf"\\?\C:\{long}",
        f"//server/share/{long}": rf"\\?\UNC\server\share\{long}",
        rf"\\?\C:\{long}/b": rf"\\?\C:\{long}\b",
    }
    assert windows_calls("paths", *forms).stdout.decode().split() == list(forms.values())


def test_a_process_in_several_processor_groups_counts_them_all(windows_calls):
    assert windows_calls("groups").stdout.split() == [b"3", b"128"]


@pytest.mark.parametrize("event", ["0", "1", "2"], ids=["interrupt", "break", "close"])
def test_a_consoles_event_waits_for_the_results(windows_calls, event):
    assert windows_calls("event", event).stdout == b"held\n"


@pytest.mark.parametrize("name", ["mingw", "zig_arm_musl", "macos_x86", "macos_arm", "microsoft"])
def test_bytes_and_halves(tmp_path, name):
    """They need more of the compilers' headers, and ask the system for dot products."""
    random, graph = np.random.default_rng(0), Graph()
    levels = graph.input(random.integers(0, 256, (24, 64), np.uint8))
    graph.output(
        graph.op("MatMulInteger", levels, graph.constant(random.integers(-128, 128, (64, 40), np.int8)))
    )
    x, w = (random.standard_normal(shape).astype(np.float16) for shape in ((5, 33), (33, 21)))
    graph.output(graph.op("MatMul", graph.input(x), graph.constant(w)))
    model, folder = save(graph.model(), tmp_path), tmp_path / "there"
    expected = joined(run(HOST, HOST.build(model, tmp_path / "here"), graph.arrays, tmp_path))
    if name == "microsoft":
        HOST.build(model, folder, "--no_compile", "--target=x86-64")
        assert through_microsofts_dialect(folder, joined(graph.arrays)) == expected
        return
    toolchain = TOOLCHAINS[name]
    command = toolchain.build(model, folder, STRICT)
    assert re.search(
        rb"sdot|vpdpbusd", toolchain.execute("llvm-objdump", "-d", "--mattr=+dotprod", command[-1])
    )
    for forced in runnable_targets(folder) if toolchain.runner is not None else ():
        assert joined(run(toolchain, command, graph.arrays, folder, "--target", forced)) == expected


def test_an_image_model_needs_the_systems_codecs_or_none(tmp_path):
    toolchain, pixels = TOOLCHAINS["mingw"], image_support.frame(20, 14)
    model = image_support.describe(
        tmp_path, image_support.convolution((1, 3, 8, 8), 4), image_support.NORMALISED
    )
    with pytest.raises(AssertionError, match=r"a cross compiler needs those of its system.*--no_codecs"):
        toolchain.build(model, tmp_path / "there", "--target=sse2")
    toolchain.build(model, tmp_path / "there", "--target=sse2", "--shared", "--no_binary")
    command = toolchain.build(model, tmp_path / "there", "--target=sse2", "--no_codecs")
    expected = joined(run(HOST, HOST.build(model, tmp_path / "here"), [pixels], tmp_path))
    assert joined(run(toolchain, command, [pixels], tmp_path)) == expected
    assert toolchain.execute(*command, "--stream", "--raw=20x14", given=pixels.tobytes()) == expected


def test_an_old_glibc_is_enough(network, tmp_path):
    toolchain = TOOLCHAINS["zig_old_glibc"]
    (binary,) = toolchain.build(network.model, tmp_path, "--shared")
    versions = re.findall(
        rb"GLIBC_2\.(\d+)", toolchain.execute("objdump", "-T", binary, tmp_path / "libnet.so")
    )
    assert max(map(int, versions)) <= 17


def test_clang_builds_for_windows(network, here, tmp_path):
    toolchain = TOOLCHAINS["mingw"]
    libgcc = Path(toolchain.execute(MINGW, "-print-libgcc-file-name").decode().strip())
    flags = ("--cc=clang --target=x86_64-w64-mingw32", f"--cflags=-L{libgcc.parent}", "--weights=incbin")
    command = toolchain.build(network.model, tmp_path, "--shared", *flags)
    assert joined(run(toolchain, command, network.inputs, tmp_path)) == joined(here)
    assert toolchain.call(tmp_path, ["libnet.dll"], joined(network.inputs)) == joined(here)


def test_a_wrapper_for_windows_needs_the_system_named(network, here, tmp_path):
    toolchain, wrapper = TOOLCHAINS["mingw"], tmp_path / "wrapper"
    wrapper.write_text(f'#!/bin/sh\nexec {MINGW} "$@"\n')
    wrapper.chmod(0o755)
    result = toolchain.attempt(INGOT, "build", network.model, "-o", tmp_path / "out", "--cc", wrapper)
    assert (result.returncode, b"add --system windows" in result.stderr) == (3, True)
    command = toolchain.build(network.model, tmp_path / "out", "--cc", wrapper, "--system=windows")
    assert joined(run(toolchain, command, network.inputs, tmp_path)) == joined(here)
