"""The baseline of x86-64 has the bits of the instructions that it lacks, and needs none of them."""

from pathlib import Path

import numpy as np
import pytest

import emulation
import harness
import zoo
from compiler.targets.test_dot_products import layers
from graphs import Graph
from sample_network import sample_network

pytestmark = pytest.mark.skipif("avx2" not in emulation.NATIVE, reason="compares with x86's own FMA")


def products_in_every_type() -> Graph:
    graph, random = Graph(), np.random.default_rng(0)
    for dtype in (np.float16, np.float32):
        left, right = (random.normal(size=shape).astype(dtype) for shape in ((5, 37), (37, 11)))
        graph.output(graph.op("MatMul", graph.input(left), graph.constant(right)))
    # Doubles are scalar, and so is a single float.
    for dtype, size in ((np.float64, 9), (np.float32, 1)):
        graph.output(
            graph.op("Gelu", graph.input(random.normal(size=size).astype(dtype)), approximate="tanh")
        )
    return graph


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_multiply_adds_round_as_the_instructions_do(tmp_path, compiler):
    program = harness.generate(products_in_every_type().model(), tmp_path, target="sse2")
    # With the model's own C, the check gets the helpers as users do.
    check = Path(__file__).with_name("sse2_fma.c.in")
    options = ("-std=gnu11", "-O2", *harness.WARNINGS, "-Wno-misleading-indentation")
    harness.execute(compiler, *options, "-include", program.c_file, "-xc", check, "-lm", cwd=tmp_path)
    wrong, hard, hard_denormals = map(int, harness.execute(tmp_path / "a.out").split())
    assert wrong == 0
    assert hard > 1000 and hard_denormals > 100, "too few cases in which two roundings differ from one"


@pytest.mark.parametrize("make", [products_in_every_type, sample_network, layers])
def test_the_first_x86_64_cpus_give_the_same_bits(tmp_path, make):
    graph = make()
    program = harness.build(graph.model(), tmp_path, target="sse2", optimisation="-O2")
    assert "fma" not in harness.execute("nm", "--undefined-only", program.folder / "model.o")
    flags = zoo.save_inputs(graph.arrays, tmp_path)
    harness.execute("qemu-x86_64", "-cpu", "qemu64", program.folder / program.name, *flags, "-o", tmp_path)
    expected = harness.run(graph.model(), graph.arrays, tmp_path).outputs
    for actual, wanted in zip(zoo.load_outputs(tmp_path), expected, strict=True):
        harness.assert_same_bits(actual, wanted)
