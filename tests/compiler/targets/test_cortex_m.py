"""The generic target on Cortex-M cores with no operating system, under QEMU."""

from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto

import harness
import zoo
from boards import QEMU
from graphs import Graph
from harness import execute
from zoo.skipping import fetch_or_skip

HERE = Path(__file__).parent
# Each core's flags, and its board. The M3 runs the M0's code.
CORES = {
    "cortex-m0": (("-mfloat-abi=soft",), "mps2-an385"),
    "cortex-m4": (("-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"), "mps2-an386"),
    "cortex-m55": (("-mfloat-abi=hard",), "mps3-an547"),
}


def assert_the_hosts_bits(model, x, folder, flags=(), optimisation="-O2", core="cortex-m4"):
    """Gives the program that ran on the board."""
    flags = ["--name", "net", "--max_threads", "1", *flags]
    program = harness.generate(model, folder, target="generic", flags=flags)
    words = ", ".join(map(hex, x.view(np.uint32).ravel()))
    (program.folder / "input.h").write_text(f"static const unsigned input_bits[] = {{{words}}};\n")
    options = (optimisation, "-ffreestanding", *harness.WARNINGS, "-Wno-misleading-indentation", "-I.")
    sources = ("net.c", "-x", "c", HERE / "cortex_m_main.c.in")
    linking = ("-nostartfiles", "-T", HERE / "cortex_m.ld", "-lm", "-o", "net.elf")
    floats, board = CORES[core]
    compiler = ("arm-none-eabi-gcc", f"-mcpu={core}", "-mthumb", *floats)
    execute(*compiler, *options, *sources, *linking, cwd=program.folder)
    execute(*QEMU, "-M", board, "-kernel", "net.elf", cwd=program.folder)
    (expected,) = harness.run(model, [x], folder, flags=flags).outputs
    harness.assert_same_bits(np.fromfile(program.folder / "output.bin", np.float32), expected.ravel())
    return program


@pytest.mark.parametrize(
    "flags",
    [("--weights", "inline"), ("--weights", "incbin", "--precision_mode_v2", "mixed_float16")],
    ids=["float32", "mixed_float16"],
)
@pytest.mark.long
def test_keyword_spotting_with_its_weights_in_flash(tmp_path, flags):
    case = fetch_or_skip("kws")
    program = assert_the_hosts_bits(case / "model.onnx", zoo.read_inputs(case)[0], tmp_path, flags)
    lines = execute("arm-none-eabi-size", "-A", program.folder / "net.elf").splitlines()
    sizes = {line.split()[0]: int(line.split()[1]) for line in lines if line.startswith(".")}
    assert sizes[".rodata"] >= program.manifest["memory"]["weight_bytes"] > 0


@pytest.mark.parametrize(
    ("core", "optimisation"), [("cortex-m4", "-O0"), ("cortex-m4", "-Os"), ("cortex-m0", "-Os")]
)
def test_a_multiply_add_rounds_once_and_keeps_denormals(tmp_path, core, optimisation):
    """In the first row, the exact sum lies just beside a tie, onto which a sum of doubles would round."""
    x = np.float32([[1 + 2**-23, 1 + 2**-23], [2**-140, 2**-120]])
    graph = Graph()
    graph.output(graph.op("MatMul", graph.input(x), graph.constant(np.float32([[1], [2**-24 - 2**-47]]))))
    assert_the_hosts_bits(graph.model(), x, tmp_path, optimisation=optimisation, core=core)


@pytest.mark.parametrize("optimisation", ["-O2", "-O3"])
def test_hardware_loops_and_vectors_that_would_flush_denormals(tmp_path, optimisation):
    x = (np.random.default_rng(0).normal(size=(40, 32)) * 2.0**-130).astype(np.float32)
    graph = Graph()
    tripled = graph.op("Mul", graph.input(x), graph.constant(np.float32(3)))
    graph.output(graph.op("CumSum", tripled, graph.constant(0)))
    assert_the_hosts_bits(graph.model(), x, tmp_path, optimisation=optimisation, core="cortex-m55")


def test_sizes_from_the_data_keep_all_64_bits(tmp_path):
    """Addresses have 32, but a model's ends of slices and its arithmetic on shapes do not."""
    x = np.float32([2**32, -(2**32), 2**40, 2**31, 3, 5, 7, 11])
    graph = Graph()
    values = graph.input(x)
    wide = graph.op("Cast", values, to=TensorProto.INT64)
    start, stop, far, half = (graph.op("Gather", wide, graph.constant([place])) for place in (1, 0, 2, 3))
    lowest, one = graph.constant([-(2**63)]), graph.constant([1])
    either = graph.op("Where", graph.op("Less", start, stop), lowest, start)
    parts = [
        graph.op("Slice", values, *ends) for ends in ((start, stop), (one, far), (one, half), (either, far))
    ]
    count = graph.op("Shape", parts[0])
    large = graph.op("Mul", count, graph.constant([10**9]))
    numbers = [count, large, graph.op("Mul", large, count), graph.op("Div", large, graph.constant([7]))]
    numbers += [graph.op("Shape", part) for part in parts] + [graph.op("Max", count, far)]
    graph.output(graph.op("Cast", graph.op("Concat", *numbers, axis=0), to=TensorProto.FLOAT))
    program = assert_the_hosts_bits(graph.model(), x, tmp_path)
    harness.assert_same_bits(np.fromfile(program.folder / "output.bin", np.float32), graph.reference()[0])
