"""Random small graphs agree with ONNX's reference evaluator. TEST_RANDOM_GRAPHS=5000 makes it a long run."""

import os

import numpy as np
import pytest

import harness
from compiler.ops.random_graphs.growth import Growth
from compiler.ops.random_graphs.steps import STEPS
from graphs import Graph

COUNT = int(os.environ.get("TEST_RANDOM_GRAPHS", "120"))
GRAPHS_IN_A_BUILD = 10


@pytest.mark.real_tools
@pytest.mark.parametrize("first_seed", range(0, COUNT, GRAPHS_IN_A_BUILD))
def test_random_graphs_match_the_reference(first_seed, tmp_path):
    graph, expected = Graph(), []
    for seed in range(first_seed, first_seed + GRAPHS_IN_A_BUILD):
        expected += [(seed, value) for value in Growth(graph, seed).grow(STEPS)]
    graph.output(*(value.name for _, value in expected))
    turn = first_seed // GRAPHS_IN_A_BUILD
    program = harness.build(
        graph.model(),
        tmp_path,
        target=harness.TARGETS[-1 if turn % 4 == 3 else 0],
        compiler="clang" if turn % 5 == 4 else "gcc",
        share_all=True,
    )
    for actual, (seed, value) in zip(program.run(graph.arrays, threads=1 + turn % 3), expected, strict=True):
        label = f"{value.name} in graph {seed}"
        assert (actual.dtype, actual.shape) == (value.array.dtype, value.shape), label
        tolerance = 0 if value.exact else 2e-5 * value.scale
        np.testing.assert_allclose(actual * 1.0, value.array * 1.0, rtol=0, atol=tolerance, err_msg=label)
