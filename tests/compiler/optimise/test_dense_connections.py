"""Layers that each read all earlier results need a number of kernels that is linear in the layers."""

import numpy as np
import pytest

import harness
import zoo
from compiler.optimise.fusing import OFF, Net, assert_same_outputs

# From the results so far and the last Concat, to the inputs of the next.
PATTERNS = {
    "all": lambda results, last: results,
    "newest first": lambda results, last: results[::-1],
    "chain": lambda results, last: [last, results[-1]],
    "the input last": lambda results, last: [*results[1:], results[0]],
    "the last twelve": lambda results, last: results[-12:],
}


def add_dense_block(net, pattern, axis, layers):
    joined = net.data(2, 3, 4)
    results = [joined]
    for _ in range(layers):
        mean = net.op("ReduceMean", joined, net.constant([axis]))
        results.append(net.op("Sin", net.op("Add", mean, results[0])))
        joined = net.op("Concat", *PATTERNS[pattern](results, joined), axis=axis)
    net.output(joined)


@pytest.mark.parametrize("pattern", PATTERNS)
def test_kernels_and_their_names_grow_linearly(pattern, tmp_path):
    layers, net = 70, Net()
    add_dense_block(net, pattern, len(pattern) % 3, layers)
    kernels = net.inspect(tmp_path)["kernels"]
    assert len(kernels) <= 5 * layers
    assert sum(len(kernel["nodes"]) for kernel in kernels) <= 15 * layers


def test_values_of_dense_blocks(tmp_path):
    net = Net()
    for index, pattern in enumerate(PATTERNS):
        add_dense_block(net, pattern, index % 3, 14 if "twelve" in pattern else 4)
    results = [net.data(2, 4, 5, 5)]
    for index in range(5):
        joined = net.op("Concat", *results, axis=1)
        sums = net.conv(joined, f"conv{index}", 4 * len(results))
        results.append(net.op("Tanh", net.op("Mul", sums, net.number(0.1))))
    net.output(joined, results[2], net.op("Concat", *results[1:4], results[1], *results[4:], axis=1))
    net.output(net.op("Concat", *results[1:3], axis=2))
    fused = net.run(tmp_path)
    assert zoo.relative_error(fused.outputs, net.reference()) < 1e-5
    assert_same_outputs(net, net.run(tmp_path, OFF), fused)


def test_dense_sums_share_their_first_terms(tmp_path):
    net, layers = Net(), 100
    values = [net.drawn(4)]
    results = [net.input(values[0])]
    for _ in range(layers):
        results.append(net.op("Mul", net.op("Sum", *results), net.number(-0.01)))
        values.append(sum(values[1:], values[0]) * np.float32(-0.01))
    net.output(results[-1])
    program = harness.build(net.model(), tmp_path, optimisation="-O0", target="generic")
    harness.assert_same_bits(program.run(net.arrays)[0], values[-1], "the last")
    assert 0 < program.c_file.read_text().count(" */ at_") < 20 * layers
