"""Epilogues whose long function takes several vectors side by side, and stems that stage three planes."""

import numpy as np
import pytest

import emulation
import harness
from compiler.kernels.sweep import COMPILERS, TARGETS
from graphs import Graph

FUNCTIONS = ("Sigmoid", "Tanh", "Erf", "Exp", "Swish", "Gelu", "Softplus")
# Input channels, height, width, filters and window: whole and ragged tiles, of products and of Winograd's.
LAYERS = [(3, 5, 37, 24, 3), (8, 3, 7, 21, 1), (5, 5, 5, 16, 1), (32, 9, 11, 35, 3), (3, 4, 16, 40, 2)]
LAYERS += [(32, 10, 10, 32, 2), (4, 1, 3, 8, 1)]


@pytest.mark.parametrize("target", harness.ALL_TARGETS if emulation.is_long else TARGETS[:1])
def test_groups_have_the_bits_of_single_vectors(tmp_path, target):
    g, random = Graph(opset=24), np.random.default_rng(5)

    def drawn(*shape):
        return random.normal(size=shape).astype(np.float32)

    for function, (channels, height, width, filters, side) in zip(FUNCTIONS, LAYERS, strict=True):
        weights = g.constant(drawn(filters, channels, side, side) / (side * channels**0.5))
        pads = (side // 2, side // 2, (side - 1) // 2, (side - 1) // 2)
        x = g.input(drawn(1, channels, height, width))
        sums = g.op(
            "Transpose", g.op("Conv", x, weights, g.constant(drawn(filters)), pads=pads), perm=[0, 2, 3, 1]
        )
        before, after = (g.input(drawn(1, height, width, filters)) for _ in range(2))
        g.output(g.op("Add", g.op(function, g.op("Add", sums, before)), after))
    options = {"compiler": COMPILERS[target], "sanitizers": "address,undefined", "optimisation": "-O0"}
    program = harness.build(g.model(), tmp_path, target=target, **options)
    assert target == "generic" or "_argument(" in program.source
    apart = harness.run(
        g.model(), g.arrays, tmp_path, flags=["--fusion=false"], target="generic", optimisation="-O0"
    )
    for actual, single, wanted in zip(program.run(g.arrays, 2), apart.outputs, g.reference(), strict=True):
        harness.assert_same_bits(actual, single)
        np.testing.assert_allclose(actual, wanted, rtol=2e-5, atol=2e-5)
