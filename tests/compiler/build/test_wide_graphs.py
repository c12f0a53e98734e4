"""Nodes with far more inputs than usual."""

import functools
import re

import numpy as np
import pytest

import harness
from graphs import Graph


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_many_inputs_combine_in_order_and_round_once(tmp_path, dtype):
    graph, random = Graph(), np.random.default_rng(0)
    names = [
        graph.input(random.normal(size=(3, 1) if index < 40 else 9).astype(dtype)) for index in range(70)
    ]
    graph.output(*(graph.op(op, *names) for op in ("Sum", "Max", "Min", "Mean")))
    wide = [array.astype(np.float32) for array in graph.arrays]
    expected = [functools.reduce(combine, wide) for combine in (np.add, np.maximum, np.minimum)]
    expected.append(expected[0] / np.float32(len(names)))
    result = harness.run(graph.model(), graph.arrays, tmp_path, optimisation="-O0")
    for actual, wanted in zip(result.outputs, expected, strict=True):
        harness.assert_same_bits(actual, wanted.astype(dtype))


def test_a_kernel_does_not_take_every_input_on_the_stack(tmp_path):
    graph, count = Graph(), 400
    rows = graph.op_with_outputs(
        "Split", count, graph.input(np.ones((count, 8), np.float32)), num_outputs=count
    )
    graph.output(graph.op("Sum", *rows))
    source = harness.generate(graph.model(), tmp_path).source
    assert max(fields.count(";") for fields in re.findall(r"_operands \{([^}]*)\};", source)) < count
