"""A constant keeps its bits on its way through C text, alone in a kernel or in an array of weights."""

import numpy as np
import pytest

import harness
from graphs import BFLOAT16, Graph

# The second is what 7.038531e-26 becomes by way of a double, and the first is what a C compiler makes of it.
NEIGHBOURS = np.array([0x15AE43FD, 0x15AE43FE], np.uint32).view(np.float32)


def edge_values(dtype):
    """By their bits, which makes zeros, denormals and the limits of every type."""
    width = 8 * dtype.itemsize
    sign = 1 << (width - 1)
    bits = [0, 1, sign - 1, sign, sign + 1, 2 * sign - 1]
    drawn = np.random.default_rng(0).integers(0, 2 * sign, 2, np.uint64).tolist()
    values = np.array(bits + drawn, f"u{dtype.itemsize}").view(dtype)
    if dtype.kind in "iu":
        return values
    with np.errstate(over="ignore"):
        more = np.array([np.inf, -np.inf, 1e7, -2, 0.1, np.finfo(np.float32).max, *NEIGHBOURS]).astype(dtype)
    return np.concatenate([values, more])


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_constants_keep_their_bits(tmp_path, compiler):
    graph = Graph()
    for dtype in ("f4", "f8", "f2", BFLOAT16, "i1", "i8", "u4", "u8"):
        values = edge_values(np.dtype(dtype))
        graph.output(graph.constant(values), *map(graph.constant, values))
    options = {"compiler": compiler, "optimisation": "-O0", "flags": ["--weights", "inline"]}
    outputs = harness.run(graph.model(), [], tmp_path, **options).outputs
    for actual, expected in zip(outputs, graph.constants.values(), strict=True):
        harness.assert_same_bits(actual, expected, f"{expected!r}")
